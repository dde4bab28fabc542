/* Attention's work as tiles of queries. Usually a thread takes a tile through all of its segments.
 * When one tile is too much of a thread's share, as in decoding a long sequence, the segments are
 * spread out too and merged afterwards, in the same order. */
#include "backends/cpu/kernels/attention_tile.h"
#include "backends/cpu/kernels/softmax.h"

enum {
    TILES_PER_THREAD = 4,
    FEWEST_PARTIALS = 4096,
    PARTIALS_PER_THREAD = 256
};

/* For one KV head, the queries are numbered row by row, and within a row by head. */
struct query_run {
    uint32_t first, n_queries;
    uint32_t first_segment, n_segments;
    size_t n_earlier_segments; /* of the runs before it */
};

/* What attend_tile gives for one segment. */
struct partial {
    struct softmax_state states[TILE_QUERIES];
    _Alignas(CACHE_LINE) float weighted[];
};

struct attention_job {
    const struct op *op;
    size_t heads_per_kv;
    struct query_run *runs;
    size_t n_runs, n_segments; /* of one KV head */
    char *partials; /* one for each thread, or if spread, for each segment of each tile */
    size_t partial_bytes;
    bool is_spread;
    size_t n_merge_parts; /* of a tile: one, or one for each query */
};

struct tile_work {
    struct query_tile tile;
    float *outputs[TILE_QUERIES];
    struct softmax_state states[TILE_QUERIES];
};

static size_t heads_per_kv(const struct op *op) {
    return op->in[KV_ROWS].shape[1] / (op->in[KV_KEYS].shape[1] * op->in[KV_KEYS].shape[2]);
}

static size_t runs_bytes(const struct op *op) {
    size_t n_queries = op->in[KV_ROWS].shape[0] * heads_per_kv(op);
    return round_up(n_queries * sizeof(struct query_run), CACHE_LINE);
}

static size_t most_partials(size_t n_threads) {
    return max_size(FEWEST_PARTIALS, PARTIALS_PER_THREAD * n_threads);
}

static size_t partial_bytes(const struct op *op) {
    return sizeof(struct partial) + TILE_QUERIES * attention_padded_head(op) * sizeof(float);
}

size_t kernel_attention_workspace(const struct op *op, size_t n_threads) {
    return runs_bytes(op) + most_partials(n_threads) * partial_bytes(op);
}

static bool continues(const struct op *op, size_t row) {
    return kv_row_pages(op, row) == kv_row_pages(op, row - 1) &&
           tensor_index(&op->in[KV_POSITIONS], row) ==
               tensor_index(&op->in[KV_POSITIONS], row - 1) + 1;
}

static void add_run(struct attention_job *job, size_t first, size_t n_queries) {
    size_t last_row = (first + n_queries - 1) / job->heads_per_kv;
    size_t first_segment =
        attention_row_span(job->op, first / job->heads_per_kv).first / ATTENTION_SEGMENT;
    size_t end_segment = div_up(attention_row_span(job->op, last_row).end, ATTENTION_SEGMENT);
    job->runs[job->n_runs++] =
        (struct query_run){(uint32_t)first, (uint32_t)n_queries, (uint32_t)first_segment,
                           (uint32_t)(end_segment - first_segment), job->n_segments};
    job->n_segments += end_segment - first_segment;
}

static void cut_runs(struct attention_job *job, size_t most_queries) {
    size_t n_rows = job->op->in[KV_ROWS].shape[0], heads = job->heads_per_kv;
    job->n_runs = job->n_segments = 0;
    for (size_t first_row = 0, end_row; first_row < n_rows; first_row = end_row) {
        for (end_row = first_row + 1; end_row < n_rows && continues(job->op, end_row);)
            end_row++;
        for (size_t q = first_row * heads, end = end_row * heads; q < end; q += most_queries)
            add_run(job, q, min_size(most_queries, end - q));
    }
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
    for (size_t q = 0; q < run.n_queries; q++) {
        size_t column = (tile->kv_head * job->heads_per_kv + head) * op->in[KV_KEYS].shape[2];
        tile->queries[q] = tensor_floats(&op->in[KV_ROWS], row) + column;
        tile->spans[q] = attention_row_span(op, row);
        work->outputs[q] = tensor_floats(&op->out[0], row) + column;
        work->states[q] = softmax_begin(op, tile->kv_head * job->heads_per_kv + head);
        if (++head == job->heads_per_kv) {
            head = 0;
            row++;
        }
    }
}

static struct partial *find_partial(const struct attention_job *job, size_t index) {
    return (struct partial *)(job->partials + index * job->partial_bytes);
}

/* The run that has this one of a KV head's segments. */
static size_t find_run(const struct attention_job *job, size_t segment) {
    size_t low = 0, high = job->n_runs;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(job->runs[middle].n_earlier_segments <= segment ? &low : &high) = middle;
    }
    return low;
}

static void run_segment(void *context, size_t item, size_t thread UNUSED) {
    const struct attention_job *job = context;
    size_t in_head = item % job->n_segments, index = find_run(job, in_head);
    const struct query_run *run = &job->runs[index];
    struct tile_work work;
    find_tile(job, item / job->n_segments * job->n_runs + index, &work);
    struct partial *partial = find_partial(job, item);
    attend_tile(job->op, &work.tile, run->first_segment + in_head - run->n_earlier_segments,
                partial->states, partial->weighted);
}

static void run_tile(void *context, size_t item, size_t thread) {
    const struct attention_job *job = context;
    const struct op *op = job->op;
    size_t index = item / job->n_merge_parts;
    const struct query_run *run = &job->runs[index % job->n_runs];
    struct tile_work work;
    find_tile(job, index, &work);
    size_t first_partial = work.tile.kv_head * job->n_segments + run->n_earlier_segments;
    for (size_t i = 0; i < run->n_segments; i++) {
        size_t segment = run->first_segment + i;
        struct partial *partial = find_partial(job, job->is_spread ? first_partial + i : thread);
        if (!job->is_spread)
            attend_tile(op, &work.tile, segment, partial->states, partial->weighted);
        for (size_t q = item % job->n_merge_parts; q < run->n_queries; q += job->n_merge_parts) {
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
    for (size_t i = 0; i < job->n_runs; i++)
        most = max_size(most, job->runs[i].n_segments);
    return most;
}

void kernel_attention(const struct op *op, struct pool *pool, void *workspace) {
    struct attention_job job = {.op = op,
                                .heads_per_kv = heads_per_kv(op),
                                .runs = workspace,
                                .partials = (char *)workspace + runs_bytes(op),
                                .partial_bytes = partial_bytes(op)};
    size_t n_heads = op->in[KV_KEYS].shape[1], n_threads = pool_size(pool);
    /* Smaller tiles read the cache more often, which pays while threads would have nothing. */
    size_t most_queries = TILE_QUERIES;
    do
        cut_runs(&job, most_queries);
    while (n_heads * job.n_segments < n_threads && --most_queries > 0);

    size_t n_tiles = n_heads * job.n_runs, n_segments = n_heads * job.n_segments;
    size_t longest = most_segments(&job);
    job.is_spread = n_threads > 1 && longest > 1 && n_segments <= most_partials(n_threads) &&
                    longest * TILES_PER_THREAD * n_threads > n_segments;
    job.n_merge_parts = job.is_spread && n_tiles < n_threads ? TILE_QUERIES : 1;
    if (job.is_spread)
        pool_run(pool, n_segments, run_segment, &job);
    pool_run(pool, n_tiles * job.n_merge_parts, run_tile, &job);
}
