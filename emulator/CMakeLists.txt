# Ascend's host libraries on the CPU. The build folder's emulator/ is laid out as a CANN install.

set(root ${PROJECT_BINARY_DIR}/emulator)

# lib<name>.so, from the sources under a folder. Files in its kernels/ are added by their own rule.
function(emulator_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/kernels/")
  if(NOT sources)
    return()
  endif()
  add_library(${name} SHARED ${sources})
  target_include_directories(${name} PUBLIC include PRIVATE .)
  target_link_libraries(${name} PRIVATE ${ARGN} isotile_base)
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${root}/lib64
                                           BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN)
endfunction()

emulator_library(ascendcl runtime)

emulator_library(nnopbase nnopbase ascendcl)

emulator_library(opapi opapi nnopbase ascendcl isotile_backends)

emulator_library(acl_op_compiler op_compiler opapi nnopbase ascendcl)

emulator_library(hccl hccl ascendcl)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} include/*.h)
foreach(header ${headers})
  configure_file(${header} ${root}/${header} COPYONLY)
endforeach()
