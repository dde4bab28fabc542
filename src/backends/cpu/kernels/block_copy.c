/* Copies between tiles and tensors, which may transpose. */
#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/square.h"

#include <stdlib.h>

enum {
    ROWS_AHEAD = 8
};

/* `from` has n contiguous lines of m elements, and `to` gets m lines of n. */
ALWAYS_INLINE void transpose(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                             ptrdiff_t m, ptrdiff_t n, ptrdiff_t size) {
    ptrdiff_t whole_m = m - m % SIDE, whole_n = n - n % SIDE;
    for (ptrdiff_t j = 0; j < whole_n; j += SIDE) {
        for (ptrdiff_t i = 0; i < whole_m; i += SIDE) {
            const char *square = from + j * from_stride + i * size;
            for (ptrdiff_t line = SIDE; i * size % CACHE_LINE == 0 && line < 2 * SIDE; line++)
                __builtin_prefetch(square + line * from_stride, 0, 2);
            if (size == 4)
                transpose_words(to + i * to_stride + j * size, to_stride, square, from_stride);
            else
                transpose_halves(to + i * to_stride + j * size, to_stride, square, from_stride);
        }
    }
    if (whole_n < n)
        block_copy(to + whole_n * size, to_stride, size, from + whole_n * from_stride, size,
                   from_stride, (size_t)whole_m, (size_t)(n - whole_n), (size_t)size);
    block_copy(to + whole_m * to_stride, to_stride, size, from + whole_m * size, size, from_stride,
               (size_t)(m - whole_m), (size_t)n, (size_t)size);
}

static void transpose_any(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                          size_t m, size_t n, ptrdiff_t size) {
    if (size == 4)
        transpose(to, to_stride, from, from_stride, (ptrdiff_t)m, (ptrdiff_t)n, 4);
    else
        transpose(to, to_stride, from, from_stride, (ptrdiff_t)m, (ptrdiff_t)n, 2);
}

/* The processor does not foresee the jump to the next row. */
static void copy_rows(char *to, ptrdiff_t to_row, const char *from, ptrdiff_t from_row,
                      size_t n_rows, size_t row_bytes) {
    for (; n_rows > 0; n_rows--, to += to_row, from += from_row) {
        for (size_t at = 0; at < row_bytes; at += CACHE_LINE) {
            size_t within = min_size(at, row_bytes - CACHE_LINE);
            if (n_rows > ROWS_AHEAD)
                __builtin_prefetch(from + ROWS_AHEAD * from_row + within, 0, 2);
            vec_store((float *)(to + within), vec_load((const float *)(from + within)));
        }
    }
}

void kernel_block_copy(char *to, ptrdiff_t to_row, ptrdiff_t to_column, const char *from,
                       ptrdiff_t from_row, ptrdiff_t from_column, size_t n_rows, size_t n_columns,
                       size_t n_bytes) {
    ptrdiff_t size = (ptrdiff_t)n_bytes;
    size_t row_bytes = n_columns * n_bytes;
    bool can_transpose = (size == 2 || size == 4) && n_rows >= SIDE && n_columns >= SIDE;
    if (to_column == size && from_column == size && row_bytes >= CACHE_LINE)
        copy_rows(to, to_row, from, from_row, n_rows, row_bytes);
    else if (can_transpose && to_column == size && from_row == size &&
             (size_t)llabs(to_row) >= row_bytes)
        transpose_any(to, to_row, from, from_column, n_rows, n_columns, size);
    else if (can_transpose && to_row == size && from_column == size &&
             (size_t)llabs(to_column) >= n_rows * n_bytes)
        transpose_any(to, to_column, from, from_row, n_columns, n_rows, size);
    else
        block_copy(to, to_row, to_column, from, from_row, from_column, n_rows, n_columns, n_bytes);
}
