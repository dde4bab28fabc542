/* Per-layer embeddings: a further input for each layer, which the residual gates. */
#include "model/block_parts.h"

void block_prepare_layer_inputs(struct builder *b, value_id x) {
    const struct model_config *config = &b->model->config;
    if (config->layer_inputs.width == 0)
        return;
    value_id stored = block_embed(b, block_weights(b, ROLE_INPUTS_TABLE), b->tokens);
    stored = block_scale(b, stored, sqrtf((float)config->layer_inputs.width));
    x = block_scale(b, block_project(b, ROLE_INPUTS_PROJECTION, x),
                    1 / sqrtf((float)config->width));
    x = block_norm(b, block_weights(b, ROLE_INPUTS_NORM), x);
    b->layer_inputs = block_scale(b, graph_binary(b->graph, OP_ADD, x, stored), sqrtf(0.5f));
}

value_id block_add_layer_input(const struct builder *b, value_id x) {
    const struct model_config *config = &b->model->config;
    if (!b->layer_inputs)
        return x;
    struct op_params slice = {.head_size = (uint32_t)config->layer_inputs.width,
                              .part = (uint32_t)b->layer};
    value_id input = block_narrow(b, block_op(b, OP_SLICE, slice, b->layer_inputs, NO_VALUE));
    value_id y = block_op(b, OP_ACTIVATE, (struct op_params){.activation = config->activation},
                          block_project(b, ROLE_INPUT_GATE, x), NO_VALUE);
    y = block_project(b, ROLE_INPUT_UP, graph_binary(b->graph, OP_MULTIPLY, y, input));
    return graph_binary(b->graph, OP_ADD,
                        block_norm(b, block_weights(b, ROLE_INPUT_RESULT_NORM), y), x);
}
