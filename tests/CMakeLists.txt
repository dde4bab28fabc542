# tests/<layer>/test_*.c are cmocka programs. tests/<layer>/drive_*.c are programs through which
# the Python tests reach a layer. Each becomes tests/<layer>_<file> in the build folder.

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC isotile_base PkgConfig::CMOCKA)

file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c */drive_*.c)
foreach(program ${programs})
  get_filename_component(layer ${program} DIRECTORY)
  get_filename_component(stem ${program} NAME_WE)
  add_executable(${layer}_${stem} ${program})
  target_link_libraries(${layer}_${stem} PRIVATE test_support isotile_${layer})
  if(stem MATCHES "^test_")
    add_test(NAME ${layer}_${stem} COMMAND ${layer}_${stem})
  endif()
endforeach()
