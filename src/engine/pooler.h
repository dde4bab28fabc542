/* pooler: makes one embedding of a prompt's last hidden states.
 *
 * The rows are added up in the order of their positions, in double precision. The sum is cut to its
 * first dimensions, divided by the number of rows or by its length, and rounded once. So the bits
 * depend on the rows alone. One thread at a time. */
#pragma once

#include "model/model.h"

struct pooler {
    enum pooling_mode mode;
    bool normalises;
    size_t n_dimensions, n_rows;
    float *embedding;
    double sums[];
};

/* Release it with free. */
isotile_status pooler_create(const struct model *model, const isotile_embedding_options *options,
                             struct pooler **pooler, isotile_error *err);

void pooler_add(struct pooler *pooler, const float *row);

/* Sets `embedding`. Returns false if any of it is not finite. */
bool pooler_finish(struct pooler *pooler);
