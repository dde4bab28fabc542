/* functions: what the elementwise operators compute, as loops for map.h.
 * Integer arithmetic wraps. A NaN passes through every function but a comparison. */
#pragma once

#include "opapi/map.h"

struct function {
    map_loop *f32, *f64; /* NULL if it takes only integers */
    map_loop *i32, *i64; /* NULL if it computes integers as FLOAT */
    bool gives_bool;
    bool orders; /* it compares its inputs, so a scalar must not wrap */
};

/* The loop for a domain of map_domain, or NULL. */
map_loop *function_loop(const struct function *function, aclDataType domain);

extern const struct function
    /* (x) */
    function_abs,
    function_neg, function_sign, function_relu, function_sqrt, function_exp, function_log,
    function_log1p, function_sin, function_cos, function_tanh, function_sigmoid, function_silu,
    function_hardsigmoid, function_hardswish, function_gelu_erf, function_gelu_tanh, function_rsqrt,
    function_reciprocal, function_erf, function_floor, function_ceil, function_square,
    function_cube, function_not, function_is_zero;

extern const struct function
    /* (a, b) */
    function_mul,
    function_div, function_pow, function_equal, function_greater, function_and, function_xor,
    function_right_shift, function_at_least, function_at_most, function_unequal, function_less,
    function_not_less, function_not_greater, function_or, function_both, function_either;

extern const struct function function_add, function_sub; /* (a, b, alpha) */
extern const struct function function_clamp;             /* (x, min, max) */
extern const struct function function_threshold;         /* (x, threshold, value) */
extern const struct function function_where;             /* (if set, if not, BOOL condition) */
extern const struct function function_leaky_relu;        /* (x, slope) */
extern const struct function function_softplus;          /* (x, beta, threshold) */
extern const struct function function_elu;               /* (x, alpha, scale, input scale) */
extern const struct function function_lerp;              /* (start, end, weight) */
extern const struct function function_add_product, function_add_quotient; /* (x, a, b, factor) */

/* (gradient, y), (gradient, y), (gradient, x) and (gradient, x, threshold) */
extern const struct function function_tanh_slope, function_sigmoid_slope, function_silu_slope,
    function_threshold_slope;

/* (x, other): an activation of x, times other */
extern const struct function function_silu_gate, function_gelu_erf_gate, function_gelu_tanh_gate;
