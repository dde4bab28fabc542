/* Attention with keys and values for each group of heads. */
#include "model/block_parts.h"

#include "ops/attention.h"

static value_id rotate(const struct builder *b, enum weight_role norm, value_id x) {
    const struct layer_config *layer = block_config(b);
    x = block_norm(b, block_weights(b, norm), x);
    struct op_params params = {.head_size = layer->head_size};
    return layer->has_rope ? block_op(b, OP_ROPE, params, x, b->rope_tables[layer->rope]) : x;
}

static struct graph_node on_cache(const struct builder *b, enum op_kind kind) {
    const struct layer_cache *cache = &b->places.caches[b->layer - block_config(b)->kv_distance];
    struct graph_node node = block_on_cache(b, kind, true);
    node.in[KV_KEYS] = graph_external(b->graph, &cache->keys);
    node.in[KV_VALUES] = graph_external(b->graph, &cache->values);
    return node;
}

void block_store_kv(const struct builder *b, value_id x) {
    struct graph_node node = on_cache(b, OP_KV_APPEND);
    value_id keys = block_project(b, ROLE_KEY, x);
    node.in[KV_ROWS] = rotate(b, ROLE_KEY_NORM, keys);
    value_id values = block_weights(b, ROLE_VALUE).weight ? block_project(b, ROLE_VALUE, x) : keys;
    node.in[KV_VALUE_ROWS] = b->model->config.arch->is_gemma4
                                 ? block_plain_norm(b, values, block_config(b)->head_size)
                                 : values;
    graph_apply(b->graph, node);
}

value_id block_attend_heads(const struct builder *b, value_id x) {
    value_id queries = rotate(b, ROLE_QUERY_NORM, block_project(b, ROLE_QUERY, x));
    if (!block_config(b)->kv_distance)
        block_store_kv(b, x);
    struct builder kept = block_narrowed(b);
    struct graph_node node = on_cache(&kept, OP_ATTENTION);
    node.params = b->attention;
    node.params.scale = block_config(b)->attention_scale;
    node.params.window = block_config(b)->window;
    node.in[KV_ROWS] = block_narrow(b, queries);
    node.in[KV_SINKS] = block_weight(b, ROLE_SINKS);
    value_id y = graph_apply(b->graph, node);
    if (block_weights(b, ROLE_ATTENTION_GATE).weight)
        y = graph_binary(
            b->graph, OP_MULTIPLY, y,
            block_gate(b, ROLE_ATTENTION_GATE, ACTIVATION_SIGMOID, block_narrow(b, x)));
    return block_project(b, ROLE_ATTENTION_OUTPUT, y);
}
