/* module: what libisotile-mpi.so exports. Its sources, in module/, are the only ones that see MPI.
 * It shares structs with its loader, so both must have the same ISOTILE_MPI_BUILD. */
#pragma once

#include "runtime/collectives.h"

struct mpi_module {
    const char *build; /* first in every version */
    isotile_status (*join)(double timeout_seconds, struct collectives **job, isotile_error *err);
};

extern const struct mpi_module isotile_mpi_module __attribute__((visibility("default")));
