# The targets are one library. A sanitized build replays inputs through it, and one that is
# instrumented for libFuzzer also searches for new ones.

file(GLOB target_sources CONFIGURE_DEPENDS targets/*.c)
add_library(fuzz_targets STATIC EXCLUDE_FROM_ALL fuzz.c ../support/random.c ${target_sources})
target_include_directories(fuzz_targets PUBLIC ..)
target_link_libraries(fuzz_targets PUBLIC isotile_serve)

add_executable(fuzz_replay replay.c)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets isotile_api)
if(NOT ISOTILE_SANITIZE)
  set_target_properties(fuzz_replay PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

add_library(fuzz_search OBJECT EXCLUDE_FROM_ALL search.c graft.c null_offsets.c ../tile/mutate.c)
target_link_libraries(fuzz_search PUBLIC fuzz_targets)

if(ISOTILE_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_search isotile_api -fsanitize=fuzzer
                                       -Wl,--wrap=__ubsan_handle_pointer_overflow)
  get_directory_property(targets DIRECTORY ${PROJECT_SOURCE_DIR} BUILDSYSTEM_TARGETS)
  foreach(target ${targets} fuzz_search)
    # The vector kernels parse nothing, and with instruments they take minutes to build.
    if(target MATCHES "^(kernels_|fuzz_search)")
      target_compile_options(${target} PRIVATE -fno-sanitize=all)
    elseif(target MATCHES "^isotile_")
      target_compile_options(${target} PRIVATE -fsanitize-recover=pointer-overflow)
    endif()
  endforeach()
endif()
