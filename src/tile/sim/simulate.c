#include "tile/sim/simulate.h"

void sim_prepare(struct tile_program *program UNUSED, void *context UNUSED) {
}

isotile_status sim_run(const struct sim_request *request UNUSED,
                       isotile_simulation **simulation UNUSED, isotile_error *err) {
    return error_set(err, ISOTILE_ERR_UNSUPPORTED, "pipe programs can be written, but not run");
}
