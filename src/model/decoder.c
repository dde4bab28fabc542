#include "model/decoder.h"

/* Once it has stored its keys and values, only the rows that want logits go on. A tap may need all
 * rows of every layer. */
static size_t last_storing_layer(const struct model_config *config, bool has_tap) {
    size_t layer = config->n_layers - 1;
    while (!has_tap && config->layers[layer].kv_distance)
        layer--;
    return layer;
}

value_id decoder_build(const struct model *model, const struct decoder_inputs *inputs,
                       struct graph *graph, value_id *hidden) {
    struct builder builder = {graph, model, inputs->places, inputs->experts,
                              .tokens = inputs->tokens},
                   *b = &builder;
    value_id x = block_embed(b, block_weights(b, ROLE_EMBEDDING), inputs->tokens);
    if (model->config.arch->is_gpt2)
        x = graph_binary(graph, OP_ADD, x,
                         block_embed(b, block_weights(b, ROLE_POSITIONS), b->places.positions));
    else
        block_prepare_rope(b);
    x = block_enter(b, x);
    block_prepare_layer_inputs(b, x);
    size_t last_whole = last_storing_layer(&model->config, inputs->tap.see);
    for (; b->layer < model->config.n_layers; b->layer++) {
        if (inputs->tap.see)
            inputs->tap.see(inputs->tap.context, b, x);
        if (b->layer == last_whole)
            b->kept_rows = inputs->output_rows;
        x = block_layer(b, x);
        if (b->kept_rows && b->layer + 1 < model->config.n_layers)
            block_drop_other_rows(b);
    }
    *hidden = block_leave(b, x);
    if (!model_has_head(model))
        return *hidden;
    x = block_linear(b, block_weights(b, ROLE_HEAD), *hidden);
    struct op_params cap = {.scale = 1, .gate.limit = model->config.logit_cap};
    return cap.gate.limit > 0 ? graph_apply(graph, (struct graph_node){OP_SCALE, cap, {x}}) : x;
}
