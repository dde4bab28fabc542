/* kernel: a kernel from its text to its launches. Once compiled it does not change, so any thread
 * may launch it. */
#pragma once

#include "base/pool.h"
#include "ops/block.h"
#include "tile/cpu/emit.h"
#include "tile/cpu/toolchain.h"

struct isotile_kernel {
    struct tile_program *program;
    const struct block_routines *routines;
    struct tile_source source;      /* without its text */
    struct toolchain_object object; /* only for the CPU */
    const char *target, **parameter_types, **parameter_names;
    size_t scratch_bytes; /* for each thread; a multiple of the cache line */
    bool prints, is_blockified;
    bool may_wait; /* for another program, by an atomic or a volatile load */
};

/* NULL unless the target, which may be NULL, is a chip. */
const struct chip *tile_target_chip(const char *target);

isotile_status tile_kernel_translate(struct slice text, const isotile_kernel_options *options,
                                     char **translated, isotile_error *err);

/* Fills a zeroed kernel, which must be released whether or not this succeeds. */
isotile_status tile_kernel_compile(struct slice text, const isotile_kernel_options *options,
                                   isotile_kernel *kernel, isotile_error *err);
void tile_kernel_release(isotile_kernel *kernel);

/* `workspace` has the scratch memory of each of the pool's threads. */
isotile_status tile_kernel_launch(const isotile_kernel *kernel, const isotile_launch_args *args,
                                  struct pool *pool, void *workspace, isotile_error *err);

/* The same for a chip, on the calling thread. `*simulation` is as for sim_run. */
isotile_status tile_kernel_simulate(const isotile_kernel *kernel, const isotile_launch_args *args,
                                    const isotile_simulate_options *options,
                                    isotile_simulation **simulation, isotile_error *err);

/* And for compiled Ascend C. */
isotile_status tile_source_simulate(const isotile_source_kernel *source,
                                    const isotile_launch_args *args,
                                    const isotile_simulate_options *options,
                                    isotile_simulation **simulation, isotile_error *err);
