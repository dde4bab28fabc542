#include "opapi/general/functions.h"

#include "opapi/general/elementary.h"
#include "opapi/wide.h"

/* The expression sees the inputs a, b, c and d. Their type is T, except that c's is C. U is a type
 * in which T's arithmetic wraps. */
#define LOOP(name, Type, Wrapping, C, Out, expression)                                             \
    WIDE_FUNCTION(name, (void *out, const void *const *in, size_t n), (out, in, n)) {              \
        typedef Type T;                                                                            \
        typedef Wrapping U UNUSED;                                                                 \
        const void *as = in[0], *bs = in[1], *cs = in[2], *ds = in[3];                             \
        EACH_ELEMENT (i, n) {                                                                      \
            T a = ((const T *)as)[i], b UNUSED = ((const T *)bs)[i],                               \
              d UNUSED = ((const T *)ds)[i];                                                       \
            C c UNUSED = ((const C *)cs)[i];                                                       \
            ((Out *)out)[i] = (Out)(expression);                                                   \
        }                                                                                          \
    }

#define REAL_LOOPS(name, C, Out, expression)                                                       \
    LOOP(name##_f32, float, float, C, Out, expression)                                             \
    LOOP(name##_f64, double, double, C, Out, expression)

#define INTEGER_LOOPS(name, C, Out, expression)                                                    \
    LOOP(name##_i32, int32_t, uint32_t, C, Out, expression)                                        \
    LOOP(name##_i64, int64_t, uint64_t, C, Out, expression)

#define ALL_LOOPS(name, C, Out, real, integer, ...)                                                \
    REAL_LOOPS(name, C, Out, real)                                                                 \
    INTEGER_LOOPS(name, C, Out, integer)                                                           \
    const struct function function_##name = {name##_f32, name##_f64, name##_i32, name##_i64,       \
                                             __VA_ARGS__}

#define REAL(name, expression)                                                                     \
    REAL_LOOPS(name, T, T, expression)                                                             \
    const struct function function_##name = {name##_f32, name##_f64}

#define INTEGER(name, expression)                                                                  \
    INTEGER_LOOPS(name, T, T, expression)                                                          \
    const struct function function_##name = {.i32 = name##_i32, .i64 = name##_i64}

#define EITHER(name, real, integer) ALL_LOOPS(name, T, T, real, integer, .orders = false)
#define ARITHMETIC(name, expression) EITHER(name, expression, expression)
#define ORDERING(name, expression) ALL_LOOPS(name, T, T, expression, expression, .orders = true)
#define COMPARISON(name, expression)                                                               \
    ALL_LOOPS(name, T, uint8_t, expression, expression, .gives_bool = true, .orders = true)

#define BY_TYPE(x, for_float, for_double) _Generic((x), float : (for_float), double : (for_double))
#define EXP(x) BY_TYPE(x, elementary_exp, exp)(x)
#define LOG1P(x) BY_TYPE(x, elementary_log1p, log1p)(x)
#define SIGMOID(x) (1 / (1 + EXP(-(x))))
#define SILU(x) ((x) / (1 + EXP(-(x))))
#define GELU_TANH(x) ((x) / (1 + EXP((x) * (GELU_LINEAR + GELU_CUBIC * (x) * (x)))))
#define GELU_ERF(x) ((x)*BY_TYPE(x, elementary_normal, normal)(x))
#define AT_LEAST(x, limit) ((x) < (limit) || (limit) != (limit) ? (limit) : (x))
#define AT_MOST(x, limit) ((x) > (limit) || (limit) != (limit) ? (limit) : (x))
#define RAMP(x) ((x) < -3 ? 0 : (x) > 3 ? 6 : (x) + 3)

static double normal(double x) {
    return 0.5 * erfc(-x * M_SQRT1_2);
}

/* A negative power is a fraction, which truncates to 0, unless the base is 1 or -1. */
static uint64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t power = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        power *= bits & 1 ? square : 1;
    return power;
}

ARITHMETIC(add, (U)a + (U)c * (U)b);
ARITHMETIC(sub, (U)a - (U)c * (U)b);
ARITHMETIC(mul, (U)a *(U)b);
ARITHMETIC(square, (U)a *(U)a);
ARITHMETIC(cube, (U)a *(U)a *(U)a);
ARITHMETIC(add_product, (U)a + (U)d * (U)b * (U)c);
ARITHMETIC(neg, -(U)a);
ARITHMETIC(relu, a < 0 ? 0 : a);
EITHER(sign, a > 0 ? 1 : a < 0 ? -1 : a + 0, (a > 0) - (a < 0));
EITHER(abs, BY_TYPE(a, fabsf, fabs)(a), a < 0 ? -(U)a : (U)a);
EITHER(floor, BY_TYPE(a, floorf, floor)(a), a);
EITHER(ceil, BY_TYPE(a, ceilf, ceil)(a), a);
EITHER(pow, BY_TYPE(a, powf, pow)(a, b), integer_power(a, b));
ALL_LOOPS(where, uint8_t, T, c ? a : b, c ? a : b, .orders = false);

COMPARISON(equal, a == b);
COMPARISON(unequal, a != b);
COMPARISON(greater, a > b);
COMPARISON(not_less, a >= b);
COMPARISON(less, a < b);
COMPARISON(not_greater, a <= b);
COMPARISON(both, (a != 0) & (b != 0));
COMPARISON(either, (a != 0) | (b != 0));
COMPARISON(is_zero, a == 0);
ORDERING(at_least, AT_LEAST(a, b));
ORDERING(at_most, AT_MOST(a, b));
ORDERING(clamp, AT_MOST(AT_LEAST(a, b), c));
ORDERING(threshold, a <= b ? c : a);
ORDERING(threshold_slope, b <= c ? 0 : a);

INTEGER(and, a &b);
INTEGER(or, a | b);
INTEGER(xor, a ^ b);
INTEGER(not, ~a);
INTEGER(right_shift, a >> ((U)b < 8 * sizeof a ? b : (T)(8 * sizeof a - 1)));

REAL(div, a / b);
REAL(sqrt, BY_TYPE(a, sqrtf, sqrt)(a));
REAL(rsqrt, 1 / BY_TYPE(a, sqrtf, sqrt)(a));
REAL(reciprocal, 1 / a);
REAL(add_quotient, a + d * b / c);
REAL(lerp, c<(T)0.5 && c>(T) - 0.5 ? a + c * (b - a) : b - (b - a) * (1 - c));
REAL(erf, BY_TYPE(a, erff, erf)(a));
REAL(exp, EXP(a));
REAL(log, BY_TYPE(a, elementary_log, log)(a));
REAL(log1p, LOG1P(a));
REAL(sin, BY_TYPE(a, sinf, sin)(a));
REAL(cos, BY_TYPE(a, cosf, cos)(a));
REAL(tanh, BY_TYPE(a, elementary_tanh, tanh)(a));
REAL(sigmoid, SIGMOID(a));
REAL(silu, SILU(a));
REAL(gelu_erf, GELU_ERF(a));
REAL(gelu_tanh, GELU_TANH(a));
REAL(hardsigmoid, RAMP(a) / 6);
REAL(hardswish, RAMP(a) / 6 * a);
REAL(leaky_relu, a > 0 ? a : a * b);
REAL(softplus, a *b > c ? a : LOG1P(EXP(a * b)) / b);
REAL(elu, a > 0 ? a * c : BY_TYPE(a, elementary_expm1, expm1)(a * d) * b * c);
REAL(tanh_slope, a *(1 - b * b));
REAL(sigmoid_slope, a *(1 - b) * b);
REAL(silu_slope, a *SIGMOID(b) * (1 + b * (1 - SIGMOID(b))));
REAL(silu_gate, SILU(a) * b);
REAL(gelu_erf_gate, GELU_ERF(a) * b);
REAL(gelu_tanh_gate, GELU_TANH(a) * b);

map_loop *function_loop(const struct function *function, aclDataType domain) {
    if (type_is(domain, TYPES_REAL))
        return domain == ACL_FLOAT ? function->f32 : function->f64;
    return domain == ACL_INT32 ? function->i32 : function->i64;
}
