#include "ops/attention.h"

#include "ops/definitions.h"
#include "ops/quant.h"

static float cache_get(const struct tensor *cache, size_t index, const float *scale) {
    return cache->type == DTYPE_I8    ? (float)((const int8_t *)cache->data)[index] * *scale
           : cache->type == DTYPE_F16 ? f16_to_f32(((const uint16_t *)cache->data)[index])
                                      : ((const float *)cache->data)[index];
}

static float *scale_of(const struct tensor *cache, const int32_t *pages, size_t head,
                       size_t position) {
    return cache->type == DTYPE_I8 ? kv_scales(cache, pages, head, position) : NULL;
}

void kv_store_i8(const float *x, size_t n, int8_t *codes, size_t step, float *scale) {
    int32_t largest = 0;
    for (size_t i = 0; i < n; i++)
        largest = max_i32(largest, (int32_t)(f32_bits(x[i]) & F32_ABS_MASK));
    bool has_codes = quant_has_codes((uint32_t)largest);
    float inverse = has_codes ? 127.0f / f32_from_bits((uint32_t)largest) : 0.0f;
    *scale = quant_activation_scale((uint32_t)largest);
    for (size_t i = 0; i < n; i++) /* the sum rounds to the nearest even integer */
        codes[i * step] = (int8_t)(has_codes ? x[i] * inverse + 0x1.8p23f - 0x1.8p23f : 0.0f);
}

static void store_head(const struct tensor *cache, size_t index, size_t step, float *scale,
                       const float *x, size_t n) {
    if (cache->type == DTYPE_I8)
        kv_store_i8(x, n, (int8_t *)cache->data + index, step, scale);
    for (size_t d = 0; cache->type == DTYPE_F16 && d < n; d++)
        ((uint16_t *)cache->data)[index + d * step] = f16_from_f32_saturating(x[d]);
    for (size_t d = 0; cache->type == DTYPE_F32 && d < n; d++)
        ((float *)cache->data)[index + d * step] = x[d];
}

void define_kv_append(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    const struct tensor *keys = &op->in[KV_KEYS], *values = &op->in[KV_VALUES];
    size_t n = keys->shape[2];
    for (size_t row = first; row < end; row++) {
        for (size_t head = 0; kv_is_stored(op, row) && head < keys->shape[1]; head++) {
            const int32_t *pages = kv_row_pages(op, row);
            size_t at = tensor_index(&op->in[KV_POSITIONS], row);
            store_head(keys, kv_key_index(op, pages, head, at), KV_PAGE_TOKENS,
                       scale_of(keys, pages, head, at),
                       tensor_floats(&op->in[KV_ROWS], row) + head * n, n);
            store_head(values, kv_value_index(op, pages, head, at), 1,
                       scale_of(values, pages, head, at),
                       tensor_floats(&op->in[KV_VALUE_ROWS], row) + head * n, n);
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
        const float *scale = scale_of(&op->in[KV_KEYS], pages, kv_head, p);
        float dot = 0.0f;
        for (size_t d = 0; d < head_size; d++)
            dot = fmaf(query[d], cache_get(&op->in[KV_KEYS], key_at + d * KV_PAGE_TOKENS, scale),
                       dot);
        float score = scores[p % ATTENTION_SEGMENT] = dot * op->params.scale;
        highest = score > highest ? score : highest;
    }
    float totals[SUM_LANES] = {0};
    memset(weighted, 0, head_size * sizeof *weighted);
    for (size_t p = span.first; p < span.end; p++) {
        size_t value_at = kv_value_index(op, pages, kv_head, p);
        const float *scale = scale_of(&op->in[KV_VALUES], pages, kv_head, p);
        float weight = fmath_exp(scores[p % ATTENTION_SEGMENT] - highest);
        totals[p % SUM_LANES] += weight;
        for (size_t d = 0; d < head_size; d++)
            weighted[d] =
                fmaf(weight, cache_get(&op->in[KV_VALUES], value_at + d, scale), weighted[d]);
    }
    return (struct softmax_state){highest, fmath_fold(totals)};
}

void softmax_add_segment(struct softmax_state *state, struct softmax_state next,
                         const float *weighted, size_t n, float *y) {
    if (state->total == 0) {
        *state = next;
        memcpy(y, weighted, n * sizeof *y);
        return;
    }
    float state_factor, next_factor;
    softmax_merge(state, next, &state_factor, &next_factor);
    for (size_t d = 0; d < n; d++)
        y[d] = fmaf(y[d], state_factor, weighted[d] * next_factor);
}

static void attend(const struct op *op, size_t row, size_t head, size_t kv_head, float *weighted) {
    size_t n = op->in[KV_KEYS].shape[2];
    const float *query = tensor_floats(&op->in[KV_ROWS], row) + head * n;
    float *y = memset(tensor_floats(&op->out[0], row) + head * n, 0, n * sizeof *y);
    struct attention_span span = attention_row_span(op, row);
    struct softmax_state state = softmax_begin(op, head);
    for (size_t s = span.first / ATTENTION_SEGMENT; s * ATTENTION_SEGMENT < span.end; s++) {
        struct softmax_state next = attend_segment(op, kv_row_pages(op, row), kv_head, query,
                                                   attention_clip(span, s), weighted);
        softmax_add_segment(&state, next, weighted, n, y);
    }
    float inverse = 1.0f / state.total;
    for (size_t d = 0; d < n; d++)
        y[d] *= inverse;
}

void define_attention(const struct op *op, size_t first, size_t end, void *scratch) {
    size_t n_heads = op->in[KV_ROWS].shape[1] / op->in[KV_KEYS].shape[2];
    size_t heads_per_kv = n_heads / op->in[KV_KEYS].shape[1];
    for (size_t row = first; row < end; row++)
        for (size_t head = 0; head < n_heads; head++)
            attend(op, row, head, head / heads_per_kv, scratch);
}

size_t attention_scratch_bytes(const struct op *op) {
    return op->in[KV_KEYS].shape[2] * sizeof(float);
}
