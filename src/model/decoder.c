#include "model/decoder.h"

#include "ops/attention.h"

struct builder {
    struct graph *graph;
    const struct model *model;
    const struct decoder_inputs *inputs;
    size_t layer;
    value_id rope_table;
};

static const struct weight_pair *pair_of(const struct builder *b, enum weight_role role) {
    return &b->model->roles[role >= FIRST_LAYER_ROLE ? b->layer : 0][role];
}

static value_id external(const struct builder *b, const struct weight *weight) {
    return weight ? graph_external(b->graph, &weight->tensor) : NO_VALUE;
}

static value_id embed(const struct builder *b, enum weight_role role, value_id indices) {
    return graph_binary(b->graph, OP_EMBED, indices, external(b, pair_of(b, role)->weight));
}

static value_id linear(const struct builder *b, enum weight_role role, value_id x) {
    const struct weight_pair *pair = pair_of(b, role);
    value_id y = graph_matmul(b->graph, x, external(b, pair->weight));
    return pair->bias ? graph_binary(b->graph, OP_ADD, y, external(b, pair->bias)) : y;
}

/* Leaves x as it is if the model has no such norm. */
static value_id norm(const struct builder *b, enum weight_role role, value_id x) {
    const struct weight_pair *pair = pair_of(b, role);
    const struct model_config *config = &b->model->config;
    if (!pair->weight)
        return x;
    value_id weight = external(b, pair->weight), bias = external(b, pair->bias);
    struct op_params params = {.is_centred = config->arch->is_gpt2,
                               .epsilon = (float)config->epsilon};
    return graph_apply(b->graph, (struct graph_node){OP_NORM, params, {x, weight, bias}});
}

static value_id rotate(const struct builder *b, value_id x) {
    const struct model_config *config = &b->model->config;
    if (!config->layers[b->layer].has_rope)
        return x;
    struct op_params params = {.head_size = (uint32_t)config->head_size};
    return graph_apply(b->graph, (struct graph_node){OP_ROPE, params, {x, b->rope_table}});
}

/* Once the last layer has stored its keys and values, only the output rows matter. */
static value_id narrow(const struct builder *b, value_id x) {
    bool is_last = b->layer + 1 == b->model->config.n_layers;
    return is_last ? graph_binary(b->graph, OP_GATHER, b->inputs->output_rows, x) : x;
}

static value_id attention(const struct builder *b, value_id x) {
    const struct layer_config *layer = &b->model->config.layers[b->layer];
    const struct layer_cache *cache = &b->inputs->caches[b->layer];
    value_id queries = rotate(b, norm(b, ROLE_QUERY_NORM, linear(b, ROLE_QUERY, x)));

    struct graph_node node = {OP_KV_APPEND};
    node.in[KV_ROWS] = rotate(b, norm(b, ROLE_KEY_NORM, linear(b, ROLE_KEY, x)));
    node.in[KV_VALUE_ROWS] = linear(b, ROLE_VALUE, x);
    node.in[KV_POSITIONS] = b->inputs->positions;
    node.in[KV_PAGE_STARTS] = b->inputs->page_starts;
    node.in[KV_PAGES] = b->inputs->pages;
    node.in[KV_KEYS] = graph_external(b->graph, &cache->keys);
    node.in[KV_VALUES] = graph_external(b->graph, &cache->values);
    graph_apply(b->graph, node);

    node.kind = OP_ATTENTION;
    node.params = (struct op_params){.scale = layer->attention_scale, .window = layer->window};
    node.in[KV_ROWS] = narrow(b, queries);
    node.in[KV_VALUE_ROWS] = NO_VALUE;
    node.in[KV_POSITIONS] = narrow(b, b->inputs->positions);
    node.in[KV_PAGE_STARTS] = narrow(b, b->inputs->page_starts);
    return linear(b, ROLE_ATTENTION_OUTPUT, graph_apply(b->graph, node));
}

static value_id mlp(const struct builder *b, value_id x) {
    bool is_gated = pair_of(b, ROLE_GATE)->weight != NULL;
    struct op_params params = {.activation = b->model->config.activation};
    value_id hidden = linear(b, is_gated ? ROLE_GATE : ROLE_UP, x);
    hidden = graph_apply(b->graph, (struct graph_node){OP_ACTIVATE, params, {hidden}});
    if (is_gated)
        hidden = graph_binary(b->graph, OP_MULTIPLY, hidden, linear(b, ROLE_UP, x));
    return linear(b, ROLE_DOWN, hidden);
}

value_id decoder_build(const struct model *model, const struct decoder_inputs *inputs,
                       struct graph *graph) {
    struct builder builder = {graph, model, inputs}, *b = &builder;
    value_id x = embed(b, ROLE_EMBEDDING, inputs->tokens);
    if (model->config.arch->is_gpt2) {
        x = graph_binary(graph, OP_ADD, x, embed(b, ROLE_POSITIONS, inputs->positions));
    } else {
        struct op_params params = {.scale = (float)model->config.rope.attention_factor};
        value_id frequencies = graph_external(graph, &model->device_frequencies);
        b->rope_table = graph_apply(
            graph, (struct graph_node){OP_ROPE_TABLE, params, {inputs->positions, frequencies}});
    }
    for (; b->layer < model->config.n_layers; b->layer++) {
        value_id attended = attention(b, norm(b, ROLE_ATTENTION_NORM, x));
        x = graph_binary(graph, OP_ADD, attended, narrow(b, x));
        x = graph_binary(graph, OP_ADD, mlp(b, norm(b, ROLE_MLP_NORM, x)), x);
    }
    return linear(b, ROLE_HEAD, norm(b, ROLE_FINAL_NORM, x));
}
