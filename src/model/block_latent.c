/* The two kinds of attention whose heads share one cached vector, and their indexer. */
#include "model/block_parts.h"

#include "ops/latent.h"

static value_id cache_of(const struct builder *b, enum record_role role) {
    return graph_external(b->graph, &b->places.caches[b->layer].records[role]);
}

static struct graph_node on_records(const struct builder *b, enum op_kind kind,
                                    enum record_role role, value_id rows) {
    struct record_spec spec = state_records(&b->model->config, b->layer, role);
    struct graph_node node = block_on_cache(b, kind, spec.is_recent);
    node.params.rate = (uint32_t)spec.rate;
    node.in[KV_ROWS] = rows;
    node.in[LATENT_RECORDS] = cache_of(b, role);
    return node;
}

static void store(const struct builder *b, enum record_role role, value_id rows) {
    graph_apply(b->graph, on_records(b, OP_LATENT_APPEND, role, rows));
}

/* One with a bias is a layer norm. */
static value_id norm(const struct builder *b, enum weight_role role, value_id x) {
    struct weight_pair weights = block_weights(b, role);
    struct graph_node node = {
        OP_NORM,
        {.is_centred = weights.bias != NULL, .epsilon = (float)b->model->config.latent.epsilon},
        {x, block_external(b, weights.weight), block_external(b, weights.bias)}};
    return graph_apply(b->graph, node);
}

static struct op_params rope_params(const struct builder *b, size_t head_size) {
    return (struct op_params){.head_size = (uint32_t)head_size,
                              .is_paired = b->model->config.arch->attention == ATTENTION_POOLED};
}

static value_id rope_table(const struct builder *b) {
    return b->rope_tables[block_config(b)->rope];
}

static value_id rotate(const struct builder *b, value_id x, size_t head_size) {
    return block_op(b, OP_ROPE, rope_params(b, head_size), x, rope_table(b));
}

static value_id query_latent(const struct builder *b, value_id x) {
    if (!b->model->config.latent.query_rank)
        return x;
    return norm(b, ROLE_QUERY_LATENT_NORM, block_project(b, ROLE_QUERY_LATENT, x));
}

/* The scores lack their positive constant factor, which changes no rank. */
static value_id select_entries(const struct builder *b, value_id x, value_id latent) {
    const struct indexer_config *indexer = &b->model->config.indexer;
    if (!block_config(b)->has_indexer)
        return NO_VALUE;
    value_id queries = rotate(b, block_project(b, ROLE_INDEX_QUERY, latent), indexer->head_size);
    struct graph_node node = on_records(b, OP_INDEX, RECORDS_INDEX, queries);
    node.in[INDEX_WEIGHTS] = block_project(b, ROLE_INDEX_WEIGHTS, x);
    node.params.n_positions = (uint32_t)b->places.n_positions;
    node.params.n_parts = (uint32_t)min_size(indexer->n_chosen, b->places.n_positions);
    return graph_apply(b->graph, node);
}

static value_id attend(const struct builder *b, value_id queries, value_id selection) {
    const struct layer_config *layer = block_config(b);
    struct graph_node node = on_records(b, OP_LATENT_ATTENTION, RECORDS_LATENT, queries);
    node.params = (struct op_params){.scale = layer->attention_scale,
                                     .head_size = (uint32_t)b->model->config.latent.size,
                                     .rate = layer->pool_rate,
                                     .window = layer->window};
    node.in[KV_SINKS] = block_weight(b, ROLE_SINKS);
    node.in[LATENT_SELECTION] = selection;
    node.in[LATENT_POOLED] = cache_of(b, RECORDS_POOLED);
    node.in[LATENT_POOLED_STARTS] = b->places.page_starts;
    return graph_apply(b->graph, node);
}

/* ---- MLA ---- */

/* The keys' and the values' matrices are absorbed into the queries and the results, in prefill too,
 * since the expanded form would round otherwise. */
