/* Times each piece of each job of a step as it would be cut for many threads, for pieces.py.
 *
 * The linker sends the engine's calls of cpu_run and of the pool here. The kernels see a pool of
 * the given size, but one thread runs all pieces. Each line of the output is an operator's name,
 * "job" or "serial", and nanoseconds. */
#include "backends/cpu/dispatch.h"
#include "base/buf.h"
#include "base/clock.h"
#include "ops/attention.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__typeof__(cpu_run) real_cpu_run __asm__("__real_cpu_run"), timed_cpu_run __asm__("__wrap_cpu_run");
__typeof__(pool_run) real_pool_run __asm__("__real_pool_run"), timed_pool_run
    __asm__("__wrap_pool_run");

__typeof__(pool_run_reading) timed_pool_run_reading __asm__("__wrap_pool_run_reading");

static struct {
    size_t n_rows; /* of the step to time */
    bool is_that_step;
    const char *op_name; /* NULL unless one is being timed */
    double since;
    struct buf out;
} watch;

static void note_time(void) {
    buf_printf(&watch.out, " %.0f", (clock_seconds() - watch.since) * 1e9);
    watch.since = clock_seconds();
}

static void note_serial_time(void) {
    double seconds = clock_seconds() - watch.since;
    buf_printf(&watch.out, "\n%s serial %.0f", watch.op_name, seconds * 1e9);
}

void timed_pool_run(struct pool *pool, size_t n_items, pool_fn *fn, void *context) {
    if (!watch.op_name) {
        real_pool_run(pool, n_items, fn, context);
        return;
    }
    note_serial_time();
    buf_printf(&watch.out, "\n%s job", watch.op_name);
    watch.since = clock_seconds();
    for (size_t item = 0; item < n_items; item++) {
        fn(context, item, item * pool_size(pool) / n_items);
        note_time();
    }
}

void timed_pool_run_reading(struct pool *pool, const struct reads *reads, pool_fn *fn,
                            void *context) {
    timed_pool_run(pool, reads->n_items, fn, context);
}

static void clear(const struct tensor *rows) {
    for (size_t row = 0; row < rows->shape[0]; row++)
        memset(tensor_floats(rows, row), 0, rows->shape[1] * sizeof(float));
}

/* The steps that lead to the depth only fill the cache with zeros and pick some token. */
void timed_cpu_run(const struct cpu_kernels *kernels, const struct op *op, struct pool *pool,
                   void *workspace) {
    if (op->kind == OP_EMBED)
        watch.is_that_step = op->out[0].shape[0] == watch.n_rows;
    if (watch.is_that_step) {
        watch.op_name = op_table[op->kind].name;
        watch.since = clock_seconds();
        real_cpu_run(kernels, op, pool, workspace);
        note_serial_time();
        watch.op_name = NULL;
    } else if (op->kind == OP_KV_APPEND || op->kind == OP_SAMPLE) {
        clear(&op->in[0]);
        if (op->kind == OP_KV_APPEND)
            clear(&op->in[KV_VALUE_ROWS]);
        real_cpu_run(kernels, op, NULL, workspace);
    } else if (op->kind == OP_FEED) {
        real_cpu_run(kernels, op, NULL, workspace);
    }
}

static size_t number(const char *text) {
    return strtoul(text, NULL, 10);
}

int main(int n_arguments, char **arguments) {
    if (n_arguments != 7) {
        fputs("usage: bench_pieces MODEL THREADS ROUNDS STREAMS DEPTH PREFILL\n", stderr);
        return 2;
    }
    isotile_engine_options options = {sizeof options, .n_threads = number(arguments[2]),
                                      .draft = "none"};
    isotile_bench_round round = {sizeof round, number(arguments[4]), number(arguments[5]),
                                 number(arguments[6])};
    round.n_decode = round.n_prefill == 0;
    isotile_engine *engine;
    isotile_error err;
    isotile_status status = isotile_engine_open(arguments[1], &options, &engine, &err);
    watch.n_rows = round.n_streams * (round.n_prefill + round.n_decode);
    for (size_t i = number(arguments[3]); i > 0 && status == ISOTILE_OK; i--) {
        watch.is_that_step = false;
        status = isotile_bench(engine, &round, &err);
        buf_puts(&watch.out, "\n\n");
    }
    isotile_engine_close(engine);
    if (status == ISOTILE_OK && watch.out.failed)
        status = error_no_memory(&err);
    fputs(status == ISOTILE_OK ? watch.out.data : err.message, status ? stderr : stdout);
    buf_free(&watch.out);
    return status != ISOTILE_OK;
}
