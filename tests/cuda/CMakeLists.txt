# gpu_check, and the harness that stands in for NVIDIA's driver and for NCCL. See docs/cuda.md.

if(NOT TARGET isotile_cuda)
  message(FATAL_ERROR "gpu_check needs nvcc 12 or later, on the PATH or under CUDA_HOME")
endif()

file(GLOB check_sources CONFIGURE_DEPENDS check/*.c ../backends/trials/*.c)
add_executable(gpu_check ${check_sources} ../backends/rig.c ../support/random.c)
target_include_directories(gpu_check PRIVATE ..)
target_include_directories(gpu_check SYSTEM PRIVATE ${ISOTILE_CUDA_INCLUDE})
target_link_libraries(gpu_check PRIVATE isotile_graph isotile_backends)
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                           BUILD_RPATH ${ISOTILE_CUDA_INCLUDE}/../lib)
add_dependencies(gpu_check isotile_cuda)

if(ISOTILE_GPU_CHECK OR NOT ISOTILE_X86)
  return()
endif()

# A library with the name of the vendor's, in a folder for LD_LIBRARY_PATH.
function(stand_in name version)
  add_library(harness_${name} SHARED ${ARGN})
  target_include_directories(harness_${name} PRIVATE ..)
  target_include_directories(harness_${name} SYSTEM PRIVATE ${ISOTILE_CUDA_INCLUDE})
  set_target_properties(harness_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/harness)
  target_link_options(harness_${name} PRIVATE LINKER:-Bsymbolic LINKER:--as-needed)
endfunction()

set_source_files_properties(${ISOTILE_CUDA_SOURCES} PROPERTIES LANGUAGE C COMPILE_OPTIONS -xc)
# The sanitizers watch the kernels. On the machinery beneath them they would only take time.
set_source_files_properties(harness/threads.c harness/tensor_cores.c PROPERTIES COMPILE_OPTIONS
                            "-O3;-fno-sanitize=all")
stand_in(cuda 1 ${ISOTILE_CUDA_SOURCES} harness/copies.c harness/devices.c harness/kernels.c
         harness/memory.c harness/streams.c harness/tensor_cores.c harness/threads.c)
target_compile_definitions(harness_cuda PRIVATE ISOTILE_NO_UNROLL)
target_link_libraries(harness_cuda PRIVATE isotile_ops)

include(CheckIncludeFile)
set(CMAKE_REQUIRED_INCLUDES ${ISOTILE_CUDA_INCLUDE})
check_include_file(nccl.h ISOTILE_HAS_NCCL)
if(ISOTILE_HAS_NCCL)
  stand_in(nccl 2 harness/nccl.c)
  target_link_libraries(harness_nccl PRIVATE harness_cuda)
endif()
