#include "ops/fmath.h"

#define LN2 0.693147180559945309417

HOST_DEVICE float fmath_activate(enum activation activation, float x) {
    switch (activation) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return x < 0.0f ? 0.0f : x;
    case ACTIVATION_SILU:
        return x / (1.0f + fmath_exp(0.0f - x));
    case ACTIVATION_SIGMOID:
        return fmath_sigmoid(x);
    case ACTIVATION_GELU_TANH:
        return x / (1.0f + fmath_exp(x * fmaf(x * x, GELU_CUBIC, GELU_LINEAR)));
    case ACTIVATION_GELU_ERF: {
        float t = 1.0f / fmaf(fabsf(x), TAIL_SLOPE, 1.0f);
        float tail =
            fmath_polynomial(tail_terms, COUNT_OF(tail_terms), t) * fmath_exp(x * x * -0.5f);
        return x * (x < 0.0f ? tail : 1.0f - tail);
    }
    }
    return x;
}

/* The nearest integer, for |x| < 2^51. */
HOST_DEVICE static double nearest(double x) {
    return x + 0x1.8p52 - 0x1.8p52;
}

HOST_DEVICE double fmath_log(double x) {
    int exponent;
    double mantissa = frexp(x, &exponent); /* exact */
    if (mantissa < 0.70710678) {
        mantissa *= 2;
        exponent--;
    }
    /* log(m) = 2 (s + s^3/3 + s^5/5 + ...) with s = (m - 1) / (m + 1), and |s| < 0.172. */
    static const double terms[] = {1.0 / 19, 1.0 / 17, 1.0 / 15, 1.0 / 13, 1.0 / 11,
                                   1.0 / 9,  1.0 / 7,  1.0 / 5,  1.0 / 3,  1.0};
    double s = (mantissa - 1) / (mantissa + 1), sum = 0;
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        sum = sum * (s * s) + terms[i];
    return exponent * LN2 + 2 * s * sum;
}

HOST_DEVICE double fmath_pow(double base, double exponent) {
    double x = exponent * fmath_log(base), n = nearest(x / LN2), r = x - n * LN2, sum = 1;
    for (int k = 13; k > 0; k--)
        sum = 1 + sum * r / k;
    return ldexp(sum, (int)n);
}

HOST_DEVICE void fmath_sincos(double x, double *sine, double *cosine) {
    /* pi/2 in two parts. The first has 21 bits, so its product with n is exact. */
    const double half_pi_high = 0x1.921fbp0, half_pi_low = 0x1.5110b4611a626p-22;
    double n = nearest(x * (2 / FMATH_PI)), r = x - n * half_pi_high - n * half_pi_low;

    /* Both Taylor series, nested: each row is 1 / (k (k + 1)) and 1 / ((k - 1) k) for an even k. */
    static const double steps[][2] = {
        {1.0 / 210, 1.0 / 182}, {1.0 / 156, 1.0 / 132}, {1.0 / 110, 1.0 / 90}, {1.0 / 72, 1.0 / 56},
        {1.0 / 42, 1.0 / 30},   {1.0 / 20, 1.0 / 12},   {1.0 / 6, 1.0 / 2}};
    double s = 1, c = 1;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        s = 1 - r * r * steps[i][0] * s;
        c = 1 - r * r * steps[i][1] * c;
    }
    s *= r;
    const double by_quadrant[] = {s, c, -s, -c};
    uint64_t quadrant = (uint64_t)(int64_t)n;
    *sine = by_quadrant[quadrant % 4];
    *cosine = by_quadrant[(quadrant + 1) % 4];
}
