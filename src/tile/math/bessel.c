/* The Bessel functions I, J and Y of the orders 0 and 1. The static ones work on x >= 0. */
#include "tile/math/wide.h"

#define EULER ((struct pair){0x1.2788cfc6fb619p-1, -0x1.6cb90701fbfabp-58})

/* From here on, the smallest term of Hankel's expansions is below an ulp. */
#define LARGE 20

struct sums {
    struct pair plain, harmonic;
};

/* The terms are sign^k (x/2)^(2k + order) / (k! (k + order)!). Their sum is I or J. For Y, each is
 * also weighted by the harmonic numbers H(k) + H(k + order). Pairs absorb the cancellation. */
static struct sums power_series(double x, int order, double sign) {
    struct pair ratio = pair_times(pair_square(x / 2), sign);
    struct pair term = pair_of(order ? x / 2 : 1), weight = pair_of(order);
    struct sums sums = {term, pair_mul(term, weight)};
    for (int k = 1; fabs(term.high) > 0x1p-80; k++) {
        term = pair_over(pair_mul(term, ratio), k * (k + order));
        weight = pair_add(weight, pair_over(pair_of(2 * k + order), k * (k + order)));
        sums.plain = pair_add(sums.plain, term);
        sums.harmonic = pair_add(sums.harmonic, pair_mul(term, weight));
    }
    return sums;
}

/* Hankel's terms after the leading 1, summed by k mod 4, which is what their signs depend on. */
static void hankel_series(double x, int order, double sums[4]) {
    double term = 1;
    sums[0] = sums[1] = sums[2] = sums[3] = 0;
    for (int k = 1; k <= 2 * LARGE && fabs(term) > 0x1p-60; k++) {
        term *= (4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
        sums[k % 4] += term;
    }
}

/* J, or Y, which is the same wave a quarter of a turn later. */
static double wave(double x, int order, bool second_kind) {
    if (isinf(x))
        return 0;
    double sums[4], s = wide_sin(x), c = wide_cos(x);
    hankel_series(x, order, sums);
    /* sqrt(2) cos(x - pi/4 - k pi/2) for k from 0. */
    const double phases[] = {c + s, s - c, -c - s, c - s};
    double cosine = phases[order + second_kind], sine = phases[order + second_kind + 1];
    double rest = (sums[0] - sums[2]) * cosine - (sums[1] - sums[3]) * sine;
    return (cosine + rest) * WIDE_RSQRT_PI / sqrt(x);
}

static double bessel_i(double x, int order) {
    if (x < LARGE)
        return power_series(x, order, 1).plain.high;
    if (!isfinite(x))
        return x;
    double sums[4];
    hankel_series(x, order, sums);
    double sum = 1 + (sums[0] + sums[2] - sums[1] - sums[3]);
    return x > 1000 ? INFINITY : wide_times_exp(sum * WIDE_RSQRT_PI / sqrt(2 * x), pair_of(x));
}

static double bessel_j(double x, int order) {
    return x < LARGE ? power_series(x, order, -1).plain.high : wave(x, order, false);
}

/* pi/2 Y = (log(x/2) + Euler's constant) J - harmonic / 2 - order / x. */
static double bessel_y(double x, int order) {
    if (x <= 0)
        return x == 0 ? -INFINITY : NAN;
    if (!(x < LARGE))
        return wave(x, order, true);
    struct sums sums = power_series(x, order, -1);
    struct pair logarithm = pair_add(wide_log_pair(pair_of(x)), pair_sub(EULER, WIDE_LN2));
    struct pair sum = pair_sub(pair_mul(logarithm, sums.plain), pair_times(sums.harmonic, 0.5));
    struct pair scale = pair_div(pair_of(2), WIDE_PI);
    return pair_sub(pair_mul(sum, scale), pair_over(pair_times(scale, order), x)).high;
}

double wide_cyl_bessel_i0(double x) {
    return bessel_i(fabs(x), 0);
}

double wide_cyl_bessel_i1(double x) {
    return copysign(bessel_i(fabs(x), 1), x);
}

double wide_j0(double x) {
    return bessel_j(fabs(x), 0);
}

double wide_j1(double x) {
    return copysign(1, x) * bessel_j(fabs(x), 1);
}

double wide_y0(double x) {
    return bessel_y(x, 0);
}

double wide_y1(double x) {
    return bessel_y(x, 1);
}
