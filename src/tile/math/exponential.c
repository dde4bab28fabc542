/* Exponentials, logarithms, powers and hyperbolic functions. All rest on one exp and one log that
 * carry extra bits, so a result that a double can hold, such as pow(3, 2), comes out exactly. */
#include "tile/math/wide.h"

#define LN10 ((struct pair){0x1.26bb1bbb55516p1, -0x1.f48ad494ea3e9p-53})

// clang-format off
const double wide_inverse_factorials[] = {
    1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320,
    1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800,
    1.0 / 87178291200, 1.0 / 1307674368000, 1.0 / 20922789888000, 1.0 / 355687428096000};
// clang-format on

const double wide_inverse_odds[] = {1.0,      1.0 / 3,  1.0 / 5,  1.0 / 7,  1.0 / 9,  1.0 / 11,
                                    1.0 / 13, 1.0 / 15, 1.0 / 17, 1.0 / 19, 1.0 / 21, 1.0 / 23,
                                    1.0 / 25, 1.0 / 27, 1.0 / 29, 1.0 / 31, 1.0 / 33, 1.0 / 35,
                                    1.0 / 37, 1.0 / 39, 1.0 / 41, 1.0 / 43};

/* e, where exp(x) = 2^exponent (1 + e), by Taylor's series. x is not a NaN. */
static struct pair exp_parts(struct pair x, int *exponent) {
    if (fabs(x.high) > 2000)
        x = pair_of(copysign(2000, x.high));
    double n = rint(x.high / WIDE_LN2.high);
    struct pair r = pair_sum(fma(-n, WIDE_LN2.high, x.high), x.low - n * WIDE_LN2.low);
    double rest = r.high * r.high * wide_series(r.high, wide_inverse_factorials, 2, 14, 1);
    *exponent = (int)n;
    return pair_sum(r.high, rest + r.low * (1 + r.high));
}

double wide_times_exp(double factor, struct pair x) {
    if (isnan(x.high))
        return x.high;
    int exponent;
    struct pair mantissa = pair_plus(exp_parts(x, &exponent), 1);
    return ldexp(pair_times(mantissa, factor).high, exponent);
}

double wide_exp(double x) {
    return wide_times_exp(1, pair_of(x));
}

double wide_exp2(double x) {
    return wide_times_exp(1, pair_times(WIDE_LN2, x));
}

double wide_exp10(double x) {
    return wide_times_exp(1, pair_times(LN10, x));
}

double wide_expm1(double x) {
    if (x == 0 || isnan(x))
        return x;
    if (x < -40)
        return -1;
    int exponent;
    struct pair e = exp_parts(pair_of(x), &exponent);
    return ldexp(pair_add(e, pair_sum(1, -ldexp(1, -exponent))).high, exponent);
}

/* x = 2^exponent m, and log(m) = 2 (s + s^3/3 + s^5/5 + ...) with s = (m - 1) / (m + 1). */
struct pair wide_log_pair(struct pair x) {
    if (x.high <= 0)
        return pair_of(x.high == 0 ? -INFINITY : NAN);
    if (!isfinite(x.high))
        return x;
    int exponent;
    if (frexp(x.high, &exponent) < 0.70710678)
        exponent--;
    struct pair m = {ldexp(x.high, -exponent), ldexp(x.low, -exponent)};
    struct pair s = pair_div(pair_plus(m, -1), pair_plus(m, 1)), z = pair_mul(s, s);
    double rest = z.high * wide_series(z.high, wide_inverse_odds, 2, 13, 1);
    struct pair series = pair_plus(pair_over(pair_of(1), 3), rest);
    struct pair half = pair_add(s, pair_mul(pair_mul(s, z), series));
    return pair_add(pair_times(WIDE_LN2, exponent), pair_add(half, half));
}

double wide_log(double x) {
    return wide_log_pair(pair_of(x)).high;
}

double wide_log2(double x) {
    return pair_div(wide_log_pair(pair_of(x)), WIDE_LN2).high;
}

double wide_log10(double x) {
    return pair_div(wide_log_pair(pair_of(x)), LN10).high;
}

double wide_log1p(double x) {
    return fabs(x) < 0x1p-54 ? x : wide_log_pair(pair_sum(1, x)).high;
}

double wide_pow(double x, double y) {
    if (y == 0 || x == 1 || (x == -1 && isinf(y)))
        return 1;
    if (x < 0 && isfinite(x) && y != floor(y))
        return NAN;
    double size = wide_times_exp(1, pair_times(wide_log_pair(pair_of(fabs(x))), y));
    return signbit(x) && fabs(fmod(y, 2)) == 1 ? -size : size;
}

static double odd_root(double x, double degree) {
    return copysign(wide_times_exp(1, pair_over(wide_log_pair(pair_of(fabs(x))), degree)), x);
}

double wide_cbrt(double x) {
    return odd_root(x, 3);
}

double wide_rcbrt(double x) {
    return odd_root(x, -3);
}

/* hypot(x, y) / 2^exponent. */
static double scaled_hypot(double x, double y, int *exponent) {
    *exponent = 0;
    if (isinf(x) || isinf(y))
        return INFINITY;
    if (isnan(x) || isnan(y))
        return NAN;
    frexp(fmax(fabs(x), fabs(y)), exponent);
    return sqrt(
        pair_add(pair_square(ldexp(x, -*exponent)), pair_square(ldexp(y, -*exponent))).high);
}

double wide_hypot(double x, double y) {
    int exponent;
    double size = scaled_hypot(x, y, &exponent);
    return ldexp(size, exponent);
}

double wide_rhypot(double x, double y) {
    int exponent;
    double size = scaled_hypot(x, y, &exponent);
    return ldexp(1 / size, -exponent);
}

double wide_sinh(double x) {
    if (fabs(x) > 20)
        return wide_times_exp(copysign(0.5, x), pair_of(fabs(x)));
    double e = wide_expm1(fabs(x));
    return copysign((e + e / (e + 1)) / 2, x);
}

double wide_cosh(double x) {
    double half = wide_times_exp(0.5, pair_of(fabs(x)));
    return half + 0.25 / half;
}

double wide_tanh(double x) {
    if (fabs(x) > 20)
        return copysign(1, x);
    double e = wide_expm1(2 * fabs(x));
    return copysign(pair_div(pair_of(e), pair_sum(e, 2)).high, x);
}

double wide_asinh(double x) {
    double a = fabs(x);
    if (a > 0x1p28)
        return copysign(wide_log(a) + WIDE_LN2.high, x);
    return copysign(wide_log1p(a + a * a / (1 + sqrt(1 + a * a))), x);
}

double wide_acosh(double x) {
    if (x > 0x1p28)
        return wide_log(x) + WIDE_LN2.high;
    return x < 1 ? NAN : wide_log1p(x - 1 + sqrt(fma(x, x, -1)));
}

double wide_atanh(double x) {
    double a = fabs(x);
    return a > 1 ? NAN : copysign(wide_log1p(2 * a / (1 - a)) / 2, x);
}
