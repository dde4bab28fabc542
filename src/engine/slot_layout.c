#include "engine/slot_layout.h"

#include "ops/delta.h"

static size_t log_size(const struct model_config *config, const struct kv_shape *shape) {
    return shape->n_tentative * delta_entry_size(&config->delta);
}

size_t slot_state_bytes(const struct model_config *config) {
    return state_recurrent_layers(config) * delta_state_size(&config->delta) * sizeof(float);
}

size_t slot_all_bytes(const struct model_config *config, const struct kv_shape *shape) {
    size_t log_bytes = state_recurrent_layers(config) * log_size(config, shape) * sizeof(float);
    return round_up(slot_state_bytes(config) + log_bytes, CACHE_LINE);
}

void slot_layer_caches(const struct model_config *config, const struct kv_shape *shape,
                       void *memory, struct layer_cache *caches) {
    const size_t sizes[] = {delta_state_size(&config->delta), log_size(config, shape)};
    size_t stride = slot_all_bytes(config, shape) / sizeof(float), offset = 0;
    for (size_t part = 0; part < COUNT_OF(sizes); part++) {
        for (size_t i = 0; i < config->n_layers; i++) {
            if (!config->layers[i].is_recurrent)
                continue;
            struct tensor *tensor = part ? &caches[i].logs : &caches[i].states;
            *tensor = tensor_matrix(memory ? (float *)memory + offset : NULL, DTYPE_F32,
                                    shape->n_slots, sizes[part]);
            tensor->stride[0] = stride;
            tensor->is_on_host = true;
            offset += sizes[part];
        }
    }
}
