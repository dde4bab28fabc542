#include "model/state.h"

/* The entries of a layer with an indexer overlap, and each draws on two groups. */
static size_t n_groups_pooled(const struct layer_config *layer) {
    return !layer->pool_rate ? 0 : layer->has_indexer ? 2 : 1;
}

struct record_spec state_records(const struct model_config *config, size_t index,
                                 enum record_role role) {
    const struct layer_config *layer = &config->layers[index];
    size_t rate = max_size(1, layer->pool_rate), size = config->latent.size;
    size_t key_size = layer->has_indexer ? config->indexer.head_size : 0;
    size_t n_rotated = config->arch->attention == ATTENTION_LATENT ? config->n_rotated : 0;
    const struct record_spec specs[N_RECORD_ROLES] = {
        [RECORDS_LATENT] = {size + n_rotated, 1, .is_recent = true},
        [RECORDS_POOLED] = {layer->pool_rate ? size : 0, rate},
        [RECORDS_INDEX] = {key_size, rate},
        [RECORDS_POOLED_TOKENS] = {2 * n_groups_pooled(layer) * size, 1, true, true},
        [RECORDS_INDEX_TOKENS] = {2 * n_groups_pooled(layer) * key_size, 1, true, true},
    };
    return specs[role];
}

bool state_is_windowed(const struct model_config *config, size_t layer, size_t context) {
    return config->layers[layer].window && config->layers[layer].window < context;
}

size_t state_recurrent_layers(const struct model_config *config) {
    size_t n = 0;
    for (size_t i = 0; i < config->n_layers; i++)
        n += config->layers[i].is_recurrent;
    return n;
}

/* From the last layer down: for so many of its results to be right, a layer with a window needs
 * that many inputs and a window more. Any other layer finds what it needs in the cache, and one
 * without a cache of its own has nothing to restore. */
struct window_reach state_reach(const struct model_config *config, size_t context) {
    struct window_reach reach = {0};
    for (size_t i = config->n_layers; i-- > 0;) {
        const struct layer_config *layer = &config->layers[i];
        if (!state_is_windowed(config, i, context) || layer->kv_distance)
            continue;
        size_t n_pooled = max_size(1, n_groups_pooled(layer) * layer->pool_rate) - 1;
        reach.n_pooled = max_size(reach.n_pooled, n_pooled);
        reach.n_kept = max_size(reach.n_kept, max_size(1, max_size(layer->window - 1, n_pooled)));
        reach.n_replay = max_size(reach.n_replay + layer->window - 1, n_pooled);
    }
    return reach;
}
