/* The functions of statistics: erf with its relatives and their inverses, and gamma. */
#include "tile/math/wide.h"

#define SQRT_HALF ((struct pair){0x1.6a09e667f3bcdp-1, -0x1.bdd3413b26456p-55})
#define LOG_SQRT_TWO_PI ((struct pair){0x1.d67f1c864beb5p-1, -0x1.65b5a1b7ff5dfp-55})

/* ---- The error function ---- */

/* Taylor's series, for |x| <= 1/2. */
static double erf_near_zero(double x) {
    double z = -x * x, sum = 0;
    for (int k = 12; k > 0; k--)
        sum = (sum + wide_inverse_factorials[k] * wide_inverse_odds[k]) * z;
    return fma(x, 0.1283791670955126 + 2 * WIDE_RSQRT_PI * sum, x);
}

/* For x >= 1/2. erfcx(x) is x/pi times the integral of exp(-t^2) / (t^2 + x^2) over all t. The
 * trapezoid rule with steps of 1/2 gives that to exp(-4 pi^2), once the poles at +-ix
 * are counted. */
static double erfcx_of_tail(double x) {
    static const double weights[] = {0.5,
                                     0.7788007830714049,
                                     0.36787944117144233,
                                     0.10539922456186433,
                                     0.01831563888873418,
                                     0.0019304541362277093,
                                     0.00012340980408667956,
                                     4.785117392129009e-06,
                                     1.1253517471925912e-07,
                                     1.6052280551856116e-09,
                                     1.3887943864964021e-11,
                                     7.287724095819692e-14,
                                     2.3195228302435696e-16}; /* exp(-t^2), halved at 0 */
    if (x > 0x1p27)
        return WIDE_RSQRT_PI / x;
    double sum = 0, pi = WIDE_PI.high;
    for (int k = (int)COUNT_OF(weights) - 1; k >= 0; k--)
        sum += weights[k] / fma(x, x, k * k / 4.0);
    double poles = x < 2 * pi ? 2 * wide_exp(x * x) / wide_expm1(4 * pi * x) : 0;
    return pair_plus(pair_div(pair_times(pair_of(x), sum), WIDE_PI), -poles).high;
}

/* The tail magnifies an error in x by 2 x^2, hence the pair. */
static double erfc_of_pair(struct pair x) {
    if (fabs(x.high) <= 0.5)
        return 1 - erf_near_zero(x.high);
    double tail = wide_times_exp(erfcx_of_tail(fabs(x.high)), pair_neg(pair_mul(x, x)));
    return x.high < 0 ? 2 - tail : tail;
}

double wide_erf(double x) {
    return fabs(x) <= 0.5 ? erf_near_zero(x) : copysign(1 - wide_erfc(fabs(x)), x);
}

double wide_erfc(double x) {
    return erfc_of_pair(pair_of(x));
}

double wide_erfcx(double x) {
    return x > 0.5 ? erfcx_of_tail(x) : wide_times_exp(wide_erfc(x), pair_square(x));
}

double wide_normcdf(double x) {
    return erfc_of_pair(pair_times(SQRT_HALF, -x)) / 2;
}

/* For |y| <= 1/2, by Newton's method from the tangent at 0. */
static double erfinv_near_zero(double y) {
    double x = y / (2 * WIDE_RSQRT_PI);
    for (int step = 0; step < 4; step++)
        x -= (erf_near_zero(x) - y) * wide_exp(x * x) / (2 * WIDE_RSQRT_PI);
    return x;
}

/* For y < 1/2, by Newton's method on log(erfc(x)), which is concave and close to -x^2. */
static double erfcinv_of_tail(double y) {
    if (y <= 0)
        return y == 0 ? INFINITY : NAN;
    struct pair target = wide_log_pair(pair_of(y));
    double x = sqrt(-target.high);
    for (int step = 0; step < 5; step++) {
        double scaled = wide_erfcx(x);
        struct pair excess =
            pair_sub(wide_log_pair(pair_of(scaled)), pair_add(pair_square(x), target));
        x += excess.high * scaled / (2 * WIDE_RSQRT_PI);
    }
    return x;
}

