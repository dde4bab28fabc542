/* fp8: E4M3 codes, and rows of them in blocks that share a scale.
 *
 * A code has a sign, 4 exponent bits with bias 7, and 3 more. There are no infinities, and 0x7f and
 * 0xff are NaN. A weight is its code's value times its block's scale, rounded to f32. A row is
 * whole blocks, the last padded with zero codes, and may lie at any address. */
#pragma once

#include "ops/half.h"

#include <math.h>

enum {
    FP8_BLOCK = 128,
    FP8_BLOCK_BYTES = sizeof(float) + FP8_BLOCK, /* the scale, then the codes */
    FP8_SIGN = 0x80,
    FP8_NAN = 0x7f
};

#define FP8_MAX 448.0f

HOST_DEVICE static inline bool fp8_is_nan(uint8_t code) {
    return (code & FP8_NAN) == FP8_NAN;
}

HOST_DEVICE static inline float fp8_to_f32(uint8_t code) {
    uint32_t sign = (uint32_t)(code & FP8_SIGN) << 24, rest = code & 0x7fu;
    uint32_t bits = rest < 8 ? f32_bits((float)rest * 0x1p-9f) : (rest << 20) + ((127 - 7) << 23);
    return fp8_is_nan(code) ? NAN : f32_from_bits(sign | bits);
}

/* Clamps to 448, infinities too, and rounds to nearest even. */
static inline uint8_t fp8_from_f32(float value) {
    uint32_t sign = f32_bits(value) >> 24 & FP8_SIGN, rest = f32_bits(value) & F32_ABS_MASK;
    if (rest > F32_INFINITY_BITS)
        return (uint8_t)(sign | FP8_NAN);
    if (rest < f32_bits(0x1p-6f)) /* adding 2^14 rounds to a multiple of 2^-9 */
        return (uint8_t)(sign | (f32_bits(f32_from_bits(rest) + 0x1p14f) - f32_bits(0x1p14f)));
    rest = (rest < f32_bits(FP8_MAX) ? rest : f32_bits(FP8_MAX)) - ((127 - 7) << 23);
    return (uint8_t)(sign | (rest + 0x7ffff + (rest >> 20 & 1)) >> 20);
}

/* A scale of 2^120 or more would take the largest codes beyond f32, and counts as NaN. That leaves
 * a kernel room to move a factor of 256 from the codes to the scale. */
static inline float fp8_block_scale(const void *block) {
    float scale;
    memcpy(&scale, block, sizeof scale);
    return fabsf(scale) < 0x1p120f ? scale : NAN;
}

static inline const uint8_t *fp8_block_codes(const void *block) {
    return (const uint8_t *)block + sizeof(float);
}

void fp8_decode_row(const void *row, size_t n_values, float *values);

/* A block's scale is its largest magnitude over 448. One that is not finite decodes to NaNs. */
void fp8_encode_row(const float *values, size_t n_values, void *row);
