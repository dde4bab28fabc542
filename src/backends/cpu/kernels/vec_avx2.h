/* The vector operations on AVX2 with FMA and F16C. A vector is a pair of registers. Integer dots
 * use AVX-VNNI where the build has it. */
#pragma once

#include <immintrin.h>

#if defined(__AVXVNNI__)
#define VEC_ISA "avx_vnni"
#else
#define VEC_ISA "avx2"
#endif

enum {
    VEC_ACCUMULATORS = 6,
    VEC_QUANT_ROWS = 4,
    VEC_QUANT_PANELS = 1,
    VEC_PLAIN_ROWS = 6,
    VEC_PLAIN_PANELS = 1
};

typedef struct {
    __m256 low, high;
} vec_f32;

typedef struct {
    __m256i low, high;
} vec_i32;

typedef vec_f32 vec_mask;

#define VEC_UNARY(result, name, type, intrinsic)                                                   \
    ALWAYS_INLINE result name(type v) {                                                            \
        return (result){intrinsic(v.low), intrinsic(v.high)};                                      \
    }

#define VEC_BINARY(result, name, type, intrinsic)                                                  \
    ALWAYS_INLINE result name(type a, type b) {                                                    \
        return (result){intrinsic(a.low, b.low), intrinsic(a.high, b.high)};                       \
    }

VEC_BINARY(vec_f32, vec_add, vec_f32, _mm256_add_ps)
VEC_BINARY(vec_f32, vec_sub, vec_f32, _mm256_sub_ps)
VEC_BINARY(vec_f32, vec_mul, vec_f32, _mm256_mul_ps)
VEC_BINARY(vec_f32, vec_div, vec_f32, _mm256_div_ps)
VEC_BINARY(vec_f32, vec_min, vec_f32, _mm256_min_ps)
VEC_BINARY(vec_f32, vec_max, vec_f32, _mm256_max_ps)
VEC_BINARY(vec_i32, vec_i32_add, vec_i32, _mm256_add_epi32)
VEC_BINARY(vec_i32, vec_i32_mul, vec_i32, _mm256_mullo_epi32)
VEC_BINARY(vec_i32, vec_i32_max, vec_i32, _mm256_max_epi32)
VEC_BINARY(vec_i32, vec_and, vec_i32, _mm256_and_si256)
VEC_BINARY(vec_i32, vec_or, vec_i32, _mm256_or_si256)
VEC_BINARY(vec_i32, vec_xor, vec_i32, _mm256_xor_si256)
VEC_UNARY(vec_i32, vec_bits, vec_f32, _mm256_castps_si256)
VEC_UNARY(vec_f32, vec_from_bits, vec_i32, _mm256_castsi256_ps)
VEC_UNARY(vec_f32, vec_from_i32, vec_i32, _mm256_cvtepi32_ps)
VEC_UNARY(vec_i32, vec_round, vec_f32, _mm256_cvtps_epi32)

