# `cmake --install`: the command, the library, the headers, files for pkg-config and find_package, the
# modules and the Ascend emulator.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/isotile)
install(TARGETS isotile_cli)
install(TARGETS isotile EXPORT isotile)
install(FILES include/isotile.h TYPE INCLUDE)
install(DIRECTORY include/isotile TYPE INCLUDE)
install(EXPORT isotile FILE isotile-config.cmake NAMESPACE isotile:: DESTINATION ${package_folder})
write_basic_package_version_file(isotile-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/isotile-config-version.cmake DESTINATION ${package_folder})

# Relative to the file itself, so that `--prefix` at install time works.
file(RELATIVE_PATH library_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(WRITE ${PROJECT_BINARY_DIR}/isotile.pc "libdir=\${pcfiledir}/..
includedir=\${libdir}/${library_to_headers}

Name: isotile
Description: Language model inference that gives the same bits for the same seed
Version: ${PROJECT_VERSION}
Libs: -L\${libdir} -lisotile
Cflags: -I\${includedir}
")
install(FILES ${PROJECT_BINARY_DIR}/isotile.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(TARGETS ${ISOTILE_MODULES} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/isotile)

# In a folder of its own, because its files have the names of the vendor's.
if(TARGET ascendcl)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/emulator DESTINATION ${CMAKE_INSTALL_LIBDIR}/isotile
          USE_SOURCE_PERMISSIONS)
endif()
