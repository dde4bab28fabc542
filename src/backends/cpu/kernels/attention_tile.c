#include "backends/cpu/kernels/attention_tile.h"

#include "backends/cpu/kernels/vec_math.h"

enum {
    MAX_VECTORS = 4
};

typedef float score_row[ATTENTION_SEGMENT];

/* How many vectors each query accumulates at once. */
ALWAYS_INLINE size_t vectors_for(size_t n_queries) {
    size_t room = VEC_ACCUMULATORS / n_queries;
    return room >= MAX_VECTORS ? MAX_VECTORS : room >= 2 ? 2 : 1;
}

ALWAYS_INLINE size_t cached_bytes(enum dtype type) {
    return type == DTYPE_I8 ? 1 : type == DTYPE_F16 ? sizeof(uint16_t) : sizeof(float);
}

/* Only I8 has scales. */
ALWAYS_INLINE vec_f32 load_cached(const char *from, size_t index, enum dtype type, vec_f32 scales) {
    return type == DTYPE_I8    ? vec_mul(vec_from_i32(vec_load_i8(from + index)), scales)
           : type == DTYPE_F16 ? vec_load_f16((const uint16_t *)from + index)
                               : vec_load((const float *)from + index);
}

/* With few queries memory is the limit. The values are then fetched while the keys are read, and
 * the next segment's keys while the values are. */
ALWAYS_INLINE bool waits_on_memory(size_t n_queries) {
    return n_queries < TILE_QUERIES;
}

/* The keys of the page `distance` positions later, or of this one if the tile ends before that. */
ALWAYS_INLINE const char *later_keys(const struct op *op, const struct query_tile *tile,
                                     enum dtype type, size_t position, size_t distance) {
    if (position + distance < tile->spans[0].end)
        position += distance;
    return (const char *)op->in[KV_KEYS].data +
           kv_key_index(op, tile->pages, tile->kv_head, position - position % KV_PAGE_TOKENS) *
               cached_bytes(type);
}

#define EACH_QUERY(q)                                                                              \
    UNROLL                                                                                         \
    for (size_t q = 0; (q) < n_queries; (q)++)
#define EACH_VECTOR(v)                                                                             \
    UNROLL                                                                                         \
    for (size_t v = 0; (v) < n_vectors; (v)++)

/* Scores whole vectors of positions that cover `span`. The lanes outside it hold rubbish. */
ALWAYS_INLINE void score(const struct op *op, const struct query_tile *tile, size_t n_queries,
                         enum dtype type, struct attention_span span, score_row *scores) {
    size_t n_vectors = vectors_for(n_queries), step = n_vectors * VEC_LANES;
    size_t head_size = op->in[KV_KEYS].shape[2], last = (span.end - 1) / VEC_LANES * VEC_LANES;
    size_t size = cached_bytes(type);
    for (size_t first = span.first / step * step; first < span.end; first += step) {
        const char *keys[MAX_VECTORS], *values[MAX_VECTORS], *ahead[MAX_VECTORS];
        vec_f32 dots[TILE_QUERIES][MAX_VECTORS], scales[MAX_VECTORS];
        EACH_VECTOR (v) {
            /* Pages past the span may not exist. */
            size_t position = min_size(first + v * VEC_LANES, last);
            keys[v] = (const char *)op->in[KV_KEYS].data +
                      kv_key_index(op, tile->pages, tile->kv_head, position) * size;
            values[v] = (const char *)op->in[KV_VALUES].data +
                        kv_value_index(op, tile->pages, tile->kv_head, position) * size;
            ahead[v] =
                later_keys(op, tile, type, position, step) + position % KV_PAGE_TOKENS * size;
            scales[v] =
                type == DTYPE_I8
                    ? vec_load(kv_scales(&op->in[KV_KEYS], tile->pages, tile->kv_head, position))
                    : vec_zero();
            EACH_QUERY (q)
                dots[q][v] = vec_zero();
        }
        for (size_t d = 0; d < head_size; d++) {
            vec_f32 key[MAX_VECTORS];
            EACH_VECTOR (v) {
                key[v] = load_cached(keys[v], d * KV_PAGE_TOKENS, type, scales[v]);
                if (waits_on_memory(n_queries))
                    __builtin_prefetch(values[v] + d * VEC_LANES * size, 0, 2);
                if (waits_on_memory(n_queries) && v * VEC_LANES * size % CACHE_LINE == 0)
                    __builtin_prefetch(ahead[v] + d * KV_PAGE_TOKENS * size, 0, 2);
            }
            EACH_QUERY (q) {
                vec_f32 query = vec_splat(tile->queries[q][d]);
                EACH_VECTOR (v)
                    dots[q][v] = vec_fma(query, key[v], dots[q][v]);
            }
        }
        EACH_QUERY (q)
            EACH_VECTOR (v)
                vec_store(&scores[q][first % ATTENTION_SEGMENT + v * VEC_LANES],
                          vec_mul(dots[q][v], vec_splat(op->params.scale)));
    }
}

