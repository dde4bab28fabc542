/* origin: a stored tensor seen as rows of one of our types. A checkpoint keeps the scales of FP8
 * and FP4 in a tensor of their own, and reading puts them beside their codes.
 * Any thread may read. */
#pragma once

#include "base/buf.h"
#include "formats/stored_tensor.h"

struct origin {
    const struct stored_tensor *values, *scales; /* the scales may be NULL */
    enum {
        ORIGIN_PLAIN,
        ORIGIN_INTEGERS,
        ORIGIN_FP8,
        ORIGIN_FP4
    } coding;
    enum dtype type;       /* of the rows that it gives */
    size_t n_rows, length; /* of a matrix; a tensor may have several */
    size_t block[2];       /* the rows and columns that share a scale */
};

/* Whether the values mean nothing without scales. */
bool origin_needs_scales(const struct stored_tensor *values);

/* Checks the types, and that the values have this shape. `fp8_block` may hold zeros, for
 * the usual. */
isotile_status origin_open(struct origin *origin, const struct stored_tensor *values,
                           const struct stored_tensor *scales, const size_t *shape, size_t n_dims,
                           const size_t fp8_block[2], isotile_error *err);

/* Rows are numbered through all of a tensor's matrices. */
isotile_status origin_read(const struct origin *origin, size_t first_row, size_t n_rows,
                           struct buf *scratch, void *rows, isotile_error *err);