double wide_erfinv(double x) {
    return fabs(x) <= 0.5 ? erfinv_near_zero(x) : copysign(erfcinv_of_tail(1 - fabs(x)), x);
}

double wide_erfcinv(double x) {
    return x < 0.5 ? erfcinv_of_tail(x) : wide_erfinv(1 - x);
}

double wide_normcdfinv(double x) {
    return 0 - pair_div(pair_of(wide_erfcinv(2 * x)), SQRT_HALF).high;
}

/* ---- The gamma function ---- */

/* Stirling's series, for x >= 16. */
static struct pair log_gamma_of_large(struct pair x) {
    /* B(2k) / (2k (2k - 1)) from k = 2, where B are the Bernoulli numbers. */
    static const double terms[] = {-1.0 / 360,      1.0 / 1260, -1.0 / 1680,     1.0 / 1188,
                                   -691.0 / 360360, 1.0 / 156,  -3617.0 / 122400};
    double z = 1 / (x.high * x.high);
    struct pair rest =
        pair_div(pair_plus(pair_over(pair_of(1), 12), z * wide_series(z, terms, 0, 6, 1)), x);
    struct pair bulk = pair_mul(pair_plus(x, -0.5), pair_plus(wide_log_pair(x), -1));
    return pair_add(bulk, pair_add(pair_plus(LOG_SQRT_TWO_PI, -0.5), rest));
}

/* log |gamma(x)|, for a finite x that is not a pole. */
static struct pair log_gamma(double x) {
    if (x < -20) { /* gamma(x) gamma(-x) = -pi / (x sin(pi x)) */
        struct pair product = pair_div(WIDE_PI, pair_times(pair_of(-x), fabs(wide_sinpi(x))));
        return pair_sub(wide_log_pair(product), log_gamma_of_large(pair_of(-x)));
    }
    struct pair raised = pair_of(x), product = pair_of(1);
    for (int steps = 1; raised.high < 16; steps++) { /* gamma(x + 1) = x gamma(x) */
        product = pair_mul(product, raised.high < 0 ? pair_neg(raised) : raised);
        raised = pair_sum(x, steps);
    }
    return pair_sub(log_gamma_of_large(raised), wide_log_pair(product));
}

/* lgamma(2 + t) for |t| <= 1/16, by Taylor's series: 1 - Euler's constant, then
 * (-1)^k (zeta(k) - 1) / k from k = 2. */
static double lgamma_near_two(double t) {
    static const double terms[] = {
        0.42278433509846713,   0.3224670334241132,    -0.0673523010531981,
        0.020580808427784546,  -0.007385551028673986, 0.0028905103307415234,
        -0.001192753911703261, 0.0005096695247430425, -0.00022315475845357939,
        9.945751278180853e-05, -4.492623673813314e-05};
    return t * wide_series(t, terms, 0, COUNT_OF(terms) - 1, 1);
}

double wide_lgamma(double x) {
    if (!isfinite(x))
        return fabs(x);
    if (x <= 0 && x == floor(x))
        return INFINITY;
    if (fabs(x - 1) <= 0x1p-4)
        return lgamma_near_two(x - 1) - wide_log(x);
    return fabs(x - 2) <= 0x1p-4 ? lgamma_near_two(x - 2) : log_gamma(x).high;
}

double wide_tgamma(double x) {
    if (x < 0 && x == floor(x))
        return NAN;
    if (!isfinite(x))
        return x;
    if (fabs(x) < 0x1p-54)
        return 1 / x;
    return wide_times_exp(x < 0 ? copysign(1, wide_sinpi(x)) : 1, log_gamma(x));
}
