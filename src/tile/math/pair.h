/* pair: a number as the unevaluated sum of two doubles, which has about 104 bits. `high` is the
 * number rounded to a double. An infinity or a NaN stays in `high`, as it would in a double. */
#pragma once

#include <math.h>

struct pair {
    double high, low;
};

static inline struct pair pair_of(double x) {
    return (struct pair){x, 0};
}

static inline struct pair pair_neg(struct pair a) {
    return (struct pair){-a.high, -a.low};
}

/* Exact. */
static inline struct pair pair_sum(double a, double b) {
    double sum = a + b, b_part = sum - a;
    return (struct pair){sum, isfinite(sum) ? (a - (sum - b_part)) + (b - b_part) : 0};
}

/* A rounded result and its error, which means nothing if the result is not finite. */
static inline struct pair pair_corrected(double result, double error) {
    return isfinite(result) ? pair_sum(result, error) : pair_of(result);
}

static inline struct pair pair_add(struct pair a, struct pair b) {
    struct pair sum = pair_sum(a.high, b.high);
    return pair_sum(sum.high, sum.low + a.low + b.low);
}

static inline struct pair pair_sub(struct pair a, struct pair b) {
    return pair_add(a, pair_neg(b));
}

static inline struct pair pair_mul(struct pair a, struct pair b) {
    double product = a.high * b.high;
    return pair_corrected(product,
                          fma(a.high, b.high, -product) + (a.high * b.low + a.low * b.high));
}

/* b is finite. */
static inline struct pair pair_div(struct pair a, struct pair b) {
    double quotient = a.high / b.high;
    double rest = fma(-quotient, b.high, a.high) + (a.low - quotient * b.low);
    return pair_corrected(quotient, rest / b.high);
}

static inline struct pair pair_plus(struct pair a, double b) {
    return pair_add(a, pair_of(b));
}

static inline struct pair pair_times(struct pair a, double b) {
    return pair_mul(a, pair_of(b));
}

static inline struct pair pair_over(struct pair a, double b) {
    return pair_div(a, pair_of(b));
}

static inline struct pair pair_square(double x) {
    return pair_times(pair_of(x), x);
}
