/* half: conversions between f32 and the two 16-bit formats. All round to nearest even. */
#pragma once

#include "base/util.h"

#include <string.h>

enum {
    F32_ABS_MASK = 0x7fffffff,
    F32_INFINITY_BITS = 0x7f800000,
    /* 2^-56. BF16 operands below it count as zero, so that no product or sum is subnormal:
     * processors differ in how their BF16 instructions flush those. */
    BF16_SMALLEST_OPERAND = (127 - 56) << 7
};

#define F16_MAX 65504.0f

HOST_DEVICE static inline uint32_t f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

HOST_DEVICE static inline float f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Comparing the bits, unlike comparing the values, lets a NaN win. */
static inline uint32_t f32_largest_magnitude_bits(const float *x, size_t n_values) {
    int32_t largest = 0;
    for (size_t i = 0; i < n_values; i++) {
        int32_t bits = (int32_t)(f32_bits(x[i]) & F32_ABS_MASK);
        largest = bits > largest ? bits : largest;
    }
    return (uint32_t)largest;
}

HOST_DEVICE static inline float f16_to_f32(uint16_t half) {
#if defined(__CUDACC__)
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
#else
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fffu;
    uint32_t bits = rest < 0x400    ? f32_bits((float)rest * 0x1p-24f)
                    : rest < 0x7c00 ? (rest << 13) + ((127 - 15) << 23)
                                    : rest << 13 | F32_INFINITY_BITS;
    return f32_from_bits(sign | bits);
#endif
}

HOST_DEVICE static inline uint16_t f16_from_f32(float value) {
    uint32_t sign = f32_bits(value) >> 16 & 0x8000, rest = f32_bits(value) & F32_ABS_MASK;
    if (rest > F32_INFINITY_BITS)
        return (uint16_t)(sign | 0x7e00);
    if (rest >= f32_bits(65520.0f))
        return (uint16_t)(sign | 0x7c00);
    if (rest < f32_bits(0x1p-14f)) /* adding 0.5 rounds to a multiple of 2^-24 */
        return (uint16_t)(sign | (f32_bits(f32_from_bits(rest) + 0.5f) - f32_bits(0.5f)));
    rest -= (127 - 15) << 23;
    return (uint16_t)(sign | (rest + 0xfff + (rest >> 13 & 1)) >> 13);
}

/* An inexact result gets an odd last bit, so that rounding it to 16 bits is as good as rounding the
 * double itself. */
static inline float f32_from_f64_to_odd(double value) {
    float nearest = (float)value;
    if (!(nearest < value || nearest > value) || f32_bits(nearest) & 1)
        return nearest;
    bool is_too_large = value > 0 ? nearest > value : nearest < value;
    return f32_from_bits(is_too_large ? f32_bits(nearest) - 1 : f32_bits(nearest) + 1);
}

/* An infinity means damage that must not be hidden, so it becomes NaN. */
HOST_DEVICE static inline uint16_t f16_from_f32_saturating(float value) {
    float clamped = value > F16_MAX ? F16_MAX : value < -F16_MAX ? -F16_MAX : value;
    return f16_from_f32(clamped - value * 0.0f * value);
}

HOST_DEVICE static inline float bf16_to_f32(uint16_t half) {
    return f32_from_bits((uint32_t)half << 16);
}

HOST_DEVICE static inline uint16_t bf16_from_f32(float value) {
    uint32_t bits = f32_bits(value);
    if ((bits & F32_ABS_MASK) > F32_INFINITY_BITS)
        return 0x7fc0;
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

HOST_DEVICE static inline uint16_t bf16_flush(uint16_t half) {
    return (half & 0x7fff) < BF16_SMALLEST_OPERAND ? 0 : half;
}
