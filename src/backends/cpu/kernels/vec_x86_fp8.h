/* E4M3 codes as F16, for both x86 vector headers. */
#pragma once

/* With a zero put in above its exponent, a code is the F16 of its value over 256,
 * subnormals too. */
ALWAYS_INLINE __m256i vec_fp8_as_f16(const void *pairs, size_t i) {
    __m256i words = _mm256_loadu_si256(pairs);
    words = _mm256_srai_epi16(i ? words : _mm256_slli_epi16(words, 8), 1);
    return _mm256_and_si256(words, _mm256_set1_epi16((int16_t)0xbf80));
}
