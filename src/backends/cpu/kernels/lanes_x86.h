/* The operations of lanes.h that both x86 headers share, from their vec_quarter. */
#pragma once

ALWAYS_INLINE void vec_stream(void *to, vec_i32 v) {
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        _mm_stream_si128((__m128i *)to + i, vec_quarter(v, i));
    }
}

ALWAYS_INLINE void vec_end_streaming(void) {
    _mm_sfence();
}

ALWAYS_INLINE unsigned vec_nonzero_bytes(const void *from) {
    __m128i zeros = _mm_cmpeq_epi8(_mm_loadu_si128(from), _mm_setzero_si128());
    return (unsigned)_mm_movemask_epi8(zeros) ^ 0xffff;
}

ALWAYS_INLINE float lane_from_f16(uint16_t bits) {
    return _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(bits)));
}

ALWAYS_INLINE float lane_and_bits(float x, uint32_t bits) {
    __m128 mask = _mm_castsi128_ps(_mm_cvtsi32_si128((int32_t)bits));
    return _mm_cvtss_f32(_mm_and_ps(_mm_set1_ps(x), mask));
}
