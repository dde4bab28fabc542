/* Latent attention, as tiles of one row's heads. When there are too few tiles for the threads,
 * their segments are spread out too and merged afterwards, in the same order. */
#include "backends/cpu/kernels/records.h"
#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/kernels/vec_math.h"

enum {
    TILE_HEADS = 64,
    TILES_PER_THREAD = 2,
    MAX_SPREAD_BYTES = 64 << 20 /* touched only as far as it is used */
};

/* What one segment gives for a tile. */
struct partial {
    struct softmax_state states[TILE_HEADS];
    _Alignas(CACHE_LINE) float weighted[];
};

struct latent_job {
    const struct op *op;
    size_t size, n_values, n_heads, n_lanes, tiles_per_row; /* the values are padded */
    size_t partial_bytes, thread_bytes;
    char *threads, *spread;
    size_t n_spread; /* the most segments in a tile if they are spread out, else 0 */
};

struct tile {
    size_t row, first_head, n_heads;
    struct partial *partial;
    float *turned, *wide, *scores, *weights;
};

static struct latent_job describe(const struct op *op) {
    struct latent_job job = {op, op->in[LATENT_RECORDS].shape[2],
                             round_up(op->params.head_size, VEC_LANES)};
    job.n_heads = op->in[KV_ROWS].shape[1] / job.size;
    job.n_lanes = min_size(TILE_HEADS, round_up(job.n_heads, VEC_LANES));
    job.tiles_per_row = div_up(job.n_heads, job.n_lanes);
    job.partial_bytes = sizeof(struct partial) + job.n_lanes * job.n_values * sizeof(float);
    size_t n_floats = job.n_lanes * (job.size + 2 * ATTENTION_SEGMENT) +
                      RECORD_RUN * round_up(job.size, VEC_LANES);
    job.thread_bytes = job.partial_bytes + n_floats * sizeof(float);
    return job;
}

size_t kernel_latent_workspace(const struct op *op, size_t n_threads) {
    return n_threads * describe(op).thread_bytes + (n_threads > 1 ? MAX_SPREAD_BYTES : 0);
}

static struct tile find_tile(const struct latent_job *job, size_t index, size_t thread) {
    char *own = job->threads + thread * job->thread_bytes;
    struct tile tile = {index / job->tiles_per_row, index % job->tiles_per_row * job->n_lanes,
                        .partial = (struct partial *)own,
                        .turned = (float *)(own + job->partial_bytes)};
    tile.n_heads = min_size(job->n_lanes, job->n_heads - tile.first_head);
    tile.scores = tile.turned + job->n_lanes * job->size;
    tile.weights = tile.scores + job->n_lanes * ATTENTION_SEGMENT;
    tile.wide = tile.weights + job->n_lanes * ATTENTION_SEGMENT;
    return tile;
}

static void load_queries(const struct latent_job *job, const struct tile *tile) {
    turn_queries(tensor_floats(&job->op->in[KV_ROWS], tile->row) + tile->first_head * job->size,
                 tile->n_heads, job->size, job->n_lanes, tile->turned);
}

