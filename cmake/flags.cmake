# Compiler settings for every target.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Assertions stay on: they guard against our own bugs and none sits in a hot loop.
set(CMAKE_C_FLAGS_RELEASE "-O2")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

# The same-bits contract: the compiler may neither fuse nor reorder floating-point operations.
# These come after the user's CFLAGS, so they win.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(ISOTILE_X86 ON)
else()
  add_compile_options(-fsigned-char) # as on x86, so that text is read alike everywhere
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(ISOTILE_ARM ON)
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers)
if(ISOTILE_WERROR)
  add_compile_options(-Werror)
endif()

if(APPLE)
  add_compile_definitions(_DARWIN_C_SOURCE)
  set(ISOTILE_DROP_UNUSED_LIBRARIES LINKER:-dead_strip_dylibs)
else()
  set(ISOTILE_DROP_UNUSED_LIBRARIES LINKER:--as-needed)
endif()
if(ISOTILE_PORTABLE)
  add_compile_definitions(ISOTILE_PORTABLE)
endif()

if(ISOTILE_QUICK_BUILD)
  add_compile_options($<IF:$<BOOL:$<TARGET_PROPERTY:IS_ARITHMETIC>>,-O1,-O0>)
  add_compile_definitions(ISOTILE_NO_UNROLL)
endif()

if(ISOTILE_SANITIZE)
  # Line tables are all that a report needs, and tracking variables doubles the time to build.
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=${ISOTILE_SANITIZE}
                      -fno-sanitize-recover=all)
  add_compile_definitions(ISOTILE_NO_UNROLL)
  add_link_options(-fsanitize=${ISOTILE_SANITIZE})
endif()
if(ISOTILE_SANITIZE MATCHES address AND ISOTILE_SANITIZE MATCHES undefined)
  # In the kernels, checks of pointers double the time to build, and each access is checked anyway.
  set(is_kernel_set $<BOOL:$<FILTER:$<TARGET_PROPERTY:NAME>,INCLUDE,kernels_>>)
  add_compile_options($<${is_kernel_set}:-fno-sanitize=null,alignment,object-size,pointer-overflow>)
endif()
