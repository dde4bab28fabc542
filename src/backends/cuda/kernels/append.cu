/* Rounding a step's rows into the caches. */
#include "backends/cuda/kernels/cache.h"

DEVICE void store_float(enum dtype type, void *vector, size_t i, float x) {
    if (type == DTYPE_F16)
        ((uint16_t *)vector)[i] = f16_from_f32_saturating(x);
    else
        ((float *)vector)[i] = x;
}

/* warp */
DEVICE void store_i8(const float *x, size_t n, int8_t *codes, size_t step, float *scale) {
    uint32_t largest = 0;
    for (size_t i = lane_index(); i < n; i += WARP)
        largest = magnitude_bits(x[i]) > largest ? magnitude_bits(x[i]) : largest;
    largest = lanes_max(largest, WARP);
    float inverse = 127.0f / f32_from_bits(largest);
    for (size_t i = lane_index(); i < n; i += WARP)
        codes[i * step] = (int8_t)(quant_has_codes(largest) ? (int32_t)rintf(x[i] * inverse) : 0);
    if (lane_index() == 0)
        *scale = quant_activation_scale(largest);
}

/* A warp has the key or the value of one head. */
KERNEL(kv_append, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t row = block_x(), head = warp_item() / 2, n = op->in[KV_KEYS].shape[2];
    if (head >= op->in[KV_KEYS].shape[1] || !kv_is_stored(op, row))
        return;
    bool is_key = warp_item() % 2 == 0;
    const struct tensor *cache = &op->in[is_key ? KV_KEYS : KV_VALUES];
    const float *x = tensor_floats(&op->in[is_key ? KV_ROWS : KV_VALUE_ROWS], row) + head * n;
    const int32_t *pages = kv_row_pages(op, row);
    size_t position = tensor_index(&op->in[KV_POSITIONS], row), step = is_key ? KV_PAGE_TOKENS : 1;
    size_t first = is_key ? kv_key_index(op, pages, head, position)
                          : kv_value_index(op, pages, head, position);
    if (cache->type == DTYPE_I8)
        store_i8(x, n, (int8_t *)cache->data + first, step,
                 kv_scales(cache, pages, head, position));
    for (size_t d = lane_index(); cache->type != DTYPE_I8 && d < n; d += WARP)
        store_float(cache->type, cache->data, first + d * step, x[d]);
}

/* A warp has 32 elements of a record, which for Q8_0 are a block. */
KERNEL(latent_append, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    const struct tensor *cache = &op->in[LATENT_RECORDS];
    size_t row = block_x(), d = thread_item(),
           n_tokens = tensor_index(&op->in[KV_POSITIONS], row) + 1;
    if (warp_item() * WARP >= cache->shape[2] || !kv_is_stored(op, row) ||
        n_tokens % max_size(1, op->params.rate) != 0)
        return;
    struct entries entries = latent_entries(op, row);
    void *record = entries_record(&entries, entries.end - 1);
    float x = d < cache->shape[2] ? tensor_floats(&op->in[KV_ROWS], row)[d] : 0.0f;
    if (cache->type != DTYPE_Q8_0) {
        if (d < cache->shape[2])
            store_float(cache->type, record, d, x);
        return;
    }
    struct q8_block *block = (struct q8_block *)record + warp_item();
    uint32_t largest = lanes_max(magnitude_bits(x), WARP);
    float scale = f32_from_bits(largest) / 127.0f;
    block->codes[lane_index()] =
        quant_q8_code(quant_has_codes(largest) ? x * (1.0f / scale) : 0.0f);
    if (lane_index() == 0)
        block->factor = f16_from_f32(scale);
}
