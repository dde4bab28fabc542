/* blocks: the parts that a model's graph is built of. They take the weights of the
 * builder's layer. */
#pragma once

#include "graph/dispatch.h"
#include "model/model.h"
#include "model/state.h"

/* Where a ragged batch of rows is in a KV cache. The values are I32 columns. */
struct row_places {
    value_id positions, page_starts; /* for each row */
    value_id pages;
    const struct layer_cache *caches; /* for each layer */
    size_t n_positions;               /* no position is as high */
    /* For each row, if a layer is windowed: the start of its list of window pages; the first
     * position that its windows see; and its page start again, unless it is only replayed. */
    value_id window_starts, floors, store_starts;
    value_id runs; /* if a layer is recurrent, as in ops/delta.h; then there are store starts too */
};

/* A zeroed struct has all experts here, and counts nothing. */
struct expert_places {
    struct dispatcher *dispatcher; /* if they are spread over ranks; it does the counting */
    _Atomic uint64_t *loads;       /* [layers][experts], in host memory */
};

struct builder {
    struct graph *graph;
    const struct model *model;
    struct row_places places;
    struct expert_places experts;
    size_t layer;
    value_id tokens;
    value_id layer_inputs; /* those of all layers, side by side; may be absent */
    value_id rope_tables[N_ROPES];
    value_id kept_rows; /* if set, the layer goes on with only these once it has stored all */
    struct op_params attention; /* what its attention has beyond the layer's settings */
};

static inline const struct layer_config *block_config(const struct builder *b) {
    return &b->model->config.layers[b->layer];
}

static inline struct weight_pair block_weights(const struct builder *b, enum weight_role role) {
    return b->model->roles[role >= FIRST_LAYER_ROLE ? b->layer : 0][role];
}

value_id block_embed(const struct builder *b, struct weight_pair table, value_id indices);
value_id block_linear(const struct builder *b, struct weight_pair weights, value_id x);

/* Leaves x as it is if there is no weight. */
value_id block_norm(const struct builder *b, struct weight_pair weights, value_id x);

/* Sets `rope_tables`. */
void block_prepare_rope(struct builder *b);

/* Sets `layer_inputs`, from the residual before the first layer. */
void block_prepare_layer_inputs(struct builder *b, value_id x);

/* After a layer that went on with the kept rows, makes them the only ones for the
 * layers to come. */
void block_drop_other_rows(struct builder *b);

/* Puts the keys and values of x into the layer's cache. */
void block_store_kv(const struct builder *b, value_id x);

/* From the embedding to the residual, which may have several streams, and back before the head. */
value_id block_enter(const struct builder *b, value_id x);
value_id block_leave(const struct builder *b, value_id x);

/* Attention and the MLP, each with its norms and its residual. */
value_id block_layer(const struct builder *b, value_id x);
