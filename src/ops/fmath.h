/* fmath: elementary functions from add, multiply, divide and FMA alone. Those are exactly
 * specified, so the results are the same on every processor and C library, which libm's are not.
 * The f32 functions have vector twins that share the constants below. */
#pragma once

#include "ops/half.h"

#include <math.h>

enum {
    SUM_LANES = 16
};

/* Ends a row sum. Element i of a row goes to partial sum i mod 16; this folds them in halves. */
HOST_DEVICE static inline float fmath_fold(float partial[SUM_LANES]) {
    for (size_t half = SUM_LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            partial[i] += partial[i + half];
    return partial[0];
}

#define EXP_LOWEST (-80.0f) /* below it the result is zero */
#define EXP_HIGHEST 88.0f   /* above it the result stays the same */
#define EXP_LOG2E 1.44269504f
#define EXP_LN2_HIGH 0.693145751953125f
#define EXP_LN2_LOW 1.42860682e-6f
/* Adding this rounds to an integer n and leaves n + 127, the exponent field of 2^n, in the low
 * bits. */
#define EXP_SHIFTER (0x1.8p23f + 127.0f)

HOST_DEVICE static const float exp_terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6,
                                              0.5f,       1.0f,       1.0f};

HOST_DEVICE static inline float fmath_polynomial(const float *terms, size_t n_terms, float x) {
    float sum = terms[0];
    for (size_t i = 1; i < n_terms; i++)
        sum = fmaf(sum, x, terms[i]);
    return sum;
}

/* Relative error below 3e-7. exp(0) is exactly 1, and NaN stays NaN. */
HOST_DEVICE static inline float fmath_exp(float x) {
    if (x < EXP_LOWEST)
        return 0.0f;
    x = EXP_HIGHEST < x ? EXP_HIGHEST : x;
    float shifted = fmaf(x, EXP_LOG2E, EXP_SHIFTER), n = shifted - EXP_SHIFTER;
    float r = fmaf(n, -EXP_LN2_LOW, fmaf(n, -EXP_LN2_HIGH, x));
    return fmath_polynomial(exp_terms, COUNT_OF(exp_terms), r) *
           f32_from_bits(f32_bits(shifted) << 23);
}

HOST_DEVICE static inline float fmath_sigmoid(float x) {
    return 1.0f / (1.0f + fmath_exp(0.0f - x));
}

/* Its error is below 3e-7, but not relative to a small result. */
HOST_DEVICE static inline float fmath_tanh(float x) {
    return fmaf(fmath_sigmoid(x + x), 2.0f, -1.0f);
}

enum activation {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_SILU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_GELU_ERF,
    ACTIVATION_SIGMOID
};

/* (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), with -2u = x * (LINEAR + CUBIC * x^2). */
#define GELU_LINEAR (-1.59576912f)
#define GELU_CUBIC (-0.0713548163f)

/* The normal distribution's upper tail by Abramowitz and Stegun 26.2.17 (error below 8e-8), with
 * the density's 1 / sqrt(2 pi) taken into the terms. */
#define TAIL_SLOPE 0.2316419f
HOST_DEVICE static const float tail_terms[] = {0.530702715f,  -0.726576014f, 0.710706871f,
                                               -0.142248368f, 0.127414796f,  0.0f};

HOST_DEVICE float fmath_activate(enum activation activation, float x);

/* Double precision, for tables and for single values. Errors are below 2e-13. */
HOST_DEVICE double fmath_log(double x); /* x is positive and normal */
HOST_DEVICE double fmath_pow(double base, double exponent);
HOST_DEVICE void fmath_sincos(double x, double *sine, double *cosine); /* |x| < 2^31 */

#define FMATH_PI 3.14159265358979323846

/* log(1 + exp(x)) */
HOST_DEVICE static inline float fmath_softplus(float x) {
    float grown = fmath_exp(x);
    return x > 20 ? x : x < -17 ? grown : (float)fmath_log(1.0 + grown);
}
