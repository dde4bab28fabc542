# The modules that src/backends/module.c loads at run time.

# The two sides share the structs of these headers, and so must have been built from the same.
file(GLOB module_headers include/isotile.h src/base/dtype.h src/ops/*.h src/runtime/*.h
     src/backends/*/module.h)
set(module_contract ${PROJECT_VERSION})
foreach(header ${module_headers})
  file(SHA256 ${header} digest)
  string(SHA256 module_contract ${module_contract}${digest})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
string(SUBSTRING ${module_contract} 0 12 module_contract)

if(SKBUILD)
  set(modules_from_command ../lib/isotile)
else()
  file(RELATIVE_PATH modules_from_command ${CMAKE_INSTALL_FULL_BINDIR}
       ${CMAKE_INSTALL_FULL_LIBDIR}/isotile)
endif()
set_property(SOURCE src/backends/module.c src/backends/mpi/module/session.c
                    src/backends/cuda/module/device.c
             PROPERTY COMPILE_DEFINITIONS MODULE_BUILD="${PROJECT_VERSION}-${module_contract}"
                                          MODULES_FROM_COMMAND="${modules_from_command}")

# Builds src/backends/<name>/module over some outside libraries, and adds it to ISOTILE_MODULES.
macro(isotile_module name)
  file(GLOB module_sources CONFIGURE_DEPENDS src/backends/${name}/module/*.c)
  add_library(isotile_${name} MODULE ${module_sources})
  isotile_link_layers(isotile_${name} PRIVATE src/backends/${name}/module)
  target_link_libraries(isotile_${name} PRIVATE ${ARGN})
  target_link_options(isotile_${name} PRIVATE ${ISOTILE_DROP_UNUSED_LIBRARIES})
  set_target_properties(isotile_${name} PROPERTIES OUTPUT_NAME isotile-${name})
  list(APPEND ISOTILE_MODULES isotile_${name})
endmacro()
