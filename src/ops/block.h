/* block: what compiled tile kernels leave to routines. Each works on the calling thread. Strides
 * are in bytes, and no pointer needs to be aligned. */
#pragma once

#include "ops/arrays/arrays.h"

/* out[m][n] = from[m][n] + a[m][k] times b[k][n], as one ascending chain of FMAs for each output.
 * All but `a` are dense. `from` may be `out`, and if it is NULL, every chain begins
 * with `start`. */
typedef void block_dot_fn(size_t m, size_t n, size_t k, const char *a, ptrdiff_t a_stride,
                          const char *b, const char *from, float start, char *out);

/* Copies a matrix to another place. If elements of `to` coincide, the last in row-major
 * order wins. */
typedef void block_copy_fn(char *to, ptrdiff_t to_row, ptrdiff_t to_column, const char *from,
                           ptrdiff_t from_row, ptrdiff_t from_column, size_t n_rows,
                           size_t n_columns, size_t element_bytes);

struct block_routines {
    block_dot_fn *dot;
    block_copy_fn *copy;
    scan_floats_fn *scan;
};

block_dot_fn block_dot;
block_copy_fn block_copy;
extern const struct block_routines block_definitions;
