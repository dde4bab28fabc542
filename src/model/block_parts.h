/* block_parts: what the files that build a layer call in each other. Private to this layer. */
#pragma once

#include "model/blocks.h"

value_id block_external(const struct builder *b, const struct weight *weight);

static inline value_id block_weight(const struct builder *b, enum weight_role role) {
    return block_external(b, block_weights(b, role).weight);
}

static inline value_id block_project(const struct builder *b, enum weight_role role, value_id x) {
    return block_linear(b, block_weights(b, role), x);
}

static inline value_id block_op(const struct builder *b, enum op_kind kind, struct op_params params,
                                value_id first, value_id second) {
    return graph_apply(b->graph, (struct graph_node){kind, params, {first, second}});
}

static inline value_id block_scale(const struct builder *b, value_id x, float scale) {
    return block_op(b, OP_SCALE, (struct op_params){.scale = scale}, x, NO_VALUE);
}

static inline value_id block_gate(const struct builder *b, enum weight_role role,
                                  enum activation activation, value_id x) {
    return block_op(b, OP_ACTIVATE, (struct op_params){.activation = activation},
                    block_project(b, role, x), NO_VALUE);
}

/* An RMS norm of each run of `size`, without a weight. */
value_id block_plain_norm(const struct builder *b, value_id x, size_t size);

/* With a stack of matrices. `slots` may be absent. */
value_id block_grouped(const struct builder *b, enum weight_role role, value_id x, value_id slots);

/* The kept rows of x, which may be absent. */
value_id block_narrow(const struct builder *b, value_id x);

/* The builder of the kept rows, which keeps them all. */
struct builder block_narrowed(const struct builder *b);

/* The table of the layer's RoPE, for the first positions of groups of `rate`. */
value_id block_rope_table(const struct builder *b, size_t rope, size_t rate);

/* A node with the rows' places among the recent or the lasting state of the layer. */
struct graph_node block_on_cache(const struct builder *b, enum op_kind kind, bool is_recent);

/* Each takes all rows and returns the kept ones. */
value_id block_attend_heads(const struct builder *b, value_id x);
value_id block_attend_latent(const struct builder *b, value_id x);
value_id block_attend_pooled(const struct builder *b, value_id x);
value_id block_recur(const struct builder *b, value_id x);

/* The MLP, or the experts, with the norms before them. */
value_id block_feed_forward(const struct builder *b, value_id x);

/* Leaves x as it is if the layers have no inputs of their own. */
value_id block_add_layer_input(const struct builder *b, value_id x);
