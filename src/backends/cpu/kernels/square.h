/* square: transposes 8 by 8 elements of 4 or of 2 bytes, a size that suits every set. */
#pragma once

#include "backends/cpu/kernels/vec.h"

enum {
    SIDE = 8
};

#if defined(__aarch64__)
typedef int16x8_t square_row;

#define SQUARE_ZIP_LOW vzip1q_s16
#define SQUARE_ZIP_HIGH vzip2q_s16

/* Each corner of 4 by 4 takes two perfect shuffles of its rows. */
ALWAYS_INLINE void transpose_words(char *to, ptrdiff_t to_stride, const char *from,
                                   ptrdiff_t from_stride) {
    UNROLL
    for (ptrdiff_t corner = 0; corner < 4; corner++) {
        ptrdiff_t row = corner / 2 * 4, column = corner % 2 * 4;
        int32x4_t rows[4];
        UNROLL
        for (ptrdiff_t i = 0; i < 4; i++) {
            rows[i] = (int32x4_t)neon_load(from + (row + i) * from_stride + 4 * column, 0);
        }
        int32x4x2_t even = vzipq_s32(rows[0], rows[2]), odd = vzipq_s32(rows[1], rows[3]);
        UNROLL
        for (ptrdiff_t i = 0; i < 4; i++) {
            int32x4_t line = vzipq_s32(even.val[i / 2], odd.val[i / 2]).val[i % 2];
            neon_store(to + (column + i) * to_stride + 4 * row, 0, (int8x16_t)line);
        }
    }
}
#else
typedef __m128i square_row;

#define SQUARE_ZIP_LOW _mm_unpacklo_epi16
#define SQUARE_ZIP_HIGH _mm_unpackhi_epi16

ALWAYS_INLINE void transpose_words(char *to, ptrdiff_t to_stride, const char *from,
                                   ptrdiff_t from_stride) {
    UNROLL
    for (ptrdiff_t half = 0; half < 2; half++) {
        __m256 rows[4]; /* each has a half of row i, and that of row i + 4 */
        UNROLL
        for (ptrdiff_t i = 0; i < 4; i++) {
            const char *at = from + i * from_stride + 16 * half;
            rows[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps((const float *)at)),
                                           _mm_loadu_ps((const float *)(at + 4 * from_stride)), 1);
        }
        __m256 pairs[] = {
            _mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpacklo_ps(rows[2], rows[3]),
            _mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3])};
        UNROLL
        for (ptrdiff_t i = 0; i < 4; i += 2) {
            char *at = to + (4 * half + i) * to_stride;
            _mm256_storeu_ps((float *)at, _mm256_shuffle_ps(pairs[i], pairs[i + 1], 0x44));
            _mm256_storeu_ps((float *)(at + to_stride),
                             _mm256_shuffle_ps(pairs[i], pairs[i + 1], 0xee));
        }
    }
}
#endif

/* Three perfect shuffles of the rows. */
ALWAYS_INLINE void transpose_halves(char *to, ptrdiff_t to_stride, const char *from,
                                    ptrdiff_t from_stride) {
    square_row rows[4][SIDE];
    UNROLL
    for (ptrdiff_t i = 0; i < SIDE; i++) {
        memcpy(&rows[0][i], from + i * from_stride, sizeof(square_row));
    }
    UNROLL
    for (size_t step = 0; step < 3 * SIDE / 2; step++) {
        size_t round = step / 4, i = step % 4;
        rows[round + 1][2 * i] = SQUARE_ZIP_LOW(rows[round][i], rows[round][i + 4]);
        rows[round + 1][2 * i + 1] = SQUARE_ZIP_HIGH(rows[round][i], rows[round][i + 4]);
    }
    UNROLL
    for (ptrdiff_t i = 0; i < SIDE; i++) {
        memcpy(to + i * to_stride, &rows[3][i], sizeof(square_row));
    }
}
