/* The operations of lanes.h on AVX2. */
#pragma once

VEC_BINARY(vec_i32, vec_i32_sub, vec_i32, _mm256_sub_epi32)
VEC_BINARY(vec_i32, vec_i32_min, vec_i32, _mm256_min_epi32)
VEC_BINARY(vec_i32, vec_u32_max, vec_i32, _mm256_max_epu32)

ALWAYS_INLINE vec_i32 vec_signs(vec_i32 v) {
    return (vec_i32){_mm256_srai_epi32(v.low, 31), _mm256_srai_epi32(v.high, 31)};
}

ALWAYS_INLINE vec_i32 vec_load_i16(const void *from) {
    const __m128i *halves = from;
    return (vec_i32){_mm256_cvtepi16_epi32(_mm_loadu_si128(halves)),
                     _mm256_cvtepi16_epi32(_mm_loadu_si128(halves + 1))};
}

ALWAYS_INLINE void vec_store_i16(void *to, vec_i32 v) {
    v = vec_and(v, vec_i32_splat(0xffff));
    __m256i words = _mm256_packus_epi32(v.low, v.high); /* in fours: 0, 2, 1, 3 */
    _mm256_storeu_si256(to, _mm256_permute4x64_epi64(words, _MM_SHUFFLE(3, 1, 2, 0)));
}

ALWAYS_INLINE __m128i vec_quarter(vec_i32 v, size_t i) {
    __m256i half = i < 2 ? v.low : v.high;
    return i % 2 ? _mm256_extracti128_si256(half, 1) : _mm256_castsi256_si128(half);
}

#include "backends/cpu/kernels/lanes_x86.h"

ALWAYS_INLINE __m256i half_left_totals(__m256i v, size_t half) {
    if (half == 1)
        return _mm256_slli_epi64(v, 32);
    if (half == 2)
        return _mm256_shuffle_epi8(
            v, _mm256_setr_epi64x(-1, 0x0706050407060504, -1, 0x0706050407060504));
    __m256i lasts = _mm256_shuffle_epi32(v, 0xff);
    return _mm256_permute2x128_si256(lasts, lasts, 0x08);
}

ALWAYS_INLINE __m256i half_last(__m256i v) {
    return _mm256_permutevar8x32_epi32(v, _mm256_set1_epi32(7));
}

ALWAYS_INLINE vec_i32 vec_left_totals(vec_i32 v, size_t half) {
    if (half == 8)
        return (vec_i32){_mm256_setzero_si256(), half_last(v.low)};
    return (vec_i32){half_left_totals(v.low, half), half_left_totals(v.high, half)};
}

ALWAYS_INLINE vec_i32 vec_last(vec_i32 v) {
    __m256i last = half_last(v.high);
    return (vec_i32){last, last};
}

/* Nibble j of an entry is the place of the jth set bit of the entry's number. */
#define PLACE(bits, i) (((bits) >> (i)&1u) * (i) << 4 * __builtin_popcount((bits) % (1u << (i))))
#define PLACES(b)                                                                                  \
    (PLACE(b, 1) | PLACE(b, 2) | PLACE(b, 3) | PLACE(b, 4) | PLACE(b, 5) | PLACE(b, 6) |           \
     PLACE(b, 7))
#define PLACES_4(b) PLACES(b), PLACES((b) + 1), PLACES((b) + 2), PLACES((b) + 3)
#define PLACES_16(b) PLACES_4(b), PLACES_4((b) + 4), PLACES_4((b) + 8), PLACES_4((b) + 12)
#define PLACES_64(b) PLACES_16(b), PLACES_16((b) + 16), PLACES_16((b) + 32), PLACES_16((b) + 48)

ALWAYS_INLINE __m256i half_compress(__m256i v, unsigned bits) {
    static const uint32_t places[256] = {PLACES_64(0u), PLACES_64(64u), PLACES_64(128u),
                                         PLACES_64(192u)};
    __m256i shifts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    return _mm256_permutevar8x32_epi32(
        v, _mm256_srlv_epi32(_mm256_set1_epi32((int32_t)places[bits]), shifts));
}

ALWAYS_INLINE void vec_store_chosen(void *to, vec_i32 v, unsigned lanes, size_t lane_bytes) {
    __m256i low = half_compress(v.low, lanes & 0xff), high = half_compress(v.high, lanes >> 8);
    void *second = (char *)to + (size_t)__builtin_popcount(lanes & 0xff) * lane_bytes;
    if (lane_bytes == 4) {
        _mm256_storeu_si256(to, low);
        _mm256_storeu_si256(second, high);
        return;
    }
    __m256i words =
        _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), _MM_SHUFFLE(3, 1, 2, 0));
    _mm_storeu_si128(to, _mm256_castsi256_si128(words));
    _mm_storeu_si128(second, _mm256_extracti128_si256(words, 1));
}
