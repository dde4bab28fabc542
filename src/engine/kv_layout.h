/* kv_layout: where keys and values lie in the KV cache's memory.
 *
 * On the CPU, a page holds all layers of KV_PAGE_TOKENS positions in one stretch: layer by layer
 * and head by head, the head's keys and then its values. So the memory touched is that of the pages
 * in use.
 *
 * Other devices have the layout of their vendors' attention: each layer's keys, and its values, are
 * one array of [pages][tokens][heads][head size]. It has one more page, for rows of padding. */
#pragma once

#include "model/blocks.h"

struct kv_layout {
    const struct model_config *config;
    enum dtype type;
    size_t n_pages;
    enum {
        KV_ON_CPU,
        KV_ON_DEVICE,
        KV_ON_HOST /* as on the CPU, because the device cannot attend to it */
    } place;
};

/* At least what a page takes in any layout. */
size_t kv_page_bytes(const struct model_config *config, enum dtype type);

struct kv_layout kv_layout_for(const struct model_config *config, enum dtype type, size_t n_pages,
                               struct device *device);
size_t kv_layout_bytes(const struct kv_layout *layout);

/* `memory` may be NULL, for a graph that is never run. */
struct layer_cache kv_layer_cache(const struct kv_layout *layout, void *memory, size_t layer);
