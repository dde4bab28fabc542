#include "backends/mpi/job.h"

#include "backends/module.h"
#include "backends/mpi/module.h"
#include "base/digits.h"

#include <math.h>
#include <stdlib.h>

static bool read_number(const char *variable, size_t *number) {
    const char *text = getenv(variable);
    uint64_t value;
    if (!text || !digits_parse(text, INT32_MAX, &value))
        return false;
    *number = value;
    return true;
}

void job_place(size_t *rank, size_t *n_ranks) {
    if (!read_number("OMPI_COMM_WORLD_RANK", rank) ||
        !read_number("OMPI_COMM_WORLD_SIZE", n_ranks) || *rank >= *n_ranks) {
        *rank = 0;
        *n_ranks = 1;
    }
}

isotile_status job_join(double timeout_seconds, struct collectives **job, isotile_error *err) {
    if (!(timeout_seconds > 0) || isinf(timeout_seconds))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the ranks' timeout must be a positive number of seconds, not %g",
                         timeout_seconds);
    const void *module;
    isotile_error reason;
    isotile_status status = module_load("mpi", &module, &reason);
    if (status == ISOTILE_OK)
        return ((const struct mpi_module *)module)->join(timeout_seconds, job, err);
    if (status == ISOTILE_ERR_NOT_FOUND)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "several ranks need MPI, and this isotile was built without it (%s): run "
                         "`sudo apt-get install libopenmpi-dev openmpi-bin`, then build and "
                         "install isotile again",
                         reason.message);
    return error_set(err, ISOTILE_ERR_UNSUPPORTED, "%s%s", reason.message,
                     status == ISOTILE_ERR_IO
                         ? "; if Open MPI is missing, run `sudo apt-get install openmpi-bin`"
                         : "");
}