ALWAYS_INLINE vec_f32 vec_fma(vec_f32 a, vec_f32 b, vec_f32 c) {
    return (vec_f32){_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}

ALWAYS_INLINE vec_i32 vec_shift_left(vec_i32 v, unsigned n) {
    return (vec_i32){_mm256_slli_epi32(v.low, (int)n), _mm256_slli_epi32(v.high, (int)n)};
}

ALWAYS_INLINE vec_i32 vec_shift_right(vec_i32 v, unsigned n) {
    return (vec_i32){_mm256_srli_epi32(v.low, (int)n), _mm256_srli_epi32(v.high, (int)n)};
}

ALWAYS_INLINE vec_f32 vec_splat(float x) {
    return (vec_f32){_mm256_set1_ps(x), _mm256_set1_ps(x)};
}

ALWAYS_INLINE vec_i32 vec_i32_splat(int32_t x) {
    return (vec_i32){_mm256_set1_epi32(x), _mm256_set1_epi32(x)};
}

ALWAYS_INLINE vec_i32 vec_lane_numbers(void) {
    return (vec_i32){_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                     _mm256_setr_epi32(8, 9, 10, 11, 12, 13, 14, 15)};
}

ALWAYS_INLINE vec_mask vec_less(vec_f32 a, vec_f32 b) {
    return (vec_mask){_mm256_cmp_ps(a.low, b.low, _CMP_LT_OQ),
                      _mm256_cmp_ps(a.high, b.high, _CMP_LT_OQ)};
}

ALWAYS_INLINE vec_mask vec_i32_less(vec_i32 a, vec_i32 b) {
    return vec_from_bits(
        (vec_i32){_mm256_cmpgt_epi32(b.low, a.low), _mm256_cmpgt_epi32(b.high, a.high)});
}

ALWAYS_INLINE vec_f32 vec_select(vec_mask mask, vec_f32 if_set, vec_f32 if_clear) {
    return (vec_f32){_mm256_blendv_ps(if_clear.low, if_set.low, mask.low),
                     _mm256_blendv_ps(if_clear.high, if_set.high, mask.high)};
}

ALWAYS_INLINE unsigned vec_mask_bits(vec_mask mask) {
    return (unsigned)(_mm256_movemask_ps(mask.low) | _mm256_movemask_ps(mask.high) << 8);
}

ALWAYS_INLINE vec_f32 vec_load(const float *from) {
    return (vec_f32){_mm256_loadu_ps(from), _mm256_loadu_ps(from + 8)};
}

ALWAYS_INLINE void vec_store(float *to, vec_f32 v) {
    _mm256_storeu_ps(to, v.low);
    _mm256_storeu_ps(to + 8, v.high);
}

#include "backends/cpu/kernels/vec_partial.h"

ALWAYS_INLINE vec_i32 vec_i32_load(const void *from) {
    const __m256i *halves = from;
    return (vec_i32){_mm256_loadu_si256(halves), _mm256_loadu_si256(halves + 1)};
}

ALWAYS_INLINE vec_i32 vec_load_i8(const void *from) {
    const void *second = (const int8_t *)from + 8;
    return (vec_i32){_mm256_cvtepi8_epi32(_mm_loadl_epi64(from)),
                     _mm256_cvtepi8_epi32(_mm_loadl_epi64(second))};
}

/* Every lane fits a signed byte. */
ALWAYS_INLINE void vec_store_i8(void *to, vec_i32 v) {
    __m256i words = _mm256_packs_epi32(v.low, v.high); /* in fours: 0, 2, 1, 3 */
    __m128i bytes =
        _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si128(to, _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
}

ALWAYS_INLINE vec_f32 vec_load_f16(const void *from) {
    const __m128i *halves = from;
    return (vec_f32){_mm256_cvtph_ps(_mm_loadu_si128(halves)),
                     _mm256_cvtph_ps(_mm_loadu_si128(halves + 1))};
}

ALWAYS_INLINE void vec_store_f16(void *to, vec_f32 v) {
    __m128i *halves = to;
    _mm_storeu_si128(halves, _mm256_cvtps_ph(v.low, _MM_FROUND_TO_NEAREST_INT));
    _mm_storeu_si128(halves + 1, _mm256_cvtps_ph(v.high, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE __m256 vec_low(vec_f32 v) {
    return v.low;
}

ALWAYS_INLINE __m256 vec_high(vec_f32 v) {
    return v.high;
}

#include "backends/cpu/kernels/vec_x86_fold.h"
#include "backends/cpu/kernels/vec_x86_fp8.h"

ALWAYS_INLINE vec_f32 vec_load_fp8(const void *pairs, size_t i) {
    __m256i halves = vec_fp8_as_f16(pairs, i);
    return (vec_f32){_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                     _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
}

ALWAYS_INLINE vec_i32 vec_look_up(const void *table, vec_i32 v) {
    __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128(table));
    return (vec_i32){_mm256_shuffle_epi8(both, v.low), _mm256_shuffle_epi8(both, v.high)};
}

#if defined(__AVXVNNI__)
typedef vec_i32 vec_dot;

ALWAYS_INLINE vec_dot vec_dot_begin(const int32_t *offset, int bits UNUSED) {
    return vec_i32_splat(*offset);
}

ALWAYS_INLINE vec_dot vec_dot_step(vec_dot dot, vec_i32 codes, int32_t bytes, int bits UNUSED,
                                   size_t step UNUSED) {
    __m256i x = _mm256_set1_epi32(bytes);
    return (vec_dot){_mm256_dpbusd_avx_epi32(dot.low, codes.low, x),
                     _mm256_dpbusd_avx_epi32(dot.high, codes.high, x)};
}

ALWAYS_INLINE vec_i32 vec_dot_end(vec_dot dot, const int32_t *offset UNUSED, int bits UNUSED) {
    return dot;
}
#else
/* vpmaddubsw gives saturating 16-bit sums of two products. Narrow codes leave room to add several
 * steps in 16 bits before widening. 8-bit codes leave none even for one, so they are made signed
 * (which takes the place of the offset) and their sign is moved to the other operand. */
typedef struct {
    vec_i32 narrow, wide;
} vec_dot;

VEC_BINARY(vec_i32, vec_multiply_bytes, vec_i32, _mm256_maddubs_epi16)
VEC_BINARY(vec_i32, vec_multiply_words, vec_i32, _mm256_madd_epi16)
VEC_BINARY(vec_i32, vec_add_words, vec_i32, _mm256_add_epi16)
VEC_BINARY(vec_i32, vec_sign_bytes, vec_i32, _mm256_sign_epi8)
VEC_UNARY(vec_i32, vec_abs_bytes, vec_i32, _mm256_abs_epi8)

/* Hides a sum from the compiler, which would otherwise regroup the additions and run out of
 * registers for the terms. */
ALWAYS_INLINE vec_i32 vec_pin(vec_i32 v) {
    __asm__("" : "+x"(v.low), "+x"(v.high));
    return v;
}

ALWAYS_INLINE vec_dot vec_dot_begin(const int32_t *offset UNUSED, int bits UNUSED) {
    return (vec_dot){vec_i32_splat(0), vec_i32_splat(0)};
}

ALWAYS_INLINE vec_dot vec_dot_step(vec_dot dot, vec_i32 codes, int32_t bytes, int bits,
                                   size_t step) {
    vec_i32 x = vec_i32_splat(bytes);
    if (bits == 8) {
        vec_i32 weights = vec_xor(codes, vec_i32_splat((int32_t)0x80808080));
        codes = vec_abs_bytes(weights);
        x = vec_sign_bytes(x, weights);
    }
    size_t n_narrow_steps = bits == 8 ? 1 : (size_t)128 >> bits;
    vec_i32 products = vec_multiply_bytes(codes, x);
    dot.narrow = step % n_narrow_steps ? vec_pin(vec_add_words(dot.narrow, products)) : products;
    if ((step + 1) % n_narrow_steps == 0) {
        vec_i32 sums = vec_multiply_words(dot.narrow, vec_i32_splat(0x00010001));
        dot.wide = step < n_narrow_steps ? sums : vec_pin(vec_i32_add(dot.wide, sums));
    }
    return dot;
}

ALWAYS_INLINE vec_i32 vec_dot_end(vec_dot dot, const int32_t *offset, int bits) {
    return bits == 8 ? dot.wide : vec_i32_add(dot.wide, vec_i32_splat(*offset));
}
#endif
