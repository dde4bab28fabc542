/* slot_layout: where recurrent layers' state lies in a slot. First come the states of all layers,
 * without gaps, which is all that a snapshot needs. The layers' logs follow. */
#pragma once

#include "engine/kv_layout.h"

/* Both are 0 if no layer is recurrent. */
size_t slot_state_bytes(const struct model_config *config);
size_t slot_all_bytes(const struct model_config *config, const struct kv_shape *shape);

/* Adds the recurrent layers' tensors. `memory` may be NULL, for a graph that is never run. */
void slot_layer_caches(const struct model_config *config, const struct kv_shape *shape,
                       void *memory, struct layer_cache *caches);
