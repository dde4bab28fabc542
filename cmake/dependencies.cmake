# System libraries. scripts/setup.sh installs them.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

macro(isotile_require prefix module package)
  pkg_check_modules(${prefix} QUIET IMPORTED_TARGET ${module})
  if(NOT ${prefix}_FOUND)
    message(FATAL_ERROR "${module} was not found. Run scripts/setup.sh, or on Debian and Ubuntu: "
                        "apt-get install ${package}")
  endif()
endmacro()

isotile_require(JANSSON jansson libjansson-dev)
isotile_require(CURL libcurl libcurl4-openssl-dev)
isotile_require(MICROHTTPD libmicrohttpd libmicrohttpd-dev)
isotile_require(PCRE2 libpcre2-8 libpcre2-dev)
isotile_require(UTF8PROC libutf8proc libutf8proc-dev)
isotile_require(SODIUM libsodium libsodium-dev)

pkg_check_modules(EDIT QUIET IMPORTED_TARGET libedit)
if(NOT EDIT_FOUND)
  message(STATUS "libedit was not found: `isotile chat` will have no line editing")
endif()

if(ISOTILE_TESTS)
  isotile_require(CMOCKA cmocka libcmocka-dev)
endif()
