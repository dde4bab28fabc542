/* The public functions behind the headers for Ascend C. */
#include "api/arrays/call.h"
#include "tile/kernel.h"
#include "tile/run/evaluate.h"
#include "tile/sim/simulate.h"

#include <math.h>
#include <string.h>

isotile_status isotile_source_simulate(const isotile_source_kernel *given_kernel,
                                       const isotile_launch_args *given_args,
                                       const isotile_simulate_options *given_options,
                                       isotile_simulation **out, isotile_error *err) {
    isotile_source_kernel kernel = {0};
    isotile_launch_args args = {0};
    isotile_simulate_options options = {0};
    isotile_simulation *unwanted = NULL, **simulation = out ? out : &unwanted;
    *simulation = NULL;
    TRY(api_read_struct(&kernel, sizeof kernel, given_kernel, err));
    TRY(api_read_struct(&args, sizeof args, given_args, err));
    TRY(api_read_struct(&options, sizeof options, given_options, err));
    if (!given_args || !kernel.run || !kernel.name || !kernel.cores ||
        (kernel.n_parameters && !kernel.parameter_names))
        return error_set(err, ISOTILE_ERR_INVALID, "%s",
                         given_args ? "the kernel lacks its code, its cores or a name"
                                    : "args is NULL");
    fpenv callers = fpenv_enter();
    isotile_status status = tile_source_simulate(&kernel, &args, &options, simulation, err);
    fpenv_leave(callers);
    sim_destroy(unwanted);
    return status;
}

void isotile_core_issue(isotile_core *core, const isotile_call *given) {
    isotile_call call = {0};
    memcpy(&call, given, min_size(sizeof call, given->size));
    sim_core_issue(core, &call);
}

void *isotile_core_reach(isotile_core *core, isotile_memory memory, uint64_t address,
                         size_t n_bytes, size_t alignment, isotile_access access) {
    return sim_core_reach(core, memory, address, n_bytes, alignment, access);
}

void isotile_core_refuse(isotile_core *core, const char *reason) {
    sim_core_refuse(core, reason);
}

float isotile_float_function(const char *name, float x, float y) {
    const struct tile_function *function = name ? tile_find_function(name) : NULL;
    if (!function)
        return NAN;
    return function->narrow ? function->narrow(x) : (float)function->wide(x, y);
}

static enum tile_element element_of(isotile_narrow_float type) {
    return (enum tile_element)(TILE_F8E4 + (type & 3));
}

uint16_t isotile_float_narrow(isotile_narrow_float type, float x) {
    return (uint16_t)tile_from_double(element_of(type), x);
}

float isotile_float_widen(isotile_narrow_float type, uint16_t bits) {
    return (float)tile_to_double(element_of(type), bits);
}
