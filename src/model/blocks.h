/* blocks: the parts that a model's graph is built of. They take the weights of the builder's layer.
 */
#pragma once

#include "graph/graph.h"
#include "model/model.h"

struct layer_cache {
    struct tensor keys, values; /* as ops/attention.h describes them */
};

/* Where a ragged batch of rows is in a KV cache. The values are I32 columns. */
struct row_places {
    value_id positions, page_starts; /* for each row */
    value_id pages;
    const struct layer_cache *caches; /* for each layer */
};

struct builder {
    struct graph *graph;
    const struct model *model;
    struct row_places places;
    size_t layer;
    value_id rope_table;
    value_id kept_rows; /* if set, the layer goes on with only these once it has stored all */
    struct op_params attention; /* what its attention has beyond the layer's settings */
};

static inline struct weight_pair block_weights(const struct builder *b, enum weight_role role) {
    return b->model->roles[role >= FIRST_LAYER_ROLE ? b->layer : 0][role];
}

value_id block_embed(const struct builder *b, struct weight_pair table, value_id indices);
value_id block_linear(const struct builder *b, struct weight_pair weights, value_id x);

/* Leaves x as it is if there is no weight. */
value_id block_norm(const struct builder *b, struct weight_pair weights, value_id x);

/* Sets `rope_table`. */
void block_prepare_rope(struct builder *b);

/* Puts the keys and values of x into the layer's cache. */
void block_store_kv(const struct builder *b, value_id x);

/* Attention and the MLP, each with its norm and its residual. */
value_id block_layer(const struct builder *b, value_id x);
