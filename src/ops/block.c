#include "ops/block.h"

static float float_at(const char *array, size_t i) {
    float value;
    memcpy(&value, array + i * sizeof value, sizeof value);
    return value;
}

void block_dot(size_t m, size_t n, size_t k, const char *a, ptrdiff_t a_stride, const char *b,
               const char *from, float start, char *out) {
    for (size_t row = 0; row < m; row++, a += a_stride) {
        for (size_t column = 0; column < n; column++) {
            float sum = from ? float_at(from, row * n + column) : start;
            for (size_t i = 0; i < k; i++)
                sum = fmaf(float_at(a, i), float_at(b, i * n + column), sum);
            memcpy(out + (row * n + column) * sizeof sum, &sum, sizeof sum);
        }
    }
}

ALWAYS_INLINE void copy_row(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step,
                            size_t n, size_t n_bytes) {
    for (; n > 0; n--, to += to_step, from += from_step)
        memcpy(to, from, n_bytes);
}

void block_copy(char *to, ptrdiff_t to_row, ptrdiff_t to_column, const char *from,
                ptrdiff_t from_row, ptrdiff_t from_column, size_t n_rows, size_t n_columns,
                size_t n_bytes) {
    for (; n_rows > 0; n_rows--, to += to_row, from += from_row) {
        if (to_column == (ptrdiff_t)n_bytes && from_column == to_column)
            memcpy(to, from, n_columns * n_bytes);
        else if (n_bytes == 1)
            copy_row(to, to_column, from, from_column, n_columns, 1);
        else if (n_bytes == 2)
            copy_row(to, to_column, from, from_column, n_columns, 2);
        else if (n_bytes == 4)
            copy_row(to, to_column, from, from_column, n_columns, 4);
        else
            copy_row(to, to_column, from, from_column, n_columns, 8);
    }
}

const struct block_routines block_definitions = {block_dot, block_copy, scan_floats};
