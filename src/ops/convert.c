#include "ops/convert.h"

#include "ops/fp8.h"
#include "ops/quant.h"

void convert_to_f32(enum dtype type, const void *row, size_t n_values, float *values) {
    const uint16_t *halves = row;
    if (type == DTYPE_F32) {
        memcpy(values, row, n_values * sizeof *values);
    } else if (type == DTYPE_F16) {
        for (size_t i = 0; i < n_values; i++)
            values[i] = f16_to_f32(halves[i]);
    } else if (type == DTYPE_BF16) {
        for (size_t i = 0; i < n_values; i++)
            values[i] = bf16_to_f32(bf16_flush(halves[i]));
    } else if (dtype_is_fp8(type)) {
        fp8_decode_row(row, n_values, values);
    } else {
        for (size_t at = 0; at < n_values; at += QUANT_BLOCK) {
            struct quant_block block;
            quant_read_block(type, row, at / QUANT_BLOCK, &block);
            quant_decode_block(type, &block, min_size(QUANT_BLOCK, n_values - at), values + at);
        }
    }
}

bool convert_can_encode(enum dtype type) {
    return type == DTYPE_F32 || type == DTYPE_F16 || type == DTYPE_BF16 || type == DTYPE_Q8_0 ||
           type == DTYPE_Q4_0 || dtype_is_fp8(type);
}

void convert_from_f32(enum dtype type, const float *values, size_t n_values, void *row) {
    uint16_t *halves = row;
    if (type == DTYPE_F32) {
        memcpy(row, values, n_values * sizeof *values);
    } else if (type == DTYPE_F16) {
        for (size_t i = 0; i < n_values; i++)
            halves[i] = f16_from_f32(values[i]);
    } else if (type == DTYPE_BF16) {
        for (size_t i = 0; i < n_values; i++)
            halves[i] = bf16_from_f32(values[i]);
    } else if (dtype_is_fp8(type)) {
        fp8_encode_row(values, n_values, row);
    } else {
        char *stored = row;
        size_t at = 0;
        for (; at + QUANT_BLOCK <= n_values; at += QUANT_BLOCK) {
            quant_encode_block(type, values + at, stored);
            stored += dtype_table[type].block_bytes;
        }
        if (at < n_values) {
            float padded[QUANT_BLOCK] = {0};
            memcpy(padded, values + at, (n_values - at) * sizeof *values);
            quant_encode_block(type, padded, stored);
        }
    }
}
