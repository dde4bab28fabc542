cmake_minimum_required(VERSION 3.18)
project(isotile VERSION 0.1.0 LANGUAGES C)

option(ISOTILE_TESTS "Build the unit tests" OFF)
option(ISOTILE_WERROR "Treat compiler warnings as errors" OFF)
set(ISOTILE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/flags.cmake)
include(cmake/dependencies.cmake)

# A layer is a static library of the sources under src/<name>. It links only the layers below it,
# so a call upwards fails to link in that layer's tests.
function(isotile_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/src/backends/cpu/kernels/")
  if(NOT sources)
    return()
  endif()
  add_library(isotile_${name} STATIC ${sources})
  target_link_libraries(isotile_${name} PUBLIC ${ARGN})
endfunction()

isotile_layer(base PkgConfig::JANSSON PkgConfig::SODIUM Threads::Threads m)
isotile_layer(formats isotile_base)
isotile_layer(hub isotile_base PkgConfig::CURL)
isotile_layer(jinja isotile_base PkgConfig::UTF8PROC)
isotile_layer(text isotile_formats PkgConfig::PCRE2 PkgConfig::UTF8PROC)
isotile_layer(chat isotile_jinja isotile_formats)

if(ISOTILE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
