/* The steps that all blocks share. */
#include "model/block_parts.h"

#include "ops/attention.h"
#include "ops/experts.h"

value_id block_external(const struct builder *b, const struct weight *weight) {
    return weight ? graph_external(b->graph, &weight->tensor) : NO_VALUE;
}

value_id block_embed(const struct builder *b, struct weight_pair table, value_id indices) {
    return graph_binary(b->graph, OP_EMBED, indices, block_external(b, table.weight));
}

value_id block_linear(const struct builder *b, struct weight_pair weights, value_id x) {
    value_id y = graph_matmul(b->graph, x, block_external(b, weights.weight));
    return weights.bias ? graph_binary(b->graph, OP_ADD, y, block_external(b, weights.bias)) : y;
}

value_id block_norm(const struct builder *b, struct weight_pair weights, value_id x) {
    const struct model_config *config = &b->model->config;
    if (!weights.weight)
        return x;
    value_id weight = block_external(b, weights.weight), bias = block_external(b, weights.bias);
    struct op_params params = {.is_centred = config->arch->is_gpt2,
                               .epsilon = (float)config->epsilon};
    return graph_apply(b->graph, (struct graph_node){OP_NORM, params, {x, weight, bias}});
}

value_id block_plain_norm(const struct builder *b, value_id x, size_t size) {
    struct op_params params = {.epsilon = (float)b->model->config.epsilon,
                               .head_size = (uint32_t)size};
    return block_op(b, OP_NORM, params, x, NO_VALUE);
}

value_id block_grouped(const struct builder *b, enum weight_role role, value_id x, value_id slots) {
    struct graph_node node = {OP_GROUPED_MATMUL, .in = {[MATMUL_X] = x, [MATMUL_SLOTS] = slots}};
    node.in[MATMUL_WEIGHT] = block_weight(b, role);
    node.in[MATMUL_BIAS] = block_external(b, block_weights(b, role).bias);
    return graph_apply(b->graph, node);
}

value_id block_rope_table(const struct builder *b, size_t rope, size_t rate) {
    struct op_params params = {.scale = (float)b->model->config.ropes[rope].attention_factor,
                               .rate = (uint32_t)rate};
    return block_op(b, OP_ROPE_TABLE, params, b->places.positions,
                    graph_external(b->graph, &b->model->device_frequencies[rope]));
}

void block_prepare_rope(struct builder *b) {
    for (size_t rope = 0; rope < N_ROPES; rope++)
        if (tensor_exists(&b->model->device_frequencies[rope]))
            b->rope_tables[rope] = block_rope_table(b, rope, 0);
}

value_id block_narrow(const struct builder *b, value_id x) {
    return b->kept_rows && x ? graph_binary(b->graph, OP_GATHER, b->kept_rows, x) : x;
}

struct builder block_narrowed(const struct builder *b) {
    struct builder kept = *b;
    const struct layer_config *layer = block_config(b);
    struct row_places *places = &kept.places;
    value_id *columns[] = {&places->positions, &places->page_starts, &places->window_starts,
                           &places->floors};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        *columns[i] = block_narrow(b, *columns[i]);
    if (b->model->config.arch->attention != ATTENTION_HEADS)
        kept.rope_tables[layer->rope] = block_narrow(b, b->rope_tables[layer->rope]);
    kept.kept_rows = NO_VALUE;
    return kept;
}

void block_drop_other_rows(struct builder *b) {
    struct builder kept = block_narrowed(b);
    kept.tokens = NO_VALUE; /* no model that gets here has hashed experts */
    kept.layer_inputs = block_narrow(b, b->layer_inputs);
    block_prepare_rope(&kept);
    *b = kept;
}

struct graph_node block_on_cache(const struct builder *b, enum op_kind kind, bool is_recent) {
    const struct row_places *places = &b->places;
    bool is_storing = kind == OP_KV_APPEND || kind == OP_LATENT_APPEND;
    struct graph_node node = {kind};
    node.in[KV_POSITIONS] = places->positions;
    node.in[KV_PAGES] = places->pages;
    node.in[KV_PAGE_STARTS] =
        is_storing && places->store_starts ? places->store_starts : places->page_starts;
    if (is_recent && places->caches[b->layer].is_windowed) {
        node.in[KV_PAGE_STARTS] = places->window_starts;
        node.in[KV_FLOORS] = is_storing ? NO_VALUE : places->floors;
    }
    return node;
}
