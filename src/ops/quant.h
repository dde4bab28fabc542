/* quant: the types with integer dot products, all seen in one form.
 *
 * A row of weights is a series of blocks of 32 unsigned codes, and a weight's value is
 *     scale * (code - zero_point) + minimum.
 * A block has one scale and minimum, or one for each half. The K types, with IQ4_XS, store those as
 * small integers that multiply an F16 factor, which eight blocks share. Every such product is
 * exact.
 *
 * In some types a code picks one of 16 uneven levels, which takes its place above. MXFP4's codes
 * are E2M1 floats, whose doubles are integers, and its scale is 2^(exponent - 128). As in GGUF, the
 * exponent 255 is not NaN. */
#pragma once

#include "base/dtype.h"
#include "ops/half.h"

#include <math.h>

enum {
    QUANT_BLOCK = 32,
    K_BLOCKS = 8
};

enum quant_levels {
    LEVELS_EVEN, /* a code stands for itself */
    LEVELS_MX,
    LEVELS_IQ4
};

struct quant_format {
    int bits;
    int zero_point;
    bool has_minimum;
    bool is_k;
    bool is_mx;
    int n_scales; /* in one block */
    enum quant_levels levels;
};

/* In the header, so that a kernel for one type sees its row as constants. */
HOST_DEVICE static const struct quant_format quant_formats[N_WEIGHT_TYPES] = {
    [DTYPE_Q8_0] = {.bits = 8, .zero_point = 128, .n_scales = 1},
    [DTYPE_Q4_0] = {.bits = 4, .zero_point = 8, .n_scales = 1},
    [DTYPE_Q4_1] = {.bits = 4, .has_minimum = true, .n_scales = 1},
    [DTYPE_Q5_0] = {.bits = 5, .zero_point = 16, .n_scales = 1},
    [DTYPE_Q5_1] = {.bits = 5, .has_minimum = true, .n_scales = 1},
    [DTYPE_Q4_K] = {.bits = 4, .has_minimum = true, .is_k = true, .n_scales = 1},
    [DTYPE_Q5_K] = {.bits = 5, .has_minimum = true, .is_k = true, .n_scales = 1},
    [DTYPE_Q6_K] = {.bits = 6, .zero_point = 32, .is_k = true, .n_scales = 2},
    [DTYPE_MXFP4] =
        {.bits = 4, .zero_point = 12, .is_mx = true, .n_scales = 1, .levels = LEVELS_MX},
    [DTYPE_Q2_K] = {.bits = 2, .has_minimum = true, .is_k = true, .n_scales = 2},
    [DTYPE_Q3_K] = {.bits = 3, .zero_point = 4, .is_k = true, .n_scales = 2},
    [DTYPE_IQ4_NL] = {.bits = 4, .zero_point = 128, .n_scales = 1, .levels = LEVELS_IQ4},
    [DTYPE_IQ4_XS] =
        {.bits = 4, .zero_point = 128, .is_k = true, .n_scales = 1, .levels = LEVELS_IQ4},
};

/* Each code's integer, plus the type's zero point. */
HOST_DEVICE static const uint8_t quant_levels[][16] = {
    [LEVELS_EVEN] = {0},
    [LEVELS_MX] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0},
    [LEVELS_IQ4] = {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241},
};

/* What a block's scale multiplies. */
HOST_DEVICE static inline int quant_integer(enum dtype type, uint8_t code) {
    const struct quant_format *format = &quant_formats[type];
    return (format->levels ? quant_levels[format->levels][code] : code) - format->zero_point;
}

struct quant_block {
    uint8_t codes[QUANT_BLOCK];
    uint16_t factors[2];   /* F16: of the scale and of the minimum. MXFP4: the exponent */
    int8_t multipliers[2]; /* K types: of the two scales, or of the scale and the minimum */
};

/* Q2_K has four multipliers. Each half has a byte, with the scale's in the low nibble. */
HOST_DEVICE static inline bool quant_has_nibble_multipliers(enum dtype type) {
    return quant_formats[type].n_scales == 2 && quant_formats[type].has_minimum;
}

/* Reads block `index` of a row in the layout of a model file. */
void quant_read_block(enum dtype type, const void *row, size_t index, struct quant_block *block);

HOST_DEVICE static inline float quant_scale(enum dtype type, const struct quant_block *block,
                                            int half) {
    if (quant_formats[type].is_mx) {
        uint32_t exponent = block->factors[0]; /* the lowest two are subnormal */
        return f32_from_bits(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
    }
    float factor = f16_to_f32(block->factors[0]);
    if (quant_has_nibble_multipliers(type))
        return factor * (float)(block->multipliers[half] & 15);
    return quant_formats[type].is_k ? factor * (float)block->multipliers[half] : factor;
}

HOST_DEVICE static inline float quant_minimum(enum dtype type, const struct quant_block *block,
                                              int half) {
    float factor = f16_to_f32(block->factors[1]);
    if (quant_has_nibble_multipliers(type))
        return factor * (float)((uint8_t)block->multipliers[half] >> 4);
    return quant_formats[type].is_k ? factor * (float)block->multipliers[1] : factor;
}

/* The first `n_values` weights of a block. */
void quant_decode_block(enum dtype type, const struct quant_block *block, size_t n_values,
                        float *values);

/* Rounds half away from zero. */
HOST_DEVICE static inline int8_t quant_q8_code(float scaled) {
    return (int8_t)(int)(scaled + copysignf(0x1.fffffep-2f, scaled));
}

/* Rounds 32 values to a block of Q8_0 or Q4_0 in the layout of a model file. */
void quant_encode_block(enum dtype type, const float values[QUANT_BLOCK], void *stored);

/* How a matmul with quantised weights sees 32 activations. */
struct quant_activations {
    int8_t codes[QUANT_BLOCK];
    float scale;
};

enum {
    QUANT_SMALLEST_BITS = (127 - 100) << 23
};

/* Blocks that are tiny or not finite have all-zero codes. The former get a zero scale, and the
 * latter a scale that turns the result into NaN. `largest_bits` is the largest magnitude. */
HOST_DEVICE static inline bool quant_has_codes(uint32_t largest_bits) {
    return largest_bits >= QUANT_SMALLEST_BITS && largest_bits < F32_INFINITY_BITS;
}

HOST_DEVICE static inline float quant_activation_scale(uint32_t largest_bits) {
    return largest_bits < QUANT_SMALLEST_BITS ? 0.0f : f32_from_bits(largest_bits) / 127.0f;
}

/* Quantises up to 32 activations; the rest of the block is zero. */
void quant_round_activations(const float *x, size_t n_values, struct quant_activations *block);
