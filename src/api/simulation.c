/* The public functions of the pipe simulator. */
#include "api/arrays/call.h"
#include "tile/kernel.h"
#include "tile/report/report.h"
#include "tile/sim/simulate.h"

isotile_status isotile_kernel_simulate(const isotile_kernel *kernel,
                                       const isotile_launch_args *given_args,
                                       const isotile_simulate_options *given_options,
                                       isotile_simulation **out, isotile_error *err) {
    isotile_launch_args args = {0};
    isotile_simulate_options options = {0};
    isotile_simulation *simulation = NULL;
    if (out)
        *out = NULL;
    if (!kernel || !given_args)
        return error_set(err, ISOTILE_ERR_INVALID, "%s is NULL", kernel ? "args" : "kernel");
    TRY(api_read_struct(&args, sizeof args, given_args, err));
    TRY(api_read_struct(&options, sizeof options, given_options, err));
    fpenv callers = fpenv_enter();
    isotile_status status = tile_kernel_simulate(kernel, &args, &options, &simulation, err);
    fpenv_leave(callers);
    if (out)
        *out = simulation;
    else
        sim_destroy(simulation);
    return status;
}

isotile_status isotile_simulation_render(const isotile_simulation *simulation, const char *format,
                                         char **text, isotile_error *err) {
    if (text)
        *text = NULL;
    if (!simulation || !format || !text)
        return error_set(err, ISOTILE_ERR_INVALID, "%s is NULL",
                         !simulation ? "simulation"
                         : format    ? "text"
                                     : "format");
    fpenv callers = fpenv_enter();
    isotile_status status = report_render(simulation, format, text, err);
    fpenv_leave(callers);
    return status;
}

void isotile_simulation_close(isotile_simulation *simulation) {
    sim_destroy(simulation);
}
