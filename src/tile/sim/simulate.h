/* simulate: runs a pipe program on a model of its chip. docs/pipe-simulator.md has the rules.
 * Any number of threads may simulate one program at once. */
#pragma once

#include "ops/block.h"
#include "tile/pipe/program.h"

struct sim_request {
    const struct tile_program *program; /* has passed pipe_verify and sim_prepare */
    const struct block_routines *routines;
    const isotile_launch_args *args;
    isotile_simulate_options options;
    /* For the compiler's trials: one group runs all programs in timing-only mode, with its share of
     * a busy chip's bandwidth. Every copy hits L2, no memory is touched, and scalar
     * loads give 0. */
    bool is_rehearsal;
    const isotile_source_kernel *source; /* may be NULL; else the program is its outline */
};

/* A tile_work_fn without a context, which leaves in the program what simulations need. */
void sim_prepare(struct tile_program *program, void *context);

/* A tile_work_fn for an isotile_source_kernel, which makes of an empty program with a chip one that
 * has the kernel's name, parameters and cores, and no instruction. */
void sim_outline(struct tile_program *program, void *source);

/* These are the public functions' work. */
void sim_core_issue(isotile_core *runner, const isotile_call *call);
void *sim_core_reach(isotile_core *runner, isotile_memory memory, uint64_t address, size_t n_bytes,
                     size_t alignment, isotile_access access);
_Noreturn void sim_core_refuse(isotile_core *runner, const char *reason);

/* `*simulation` is set, also after a finding, unless the launch could not begin. */
isotile_status sim_run(const struct sim_request *request, isotile_simulation **simulation,
                       isotile_error *err);

/* Modelled, and with the launch's overhead. */
double sim_microseconds(const isotile_simulation *simulation);
void sim_destroy(isotile_simulation *simulation);
