/* elementary: float functions without branches or calls, so that loops over them vectorise.
 * Unlike those of ops/fmath.h they cover the whole range, with its infinities and subnormals.
 * Relative errors are below 1e-6, except as noted. */
#pragma once

#include "ops/fmath.h"

ALWAYS_INLINE float elementary_polynomial(const float *terms, size_t n_terms, float x) {
    float sum = terms[0];
    UNROLL
    for (size_t i = 1; i < n_terms; i++)
        sum = fmaf(sum, x, terms[i]);
    return sum;
}

/* 2^n is applied in two halves, each of which is a normal number. */
ALWAYS_INLINE float elementary_exp(float x) {
    bool vanishes = x < -104.0f; /* computing those would cost the processor's slow path */
    x = vanishes ? 0.0f : x > 89.0f ? 89.0f : x;
    float shifted = fmaf(x, EXP_LOG2E, EXP_SHIFTER + 127.0f), n = shifted - (EXP_SHIFTER + 127.0f);
    float r = fmaf(n, -EXP_LN2_LOW, fmaf(n, -EXP_LN2_HIGH, x));
    uint32_t exponents = f32_bits(shifted) & 0x1ff, half = exponents / 2;
    float y = elementary_polynomial(exp_terms, COUNT_OF(exp_terms), r) * f32_from_bits(half << 23) *
              f32_from_bits((exponents - half) << 23);
    return vanishes ? 0.0f : y;
}

ALWAYS_INLINE float elementary_expm1(float x) {
    float near_zero = x * elementary_polynomial(exp_terms, COUNT_OF(exp_terms) - 1, x);
    float far = elementary_exp(x) - 1.0f;
    return fabsf(x) < 0.3f ? near_zero : far;
}

/* With x = 2^e (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s). */
ALWAYS_INLINE float elementary_log(float x) {
    static const float terms[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3};
    const uint32_t root_half = 0x3f3504f3;
    bool is_subnormal = x < 0x1p-126f;
    uint32_t bits = f32_bits(x * (is_subnormal ? 0x1p23f : 1.0f)) - root_half;
    float e = (float)((int32_t)bits >> 23) - (is_subnormal ? 23.0f : 0.0f);
    float f = f32_from_bits((bits & 0x7fffff) + root_half) - 1.0f, s = f / (2.0f + f);
    float rest = s * s * elementary_polynomial(terms, COUNT_OF(terms), s * s);
    float y = fmaf(e, EXP_LN2_HIGH, fmaf(e, EXP_LN2_LOW, fmaf(s, rest - f, f)));
    y = x < INFINITY ? y : x;
    y = x == 0.0f ? -INFINITY : y;
    return x < 0.0f ? NAN : y;
}

/* The second term restores what rounding 1 + x lost. */
ALWAYS_INLINE float elementary_log1p(float x) {
    float u = 1.0f + x, lost = (x - (u - 1.0f)) / u;
    return elementary_log(u) + (lost == lost ? lost : 0.0f);
}

ALWAYS_INLINE float elementary_tanh(float x) {
    float size = fabsf(x), grown = elementary_expm1(size > 10.0f ? 20.0f : 2.0f * size);
    return copysignf(grown / (grown + 2.0f), x);
}

/* The normal distribution's cumulative function. Its absolute error is below 3e-7. */
ALWAYS_INLINE float elementary_normal(float x) {
    float t = 1.0f / fmaf(fabsf(x), TAIL_SLOPE, 1.0f);
    float tail =
        elementary_exp(-0.5f * x * x) * elementary_polynomial(tail_terms, COUNT_OF(tail_terms), t);
    return x < 0.0f ? tail : 1.0f - tail;
}
