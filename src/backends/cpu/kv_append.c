#include "backends/cpu/kv_append.h"

#include "ops/attention.h"

enum {
    FEWEST_SHARED_KEYS = 2048, /* elements, which take a few microseconds */
    PIECES_PER_THREAD = 2
};

struct append_job {
    op_range_fn *append;
    const struct op *op;
    size_t n_rows, n_heads, piece_rows;
};

static void keep_head(struct tensor *cache, struct tensor *rows, size_t head, size_t head_size) {
    cache->data =
        (char *)cache->data + head * cache->stride[1] * dtype_table[cache->type].block_bytes;
    cache->shape[1] = 1;
    rows->data = (float *)rows->data + head * head_size;
    rows->shape[1] = head_size;
}

static void append_piece(void *context, size_t item, size_t thread UNUSED) {
    const struct append_job *job = context;
    struct op part = *job->op;
    size_t head = item % job->n_heads, first = item / job->n_heads * job->piece_rows;
    size_t head_size = part.in[KV_KEYS].shape[2];
    keep_head(&part.in[KV_KEYS], &part.in[KV_ROWS], head, head_size);
    keep_head(&part.in[KV_VALUES], &part.in[KV_VALUE_ROWS], head, head_size);
    job->append(&part, first, min_size(first + job->piece_rows, job->n_rows), NULL);
}

/* The rows of a prompt come last in a step. Those of one page share their cache lines, and should
 * share a thread. */
static size_t count_piece_rows(const struct append_job *job, size_t n_threads) {
    const struct tensor *starts = &job->op->in[KV_PAGE_STARTS];
    size_t last = job->n_rows - 1;
    if (last > 0 && tensor_index(starts, last) == tensor_index(starts, last - 1))
        return KV_PAGE_TOKENS;
    return min_size(KV_PAGE_TOKENS,
                    div_up(job->n_rows * job->n_heads, PIECES_PER_THREAD * n_threads));
}

void cpu_spread_kv_append(op_range_fn *append, const struct op *op, struct pool *pool) {
    struct append_job job = {append, op, op->in[KV_ROWS].shape[0], op->in[KV_KEYS].shape[1]};
    if (job.n_rows * op->in[KV_ROWS].shape[1] < FEWEST_SHARED_KEYS) {
        append(op, 0, job.n_rows, NULL);
        return;
    }
    job.piece_rows = count_piece_rows(&job, pool_size(pool));
    pool_run(pool, div_up(job.n_rows, job.piece_rows) * job.n_heads, append_piece, &job);
}
