# The CUDA module: C over the driver API, with the kernels built in. nvcc compiles only for the
# device, so neither the build nor the module needs the toolkit's runtime.

set(ISOTILE_CUDA_ARCHITECTURES "80;90;100;120" CACHE STRING "GPUs with machine code, ascending")
set(ISOTILE_CUDA_KERNELS "" CACHE FILEPATH "kernels.fatbin of another build of the same sources")

if(ISOTILE_CUDA)
  find_program(ISOTILE_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
               PATH_SUFFIXES bin)
endif()
if(ISOTILE_CUDA AND ISOTILE_NVCC)
  # This also shows whether nvcc accepts the host's compiler, which it uses as a preprocessor.
  file(WRITE ${PROJECT_BINARY_DIR}/cuda/probe.cu
       "#include <cuda.h>\n#if CUDA_VERSION < 12000\n#error it is older than 12.0\n#endif\n")
  execute_process(COMMAND ${ISOTILE_NVCC} -M probe.cu WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/cuda
                  RESULT_VARIABLE nvcc_fails OUTPUT_VARIABLE nvcc_headers ERROR_VARIABLE nvcc_error)
endif()
if(nvcc_fails)
  message(WARNING "Building without CUDA, since ${ISOTILE_NVCC} cannot be used:\n${nvcc_error}")
  return()
elseif(NOT nvcc_headers MATCHES "([^ \n]*)/cuda\\.h")
  message(STATUS "Building without CUDA (nvcc): there will be no --device cuda")
  return()
endif()
get_filename_component(ISOTILE_CUDA_INCLUDE ${CMAKE_MATCH_1} REALPATH)

# The source knows two kinds of chip, without TMA and with it, so there are two forms of PTX. The
# last is kept, for the driver to compile for later chips.
execute_process(COMMAND ${ISOTILE_NVCC} --list-gpu-code OUTPUT_VARIABLE nvcc_codes)
set(gencode)
foreach(architecture ${ISOTILE_CUDA_ARCHITECTURES})
  if(NOT architecture MATCHES "^[0-9]+$" OR architecture LESS 80)
    message(FATAL_ERROR "ISOTILE_CUDA_ARCHITECTURES takes numbers from 80 on, not ${architecture}")
  endif()
  set(form compute_90)
  if(architecture LESS 90)
    set(form compute_80)
  endif()
  if(nvcc_codes MATCHES "sm_${architecture}\n")
    list(APPEND gencode -gencode=arch=${form},code=sm_${architecture})
  else()
    message(STATUS "This nvcc knows no sm_${architecture}; such a GPU will compile the PTX")
  endif()
endforeach()
list(APPEND gencode -gencode=arch=${form},code=${form})

file(GLOB ISOTILE_CUDA_SOURCES CONFIGURE_DEPENDS src/backends/cuda/kernels/*.cu)
set(fatbin ${ISOTILE_CUDA_KERNELS})
if(NOT fatbin)
  set(fatbin ${PROJECT_BINARY_DIR}/cuda/kernels.fatbin)
  list(TRANSFORM ISOTILE_CUDA_SOURCES REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE includes)
  string(CONCAT includes ${includes})
  file(CONFIGURE OUTPUT cuda/kernels.cu CONTENT "${includes}" @ONLY)
  file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS include/*.h src/base/*.h src/ops/*.h
       src/backends/cuda/layout.h src/backends/cuda/launch.h src/backends/cuda/kernels/*)
  # The same-bits contract, as in flags.cmake. The tests read kernels.log and the kept PTX.
  set(nvcc_flags -std=c++17 --fmad=false --ftz=false --prec-div=true --prec-sqrt=true
                 --resource-usage --keep --threads=3 $<$<BOOL:${ISOTILE_WERROR}>:--Werror=all-warnings>)
  add_custom_command(
    OUTPUT ${fatbin} DEPENDS ${kernel_headers} src/ops/fmath.c ${PROJECT_BINARY_DIR}/cuda/kernels.cu
    COMMAND sh -c "\"$@\" >kernels.log 2>&1 || ! cat kernels.log" sh ${ISOTILE_NVCC}
            --fatbin ${nvcc_flags} ${gencode} -I${PROJECT_SOURCE_DIR}/include
            -I${PROJECT_SOURCE_DIR}/src kernels.cu -o ${fatbin}
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/cuda COMMENT "Compiling the CUDA kernels"
    COMMAND_EXPAND_LISTS VERBATIM)
endif()

isotile_module(cuda ${CMAKE_DL_LIBS})
target_include_directories(isotile_cuda SYSTEM PRIVATE ${ISOTILE_CUDA_INCLUDE})
set_source_files_properties(src/backends/cuda/module/fatbin.c PROPERTIES OBJECT_DEPENDS ${fatbin}
                            COMPILE_DEFINITIONS FATBIN="${fatbin}")
