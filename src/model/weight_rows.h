/* weight_rows: reads some rows of a weight from its files, in the order and the type that the
 * weight has. Private to this layer. */
#pragma once

#include "model/model.h"

/* A zeroed struct is empty. One thread at a time. */
struct row_reader {
    struct buf raw, stored, picked, floats, converted;
    struct buf merged; /* for merge.h */
};

void row_reader_free(struct row_reader *reader);

/* `*rows` lasts until the reader's next use. A vector has all its values in one call. */
isotile_status read_matrix_rows(struct row_reader *reader, const struct weight *weight,
                                size_t member, size_t first_row, size_t n_rows, const void **rows,
                                isotile_error *err);
isotile_status read_vector(struct row_reader *reader, const struct weight *weight, size_t member,
                           const float **values, isotile_error *err);
