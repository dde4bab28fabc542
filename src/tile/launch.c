/* Deals a grid's programs to the threads, in runs of neighbours. The pool begins its items in any
 * order. So where a program may wait for an earlier one, an item takes the first run that no thread
 * has begun. Elsewhere it is that run itself, and each thread keeps to its own part of the data. */
#include "tile/cpu/host.h"
#include "tile/kernel.h"
#include "tile/run/execute.h"
#include "tile/sim/simulate.h"

enum {
    RUNS_PER_THREAD = 16
};

_Static_assert(COUNT_OF(((struct tile_host *)0)->launch) == TILE_LAUNCH_VALUE_COUNT,
               "one for each");

struct launch {
    struct tile_run run;
    const isotile_kernel *kernel;
    char *workspace;
    size_t n_programs, run_length;
    _Atomic size_t n_begun; /* runs; only if programs may wait */
};

struct worker {
    struct tile_host host; /* first, so that the two have one address */
    struct launch *launch;
};

static bool execute(struct tile_host *host, size_t site, void *const *operands, void *result) {
    struct launch *launch = ((struct worker *)host)->launch;
    return tile_execute(&launch->run, launch->kernel->source.sites[site].op, operands, result);
}

static double call_function(struct tile_host *host, size_t site, double x, double y) {
    return ((struct worker *)host)->launch->kernel->source.sites[site].function->wide(x, y);
}

static void interpret_each(struct launch *launch, int64_t *values, char *memory) {
    bool goes_on = true;
    for (int64_t n = values[TILE_FIRST_PROGRAM]; goes_on && n < values[TILE_END_PROGRAM]; n++) {
        for (int64_t axis = 0, rest = n; axis < 3; rest /= values[TILE_GRID + axis++])
            values[TILE_PROGRAM_ID + axis] = rest % values[TILE_GRID + axis];
        goes_on = tile_interpret(&launch->run, values, memory);
    }
}

static void run_programs(void *context, size_t item, size_t thread) {
    struct launch *launch = context;
    const isotile_kernel *kernel = launch->kernel;
    const isotile_launch_args *args = launch->run.args;
    size_t run = kernel->may_wait ? atomic_fetch_add(&launch->n_begun, 1) : item;
    int64_t first = (int64_t)(run * launch->run_length);
    int64_t end = (int64_t)min_size(launch->n_programs, (run + 1) * launch->run_length);
    struct worker worker = {{args->arguments,
                             {0, 0, 0, args->grid[0], args->grid[1], args->grid[2], first, end, 1},
                             launch->workspace + thread * kernel->scratch_bytes,
                             kernel->routines->dot,
                             kernel->routines->copy,
                             execute,
                             call_function},
                            launch};
    if (atomic_load(&launch->run.failed_program) < first)
        return;
    if (kernel->object.entry)
        ((tile_kernel_fn *)kernel->object.entry)(&worker.host);
    else if (kernel->is_blockified)
        tile_interpret(&launch->run, worker.host.launch, worker.host.scratch);
    else
        interpret_each(launch, worker.host.launch, worker.host.scratch);
}

static isotile_status count_programs(const isotile_kernel *kernel, const isotile_launch_args *args,
                                     size_t *n_programs, isotile_error *err) {
    size_t n_parameters = kernel->program->body->n_arguments;
    const uint32_t *grid = args->grid;
    if (args->n_arguments != n_parameters || (n_parameters && !args->arguments))
        return error_set(err, ISOTILE_ERR_INVALID, "the kernel %s takes %zu arguments, not %zu",
                         kernel->program->name, n_parameters,
                         args->arguments ? args->n_arguments : 0);
    bool fits = checked_mul((size_t)grid[0] * grid[1], grid[2], n_programs) &&
                *n_programs < (size_t)1 << 62;
    if (!fits || (grid[0] | grid[1] | grid[2]) > INT32_MAX)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the grid (%u, %u, %u) is too large: a side may be %d, and all programs "
                         "fewer than 2^62",
                         grid[0], grid[1], grid[2], INT32_MAX);
    return ISOTILE_OK;
}

isotile_status tile_kernel_launch(const isotile_kernel *kernel, const isotile_launch_args *args,
                                  struct pool *pool, void *workspace, isotile_error *err) {
    size_t n_programs;
    TRY(count_programs(kernel, args, &n_programs, err));
    if (n_programs == 0)
        return ISOTILE_OK;
    pool = kernel->prints ? NULL : pool;
    size_t n_runs = pool_size(pool) == 1 ? 1 : pool_size(pool) * RUNS_PER_THREAD;
    struct launch launch = {
        {kernel->program, args, kernel->routines, PTHREAD_MUTEX_INITIALIZER, INT64_MAX},
        kernel,
        workspace,
        n_programs,
        div_up(n_programs, n_runs)};
    pool_run(pool, div_up(n_programs, launch.run_length), run_programs, &launch);
    if (err && launch.run.error.status != ISOTILE_OK)
        *err = launch.run.error;
    return launch.run.error.status;
}

isotile_status tile_kernel_simulate(const isotile_kernel *kernel, const isotile_launch_args *args,
                                    const isotile_simulate_options *options,
                                    isotile_simulation **simulation, isotile_error *err) {
    size_t n_programs;
    if (!kernel->program->chip)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the kernel %s is for the target %s; to simulate it, compile it for one "
                         "of: " CHIP_NAMES,
                         kernel->program->name, kernel->target);
    TRY(count_programs(kernel, args, &n_programs, err));
    return sim_run(&(struct sim_request){kernel->program, kernel->routines, args, *options},
                   simulation, err);
}

isotile_status tile_source_simulate(const isotile_source_kernel *source,
                                    const isotile_launch_args *args,
                                    const isotile_simulate_options *options,
                                    isotile_simulation **simulation, isotile_error *err) {
    size_t n_programs;
    const struct chip *chip = tile_target_chip(source->target);
    if (!chip)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the kernel's target must be one of: " CHIP_NAMES);
    if (options->flags & ISOTILE_TIMING_ONLY)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "Ascend C has no timing-only mode");
    isotile_kernel outline = {tile_program_create()};
    if (!outline.program)
        return error_no_memory(err);
    outline.program->chip = chip;
    isotile_status status = tile_try(outline.program, sim_outline, (void *)source, err);
    if (status == ISOTILE_OK)
        status = count_programs(&outline, args, &n_programs, err);
    if (status == ISOTILE_OK)
        status =
            sim_run(&(struct sim_request){outline.program, NULL, args, *options, .source = source},
                    simulation, err);
    tile_program_destroy(outline.program);
    return status;
}
