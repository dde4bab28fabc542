/* The operations of lanes.h on AVX-512. */
#pragma once

VEC_BINARY(vec_i32, vec_i32_sub, vec_i32, _mm512_sub_epi32)
VEC_BINARY(vec_i32, vec_i32_min, vec_i32, _mm512_min_epi32)
VEC_BINARY(vec_i32, vec_u32_max, vec_i32, _mm512_max_epu32)

ALWAYS_INLINE vec_i32 vec_signs(vec_i32 v) {
    return _mm512_srai_epi32(v, 31);
}

ALWAYS_INLINE vec_i32 vec_load_i16(const void *from) {
    return _mm512_cvtepi16_epi32(_mm256_loadu_si256(from));
}

ALWAYS_INLINE void vec_store_i16(void *to, vec_i32 v) {
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16(v));
}

ALWAYS_INLINE __m128i vec_quarter(vec_i32 v, size_t i) {
    __m256 half = i < 2 ? vec_low(vec_from_bits(v)) : vec_high(vec_from_bits(v));
    return _mm_castps_si128(i % 2 ? _mm256_extractf128_ps(half, 1) : _mm256_castps256_ps128(half));
}

#include "backends/cpu/kernels/lanes_x86.h"

ALWAYS_INLINE vec_i32 vec_left_totals(vec_i32 v, size_t half) {
    vec_mask right_halves = half == 1 ? 0xaaaa : half == 2 ? 0xcccc : half == 4 ? 0xf0f0 : 0xff00;
    vec_i32 sources =
        vec_i32_sub(vec_and(vec_lane_numbers(), vec_i32_splat(-(int32_t)half)), vec_i32_splat(1));
    return _mm512_maskz_permutexvar_epi32(right_halves, sources, v);
}

ALWAYS_INLINE vec_i32 vec_last(vec_i32 v) {
    return _mm512_permutexvar_epi32(vec_i32_splat(VEC_LANES - 1), v);
}

/* Into a register, and merging: on Zen 4 the form that stores is microcoded, and the form that
 * zeroes waits for its destination. */
ALWAYS_INLINE void vec_store_chosen(void *to, vec_i32 v, unsigned lanes, size_t lane_bytes) {
    vec_i32 chosen = _mm512_mask_compress_epi32(v, (vec_mask)lanes, v);
    if (lane_bytes == 4)
        _mm512_storeu_si512(to, chosen);
    else
        vec_store_i16(to, chosen);
}
