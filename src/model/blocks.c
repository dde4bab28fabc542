#include "model/blocks.h"

#include "ops/attention.h"

static value_id external(const struct builder *b, const struct weight *weight) {
    return weight ? graph_external(b->graph, &weight->tensor) : NO_VALUE;
}

value_id block_embed(const struct builder *b, struct weight_pair table, value_id indices) {
    return graph_binary(b->graph, OP_EMBED, indices, external(b, table.weight));
}

value_id block_linear(const struct builder *b, struct weight_pair weights, value_id x) {
    value_id y = graph_matmul(b->graph, x, external(b, weights.weight));
    return weights.bias ? graph_binary(b->graph, OP_ADD, y, external(b, weights.bias)) : y;
}

value_id block_norm(const struct builder *b, struct weight_pair weights, value_id x) {
    const struct model_config *config = &b->model->config;
    if (!weights.weight)
        return x;
    value_id weight = external(b, weights.weight), bias = external(b, weights.bias);
    struct op_params params = {.is_centred = config->arch->is_gpt2,
                               .epsilon = (float)config->epsilon};
    return graph_apply(b->graph, (struct graph_node){OP_NORM, params, {x, weight, bias}});
}

static value_id linear(const struct builder *b, enum weight_role role, value_id x) {
    return block_linear(b, block_weights(b, role), x);
}

static value_id norm(const struct builder *b, enum weight_role role, value_id x) {
    return block_norm(b, block_weights(b, role), x);
}

void block_prepare_rope(struct builder *b) {
    struct op_params params = {.scale = (float)b->model->config.rope.attention_factor};
    value_id frequencies = graph_external(b->graph, &b->model->device_frequencies);
    b->rope_table = graph_apply(
        b->graph, (struct graph_node){OP_ROPE_TABLE, params, {b->places.positions, frequencies}});
}

static value_id rotate(const struct builder *b, value_id x) {
    const struct model_config *config = &b->model->config;
    if (!config->layers[b->layer].has_rope)
        return x;
    struct op_params params = {.head_size = (uint32_t)config->head_size};
    return graph_apply(b->graph, (struct graph_node){OP_ROPE, params, {x, b->rope_table}});
}

static value_id narrow(const struct builder *b, value_id x) {
    return b->kept_rows ? graph_binary(b->graph, OP_GATHER, b->kept_rows, x) : x;
}

static struct graph_node on_cache(const struct builder *b, enum op_kind kind) {
    const struct layer_cache *cache = &b->places.caches[b->layer];
    struct graph_node node = {kind};
    node.in[KV_POSITIONS] = b->places.positions;
    node.in[KV_PAGE_STARTS] = b->places.page_starts;
    node.in[KV_PAGES] = b->places.pages;
    node.in[KV_KEYS] = graph_external(b->graph, &cache->keys);
    node.in[KV_VALUES] = graph_external(b->graph, &cache->values);
    return node;
}

void block_store_kv(const struct builder *b, value_id x) {
    struct graph_node node = on_cache(b, OP_KV_APPEND);
    node.in[KV_ROWS] = rotate(b, norm(b, ROLE_KEY_NORM, linear(b, ROLE_KEY, x)));
    node.in[KV_VALUE_ROWS] = linear(b, ROLE_VALUE, x);
    graph_apply(b->graph, node);
}

static value_id attention(const struct builder *b, value_id x) {
    const struct layer_config *layer = &b->model->config.layers[b->layer];
    value_id queries = rotate(b, norm(b, ROLE_QUERY_NORM, linear(b, ROLE_QUERY, x)));
    block_store_kv(b, x);
    struct graph_node node = on_cache(b, OP_ATTENTION);
    node.params = b->attention;
    node.params.scale = layer->attention_scale;
    node.params.window = layer->window;
    node.in[KV_ROWS] = narrow(b, queries);
    node.in[KV_POSITIONS] = narrow(b, b->places.positions);
    node.in[KV_PAGE_STARTS] = narrow(b, b->places.page_starts);
    return linear(b, ROLE_ATTENTION_OUTPUT, graph_apply(b->graph, node));
}

static value_id mlp(const struct builder *b, value_id x) {
    bool is_gated = block_weights(b, ROLE_GATE).weight != NULL;
    struct op_params params = {.activation = b->model->config.activation};
    value_id hidden = linear(b, is_gated ? ROLE_GATE : ROLE_UP, x);
    hidden = graph_apply(b->graph, (struct graph_node){OP_ACTIVATE, params, {hidden}});
    if (is_gated)
        hidden = graph_binary(b->graph, OP_MULTIPLY, hidden, linear(b, ROLE_UP, x));
    return linear(b, ROLE_DOWN, hidden);
}

value_id block_layer(const struct builder *b, value_id x) {
    value_id attended = attention(b, norm(b, ROLE_ATTENTION_NORM, x));
    x = graph_binary(b->graph, OP_ADD, attended, narrow(b, x));
    return graph_binary(b->graph, OP_ADD, mlp(b, norm(b, ROLE_MLP_NORM, x)), x);
}
