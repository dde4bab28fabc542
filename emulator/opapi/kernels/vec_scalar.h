/* The vector operations that this folder needs, in portable C. It is included through vec.h. */
#pragma once

#include "ops/fmath.h"

#define VEC_ISA "scalar"

enum {
    VEC_ACCUMULATORS = 6
};

typedef struct {
    float lanes[VEC_LANES];
} vec_f32;

typedef struct {
    uint32_t lanes[VEC_LANES];
} vec_i32;

typedef vec_i32 vec_mask;

/* Defines an operation by the value of its lane i. */
#define VEC_LANEWISE(result, declarator, lane)                                                     \
    static inline result declarator {                                                              \
        result r;                                                                                  \
        for (size_t i = 0; i < VEC_LANES; i++)                                                     \
            r.lanes[i] = (lane);                                                                   \
        return r;                                                                                  \
    }

static inline uint16_t vec_half_at(const void *from, size_t i) {
    uint16_t half;
    memcpy(&half, (const char *)from + i * sizeof half, sizeof half);
    return half;
}

VEC_LANEWISE(vec_f32, vec_add(vec_f32 a, vec_f32 b), a.lanes[i] + b.lanes[i])
VEC_LANEWISE(vec_f32, vec_sub(vec_f32 a, vec_f32 b), a.lanes[i] - b.lanes[i])
VEC_LANEWISE(vec_f32, vec_mul(vec_f32 a, vec_f32 b), a.lanes[i] * b.lanes[i])
VEC_LANEWISE(vec_f32, vec_div(vec_f32 a, vec_f32 b), a.lanes[i] / b.lanes[i])
VEC_LANEWISE(vec_f32, vec_min(vec_f32 a, vec_f32 b),
             a.lanes[i] < b.lanes[i] ? a.lanes[i] : b.lanes[i])
VEC_LANEWISE(vec_f32, vec_max(vec_f32 a, vec_f32 b),
             a.lanes[i] > b.lanes[i] ? a.lanes[i] : b.lanes[i])
VEC_LANEWISE(vec_f32, vec_fma(vec_f32 a, vec_f32 b, vec_f32 c),
             fmaf(a.lanes[i], b.lanes[i], c.lanes[i]))
VEC_LANEWISE(vec_i32, vec_and(vec_i32 a, vec_i32 b), a.lanes[i] & b.lanes[i])
VEC_LANEWISE(vec_i32, vec_shift_left(vec_i32 v, unsigned n), v.lanes[i] << n)
VEC_LANEWISE(vec_i32, vec_bits(vec_f32 v), f32_bits(v.lanes[i]))
VEC_LANEWISE(vec_f32, vec_from_bits(vec_i32 v), f32_from_bits(v.lanes[i]))
VEC_LANEWISE(vec_f32, vec_from_i32(vec_i32 v), (float)(int32_t)v.lanes[i])
VEC_LANEWISE(vec_f32, vec_splat(float x), x)
VEC_LANEWISE(vec_i32, vec_i32_splat(int32_t x), (uint32_t)x)
VEC_LANEWISE(vec_i32, vec_lane_numbers(void), (uint32_t)i)
VEC_LANEWISE(vec_mask, vec_less(vec_f32 a, vec_f32 b), a.lanes[i] < b.lanes[i])
VEC_LANEWISE(vec_mask, vec_i32_less(vec_i32 a, vec_i32 b),
             (int32_t)a.lanes[i] < (int32_t)b.lanes[i])
VEC_LANEWISE(vec_f32, vec_select(vec_mask mask, vec_f32 if_set, vec_f32 if_clear),
             mask.lanes[i] ? if_set.lanes[i] : if_clear.lanes[i])
VEC_LANEWISE(vec_f32, vec_load(const float *from), from[i])
VEC_LANEWISE(vec_f32, vec_load_first(const float *from, size_t n), i < n ? from[i] : 0.0f)
VEC_LANEWISE(vec_i32, vec_load_i8(const void *from), (uint32_t)(int32_t)((const int8_t *)from)[i])
VEC_LANEWISE(vec_f32, vec_load_f16(const void *from), f16_to_f32(vec_half_at(from, i)))

static inline vec_i32 vec_i32_load(const void *from) {
    vec_i32 v;
    memcpy(&v, from, sizeof v);
    return v;
}

static inline void vec_store_first(float *to, vec_f32 v, size_t n) {
    memcpy(to, v.lanes, n * sizeof *to);
}

static inline void vec_store(float *to, vec_f32 v) {
    vec_store_first(to, v, VEC_LANES);
}

static inline void vec_store_f16(void *to, vec_f32 v) {
    uint16_t halves[VEC_LANES];
    for (size_t i = 0; i < VEC_LANES; i++)
        halves[i] = f16_from_f32(v.lanes[i]);
    memcpy(to, halves, sizeof halves);
}

static inline float vec_fold(vec_f32 v) {
    return fmath_fold(v.lanes);
}

static inline float vec_fold_max(vec_f32 v) {
    for (size_t half = VEC_LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            v.lanes[i] = v.lanes[i] > v.lanes[i + half] ? v.lanes[i] : v.lanes[i + half];
    return v.lanes[0];
}
