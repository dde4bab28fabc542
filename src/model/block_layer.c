/* The residual, and a layer's two blocks around it. */
#include "model/block_parts.h"

#include "ops/experts.h"

/* What goes into a block, and with several streams, the weights that take its result back. */
struct branch {
    value_id x, outward;
};

static value_id combine(const struct builder *b, value_id parts, size_t n_parts, value_id weights) {
    return block_op(b, OP_COMBINE, (struct op_params){.n_parts = (uint32_t)n_parts}, parts,
                    weights);
}

static struct branch branch_off(const struct builder *b, enum weight_role mix, value_id residual) {
    const struct model_config *config = &b->model->config;
    const struct stream_config *streams = &config->streams;
    if (streams->count == 0)
        return (struct branch){residual};
    struct graph_node node = {OP_HYPER_WEIGHTS,
                              {.epsilon = (float)streams->epsilon,
                               .n_parts = (uint32_t)streams->count,
                               .n_rounds = (uint32_t)streams->n_rounds}};
    node.in[HYPER_LOGITS] =
        block_project(b, mix, block_plain_norm(b, residual, streams->count * config->width));
    node.in[HYPER_SCALES] = block_weight(b, mix + MIX_SCALES);
    node.in[HYPER_BASES] = block_weight(b, mix + MIX_BASES);
    value_id inward = graph_apply(b->graph, node);
    return (struct branch){combine(b, residual, streams->count, inward), inward + HYPER_OUTWARD};
}

static value_id take_back(const struct builder *b, value_id residual, value_id result,
                          value_id outward) {
    if (!outward)
        return graph_binary(b->graph, OP_ADD, result, residual);
    return combine(b, graph_binary(b->graph, OP_JOIN, residual, result),
                   b->model->config.streams.count + 1, outward);
}

value_id block_enter(const struct builder *b, value_id x) {
    const struct model_config *config = &b->model->config;
    if (config->arch->is_gemma)
        x = block_scale(b, x, sqrtf((float)config->width));
    value_id residual = x;
    for (size_t i = 1; i < config->streams.count; i++)
        residual = graph_binary(b->graph, OP_JOIN, residual, x);
    return residual;
}

value_id block_leave(const struct builder *b, value_id x) {
    return block_norm(b, block_weights(b, ROLE_FINAL_NORM), branch_off(b, ROLE_FINAL_MIX, x).x);
}

static value_id norm(const struct builder *b, enum weight_role role, value_id x) {
    return block_norm(b, block_weights(b, role), x);
}

value_id block_layer(const struct builder *b, value_id x) {
    static value_id (*const attend[])(const struct builder *,
                                      value_id) = {[ATTENTION_HEADS] = block_attend_heads,
                                                   [ATTENTION_LATENT] = block_attend_latent,
                                                   [ATTENTION_POOLED] = block_attend_pooled};
    struct branch branch = branch_off(b, ROLE_ATTENTION_MIX, x);
    value_id y = norm(b, ROLE_ATTENTION_NORM, branch.x);
    y = block_config(b)->is_recurrent ? block_recur(b, y)
                                      : attend[b->model->config.arch->attention](b, y);
    y = norm(b, ROLE_ATTENTION_RESULT_NORM, y);
    x = block_narrow(b, x);
    x = take_back(b, x, y, block_narrow(b, branch.outward));

    branch = branch_off(b, ROLE_MLP_MIX, x);
    y = block_feed_forward(b, branch.x);
    x = take_back(b, x, norm(b, ROLE_MLP_RESULT_NORM, y), branch.outward);

    x = block_add_layer_input(b, x);
    value_id scale = block_weight(b, ROLE_LAYER_SCALE);
    return scale ? graph_binary(b->graph, OP_MULTIPLY, x, scale) : x;
}