/* Turns the scores of a span into exp(score - highest). */
static struct softmax_state exponentiate(float *scores, struct attention_span span) {
    size_t first = span.first % ATTENTION_SEGMENT, end = first + (span.end - span.first);
    size_t first_vector = first / VEC_LANES * VEC_LANES,
           last_vector = (end - 1) / VEC_LANES * VEC_LANES;
    vec_f32 lowest = vec_splat(-INFINITY), highest = lowest, total = vec_zero();
    /* Masked lanes add an exact zero to the total. */
    vec_store(scores + first_vector, vec_select(vec_lanes_below(first - first_vector), lowest,
                                                vec_load(scores + first_vector)));
    vec_store(scores + last_vector, vec_select(vec_lanes_below(end - last_vector),
                                               vec_load(scores + last_vector), lowest));
    for (size_t i = first_vector; i < end; i += VEC_LANES)
        highest = vec_max(vec_load(scores + i), highest);
    float offset = vec_fold_max(highest);
    for (size_t i = first_vector; i < end; i += VEC_LANES) {
        vec_f32 weights = vec_exp(vec_sub(vec_load(scores + i), vec_splat(offset)));
        vec_store(scores + i, weights);
        total = vec_add(total, weights);
    }
    return (struct softmax_state){offset, vec_fold(total)};
}

/* Continues the chains of `n_vectors` vectors of each query's head, from element `d`. */
ALWAYS_INLINE void weigh_part(const struct op *op, const struct query_tile *tile, size_t n_queries,
                              size_t n_vectors, enum dtype type, struct attention_span span,
                              score_row *weights, size_t d, float *weighted) {
    size_t padded = attention_padded_head(op), size = cached_bytes(type);
    size_t row_bytes = op->in[KV_VALUES].stride[2] * size;
    vec_f32 sums[TILE_QUERIES][MAX_VECTORS];
    EACH_QUERY (q)
        EACH_VECTOR (v)
            sums[q][v] = vec_load(weighted + q * padded + d + v * VEC_LANES);
    for (size_t position = span.first; position < span.end;) {
        const char *row = (const char *)op->in[KV_VALUES].data +
                          (kv_value_index(op, tile->pages, tile->kv_head, position) + d) * size;
        size_t n = min_size(span.end - position, KV_PAGE_TOKENS - position % KV_PAGE_TOKENS);
        size_t first = position % ATTENTION_SEGMENT;
        const float *scales =
            type == DTYPE_I8 ? kv_scales(&op->in[KV_VALUES], tile->pages, tile->kv_head, position)
                             : NULL;
        const char *ahead =
            later_keys(op, tile, type, position, ATTENTION_SEGMENT) + d * KV_PAGE_TOKENS * size;
        for (size_t i = first; i < first + n; i++, row += row_bytes) {
            size_t n_bytes = n_vectors * VEC_LANES * size;
            for (size_t at = 0; waits_on_memory(n_queries) && at < n_bytes; at += CACHE_LINE)
                __builtin_prefetch(ahead + (i - first) * n_bytes + at, 0, 2);
            vec_f32 value[MAX_VECTORS], scale = vec_splat(type == DTYPE_I8 ? scales[i - first] : 0);
            EACH_VECTOR (v)
                value[v] = load_cached(row, v * VEC_LANES, type, scale);
            EACH_QUERY (q) {
                vec_f32 weight = vec_splat(weights[q][i]);
                EACH_VECTOR (v)
                    sums[q][v] = vec_fma(weight, value[v], sums[q][v]);
            }
        }
        position += n;
    }
    EACH_QUERY (q)
        EACH_VECTOR (v)
            vec_store(weighted + q * padded + d + v * VEC_LANES, sums[q][v]);
}

