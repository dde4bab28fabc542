# faults/isotile is the command's own objects, linked with an allocator that fails on demand.

add_executable(faults_isotile allocator.c calls.c main.c $<TARGET_OBJECTS:isotile_cli>)
target_include_directories(faults_isotile PRIVATE ..)
target_link_libraries(faults_isotile PRIVATE isotile_route isotile_api
                                             $<TARGET_NAME_IF_EXISTS:PkgConfig::EDIT>)
# Fixed addresses let addr2line name the calls that failed.
target_link_options(faults_isotile PRIVATE -no-pie
                    LINKER:--wrap=main,--wrap=arena_alloc,--wrap=arena_array,--wrap=arena_copy)
set_target_properties(faults_isotile PROPERTIES OUTPUT_NAME isotile)

# Or else the compiler takes its functions for the built-in ones.
set_source_files_properties(allocator.c PROPERTIES COMPILE_OPTIONS -fno-builtin)
