/* kv_layout: where keys and values lie in the KV cache's memory.
 * A page holds all layers of KV_PAGE_TOKENS positions in one stretch: layer by layer and head by
 * head, the head's keys and then its values. So the memory touched is that of the pages in use. */
#pragma once

#include "model/decoder.h"

size_t kv_page_bytes(const struct model_config *config, enum dtype type);

struct layer_cache kv_layer_cache(const struct model_config *config, enum dtype type, void *memory,
                                  size_t n_pages, size_t layer);
