/* The circular functions and their inverses, by Taylor's series after an exact reduction. */
#include "tile/math/wide.h"

#define HALF_PI ((struct pair){WIDE_PI.high / 2, WIDE_PI.low / 2})

/* quadrant * pi/2 + rest, with |rest| <= pi/4. */
struct angle {
    unsigned quadrant;
    struct pair rest;
};

/* 64 bits of 2/pi. Bit 0 has the weight 2^63, and each later one half as much. */
static uint64_t bits_of_two_over_pi(int first) {
    static const uint64_t words[] = {
        0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
        0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
        0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
        0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
        0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
    __uint128_t both = (__uint128_t)words[first / 64] << 64 | words[first / 64 + 1];
    return (uint64_t)(both >> (64 - first % 64));
}

/* For x >= 0. Of x * 2/pi modulo 4, the bits of 2/pi before a window of 192 add nothing, and those
 * after it too little to matter. */
static struct angle from_radians(double x) {
    if (!isfinite(x))
        return (struct angle){0, pair_of(NAN)};
    if (x <= WIDE_PI.high / 4)
        return (struct angle){0, pair_of(x)};
    int exponent;
    __uint128_t mantissa = (uint64_t)(frexp(x, &exponent) * 0x1p53);
    int first = exponent + 9;
    __uint128_t turns = (mantissa * bits_of_two_over_pi(first) << 64) +
                        mantissa * bits_of_two_over_pi(first + 64) +
                        (mantissa * bits_of_two_over_pi(first + 128) >> 64); /* in 2^-126 */
    bool rounds_up = turns >> 125 & 1;
    __uint128_t size = rounds_up ? -(turns << 2) : turns << 2;
    double high = (double)size, low = (double)(__int128_t)(size - (__uint128_t)high);
    struct pair rest = pair_mul((struct pair){high * 0x1p-128, low * 0x1p-128}, HALF_PI);
    return (struct angle){(unsigned)(turns >> 126) + rounds_up, rounds_up ? pair_neg(rest) : rest};
}

/* The angle pi x, for x >= 0. */
static struct angle from_half_turns(double x) {
    if (!isfinite(x))
        return (struct angle){0, pair_of(NAN)};
    double within = fmod(x, 2), n = rint(2 * within);
    return (struct angle){(unsigned)n, pair_times(WIDE_PI, within - n / 2)};
}

/* sin(angle + quarters * pi/2). A zero is positive. */
static double sine(struct angle angle, unsigned quarters) {
    unsigned quadrant = angle.quadrant + quarters;
    double r = angle.rest.high, low = angle.rest.low, z = -r * r;
    double y = quadrant & 1 ? 1 + (z * wide_series(z, wide_inverse_factorials, 2, 16, 2) - r * low)
                            : r + (r * z * wide_series(z, wide_inverse_factorials, 3, 17, 2) + low);
    return quadrant & 2 ? 0 - y : y;
}

double wide_sin(double x) {
    return copysign(1, x) * sine(from_radians(fabs(x)), 0);
}

double wide_cos(double x) {
    return sine(from_radians(fabs(x)), 1);
}

double wide_tan(double x) {
    struct angle angle = from_radians(fabs(x));
    return copysign(1, x) * sine(angle, 0) / sine(angle, 1);
}

double wide_sinpi(double x) {
    return copysign(1, x) * sine(from_half_turns(fabs(x)), 0);
}

double wide_cospi(double x) {
    return sine(from_half_turns(fabs(x)), 1);
}

/* atan(a / b) for 0 <= a <= b. Above tan(pi/8), it is pi/4 + atan((t - 1) / (t + 1)). */
static struct pair first_octant(double a, double b) {
    if (a == 0 || (isinf(b) && !isinf(a)))
        return pair_of(0);
    /* The remainder of a division is exact only away from the subnormals. */
    double scale = b < 1 ? 0x1p200 : 1;
    struct pair t = a == b ? pair_of(1) : pair_over(pair_of(a * scale), b * scale);
    struct pair start = pair_of(0);
    if (t.high > 0.41421356) {
        t = pair_div(pair_plus(t, -1), pair_plus(t, 1));
        start = pair_times(WIDE_PI, 0.25);
    }
    double z = -t.high * t.high;
    return pair_add(start, pair_plus(t, t.high * z * wide_series(z, wide_inverse_odds, 1, 21, 1)));
}

double wide_atan2(double y, double x) {
    if (isnan(x) || isnan(y))
        return NAN;
    double a = fabs(y), b = fabs(x);
    struct pair angle = a <= b ? first_octant(a, b) : pair_sub(HALF_PI, first_octant(b, a));
    return copysign(signbit(x) ? pair_sub(WIDE_PI, angle).high : angle.high, y);
}

double wide_atan(double x) {
    return wide_atan2(x, 1);
}

double wide_asin(double x) {
    return wide_atan2(x, sqrt(fma(-x, x, 1)));
}

double wide_acos(double x) {
    return wide_atan2(sqrt(fma(-x, x, 1)), x);
}
