# What a Python wheel gets: the library, the Ascend emulator and the PyTorch device's module inside
# the package, and the command itself as a script.

# A wheel cannot hold the links that a versioned library comes with.
set_property(TARGET isotile PROPERTY VERSION)
set_property(TARGET isotile PROPERTY SOVERSION)
install(TARGETS isotile LIBRARY DESTINATION isotile)
install(TARGETS isotile_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(DIRECTORY ${PROJECT_BINARY_DIR}/emulator/ DESTINATION isotile/_emulator
        USE_SOURCE_PERMISSIONS)
install(DIRECTORY include DESTINATION isotile) # for Ascend C on the simulator
install(DIRECTORY ${eager_folder} DESTINATION isotile USE_SOURCE_PERMISSIONS)

# Once for the library and once for the command, which cannot know where the packages are.
install(TARGETS ${ISOTILE_MODULES} LIBRARY DESTINATION isotile)
install(TARGETS ${ISOTILE_MODULES} LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib/isotile)
