#include "backends/cpu/dispatch.h"

#include "backends/cpu/kv_append.h"

/* A chunk has enough elements to outweigh waking another core. Many threads share that cost. */
enum {
    ELEMENTS_OF_ALL_THREADS = 32 << 10,
    SMALLEST_CHUNK = 4 << 10,
    CHUNKS_PER_THREAD = 8 /* at most */
};

/* For the operators whose elements take far longer than those of a norm: about how many times. */
static const uint8_t efforts[OP_KIND_COUNT] = {
    [OP_EMBED] = 8, [OP_ROPE_TABLE] = 32, [OP_ROUTE] = 32};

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

static size_t count_chunk_items(const struct op *op, size_t n_items, size_t n_threads) {
    size_t item_elements = max_size(1, max_size(op->in[0].shape[1], op->out[0].shape[1]));
    item_elements *= max_size(1, efforts[op->kind]);
    size_t n_elements = max_size(SMALLEST_CHUNK, ELEMENTS_OF_ALL_THREADS / n_threads);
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
