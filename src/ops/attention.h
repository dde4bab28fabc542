/* attention: the operands of the two operators on the paged KV cache.
 *
 * The cache is F32, F16 or I8:
 *     keys   [pages][kv heads][head size][KV_PAGE_TOKENS]   transposed, for lanes across positions
 *     values [pages][kv heads][KV_PAGE_TOKENS][head size]   a row's stride is a multiple of 16
 * With I8, a head's keys in a page are followed by an F32 scale for each token, and so are its
 * values. An element is its code times that scale, rounded to f32.
 *
 * Each row of a step has its absolute position and the place in `pages` where its sequence's page
 * list starts. OP_KV_APPEND rounds the rows' keys and values into the cache. OP_ATTENTION reads
 * only the cache, so a token sees the same numbers in the step that made them as in any later one.
 *
 * Softmax runs on fixed segments of absolute positions, each with its own maximum, and the segments
 * merge in ascending order. Threads can therefore split a long context without changing a bit.
 * A sink is a head's score for a position without a value, and comes before the first segment. */
#pragma once

#include "ops/op.h"

enum {
    KV_PAGE_TOKENS = 32,
    KV_ROW_ALIGNMENT = 16,
    ATTENTION_SEGMENT = 256
};

enum {
    KV_ROWS,        /* attention: the queries; append: the keys */
    KV_POSITIONS,   /* I32 [rows][1] */
    KV_PAGE_STARTS, /* I32 [rows][1]; append: KV_NOT_STORED skips the row */
    KV_PAGES,       /* I32 [any][1] */
    KV_KEYS,
    KV_VALUES,
    KV_VALUE_ROWS, /* append only */
    KV_FLOORS,     /* may be absent; I32 [rows][1]: the row sees no earlier position */
    KV_SINKS       /* may be absent; [1][heads] */
};

enum {
    KV_NOT_STORED = -1
};

HOST_DEVICE static inline bool kv_is_stored(const struct op *op, size_t row) {
    return tensor_index(&op->in[KV_PAGE_STARTS], row) != (size_t)KV_NOT_STORED;
}

HOST_DEVICE static inline const int32_t *kv_row_pages(const struct op *op, size_t row) {
    return (const int32_t *)op->in[KV_PAGES].data + tensor_index(&op->in[KV_PAGE_STARTS], row);
}

/* The index of a position's first element among the keys; the next is KV_PAGE_TOKENS further. */
HOST_DEVICE static inline size_t kv_key_index(const struct op *op, const int32_t *pages,
                                              size_t head, size_t position) {
    const size_t *stride = op->in[KV_KEYS].stride;
    return (size_t)pages[position / KV_PAGE_TOKENS] * stride[0] + head * stride[1] +
           position % KV_PAGE_TOKENS;
}

HOST_DEVICE static inline size_t kv_value_index(const struct op *op, const int32_t *pages,
                                                size_t head, size_t position) {
    const size_t *stride = op->in[KV_VALUES].stride;
    return (size_t)pages[position / KV_PAGE_TOKENS] * stride[0] + head * stride[1] +
           position % KV_PAGE_TOKENS * stride[2];
}

/* Of an I8 cache: the scale of a position, followed by those of the rest of its page. */
HOST_DEVICE static inline float *kv_scales(const struct tensor *cache, const int32_t *pages,
                                           size_t head, size_t position) {
    size_t codes = (size_t)pages[position / KV_PAGE_TOKENS] * cache->stride[0] +
                   head * cache->stride[1] + cache->shape[2] * cache->stride[2];
    return (float *)((char *)cache->data + codes) + position % KV_PAGE_TOKENS;
}

/* A row sees the positions from `first` up to `end`. */
struct attention_span {
    size_t first, end;
};

HOST_DEVICE static inline struct attention_span attention_row_span(const struct op *op,
                                                                   size_t row) {
    size_t end = tensor_index(&op->in[KV_POSITIONS], row) + 1, window = op->params.window;
    size_t block = op->params.block_rows, window_end = block ? end - 1 - row % block : end;
    size_t lowest = tensor_exists(&op->in[KV_FLOORS]) ? tensor_index(&op->in[KV_FLOORS], row) : 0;
    return (struct attention_span){
        max_size(lowest, window && window_end > window ? window_end - window : 0),
        op->params.is_two_way ? window_end + block : end};
}

/* The part of a span within a segment. It is empty if `first >= end`. */
static inline struct attention_span attention_clip(struct attention_span span, size_t segment) {
    return (struct attention_span){max_size(span.first, segment * ATTENTION_SEGMENT),
                                   min_size(span.end, (segment + 1) * ATTENTION_SEGMENT)};
}

/* Some positions' highest score, and their sum of exp(score - highest). */
struct softmax_state {
    float highest, total;
};

/* Takes `next` into `state`, and gives the factors for the weighted values of each. */
HOST_DEVICE static inline void softmax_merge(struct softmax_state *state, struct softmax_state next,
                                             float *state_factor, float *next_factor) {
    float highest = next.highest > state->highest ? next.highest : state->highest;
    *state_factor = fmath_exp(state->highest - highest);
    *next_factor = fmath_exp(next.highest - highest);
    state->total = fmaf(state->total, *state_factor, next.total * *next_factor);
    state->highest = highest;
}

/* The state before a head's first segment. One without a sink has a total of zero. */
HOST_DEVICE static inline struct softmax_state softmax_begin(const struct op *op, size_t head) {
    const float *sinks = (const float *)op->in[KV_SINKS].data;
    return sinks ? (struct softmax_state){sinks[head], 1.0f} : (struct softmax_state){0};
}

/* Takes a segment and its n weighted values into `state` and `y`, which begins as zeros. */
void softmax_add_segment(struct softmax_state *state, struct softmax_state next,
                         const float *weighted, size_t n, float *y);

/* Rounds one token's head into an I8 cache, whose elements lie `step` apart. */
void kv_store_i8(const float *x, size_t n, int8_t *codes, size_t step, float *scale);
