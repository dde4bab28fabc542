/* wide: the f64 elementary functions behind tile/math/functions.h, with C's special cases.
 *
 * Errors are a few ulp. Near the zeros of the Bessel functions J and Y, and those of lgamma below
 * -2, they are small only beside the function's size nearby. Any thread may call them. */
#pragma once

#include "base/util.h"
#include "tile/math/pair.h"

#define WIDE_LN2 ((struct pair){0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56})
#define WIDE_PI ((struct pair){0x1.921fb54442d18p1, 0x1.1a62633145c07p-53})
#define WIDE_RSQRT_PI 0.56418958354775628695

/* X(name) for each function of one argument, and of two. It is called wide_<name>. */
// clang-format off
#define EACH_WIDE_WITH_NARROW(X) X(exp) X(exp2) X(log) X(log2) X(sin) X(cos) X(erf) X(tanh)
#define EACH_WIDE_UNARY(X)                                                                         \
    X(exp10) X(expm1) X(log10) X(log1p) X(cbrt) X(rcbrt)                                           \
    X(sinh) X(cosh) X(asinh) X(acosh) X(atanh)                                                     \
    X(tan) X(sinpi) X(cospi) X(asin) X(acos) X(atan)                                               \
    X(erfc) X(erfcx) X(erfinv) X(erfcinv) X(normcdf) X(normcdfinv) X(lgamma) X(tgamma)             \
    X(cyl_bessel_i0) X(cyl_bessel_i1) X(j0) X(j1) X(y0) X(y1)
#define EACH_WIDE_BINARY(X) X(pow) X(hypot) X(rhypot) X(atan2)
// clang-format on

#define WIDE_DECLARE_UNARY(name) double wide_##name(double x);
#define WIDE_DECLARE_BINARY(name) double wide_##name(double, double);
EACH_WIDE_WITH_NARROW(WIDE_DECLARE_UNARY)
EACH_WIDE_UNARY(WIDE_DECLARE_UNARY)
EACH_WIDE_BINARY(WIDE_DECLARE_BINARY)

/* factor * exp(x), which is right even where exp(x) alone is out of range. */
double wide_times_exp(double factor, struct pair x);

/* To about 64 bits. */
struct pair wide_log_pair(struct pair x);

/* terms[first] + terms[first + step] x + ... up to terms[last]. */
static inline double wide_series(double x, const double *terms, int first, int last, int step) {
    double sum = terms[last];
    for (int k = last - step; k >= first; k -= step)
        sum = sum * x + terms[k];
    return sum;
}

extern const double wide_inverse_factorials[18]; /* 1 / k! */
extern const double wide_inverse_odds[22];       /* 1 / (2k + 1) */
