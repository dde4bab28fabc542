#include "model/decoder.h"

value_id decoder_build(const struct model *model, const struct decoder_inputs *inputs,
                       struct graph *graph) {
    struct builder builder = {graph, model, inputs->places}, *b = &builder;
    value_id x = block_embed(b, block_weights(b, ROLE_EMBEDDING), inputs->tokens);
    if (model->config.arch->is_gpt2)
        x = graph_binary(graph, OP_ADD, x,
                         block_embed(b, block_weights(b, ROLE_POSITIONS), b->places.positions));
    else
        block_prepare_rope(b);
    for (; b->layer < model->config.n_layers; b->layer++) {
        if (inputs->tap.see)
            inputs->tap.see(inputs->tap.context, b, x);
        if (b->layer + 1 == model->config.n_layers)
            b->kept_rows = inputs->output_rows;
        x = block_layer(b, x);
    }
    x = block_norm(b, block_weights(b, ROLE_FINAL_NORM), x);
    return block_linear(b, block_weights(b, ROLE_HEAD), x);
}
