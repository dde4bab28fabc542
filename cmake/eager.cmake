# The module under the PyTorch device. The shim is compiled on the user's machine, against copies of
# the headers beside the module, whose hash the module knows.

set(eager_folder ${PROJECT_BINARY_DIR}/_eager)
configure_file(src/eager/eager.h ${eager_folder}/eager.h COPYONLY)
configure_file(include/isotile.h ${eager_folder}/isotile.h COPYONLY)
file(SHA256 ${PROJECT_SOURCE_DIR}/src/eager/eager.h eager_build_id)

file(GLOB_RECURSE eager_sources CONFIGURE_DEPENDS src/eager/*.c)
add_library(isotile_eager SHARED ${eager_sources})
target_include_directories(isotile_eager PRIVATE emulator/include) # for the types of ACL
isotile_link_layers(isotile_eager PRIVATE src/eager)
target_link_options(isotile_eager PRIVATE ${ISOTILE_DROP_UNUSED_LIBRARIES})
set_target_properties(isotile_eager PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${eager_folder})
set_property(SOURCE src/eager/devices.c PROPERTY COMPILE_DEFINITIONS
             EAGER_BUILD_ID="${eager_build_id}")
