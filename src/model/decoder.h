/* decoder: builds the forward pass of a loaded model: one step over a ragged batch of rows. */
#pragma once

#include "model/blocks.h"

/* Is shown the residual stream of all rows before each layer. A zeroed struct is none. */
struct decoder_tap {
    void (*see)(void *context, const struct builder *builder, value_id x);
    void *context;
};

struct decoder_inputs {
    value_id tokens; /* I32, for each row */
    struct row_places places;
    struct expert_places experts;
    value_id output_rows; /* I32: the rows whose logits are wanted, ascending */
    struct decoder_tap tap;
};

/* Returns the logits, with a row for each output row, and gives the hidden states that they are
 * made of. For a model without a head, those stand in for the logits. */
value_id decoder_build(const struct model *model, const struct decoder_inputs *inputs,
                       struct graph *graph, value_id *hidden);
