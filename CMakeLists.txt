cmake_minimum_required(VERSION 3.18)
project(isotile VERSION 0.1.0 LANGUAGES C)

option(ISOTILE_TESTS "Build the unit tests" OFF)
option(ISOTILE_WERROR "Treat compiler warnings as errors" OFF)
option(ISOTILE_MPI "Build the module for several ranks if Open MPI is installed" ON)
option(ISOTILE_CUDA "Build the module for NVIDIA's GPUs if nvcc is found" ON)
option(ISOTILE_GPU_CHECK "Build only gpu_check, which needs no library" OFF)
option(ISOTILE_REDIS "Support a KV store on Redis if hiredis is installed" ON)
option(ISOTILE_PORTABLE "Use only POSIX calls, as on systems other than Linux" OFF)
option(ISOTILE_QUICK_BUILD "Optimise only arithmetic, and that a little, for tests" OFF)
set(ISOTILE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/flags.cmake)
include(cmake/layers.cmake)
find_package(Threads REQUIRED)

# Builds files into a target, as the list `name` of base/embedded.h.
function(isotile_embed target name)
  string(REPLACE ";" "|" files "${ARGN}")
  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/${name}.c DEPENDS ${ARGN} cmake/embed.cmake
                     COMMAND ${CMAKE_COMMAND} -DFILES=${files} -DNAME=${name}
                             -DOUTPUT=${PROJECT_BINARY_DIR}/${name}.c -P cmake/embed.cmake
                     WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/${name}.c)
endfunction()

if(ISOTILE_GPU_CHECK)
  set(self_contained arena buf dtype error forecast interner loaded path pool system
                     system_threads utf8)
  list(TRANSFORM self_contained REPLACE ".+" "src/base/\\0.c")
  add_library(isotile_base STATIC ${self_contained})
  target_link_libraries(isotile_base PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
else()
  include(cmake/dependencies.cmake)
  isotile_layer(base PkgConfig::JANSSON PkgConfig::SODIUM Threads::Threads m ${CMAKE_DL_LIBS})
endif()
isotile_layer(ops)
set_property(TARGET isotile_ops PROPERTY IS_ARITHMETIC ON)
isotile_layer(runtime)
isotile_layer(graph)
isotile_layer(backends ${CMAKE_DL_LIBS})
target_include_directories(isotile_backends PRIVATE emulator/include) # for the types of ACL
include(cmake/kernels.cmake)
include(cmake/modules.cmake)
include(cmake/cuda.cmake)
if(ISOTILE_GPU_CHECK)
  add_subdirectory(tests/cuda)
  return()
endif()

include(cmake/mpi.cmake)
isotile_layer(formats)
isotile_layer(hub PkgConfig::CURL)
isotile_layer(jinja PkgConfig::UTF8PROC)
isotile_layer(text PkgConfig::PCRE2 PkgConfig::UTF8PROC)
isotile_layer(grammar)
isotile_layer(message)
isotile_layer(chat)
# The tile compiler pastes these headers, in this order, into the C that it generates.
isotile_layer(tile)
isotile_embed(isotile_tile prelude_files src/tile/cpu/host.h src/tile/math/lanes.h
              src/tile/math/lanes_math.h src/tile/cpu/lanes_access.h)
# And these, as far as a kernel needs them, into Ascend C.
file(GLOB helper_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/tile/ascend_c/helpers/*)
isotile_embed(isotile_tile helper_files ${helper_files})
file(GLOB report_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/tile/report/page/*)
isotile_embed(isotile_tile report_files ${report_files})
isotile_layer(model PkgConfig::PCRE2)
isotile_layer(store PkgConfig::CURL)
if(HIREDIS_FOUND)
  target_compile_definitions(isotile_store PRIVATE ISOTILE_HAVE_HIREDIS)
  target_link_libraries(isotile_store PUBLIC PkgConfig::HIREDIS)
endif()
isotile_layer(engine)

# The public API. The library exports only it; the command links it statically, to be one file.
file(GLOB_RECURSE api_sources CONFIGURE_DEPENDS src/api/*.c)
add_library(isotile_api OBJECT ${api_sources})
target_compile_definitions(isotile_api PRIVATE ISOTILE_VERSION="${PROJECT_VERSION}")
isotile_link_layers(isotile_api PUBLIC src/api)

add_library(isotile SHARED)
target_link_libraries(isotile PRIVATE isotile_api)
target_include_directories(isotile INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(isotile PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# The OpenAI API, over the public header. Its chat page is built into it.
isotile_layer(serve PkgConfig::MICROHTTPD)
file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/serve/page/*)
isotile_embed(isotile_serve page_files ${page_files})

isotile_layer(route PkgConfig::CURL)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(isotile_cli ${cli_sources})
isotile_link_layers(isotile_cli PRIVATE src/cli)
target_link_libraries(isotile_cli PRIVATE isotile_api)
set_target_properties(isotile_cli PROPERTIES OUTPUT_NAME isotile)
if(EDIT_FOUND)
  target_compile_definitions(isotile_cli PRIVATE ISOTILE_HAVE_LIBEDIT)
  target_link_libraries(isotile_cli PRIVATE PkgConfig::EDIT)
endif()

include(cmake/eager.cmake)

# Like the libraries that it stands in for, the emulator is for Linux only.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_subdirectory(emulator emulator-objects)
endif()

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

add_executable(example_generate EXCLUDE_FROM_ALL examples/generate.c)
target_link_libraries(example_generate PRIVATE isotile)
if(TARGET ascendcl)
  add_executable(example_ascend_add EXCLUDE_FROM_ALL examples/ascend_add.c)
  target_include_directories(example_ascend_add PRIVATE ${PROJECT_BINARY_DIR}/emulator/include)
  target_link_libraries(example_ascend_add PRIVATE opapi nnopbase ascendcl)
endif()

add_executable(bench_placement EXCLUDE_FROM_ALL bench/placement.c)
target_link_libraries(bench_placement PRIVATE isotile_engine)
add_executable(bench_pieces EXCLUDE_FROM_ALL bench/pieces.c)
target_link_libraries(bench_pieces PRIVATE isotile_api
                      -Wl,--wrap=cpu_run,--wrap=pool_run,--wrap=pool_run_reading)
add_executable(bench_weight_types EXCLUDE_FROM_ALL bench/weight_types.c)
target_link_libraries(bench_weight_types PRIVATE isotile_backends)
add_executable(bench_limits EXCLUDE_FROM_ALL bench/limits.c)
target_link_libraries(bench_limits PRIVATE isotile_backends)
add_executable(bench_rounds EXCLUDE_FROM_ALL bench/rounds.c)
target_link_libraries(bench_rounds PRIVATE isotile_api)

if(ISOTILE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
