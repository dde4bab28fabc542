/* Attention with keys and values for each group of heads. */
#include "model/block_parts.h"

#include "ops/attention.h"

static value_id project_and_rotate(const struct builder *b, enum weight_role role,
                                   enum weight_role norm, value_id x) {
    const struct layer_config *layer = block_config(b);
    x = block_norm(b, block_weights(b, norm), block_project(b, role, x));
    struct op_params params = {.head_size = (uint32_t)b->model->config.head_size};
    return layer->has_rope ? block_op(b, OP_ROPE, params, x, b->rope_tables[layer->rope]) : x;
}

static struct graph_node on_cache(const struct builder *b, enum op_kind kind) {
    const struct layer_cache *cache = &b->places.caches[b->layer];
    struct graph_node node = block_on_cache(b, kind, true);
    node.in[KV_KEYS] = graph_external(b->graph, &cache->keys);
    node.in[KV_VALUES] = graph_external(b->graph, &cache->values);
    return node;
}

void block_store_kv(const struct builder *b, value_id x) {
    struct graph_node node = on_cache(b, OP_KV_APPEND);
    node.in[KV_ROWS] = project_and_rotate(b, ROLE_KEY, ROLE_KEY_NORM, x);
    node.in[KV_VALUE_ROWS] = block_project(b, ROLE_VALUE, x);
    graph_apply(b->graph, node);
}

value_id block_attend_heads(const struct builder *b, value_id x) {
    value_id queries = project_and_rotate(b, ROLE_QUERY, ROLE_QUERY_NORM, x);
    block_store_kv(b, x);
    struct builder kept = block_narrowed(b);
    struct graph_node node = on_cache(&kept, OP_ATTENTION);
    node.params = b->attention;
    node.params.scale = block_config(b)->attention_scale;
    node.params.window = block_config(b)->window;
    node.in[KV_ROWS] = block_narrow(b, queries);
    node.in[KV_SINKS] = block_weight(b, ROLE_SINKS);
    return block_project(b, ROLE_ATTENTION_OUTPUT, graph_apply(b->graph, node));
}
