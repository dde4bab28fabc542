# The module that holds all calls of MPI. Nothing links it: src/backends/mpi/job.c loads it when a
# job has several ranks, so one binary runs with and without Open MPI.

# The two sides share the structs of these headers, and so must have been built from the same.
set(mpi_contract ${PROJECT_VERSION})
foreach(header include/isotile.h src/runtime/device.h src/runtime/collectives.h
               src/backends/mpi/module.h)
  file(SHA256 ${PROJECT_SOURCE_DIR}/${header} digest)
  string(SHA256 mpi_contract ${mpi_contract}${digest})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
string(SUBSTRING ${mpi_contract} 0 12 mpi_contract)

if(SKBUILD)
  set(mpi_from_command ../lib/isotile)
else()
  file(RELATIVE_PATH mpi_from_command ${CMAKE_INSTALL_FULL_BINDIR}
       ${CMAKE_INSTALL_FULL_LIBDIR}/isotile)
endif()
set_property(SOURCE src/backends/mpi/job.c src/backends/mpi/module/session.c PROPERTY
             COMPILE_DEFINITIONS ISOTILE_MPI_BUILD="${PROJECT_VERSION}-${mpi_contract}"
                                 ISOTILE_MPI_FROM_COMMAND="${mpi_from_command}")

if(ISOTILE_MPI)
  pkg_check_modules(OPENMPI QUIET IMPORTED_TARGET ompi-c)
endif()
if(NOT ISOTILE_MPI OR NOT OPENMPI_FOUND)
  message(STATUS "Building without Open MPI (libopenmpi-dev): a model will run on one rank only")
  return()
endif()

file(GLOB mpi_sources CONFIGURE_DEPENDS src/backends/mpi/module/*.c)
add_library(isotile_mpi MODULE ${mpi_sources})
target_link_libraries(isotile_mpi PRIVATE isotile_base PkgConfig::OPENMPI)
set_target_properties(isotile_mpi PROPERTIES OUTPUT_NAME isotile-mpi INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(isotile_backends isotile_mpi)
