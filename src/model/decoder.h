/* decoder: builds the forward pass of a loaded model: one step over a ragged batch of rows. */
#pragma once

#include "graph/graph.h"
#include "model/model.h"

struct layer_cache {
    struct tensor keys, values; /* as ops/attention.h describes them */
};

/* All values are I32 columns. */
struct decoder_inputs {
    value_id tokens, positions, page_starts; /* for each row */
    value_id pages;
    value_id output_rows;             /* the rows whose logits are wanted, ascending */
    const struct layer_cache *caches; /* for each layer */
};

/* Returns the logits, with a row for each output row. */
value_id decoder_build(const struct model *model, const struct decoder_inputs *inputs,
                       struct graph *graph);
