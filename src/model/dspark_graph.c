#include "model/dspark.h"

void dspark_see(void *context, const struct builder *target, value_id x) {
    struct dspark_context *own = context;
    const struct dspark *dspark = own->dspark;
    size_t last = 0;
    for (size_t i = 0; i < dspark->n_taps; i++) {
        own->taps[i] = dspark->taps[i] == target->layer ? x : own->taps[i];
        last = max_size(last, dspark->taps[i]);
    }
    if (target->layer != last)
        return;
    struct builder b = {target->graph, dspark->backbone, target->places};
    b.places.caches = own->caches;
    x = own->taps[0];
    for (size_t i = 1; i < dspark->n_taps; i++)
        x = graph_binary(b.graph, OP_JOIN, x, own->taps[i]);
    x = block_norm(&b, dspark->context_norm, block_linear(&b, dspark->fusion, x));
    block_prepare_rope(&b);
    for (; b.layer < b.model->config.n_layers; b.layer++)
        block_store_kv(&b, x);
}

static bool is_two_way(const struct dspark *dspark, size_t layer) {
    return !dspark->backbone->config.layers[layer].window || dspark->is_sliding_two_way;
}

size_t dspark_rows_for(const struct dspark *dspark, size_t n_drafts) {
    for (size_t layer = 0; layer < dspark->backbone->config.n_layers; layer++)
        if (is_two_way(dspark, layer))
            return dspark->block_rows;
    return dspark->first_draft_row + n_drafts;
}

value_id dspark_build_backbone(const struct dspark *dspark, size_t block_rows, value_id tokens,
                               struct row_places places, value_id kept_rows, struct graph *graph) {
    const struct model_config *config = &dspark->backbone->config;
    struct builder b = {graph, dspark->backbone, places,
                        .attention.block_rows = (uint32_t)block_rows};
    value_id x = block_embed(&b, dspark->embedding, tokens);
    block_prepare_rope(&b);
    for (; b.layer < config->n_layers; b.layer++) {
        b.attention.is_two_way = is_two_way(dspark, b.layer);
        x = block_layer(&b, x);
    }
    x = graph_binary(graph, OP_GATHER, kept_rows, x);
    return block_norm(&b, block_weights(&b, ROLE_FINAL_NORM), x);
}

value_id dspark_build_logits(const struct dspark *dspark, value_id hidden, struct graph *graph) {
    return block_linear(&(struct builder){graph}, dspark->head, hidden);
}

struct dspark_draft dspark_build_heads(const struct dspark *dspark, value_id hidden,
                                       value_id logits, value_id previous, struct graph *graph) {
    const struct builder b = {graph};
    if (dspark->markov_rank) {
        value_id memory = block_embed(&b, dspark->markov_in, previous);
        logits = graph_binary(graph, OP_ADD, block_linear(&b, dspark->markov_out, memory), logits);
        if (dspark->has_markov_confidence)
            hidden = graph_binary(graph, OP_JOIN, hidden, memory);
    }
    return (struct dspark_draft){
        logits, dspark->has_confidence ? block_linear(&b, dspark->confidence, hidden) : NO_VALUE};
}
