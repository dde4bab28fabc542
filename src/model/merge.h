/* merge: reads a weight as weight_rows.h does, with an adapter's patch merged in. Private to this
 * layer.
 *
 * All is F32 until the result gets the weight's type. A row starts as the stored one, or as its
 * replacement. Each delta is then added, and with DoRA the row is multiplied by its magnitude over
 * its norm, whose squares are summed in ascending order in double precision. */
#pragma once

#include "model/weight_rows.h"

/* What an adapter does to one weight. Any pointer may be NULL. */
struct patch {
    const struct weight *replacement;
    struct {
        const struct weight *delta, *magnitudes;
    } terms[2]; /* a matrix that is embedding and head may have one as either */
    struct digest digest;
};

/* What a member is read from before any delta is added. */
const struct weight *merge_base(const struct weight *weight, size_t member);

isotile_status merge_matrix_rows(struct row_reader *reader, const struct weight *weight,
                                 size_t member, size_t first_row, size_t n_rows, const void **rows,
                                 isotile_error *err);
isotile_status merge_vector(struct row_reader *reader, const struct weight *weight, size_t member,
                            const float **values, isotile_error *err);