/* Turns one vector of heads' dots into exp(score - highest). */
static void exponentiate(const struct latent_job *job, const struct entries *segment, float *dots,
                         struct softmax_state *states) {
    size_t n = segment->end - segment->first;
    vec_f32 scale = vec_splat(job->op->params.scale), highest = vec_splat(-INFINITY);
    vec_f32 totals[SUM_LANES];
    for (size_t i = 0; i < SUM_LANES; i++)
        totals[i] = vec_zero();
    for (size_t i = 0; i < n; i++)
        highest = vec_max(vec_mul(vec_load(dots + i * job->n_lanes), scale), highest);
    for (size_t i = 0; i < n; i++, dots += job->n_lanes) {
        vec_f32 weights = vec_exp(vec_sub(vec_mul(vec_load(dots), scale), highest));
        vec_f32 *total = &totals[entries_number(segment, segment->first + i) % SUM_LANES];
        vec_store(dots, weights);
        *total = vec_add(*total, weights);
    }
    for (size_t half = SUM_LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            totals[i] = vec_add(totals[i], totals[i + half]);
    float lanes[2][VEC_LANES];
    vec_store(lanes[0], highest);
    vec_store(lanes[1], totals[0]);
    for (size_t i = 0; i < VEC_LANES; i++)
        states[i] = (struct softmax_state){lanes[0][i], lanes[1][i]};
}

static void attend_segment(const struct latent_job *job, const struct tile *tile,
                           const struct entries *segment, struct partial *partial) {
    const ptrdiff_t bytes = sizeof(float), row_bytes = ATTENTION_SEGMENT * bytes;
    size_t n = segment->end - segment->first, n_own = job->op->params.head_size;
    dot_records(segment, tile->turned, job->n_lanes, tile->wide, tile->scores);
    for (size_t head = 0; head < tile->n_heads; head += VEC_LANES)
        exponentiate(job, segment, tile->scores + head, partial->states + head);
    kernel_block_copy((char *)tile->weights, row_bytes, bytes, (const char *)tile->scores, bytes,
                      (ptrdiff_t)job->n_lanes * bytes, tile->n_heads, n, sizeof(float));
    if (n_own < job->n_values)
        memset(tile->wide, 0, RECORD_RUN * job->n_values * sizeof *tile->wide);
    for (size_t i = 0; i < n; i += RECORD_RUN) {
        size_t count = min_size(RECORD_RUN, n - i);
        char *sums = (char *)partial->weighted;
        widen_records(segment, segment->first + i, count, n_own, job->n_values, tile->wide);
        kernel_block_dot(tile->n_heads, job->n_values, count, (const char *)(tile->weights + i),
                         row_bytes, (const char *)tile->wide, i ? sums : NULL, 0.0f, sums);
    }
}

static struct partial *spread_partial(const struct latent_job *job, size_t index) {
    return (struct partial *)(job->spread + index * job->partial_bytes);
}

static void run_segment(void *context, size_t item, size_t thread) {
    const struct latent_job *job = context;
    struct tile tile = find_tile(job, item / job->n_spread, thread);
    struct latent_walk walk = latent_walk_begin(job->op, tile.row);
    struct entries segment;
    for (size_t i = 0; i <= item % job->n_spread; i++)
        if (!latent_walk_next(&walk, &segment))
            return;
    load_queries(job, &tile);
    attend_segment(job, &tile, &segment, spread_partial(job, item));
}

static void run_tile(void *context, size_t item, size_t thread) {
    const struct latent_job *job = context;
    struct tile tile = find_tile(job, item, thread);
    size_t n = job->op->params.head_size;
    float *y = tensor_floats(&job->op->out[0], tile.row) + tile.first_head * n;
    struct softmax_state states[TILE_HEADS];
    for (size_t h = 0; h < tile.n_heads; h++)
        states[h] = softmax_begin(job->op, tile.first_head + h);
    if (!job->n_spread)
        load_queries(job, &tile);
    struct latent_walk walk = latent_walk_begin(job->op, tile.row);
    struct entries segment;
    for (size_t i = 0; latent_walk_next(&walk, &segment); i++) {
        struct partial *partial =
            job->n_spread ? spread_partial(job, item * job->n_spread + i) : tile.partial;
        if (!job->n_spread)
            attend_segment(job, &tile, &segment, partial);
        for (size_t h = 0; h < tile.n_heads; h++)
            merge_segment(&states[h], partial->states[h], partial->weighted + h * job->n_values,
                          i == 0, walk.own.first == walk.own.end, n, y + h * n);
    }
}

static size_t most_segments(const struct op *op) {
    size_t most = 0;
    for (size_t row = 0; row < op->in[KV_ROWS].shape[0]; row++) {
        struct latent_walk walk = latent_walk_begin(op, row);
        size_t n = 0;
        for (struct entries segment; latent_walk_next(&walk, &segment);)
            n++;
        most = max_size(most, n);
    }
    return most;
}

void kernel_latent_attention(const struct op *op, struct pool *pool, void *workspace) {
    struct latent_job job = describe(op);
    size_t n_tiles = op->in[KV_ROWS].shape[0] * job.tiles_per_row, n_threads = pool_size(pool);
    job.threads = workspace;
    job.spread = job.threads + n_threads * job.thread_bytes;
    if (n_threads > 1 && n_tiles < TILES_PER_THREAD * n_threads) {
        size_t n_segments = most_segments(op);
        if (n_segments > 1 && n_tiles * n_segments * job.partial_bytes <= MAX_SPREAD_BYTES) {
            job.n_spread = n_segments;
            pool_run(pool, n_tiles * n_segments, run_segment, &job);
        }
    }
    pool_run(pool, n_tiles, run_tile, &job);
}
