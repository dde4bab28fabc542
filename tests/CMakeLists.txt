# tests/<layer>/test_*.c are cmocka programs. tests/<layer>/drive_*.c are programs through which
# the Python tests reach a layer. Each becomes tests/<layer>_<file> in the build folder.

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC isotile_base PkgConfig::CMOCKA)

file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c */drive_*.c)
list(FILTER programs EXCLUDE REGEX "^(emulator|cuda)/")
foreach(program ${programs})
  get_filename_component(layer ${program} DIRECTORY)
  get_filename_component(stem ${program} NAME_WE)
  add_executable(${layer}_${stem} ${program})
  target_link_libraries(${layer}_${stem} PRIVATE test_support isotile_${layer})
  if(stem MATCHES "^test_")
    add_test(NAME ${layer}_${stem} COMMAND ${layer}_${stem})
  endif()
endforeach()

# These layers are tested on a real device.
foreach(program ${programs})
  if(program MATCHES "^(runtime|graph|backends)/(.*)\\.c$")
    target_link_libraries(${CMAKE_MATCH_1}_${CMAKE_MATCH_2} PRIVATE test_rig)
  endif()
endforeach()
file(GLOB trial_sources CONFIGURE_DEPENDS backends/trials/*.c)
add_library(test_rig STATIC backends/rig.c backends/compare.c ${trial_sources})
target_link_libraries(test_rig PUBLIC test_support isotile_backends)

# A program looks for the modules beside itself.
foreach(module ${ISOTILE_MODULES})
  string(REPLACE _ - module lib${module}.so)
  file(CREATE_LINK ../${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()

# A stand-in for NVIDIA's NVML, beside the harness of tests/cuda.
add_library(harness_nvml SHARED cuda/harness/nvml.c)
set_target_properties(harness_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/harness)
target_link_libraries(base_test_nvml PRIVATE harness_nvml)

if(TARGET isotile_cuda)
  add_subdirectory(cuda)
endif()

# A sanitizer has an allocator of its own.
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT ISOTILE_SANITIZE)
  add_subdirectory(faults)
endif()

# Pipe programs are tested as their users meet them, through the public functions.
add_library(test_pipes STATIC tile/pipes.c tile/mutate.c)
target_link_libraries(test_pipes PUBLIC test_support)
target_compile_definitions(test_pipes PRIVATE PIPES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/tile/data")
target_link_libraries(tile_test_malformed PRIVATE test_pipes)
foreach(program ${programs})
  if(program MATCHES "^tile/(test_(sim|pipe)_.*)\\.c$")
    target_link_libraries(tile_${CMAKE_MATCH_1} PRIVATE test_pipes isotile_api)
  endif()
endforeach()

# The AVX-512 kernels once more, over SIMDe, so that a processor with only AVX2 tests them too.
# That is slow to build, so a processor that runs them itself has it only on request.
option(ISOTILE_TEST_SIMDE "Test the kernels over SIMDe even if this processor can run them" OFF)
file(STRINGS /proc/cpuinfo runs_all_kernels REGEX " avx512_bf16" LIMIT_COUNT 1)
if(ISOTILE_X86 AND NOT ISOTILE_SANITIZE MATCHES thread AND (ISOTILE_TEST_SIMDE OR NOT runs_all_kernels))
  set_source_files_properties(backends/compare.c PROPERTIES COMPILE_DEFINITIONS HAS_SIMDE)
  isotile_kernel_set(simde ISOTILE_KERNEL_SOURCES ${ISOTILE_AVX2_FLAGS} -O1 -fwrapv -Wno-psabi)
  # That sanitizer would check SIMDe's own loops, and take minutes to build.
  target_compile_options(kernels_simde PRIVATE -fno-sanitize=undefined)
  target_include_directories(kernels_simde PRIVATE .)
  target_compile_definitions(kernels_simde PRIVATE VEC_HEADER="backends/vec_simde.h"
                                                   ISOTILE_NO_UNROLL)
  target_sources(test_rig PRIVATE $<TARGET_OBJECTS:kernels_simde>)
endif()

# The emulator's programs are clients of its libraries, and see only its public headers.
file(GLOB clients CONFIGURE_DEPENDS emulator/test_*.c emulator/drive_*.c)
foreach(client ${clients})
  get_filename_component(stem ${client} NAME_WE)
  add_executable(emulator_${stem} ${client})
  target_link_libraries(emulator_${stem} PRIVATE test_support)
  foreach(library ascendcl nnopbase opapi acl_op_compiler hccl)
    target_link_libraries(emulator_${stem} PRIVATE $<TARGET_NAME_IF_EXISTS:${library}>)
  endforeach()
endforeach()

add_subdirectory(fuzz)
