/* The vector operations on AVX-512. Integer dots need VNNI, and BF16 is used where the build has
 * it. */
#pragma once

#define VEC_ISA "avx512"

enum {
    VEC_ACCUMULATORS = 24,
    VEC_QUANT_ROWS = 6,
    VEC_QUANT_PANELS = 2,
    VEC_PLAIN_ROWS = 6,
    VEC_PLAIN_PANELS = 4
};

typedef __m512 vec_f32;
typedef __m512i vec_i32;
typedef __mmask16 vec_mask;

#define VEC_BINARY(result, name, type, intrinsic)                                                  \
    ALWAYS_INLINE result name(type a, type b) {                                                    \
        return intrinsic(a, b);                                                                    \
    }

VEC_BINARY(vec_f32, vec_add, vec_f32, _mm512_add_ps)
VEC_BINARY(vec_f32, vec_sub, vec_f32, _mm512_sub_ps)
VEC_BINARY(vec_f32, vec_mul, vec_f32, _mm512_mul_ps)
VEC_BINARY(vec_f32, vec_div, vec_f32, _mm512_div_ps)
VEC_BINARY(vec_f32, vec_min, vec_f32, _mm512_min_ps)
VEC_BINARY(vec_f32, vec_max, vec_f32, _mm512_max_ps)
VEC_BINARY(vec_i32, vec_i32_add, vec_i32, _mm512_add_epi32)
VEC_BINARY(vec_i32, vec_i32_mul, vec_i32, _mm512_mullo_epi32)
VEC_BINARY(vec_i32, vec_i32_max, vec_i32, _mm512_max_epi32)
VEC_BINARY(vec_i32, vec_and, vec_i32, _mm512_and_si512)
VEC_BINARY(vec_i32, vec_or, vec_i32, _mm512_or_si512)
VEC_BINARY(vec_i32, vec_xor, vec_i32, _mm512_xor_si512)

ALWAYS_INLINE vec_f32 vec_fma(vec_f32 a, vec_f32 b, vec_f32 c) {
    return _mm512_fmadd_ps(a, b, c);
}

ALWAYS_INLINE vec_i32 vec_shift_left(vec_i32 v, unsigned n) {
    return _mm512_slli_epi32(v, n);
}

ALWAYS_INLINE vec_i32 vec_shift_right(vec_i32 v, unsigned n) {
    return _mm512_srli_epi32(v, n);
}

ALWAYS_INLINE vec_f32 vec_splat(float x) {
    return _mm512_set1_ps(x);
}

ALWAYS_INLINE vec_i32 vec_i32_splat(int32_t x) {
    return _mm512_set1_epi32(x);
}

ALWAYS_INLINE vec_i32 vec_lane_numbers(void) {
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

ALWAYS_INLINE vec_i32 vec_bits(vec_f32 v) {
    return _mm512_castps_si512(v);
}

ALWAYS_INLINE vec_f32 vec_from_bits(vec_i32 v) {
    return _mm512_castsi512_ps(v);
}

ALWAYS_INLINE vec_f32 vec_from_i32(vec_i32 v) {
    return _mm512_cvtepi32_ps(v);
}

ALWAYS_INLINE vec_i32 vec_round(vec_f32 v) {
    return _mm512_cvtps_epi32(v);
}

ALWAYS_INLINE vec_mask vec_less(vec_f32 a, vec_f32 b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

ALWAYS_INLINE vec_mask vec_i32_less(vec_i32 a, vec_i32 b) {
    return _mm512_cmpgt_epi32_mask(b, a);
}

ALWAYS_INLINE vec_f32 vec_select(vec_mask mask, vec_f32 if_set, vec_f32 if_clear) {
    return _mm512_mask_blend_ps(mask, if_clear, if_set);
}

ALWAYS_INLINE unsigned vec_mask_bits(vec_mask mask) {
    return mask;
}

ALWAYS_INLINE vec_f32 vec_load(const float *from) {
    return _mm512_loadu_ps(from);
}

ALWAYS_INLINE void vec_store(float *to, vec_f32 v) {
    _mm512_storeu_ps(to, v);
}

ALWAYS_INLINE vec_f32 vec_load_first(const float *from, size_t n) {
    return _mm512_maskz_loadu_ps((vec_mask)((1u << n) - 1), from);
}

ALWAYS_INLINE void vec_store_first(float *to, vec_f32 v, size_t n) {
    _mm512_mask_storeu_ps(to, (vec_mask)((1u << n) - 1), v);
}

ALWAYS_INLINE vec_i32 vec_i32_load(const void *from) {
    return _mm512_loadu_si512(from);
}

ALWAYS_INLINE vec_i32 vec_load_i8(const void *from) {
    return _mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

/* Every lane fits a signed byte. */
ALWAYS_INLINE void vec_store_i8(void *to, vec_i32 v) {
    _mm_storeu_si128(to, _mm512_cvtsepi32_epi8(v));
}

ALWAYS_INLINE vec_f32 vec_load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

ALWAYS_INLINE void vec_store_f16(void *to, vec_f32 v) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE __m256 vec_low(vec_f32 v) {
    return _mm512_castps512_ps256(v);
}

ALWAYS_INLINE __m256 vec_high(vec_f32 v) {
    return _mm256_castsi256_ps(_mm512_extracti64x4_epi64(vec_bits(v), 1));
}

#include "backends/cpu/kernels/vec_x86_fold.h"
#include "backends/cpu/kernels/vec_x86_fp8.h"

ALWAYS_INLINE vec_f32 vec_load_fp8(const void *pairs, size_t i) {
    return _mm512_cvtph_ps(vec_fp8_as_f16(pairs, i));
}

ALWAYS_INLINE vec_i32 vec_look_up(const void *table, vec_i32 v) {
    return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)), v);
}

typedef vec_i32 vec_dot;

ALWAYS_INLINE vec_dot vec_dot_begin(const int32_t *offset, int bits UNUSED) {
    return vec_i32_splat(*offset);
}

ALWAYS_INLINE vec_dot vec_dot_step(vec_dot dot, vec_i32 codes, int32_t bytes, int bits UNUSED,
                                   size_t step UNUSED) {
    return _mm512_dpbusd_epi32(dot, codes, vec_i32_splat(bytes));
}

ALWAYS_INLINE vec_i32 vec_dot_end(vec_dot dot, const int32_t *offset UNUSED, int bits UNUSED) {
    return dot;
}

#if defined(__AVX512BF16__) || defined(VEC_EMULATES_BF16)
#define VEC_HAS_BF16

/* Stores lanes that are BF16 values already. */
ALWAYS_INLINE void vec_store_bf16(void *to, vec_f32 v) {
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16(vec_shift_right(vec_bits(v), 16)));
}

/* Two FMAs a lane: of the pairs' odd elements, then of their even ones. */
ALWAYS_INLINE vec_f32 vec_fma_bf16(vec_i32 a, vec_i32 b, vec_f32 c) {
    return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
}
#endif