value_id block_attend_latent(const struct builder *all, value_id x) {
    const struct model_config *config = &all->model->config;
    value_id record = norm(all, ROLE_LATENT_NORM, block_project(all, ROLE_LATENT, x));
    value_id turned = rotate(all, block_project(all, ROLE_LATENT_ROPE, x), config->n_rotated);
    store(all, RECORDS_LATENT, graph_binary(all->graph, OP_JOIN, record, turned));
    if (block_config(all)->has_indexer) {
        value_id key = norm(all, ROLE_INDEX_KEY + POOL_NORM, block_project(all, ROLE_INDEX_KEY, x));
        store(all, RECORDS_INDEX, rotate(all, key, config->indexer.head_size));
    }

    const struct builder kept = block_narrowed(all), *b = &kept;
    x = block_narrow(all, x);
    value_id latent = query_latent(b, x);
    value_id plain = block_grouped(b, ROLE_KEY_UP, block_project(b, ROLE_QUERY, latent), NO_VALUE);
    turned = rotate(b, block_project(b, ROLE_QUERY_ROPE, latent), config->n_rotated);
    value_id queries = block_op(
        b, OP_JOIN, (struct op_params){.n_parts = (uint32_t)config->n_heads}, plain, turned);
    value_id mixed = attend(b, queries, select_entries(b, x, latent));
    return block_project(b, ROLE_ATTENTION_OUTPUT,
                         block_grouped(b, ROLE_VALUE_UP, mixed, NO_VALUE));
}

/* ---- A window and pooled entries ---- */

/* Each token's values and gates are recent state of their own, so a group may span steps. */
static void pool(const struct builder *b, enum weight_role role, enum record_role tokens,
                 enum record_role entries, value_id x, value_id table) {
    size_t size = state_records(&b->model->config, b->layer, entries).size;
    value_id values = block_project(b, role, x), gates = block_project(b, role + POOL_GATES, x);
    store(b, tokens, graph_binary(b->graph, OP_JOIN, values, gates));
    struct graph_node node = on_records(b, OP_POOL, tokens, x);
    node.params =
        (struct op_params){.head_size = (uint32_t)size, .rate = block_config(b)->pool_rate};
    node.in[POOL_BIAS] = block_weight(b, role + POOL_GATE_BIASES);
    value_id pooled = norm(b, role + POOL_NORM, graph_apply(b->graph, node));
    store(b, entries, block_op(b, OP_ROPE, rope_params(b, size), pooled, table));
}

value_id block_attend_pooled(const struct builder *all, value_id x) {
    const struct layer_config *layer = block_config(all);
    size_t size = all->model->config.latent.size;
    store(all, RECORDS_LATENT,
          rotate(all, norm(all, ROLE_LATENT_NORM, block_project(all, ROLE_LATENT, x)), size));
    if (layer->pool_rate) {
        value_id table = block_rope_table(all, layer->rope, layer->pool_rate);
        pool(all, ROLE_POOL, RECORDS_POOLED_TOKENS, RECORDS_POOLED, x, table);
        if (layer->has_indexer)
            pool(all, ROLE_INDEX_KEY, RECORDS_INDEX_TOKENS, RECORDS_INDEX, x, table);
    }

    const struct builder kept = block_narrowed(all), *b = &kept;
    x = block_narrow(all, x);
    value_id latent = query_latent(b, x);
    value_id queries =
        rotate(b, block_plain_norm(b, block_project(b, ROLE_QUERY, latent), size), size);
    value_id mixed = attend(b, queries, select_entries(b, x, latent));
    struct op_params back = rope_params(b, size); /* the values were turned along with the keys */
    back.is_reversed = true;
    mixed = block_op(b, OP_ROPE, back, mixed, rope_table(b));
    return block_project(b, ROLE_ATTENTION_OUTPUT,
                         block_grouped(b, ROLE_OUTPUT_GROUPS, mixed, NO_VALUE));
}
