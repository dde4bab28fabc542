# The layers of layers.txt, as targets.

set(ISOTILE_LAYERS ${CMAKE_CURRENT_LIST_DIR}/layers.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ISOTILE_LAYERS})

# Links a target to the static libraries in the row of `folder`.
function(isotile_link_layers target scope folder)
  file(STRINGS ${ISOTILE_LAYERS} row REGEX "^${folder}:")
  if(NOT row)
    message(FATAL_ERROR "${folder} has no row in ${ISOTILE_LAYERS}")
  endif()
  string(REGEX MATCHALL "[^ ]+" libraries "${row}")
  list(FILTER libraries EXCLUDE REGEX "[/:]")
  list(TRANSFORM libraries PREPEND isotile_)
  target_link_libraries(${target} ${scope} ${libraries})
endfunction()

# The static library of the sources under src/<name>, over its row and some outside libraries.
function(isotile_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/src/backends/(cpu/kernels|[a-z]+/module)/")
  add_library(isotile_${name} STATIC ${sources})
  isotile_link_layers(isotile_${name} PUBLIC src/${name})
  target_link_libraries(isotile_${name} PUBLIC ${ARGN})
endfunction()
