#include "ops/fp8.h"

void fp8_decode_row(const void *row, size_t n_values, float *values) {
    const char *block = row;
    for (size_t at = 0; at < n_values; at += FP8_BLOCK, block += FP8_BLOCK_BYTES) {
        float scale = fp8_block_scale(block);
        for (size_t i = 0; i < min_size(FP8_BLOCK, n_values - at); i++)
            values[at + i] = fp8_to_f32(fp8_block_codes(block)[i]) * scale;
    }
}

void fp8_encode_row(const float *values, size_t n_values, void *row) {
    uint8_t *block = row;
    for (size_t at = 0; at < n_values; at += FP8_BLOCK, block += FP8_BLOCK_BYTES) {
        size_t n = min_size(FP8_BLOCK, n_values - at);
        float scale = f32_from_bits(f32_largest_magnitude_bits(values + at, n)) / FP8_MAX;
        memcpy(block, &scale, sizeof scale);
        uint8_t *codes = memset(block + sizeof scale, 0, FP8_BLOCK);
        for (size_t i = 0; scale > 0 && i < n; i++)
            codes[i] = fp8_from_f32(values[at + i] / scale);
    }
}
