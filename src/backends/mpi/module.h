/* module: what libisotile-mpi.so exports. Its sources, in module/, are the only ones
 * that see MPI. */
#pragma once

#include "backends/module.h"
#include "runtime/collectives.h"

struct mpi_module {
    const char *build;
    isotile_status (*join)(double timeout_seconds, struct collectives **job, isotile_error *err);
};

extern const struct mpi_module isotile_mpi_module MODULE_EXPORT;
