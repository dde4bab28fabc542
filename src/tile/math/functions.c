#include "tile/math/functions.h"

#include "tile/math/wide.h"

#include <string.h>

#define LANES 1
#include "tile/math/lanes.h"
#include "tile/math/lanes_math.h"

/* C leaves the results for 0 and NaN to the library. These are CUDA's. */
static double wide_ilogb(double x) {
    if (x == 0 || isnan(x))
        return INT32_MIN;
    return isinf(x) ? INT32_MAX : logb(x);
}

static double wide_ldexp(double x, double exponent) {
    return isnan(exponent) ? exponent : ldexp(x, (int)fmax(-4096, fmin(exponent, 4096)));
}

/* The C library's results for these are exactly specified. */
#define EACH_EXACT_UNARY(X) X(trunc) X(round) X(rint) X(nearbyint) X(logb)

#define ADAPT(name, function)                                                                      \
    static double call_##name(double x, double y UNUSED) {                                         \
        return function(x);                                                                        \
    }
#define ADAPT_WIDE(name) ADAPT(name, wide_##name)
#define ADAPT_EXACT(name) ADAPT(name, name)
EACH_WIDE_WITH_NARROW(ADAPT_WIDE)
EACH_WIDE_UNARY(ADAPT_WIDE)
EACH_EXACT_UNARY(ADAPT_EXACT)
ADAPT_WIDE(ilogb)

#define NARROW_ROW(name) {#name, 1, call_##name, L(name##_f32)},
#define UNARY_ROW(name) {#name, 1, call_##name, NULL},
#define BINARY_ROW(name) {#name, 2, wide_##name, NULL},

// clang-format off
static const struct tile_function functions[] = {
    EACH_WIDE_WITH_NARROW(NARROW_ROW)
    EACH_WIDE_UNARY(UNARY_ROW)
    EACH_WIDE_BINARY(BINARY_ROW)
    EACH_EXACT_UNARY(UNARY_ROW)
    {"ilogb", 1, call_ilogb, NULL},
    {"ldexp", 2, wide_ldexp, NULL},
    {"scalbn", 2, wide_ldexp, NULL},
    {"remainder", 2, remainder, NULL},
    {"fdim", 2, fdim, NULL},
};
// clang-format on

const struct tile_function *tile_find_function(const char *name) {
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}
