# System libraries. scripts/setup.sh installs them.

find_package(PkgConfig QUIET)

set(missing_packages)
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing_packages pkg-config)
endif()

macro(isotile_require prefix module package)
  pkg_check_modules(${prefix} QUIET IMPORTED_TARGET ${module})
  if(NOT ${prefix}_FOUND)
    list(APPEND missing_packages ${package})
  endif()
endmacro()

isotile_require(JANSSON jansson libjansson-dev)
isotile_require(CURL libcurl libcurl4-openssl-dev)
isotile_require(MICROHTTPD libmicrohttpd libmicrohttpd-dev)
isotile_require(PCRE2 libpcre2-8 libpcre2-dev)
isotile_require(UTF8PROC libutf8proc libutf8proc-dev)
isotile_require(SODIUM libsodium libsodium-dev)
if(ISOTILE_TESTS)
  isotile_require(CMOCKA cmocka libcmocka-dev)
endif()

if(missing_packages)
  list(JOIN missing_packages " " names)
  # CMake leaves an indented line unwrapped, so that it can be pasted.
  message(FATAL_ERROR "isotile needs packages that were not found. On Debian and Ubuntu:\n"
                      "  sudo apt-get install ${names}\n")
endif()

pkg_check_modules(EDIT QUIET IMPORTED_TARGET libedit)
if(NOT EDIT_FOUND)
  message(STATUS "libedit was not found: `isotile chat` will have no line editing")
endif()

if(ISOTILE_REDIS)
  pkg_check_modules(HIREDIS QUIET IMPORTED_TARGET hiredis)
endif()
if(NOT ISOTILE_REDIS OR NOT HIREDIS_FOUND)
  set(HIREDIS_FOUND OFF)
  message(STATUS "Building without hiredis (libhiredis-dev): --kv-store will take only a folder")
endif()
