#include "backends/cpu/dispatch.h"

#include "backends/cpu/kv_append.h"

enum {
    SMALLEST_JOB = 16 << 10,  /* elements, beyond which the work outweighs waking other cores */
    SMALLEST_CHUNK = 2 << 10, /* elements */
    CHUNKS_PER_THREAD = 8     /* at most */
};

struct range_job {
    const struct op *op;
    op_range_fn *range;
    size_t n_items, chunk_items;
    char *scratch;
    size_t scratch_bytes; /* for each thread */
};

static void run_chunk(void *context, size_t chunk, size_t thread) {
    const struct range_job *job = context;
    size_t first = chunk * job->chunk_items;
    job->range(job->op, first, min_size(first + job->chunk_items, job->n_items),
               job->scratch_bytes ? job->scratch + thread * job->scratch_bytes : NULL);
}

/* Once the threads are woken, a job of twice the smallest size has a chunk for each. */
static size_t count_chunk_items(const struct op *op, size_t n_items, size_t n_threads) {
    size_t item_elements = max_size(1, max_size(op->in[0].shape[1], op->out[0].shape[1]));
    if (n_items <= div_up(SMALLEST_JOB, item_elements))
        return n_items;
    size_t n_elements = max_size(SMALLEST_CHUNK, 2 * SMALLEST_JOB / n_threads);
    return max_size(div_up(n_elements, item_elements),
                    div_up(n_items, CHUNKS_PER_THREAD * n_threads));
}

size_t cpu_workspace_bytes(const struct cpu_kernels *kernels, const struct op *op,
                           size_t n_threads) {
    struct cpu_kernel kernel = kernels ? kernels->ops[op->kind] : (struct cpu_kernel){0};
    if (kernel.run)
        return kernel.workspace_bytes ? kernel.workspace_bytes(op, n_threads) : 0;
    return n_threads * op_scratch_bytes(op);
}

void cpu_run(const struct cpu_kernels *kernels, const struct op *op, struct pool *pool,
             void *workspace) {
    struct cpu_kernel kernel = kernels ? kernels->ops[op->kind] : (struct cpu_kernel){0};
    size_t n_items = op_item_count(op);
    if (n_items == 0)
        return;
    if (kernel.run) {
        kernel.run(op, pool, workspace);
        return;
    }
    op_range_fn *range = kernel.range ? kernel.range : op_table[op->kind].definition;
    if (op->kind == OP_KV_APPEND) {
        cpu_spread_kv_append(range, op, pool);
        return;
    }
    size_t chunk_items = count_chunk_items(op, n_items, pool_size(pool));
    struct range_job job = {op, range, n_items, chunk_items, workspace, op_scratch_bytes(op)};
    pool_run(pool, div_up(n_items, chunk_items), run_chunk, &job);
}
