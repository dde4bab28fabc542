/* cache: one element of a key, a value or a record. */
#pragma once

#include "backends/cuda/kernels/simt.h"
#include "ops/latent.h"

/* A block of a Q8_0 record. */
struct q8_block {
    uint16_t factor;
    int8_t codes[QUANT_BLOCK];
};

/* Only I8 uses the scale. Adding zero is the minimum of quant_decode_block. */
DEVICE float cache_element(enum dtype type, const void *vector, unsigned i, float scale) {
    if (type == DTYPE_Q8_0) {
        const struct q8_block *block = (const struct q8_block *)vector + i / QUANT_BLOCK;
        return f16_to_f32(block->factor) * (float)block->codes[i % QUANT_BLOCK] + 0.0f;
    }
    return type == DTYPE_I8    ? (float)((const int8_t *)vector)[i] * scale
           : type == DTYPE_F16 ? f16_to_f32(((const uint16_t *)vector)[i])
                               : ((const float *)vector)[i];
}
