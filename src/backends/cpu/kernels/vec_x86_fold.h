/* Reductions across lanes for both x86 headers, from their vec_low and vec_high. */
#pragma once

#define VEC_FOLD(name, type, wide_op, narrow_op, finish)                                           \
    ALWAYS_INLINE type name(vec_f32 v) {                                                           \
        __m256 eight = wide_op(vec_low(v), vec_high(v));                                           \
        __m128 four = narrow_op(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));   \
        __m128 two = narrow_op(four, _mm_movehl_ps(four, four));                                   \
        return finish(narrow_op(two, _mm_movehdup_ps(two)));                                       \
    }

#define WIDE_INTEGER(op, a, b)                                                                     \
    _mm256_castsi256_ps(op(_mm256_castps_si256(a), _mm256_castps_si256(b)))
#define NARROW_INTEGER(op, a, b) _mm_castsi128_ps(op(_mm_castps_si128(a), _mm_castps_si128(b)))
#define WIDE_ADD(a, b) WIDE_INTEGER(_mm256_add_epi32, a, b)
#define WIDE_MAX(a, b) WIDE_INTEGER(_mm256_max_epi32, a, b)
#define NARROW_ADD(a, b) NARROW_INTEGER(_mm_add_epi32, a, b)
#define NARROW_MAX(a, b) NARROW_INTEGER(_mm_max_epi32, a, b)
#define FIRST_INTEGER(v) _mm_cvtsi128_si32(_mm_castps_si128(v))

VEC_FOLD(vec_fold, float, _mm256_add_ps, _mm_add_ps, _mm_cvtss_f32)
VEC_FOLD(vec_fold_max, float, _mm256_max_ps, _mm_max_ps, _mm_cvtss_f32)
VEC_FOLD(vec_fold_bits, int32_t, WIDE_ADD, NARROW_ADD, FIRST_INTEGER)
VEC_FOLD(vec_fold_bits_max, int32_t, WIDE_MAX, NARROW_MAX, FIRST_INTEGER)

ALWAYS_INLINE int32_t vec_i32_fold(vec_i32 v) {
    return vec_fold_bits(vec_from_bits(v));
}

ALWAYS_INLINE int32_t vec_i32_fold_max(vec_i32 v) {
    return vec_fold_bits_max(vec_from_bits(v));
}
