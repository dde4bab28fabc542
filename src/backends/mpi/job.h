/* job: the ranks that mpirun has started, as collectives on host memory. MPI itself is in a module
 * that is loaded only here, so isotile builds and runs without it. */
#pragma once

#include "runtime/collectives.h"

/* This process's place, from what the launcher has left in the environment: 0 of 1 without one. */
void job_place(size_t *rank, size_t *n_ranks);

/* A rank that has been silent for `timeout_seconds` counts as dead. Once in a process. */
isotile_status job_join(double timeout_seconds, struct collectives **job, isotile_error *err);
