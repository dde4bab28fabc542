# What a Python wheel gets: the library, the Ascend emulator and the PyTorch device's module inside
# the package, and the command itself as a script.

# A wheel cannot hold the links that a versioned library comes with.
set_property(TARGET isotile PROPERTY VERSION)
set_property(TARGET isotile PROPERTY SOVERSION)
# The package looks for these names on macOS too, where any name loads.
set_target_properties(isotile isotile_eager PROPERTIES SUFFIX .so)
install(TARGETS isotile LIBRARY DESTINATION isotile)
install(TARGETS isotile_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
if(TARGET ascendcl)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/emulator/ DESTINATION isotile/_emulator
          USE_SOURCE_PERMISSIONS)
endif()
install(DIRECTORY include DESTINATION isotile) # for Ascend C on the simulator
install(DIRECTORY ${eager_folder} DESTINATION isotile USE_SOURCE_PERMISSIONS)

# Once for the library and once for the command, which cannot know where the packages are.
install(TARGETS ${ISOTILE_MODULES} LIBRARY DESTINATION isotile)
install(TARGETS ${ISOTILE_MODULES} LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib/isotile)
