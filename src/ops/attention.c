#include "ops/attention.h"

#include "ops/definitions.h"

static float cache_get(const struct tensor *cache, size_t index) {
    return cache->type == DTYPE_F16 ? f16_to_f32(((const uint16_t *)cache->data)[index])
                                    : ((const float *)cache->data)[index];
}

static void cache_put(const struct tensor *cache, size_t index, float value) {
    if (cache->type == DTYPE_F16)
        ((uint16_t *)cache->data)[index] = f16_from_f32_saturating(value);
    else
        ((float *)cache->data)[index] = value;
}

void define_kv_append(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n_heads = op->in[KV_KEYS].shape[1], head_size = op->in[KV_KEYS].shape[2];
    for (size_t row = first; row < end; row++) {
        const int32_t *pages = kv_row_pages(op, row);
        size_t position = tensor_index(&op->in[KV_POSITIONS], row);
        const float *key = tensor_floats(&op->in[KV_ROWS], row);
        const float *value = tensor_floats(&op->in[KV_VALUE_ROWS], row);
        for (size_t head = 0; head < n_heads; head++) {
            size_t key_at = kv_key_index(op, pages, head, position);
            size_t value_at = kv_value_index(op, pages, head, position);
            for (size_t d = 0; d < head_size; d++) {
                cache_put(&op->in[KV_KEYS], key_at + d * KV_PAGE_TOKENS, *key++);
                cache_put(&op->in[KV_VALUES], value_at + d, *value++);
            }
        }
    }
}

/* Gives the softmax state of one segment's positions, and their unnormalised weighted values. */
static struct softmax_state attend_segment(const struct op *op, const int32_t *pages,
                                           size_t kv_head, const float *query,
                                           struct attention_span span, float *weighted) {
    size_t head_size = op->in[KV_KEYS].shape[2];
    float scores[ATTENTION_SEGMENT], highest = -INFINITY;
    for (size_t p = span.first; p < span.end; p++) {
        size_t key_at = kv_key_index(op, pages, kv_head, p);
        float dot = 0.0f;
        for (size_t d = 0; d < head_size; d++)
            dot = fmaf(query[d], cache_get(&op->in[KV_KEYS], key_at + d * KV_PAGE_TOKENS), dot);
        float score = scores[p % ATTENTION_SEGMENT] = dot * op->params.scale;
        highest = score > highest ? score : highest;
    }
    float totals[SUM_LANES] = {0};
    memset(weighted, 0, head_size * sizeof *weighted);
    for (size_t p = span.first; p < span.end; p++) {
        size_t value_at = kv_value_index(op, pages, kv_head, p);
        float weight = fmath_exp(scores[p % ATTENTION_SEGMENT] - highest);
        totals[p % SUM_LANES] += weight;
        for (size_t d = 0; d < head_size; d++)
            weighted[d] = fmaf(weight, cache_get(&op->in[KV_VALUES], value_at + d), weighted[d]);
    }
    return (struct softmax_state){highest, fmath_fold(totals)};
}

static void attend(const struct op *op, size_t row, size_t kv_head, const float *query,
                   float *weighted, float *y) {
    size_t head_size = op->in[KV_KEYS].shape[2];
    const int32_t *pages = kv_row_pages(op, row);
    struct attention_span span = attention_row_span(op, row);
    size_t segment = span.first / ATTENTION_SEGMENT;
    struct softmax_state state =
        attend_segment(op, pages, kv_head, query, attention_clip(span, segment), y);
    while (++segment * ATTENTION_SEGMENT < span.end) {
        struct softmax_state next =
            attend_segment(op, pages, kv_head, query, attention_clip(span, segment), weighted);
        float state_factor, next_factor;
        softmax_merge(&state, next, &state_factor, &next_factor);
        for (size_t d = 0; d < head_size; d++)
            y[d] = fmaf(y[d], state_factor, weighted[d] * next_factor);
    }
    float inverse = 1.0f / state.total;
    for (size_t d = 0; d < head_size; d++)
        y[d] *= inverse;
}

void define_attention(const struct op *op, size_t first, size_t end, void *scratch) {
    size_t head_size = op->in[KV_KEYS].shape[2], n_heads = op->in[KV_ROWS].shape[1] / head_size;
    size_t heads_per_kv = n_heads / op->in[KV_KEYS].shape[1];
    for (size_t row = first; row < end; row++)
        for (size_t head = 0; head < n_heads; head++)
            attend(op, row, head / heads_per_kv,
                   tensor_floats(&op->in[KV_ROWS], row) + head * head_size, scratch,
                   tensor_floats(&op->out[0], row) + head * head_size);
}

size_t attention_scratch_bytes(const struct op *op) {
    return op->in[KV_KEYS].shape[2] * sizeof(float);
}