ALWAYS_INLINE void weigh(const struct op *op, const struct query_tile *tile, size_t n_queries,
                         enum dtype type, struct attention_span span, score_row *weights,
                         float *weighted) {
    size_t padded = attention_padded_head(op), n_vectors = vectors_for(n_queries), d = 0;
    for (; d + n_vectors * VEC_LANES <= padded; d += n_vectors * VEC_LANES)
        weigh_part(op, tile, n_queries, n_vectors, type, span, weights, d, weighted);
    for (; d < padded; d += VEC_LANES)
        weigh_part(op, tile, n_queries, 1, type, span, weights, d, weighted);
}

struct tile_steps {
    void (*score)(const struct op *, const struct query_tile *, struct attention_span, score_row *);
    void (*weigh)(const struct op *, const struct query_tile *, struct attention_span, score_row *,
                  float *);
};

#define DEFINE_STEPS(n_queries, type)                                                              \
    static void score_##n_queries##_##type(const struct op *op, const struct query_tile *tile,     \
                                           struct attention_span span, score_row *scores) {        \
        score(op, tile, n_queries, type, span, scores);                                            \
    }                                                                                              \
    static void weigh_##n_queries##_##type(const struct op *op, const struct query_tile *tile,     \
                                           struct attention_span span, score_row *weights,         \
                                           float *weighted) {                                      \
        weigh(op, tile, n_queries, type, span, weights, weighted);                                 \
    }
#define STEPS_ROW(n_queries, type) {score_##n_queries##_##type, weigh_##n_queries##_##type},
#define EACH_SIZE(X, type) X(1, type) X(2, type) X(3, type) X(4, type) X(5, type) X(6, type)

EACH_SIZE(DEFINE_STEPS, DTYPE_F32)
EACH_SIZE(DEFINE_STEPS, DTYPE_F16)
EACH_SIZE(DEFINE_STEPS, DTYPE_I8)

static const struct tile_steps steps_table[DTYPE_COUNT][TILE_QUERIES] = {
    [DTYPE_F32] = {EACH_SIZE(STEPS_ROW, DTYPE_F32)},
    [DTYPE_F16] = {EACH_SIZE(STEPS_ROW, DTYPE_F16)},
    [DTYPE_I8] = {EACH_SIZE(STEPS_ROW, DTYPE_I8)}};

void attend_tile(const struct op *op, const struct query_tile *tile, size_t segment,
                 struct softmax_state *states, float *weighted) {
    const struct tile_steps *steps = steps_table[op->in[KV_KEYS].type];
    size_t n_queries = tile->n_queries, padded = attention_padded_head(op);
    /* The rows ascend, and both ends of their spans with them. */
    struct attention_span earliest = tile->spans[0], latest = tile->spans[n_queries - 1];
    struct attention_span any = {earliest.first, latest.end}, all = {latest.first, earliest.end};
    any = attention_clip(any, segment);
    all = attention_clip(all, segment);
    if (all.first >= all.end)
        all.first = all.end = any.end;

    _Alignas(CACHE_LINE) score_row scores[TILE_QUERIES];
    steps[n_queries - 1].score(op, tile, any, scores);
    memset(weighted, 0, n_queries * padded * sizeof *weighted);

    /* A masked position is skipped, so each query walks alone where the others do not go. */
    struct attention_span own[TILE_QUERIES];
    for (size_t q = 0; q < n_queries; q++) {
        own[q] = attention_clip(tile->spans[q], segment);
        if (own[q].first >= own[q].end)
            continue;
        states[q] = exponentiate(scores[q], own[q]);
        struct attention_span before = {own[q].first, min_size(own[q].end, all.first)};
        if (before.first < before.end)
            steps[0].weigh(op, tile, before, scores + q, weighted + q * padded);
    }
    steps[n_queries - 1].weigh(op, tile, all, scores, weighted);
    for (size_t q = 0; q < n_queries; q++) {
        struct attention_span after = {all.end, own[q].end};
        if (after.first < after.end)
            steps[0].weigh(op, tile, after, scores + q, weighted + q * padded);
    }
}
