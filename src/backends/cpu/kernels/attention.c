/* Attention's work as tiles of queries. Usually a thread takes a tile through all of its segments.
 * When there are too few tiles for the threads, as in decoding one long sequence, the segments are
 * spread out too and merged afterwards, in the same order. */
#include "backends/cpu/kernels/attention_tile.h"
#include "backends/cpu/kernels/softmax.h"

enum {
    TILES_PER_THREAD = 4,
    MAX_SPREAD_SEGMENTS = 4096
};

/* For one KV head, the queries are numbered row by row, and within a row by head. */
struct query_run {
    uint32_t first, n_queries;
};

/* What attend_tile gives for one segment. */
struct partial {
    struct softmax_state states[TILE_QUERIES];
    _Alignas(CACHE_LINE) float weighted[];
};

struct attention_job {
    const struct op *op;
    size_t heads_per_kv;
    const struct query_run *runs;
    size_t n_runs;
    char *partials; /* one for each thread, or for each segment of each tile */
    size_t partial_bytes;
    size_t n_spread; /* the most segments in a tile if they are spread out, else 0 */
};

struct tile_work {
    struct query_tile tile;
    float *outputs[TILE_QUERIES];
    struct softmax_state states[TILE_QUERIES];
    size_t first_segment, end_segment;
};

static size_t heads_per_kv(const struct op *op) {
    return op->in[KV_ROWS].shape[1] / (op->in[KV_KEYS].shape[1] * op->in[KV_KEYS].shape[2]);
}

static size_t runs_bytes(const struct op *op) {
    size_t most_runs = op->in[KV_ROWS].shape[0] * div_up(heads_per_kv(op), TILE_QUERIES);
    return round_up(most_runs * sizeof(struct query_run), CACHE_LINE);
}

static size_t partial_bytes(const struct op *op) {
    return sizeof(struct partial) + TILE_QUERIES * attention_padded_head(op) * sizeof(float);
}

size_t kernel_attention_workspace(const struct op *op, size_t n_threads) {
    return runs_bytes(op) + max_size(n_threads, MAX_SPREAD_SEGMENTS) * partial_bytes(op);
}

static bool continues(const struct op *op, size_t row) {
    return kv_row_pages(op, row) == kv_row_pages(op, row - 1) &&
           tensor_index(&op->in[KV_POSITIONS], row) ==
               tensor_index(&op->in[KV_POSITIONS], row - 1) + 1;
}

static size_t cut_runs(const struct op *op, size_t heads, struct query_run *runs) {
    size_t n_runs = 0, n_rows = op->in[KV_ROWS].shape[0];
    for (size_t first_row = 0, end_row; first_row < n_rows; first_row = end_row) {
        for (end_row = first_row + 1; end_row < n_rows && continues(op, end_row);)
            end_row++;
        for (size_t q = first_row * heads, end = end_row * heads; q < end; q += TILE_QUERIES)
            runs[n_runs++] =
                (struct query_run){(uint32_t)q, (uint32_t)min_size(TILE_QUERIES, end - q)};
    }
    return n_runs;
}

/* Tiles are numbered head by head, so that a thread's neighbouring tiles read the same cache. */
static void find_tile(const struct attention_job *job, size_t index, struct tile_work *work) {
    const struct op *op = job->op;
    struct query_run run = job->runs[index % job->n_runs];
    struct query_tile *tile = &work->tile;
    size_t row = run.first / job->heads_per_kv, head = run.first % job->heads_per_kv;
    tile->pages = kv_row_pages(op, row);
    tile->kv_head = index / job->n_runs;
    tile->n_queries = run.n_queries;
    work->first_segment = attention_row_span(op, row).first / ATTENTION_SEGMENT;
    work->end_segment = work->first_segment;
    for (size_t q = 0; q < run.n_queries; q++) {
        size_t column = (tile->kv_head * job->heads_per_kv + head) * op->in[KV_KEYS].shape[2];
        tile->queries[q] = tensor_floats(&op->in[KV_ROWS], row) + column;
        tile->spans[q] = attention_row_span(op, row);
        work->outputs[q] = tensor_floats(&op->out[0], row) + column;
        work->states[q] = softmax_begin(op, tile->kv_head * job->heads_per_kv + head);
        work->end_segment = div_up(tile->spans[q].end, ATTENTION_SEGMENT);
        if (++head == job->heads_per_kv) {
            head = 0;
            row++;
        }
    }
}

static struct partial *find_partial(const struct attention_job *job, size_t index) {
    return (struct partial *)(job->partials + index * job->partial_bytes);
}

static void run_segment(void *context, size_t item, size_t thread UNUSED) {
    const struct attention_job *job = context;
    struct tile_work work;
    find_tile(job, item / job->n_spread, &work);
    size_t segment = work.first_segment + item % job->n_spread;
    struct partial *partial = find_partial(job, item);
    if (segment < work.end_segment)
        attend_tile(job->op, &work.tile, segment, partial->states, partial->weighted);
}

static void run_tile(void *context, size_t item, size_t thread) {
    const struct attention_job *job = context;
    const struct op *op = job->op;
    struct tile_work work;
    find_tile(job, item, &work);
    for (size_t segment = work.first_segment; segment < work.end_segment; segment++) {
        struct partial *partial = find_partial(
            job, job->n_spread ? item * job->n_spread + segment - work.first_segment : thread);
        if (!job->n_spread)
            attend_tile(op, &work.tile, segment, partial->states, partial->weighted);
        for (size_t q = 0; q < work.tile.n_queries; q++) {
            struct attention_span span = work.tile.spans[q], own = attention_clip(span, segment);
            if (own.first < own.end)
                merge_segment(&work.states[q], partial->states[q],
                              partial->weighted + q * attention_padded_head(op),
                              own.first == span.first, own.end == span.end,
                              op->in[KV_KEYS].shape[2], work.outputs[q]);
        }
    }
}

static size_t most_segments(const struct attention_job *job) {
    size_t most = 0;
    for (size_t i = 0; i < job->n_runs; i++) {
        struct tile_work work;
        find_tile(job, i, &work);
        most = max_size(most, work.end_segment - work.first_segment);
    }
    return most;
}

void kernel_attention(const struct op *op, struct pool *pool, void *workspace) {
    struct attention_job job = {.op = op,
                                .heads_per_kv = heads_per_kv(op),
                                .runs = workspace,
                                .partials = (char *)workspace + runs_bytes(op),
                                .partial_bytes = partial_bytes(op)};
    job.n_runs = cut_runs(op, job.heads_per_kv, workspace);
    size_t n_tiles = job.n_runs * op->in[KV_KEYS].shape[1], n_threads = pool_size(pool);
    if (n_threads > 1 && n_tiles < TILES_PER_THREAD * n_threads) {
        size_t n_segments = most_segments(&job);
        if (n_segments > 1 && n_tiles * n_segments <= MAX_SPREAD_SEGMENTS) {
            job.n_spread = n_segments;
            pool_run(pool, n_tiles * n_segments, run_segment, &job);
        }
    }
    pool_run(pool, n_tiles, run_tile, &job);
}
