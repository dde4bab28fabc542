# The module that holds all calls of MPI. Nothing links it: src/backends/mpi/job.c loads it when a
# job has several ranks, so one binary runs with and without Open MPI.

if(ISOTILE_MPI)
  pkg_check_modules(OPENMPI QUIET IMPORTED_TARGET ompi-c)
endif()
if(NOT ISOTILE_MPI OR NOT OPENMPI_FOUND)
  message(STATUS "Building without Open MPI (libopenmpi-dev): a model will run on one rank only")
  return()
endif()

isotile_module(mpi PkgConfig::OPENMPI)
set_target_properties(isotile_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(isotile_backends isotile_mpi)
