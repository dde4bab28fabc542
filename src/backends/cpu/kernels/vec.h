/* vec: vectors of 16 lanes, whatever the width of the processor's registers.
 *
 * Each operation gives the same bits in each lane on every instruction set, and the bits of the C
 * expression that it is named for. Intrinsics stay in the headers included here. Each of them has:
 *
 *   vec_f32, vec_i32, vec_mask
 *   vec_min(a, b), vec_max(a, b)   a < b ? a : b and a > b ? a : b, so b if either is NaN
 *   vec_round                      to the nearest even; the lanes must fit, or sets would differ
 *   vec_*_first(..., n)            touch only the first n < 16 elements; other lanes load as zero
 *   vec_fold                       the sum of the lanes in the order of fmath_fold
 *   vec_look_up(table, v)          for each byte of v, which is below 16, that byte of the table
 *   vec_load_fp8(pairs, i)         code i of each of 16 pairs of E4M3 codes, as its value over 256;
 *                                  NaN codes give numbers
 *   vec_dot                        an exact sum of products of unsigned codes of `bits` bits and
 *                                  signed bytes from -127 to 127, four to a lane in each step
 *   VEC_ACCUMULATORS               how many vectors a kernel can keep in registers
 *   VEC_*_ROWS, VEC_*_PANELS       the tiles of the matmul kernels */
#pragma once

#include "base/util.h"

#include <string.h>

enum {
    VEC_LANES = 16
};

#if defined(VEC_HEADER)
#define VEC_REGISTER_BYTES 64
#include VEC_HEADER
#elif defined(__aarch64__)
#define VEC_REGISTER_BYTES 16
#include "backends/cpu/kernels/vec_neon.h"
#elif defined(__AVX512F__)
#define VEC_REGISTER_BYTES 64
#include <immintrin.h>

#include "backends/cpu/kernels/vec_avx512.h"
#else
#define VEC_REGISTER_BYTES 32
#include "backends/cpu/kernels/vec_avx2.h"
#endif

/* These two take any n, and touch at most 16 elements. */
ALWAYS_INLINE vec_f32 vec_load_up_to(const float *from, size_t n) {
    return n >= VEC_LANES ? vec_load(from) : vec_load_first(from, n);
}

ALWAYS_INLINE void vec_store_up_to(float *to, vec_f32 v, size_t n) {
    if (n >= VEC_LANES)
        vec_store(to, v);
    else
        vec_store_first(to, v, n);
}

ALWAYS_INLINE vec_f32 vec_zero(void) {
    return vec_splat(0.0f);
}

/* The lanes below n. */
ALWAYS_INLINE vec_mask vec_lanes_below(size_t n) {
    return vec_i32_less(vec_lane_numbers(), vec_i32_splat((int32_t)min_size(n, VEC_LANES)));
}
