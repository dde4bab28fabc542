#include "kernel_run.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels.h"
#include "reach.h"
#include "tile/sim/simulate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

aclError kernel_run_read_grid(const struct kernel_run *launch, uint32_t *grid) {
    int32_t sizes[3] = {(int32_t)launch->n_blocks, 1, 1};
    size_t n_programs;
    if (launch->has_grid)
        memcpy(sizes, launch->packed + binary_grid_offset(launch->binary), sizeof sizes);
    if (sizes[0] < 0 || sizes[1] < 0 || sizes[2] < 0 ||
        !checked_mul((size_t)sizes[0] * (size_t)sizes[1], (size_t)sizes[2], &n_programs) ||
        n_programs >= (size_t)1 << 62)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", launch->call,
                             "the grid (%d, %d, %d) is negative or too large", sizes[0], sizes[1],
                             sizes[2]);
    memcpy(grid, sizes, sizeof sizes);
    return ACL_SUCCESS;
}

static void print_line(void *context UNUSED, const char *line) {
    puts(line);
    fflush(stdout);
}

static const struct block_routines *fastest_routines(void) {
    const struct cpu_kernels *kernels = NULL;
    cpu_find_kernels(NULL, &kernels, NULL);
    return kernels ? &kernels->blocks : &block_definitions;
}

static aclError report(const isotile_error *err, const struct reach *reach, const char *call) {
    const aclError code = ACL_ERROR_RT_AICORE_EXCEPTION;
    if (reach->rule)
        return finding_error(code, reach->rule, call, "%.440s; %s", err->message, reach->reason);
    if (err->status == ISOTILE_ERR_MEMORY)
        return finding_no_memory(call);
    return finding_error(code, err->status == ISOTILE_ERR_ASSERTION ? "kernel-assert" : "kernel",
                         call, "%s", err->message);
}

aclError kernel_run(void *payload) {
    const struct kernel_run *launch = payload;
    const struct binary *binary = launch->binary;
    isotile_launch_args args = {.n_arguments = binary->n_parameters, .print = print_line};
    ACL_TRY(kernel_run_read_grid(launch, args.grid));
    uint64_t *arguments = calloc(binary->n_parameters + 1, sizeof *arguments);
    if (!arguments)
        return finding_no_memory(launch->call);
    for (size_t i = 0; i < binary->n_parameters; i++)
        memcpy(&arguments[i], launch->packed + binary->parameters[i].offset,
               binary->parameters[i].n_bytes);
    args.arguments = arguments;

    struct reach reach = {binary->origin.device};
    struct sim_request request = {
        binary->program,
        fastest_routines(),
        &args,
        {.n_groups = min_size(launch->n_blocks, binary->program->chip->n_groups),
         .reach = reach_bytes,
         .reach_context = &reach}};
    isotile_simulation *simulation = NULL;
    isotile_error err;
    isotile_status status = sim_run(&request, &simulation, &err);
    sim_destroy(simulation);
    ranges_free(&reach.checked);
    free(arguments);
    return status == ISOTILE_OK ? ACL_SUCCESS : report(&err, &reach, launch->call);
}
