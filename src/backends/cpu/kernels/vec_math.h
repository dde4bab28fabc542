/* vec_math: the vector twins of ops/fmath.h, operation for operation. */
#pragma once

#include "backends/cpu/kernels/vec.h"
#include "ops/op.h"

ALWAYS_INLINE vec_i32 vec_magnitude_bits(vec_f32 x) {
    return vec_and(vec_bits(x), vec_i32_splat(F32_ABS_MASK));
}

ALWAYS_INLINE vec_f32 vec_polynomial(const float *terms, size_t n_terms, vec_f32 x) {
    vec_f32 sum = vec_splat(terms[0]);
    UNROLL
    for (size_t i = 1; i < n_terms; i++)
        sum = vec_fma(sum, x, vec_splat(terms[i]));
    return sum;
}

ALWAYS_INLINE vec_f32 vec_exp(vec_f32 argument) {
    /* The lower clamp only keeps slow subnormals out of lanes that are dropped anyway. */
    vec_f32 x = vec_max(vec_splat(EXP_LOWEST), vec_min(vec_splat(EXP_HIGHEST), argument));
    vec_f32 shifted = vec_fma(x, vec_splat(EXP_LOG2E), vec_splat(EXP_SHIFTER));
    vec_f32 n = vec_sub(shifted, vec_splat(EXP_SHIFTER));
    vec_f32 r = vec_fma(n, vec_splat(-EXP_LN2_LOW), vec_fma(n, vec_splat(-EXP_LN2_HIGH), x));
    vec_f32 result = vec_mul(vec_polynomial(exp_terms, COUNT_OF(exp_terms), r),
                             vec_from_bits(vec_shift_left(vec_bits(shifted), 23)));
    return vec_select(vec_less(argument, vec_splat(EXP_LOWEST)), vec_zero(), result);
}

ALWAYS_INLINE vec_f32 vec_tanh(vec_f32 x) {
    vec_f32 one = vec_splat(1.0f);
    vec_f32 sigmoid = vec_div(one, vec_add(one, vec_exp(vec_sub(vec_zero(), vec_add(x, x)))));
    return vec_fma(sigmoid, vec_splat(2.0f), vec_splat(-1.0f));
}

ALWAYS_INLINE vec_f32 vec_activate(enum activation activation, vec_f32 x) {
    vec_f32 one = vec_splat(1.0f);
    switch (activation) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return vec_select(vec_less(x, vec_zero()), vec_zero(), x);
    case ACTIVATION_SILU:
        return vec_div(x, vec_add(one, vec_exp(vec_sub(vec_zero(), x))));
    case ACTIVATION_SIGMOID:
        return vec_div(one, vec_add(one, vec_exp(vec_sub(vec_zero(), x))));
    case ACTIVATION_GELU_TANH: {
        vec_f32 slope = vec_fma(vec_mul(x, x), vec_splat(GELU_CUBIC), vec_splat(GELU_LINEAR));
        return vec_div(x, vec_add(one, vec_exp(vec_mul(x, slope))));
    }
    case ACTIVATION_GELU_ERF: {
        vec_f32 size = vec_from_bits(vec_magnitude_bits(x));
        vec_f32 t = vec_div(one, vec_fma(size, vec_splat(TAIL_SLOPE), one));
        vec_f32 tail = vec_mul(vec_polynomial(tail_terms, COUNT_OF(tail_terms), t),
                               vec_exp(vec_mul(vec_mul(x, x), vec_splat(-0.5f))));
        return vec_mul(x, vec_select(vec_less(x, vec_zero()), tail, vec_sub(one, tail)));
    }
    }
    return x;
}

/* The twins of op_activate and op_gate. */
ALWAYS_INLINE vec_f32 vec_op_activate(const struct op_params *params, vec_f32 x) {
    if (params->gate.limit > 0)
        x = vec_min(vec_splat(params->gate.limit), x);
    if (!(params->gate.slope > 0))
        return vec_activate(params->activation, x);
    vec_f32 argument = vec_sub(vec_zero(), vec_mul(vec_splat(params->gate.slope), x));
    return vec_div(x, vec_add(vec_splat(1.0f), vec_exp(argument)));
}

ALWAYS_INLINE vec_f32 vec_op_gate(const struct op_params *params, vec_f32 factor) {
    float limit = params->gate.limit;
    if (!(limit > 0))
        return factor;
    return vec_add(vec_max(vec_splat(-limit), vec_min(vec_splat(limit), factor)),
                   vec_splat(params->gate.offset));
}
