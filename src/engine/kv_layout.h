/* kv_layout: where the layers' state lies in the KV cache's memory. There are two regions: window
 * pages, with the recent state of the windowed layers, and ordinary pages, with all else.
 *
 * On the CPU and CUDA, a page holds its part of all layers for KV_PAGE_TOKENS positions in one
 * stretch: layer by layer and head by head, the head's keys and then its values. So the memory
 * touched is that of the pages in use.
 *
 * Ascend has the layout of its vendor's attention: each layer's keys, and its values, are
 * one array of [pages][tokens][heads][head size]. It has one more page, for rows of padding. */
#pragma once

#include "model/blocks.h"

enum kv_region {
    KV_LASTING,
    KV_WINDOW,
    N_KV_REGIONS
};

struct kv_shape {
    enum dtype type;       /* F32, F16 or Q8_0 */
    size_t window_context; /* layers with a shorter window are windowed; so with 0, none is */
    size_t n_pages[N_KV_REGIONS];
    size_t n_slots, n_tentative; /* of recurrent state (slot_layout.h); the rows of a slot's log */
};

struct kv_layout {
    const struct model_config *config;
    struct kv_shape shape;
    enum {
        KV_BY_PAGE,
        KV_BY_LAYER,
        KV_ON_HOST /* by page, because the device cannot attend to it */
    } place;
};

/* At least what a page takes in any layout. It is 0 only for window pages that are not needed. */
size_t kv_page_bytes(const struct model_config *config, const struct kv_shape *shape,
                     enum kv_region region);

struct kv_layout kv_layout_for(const struct model_config *config, struct kv_shape shape,
                               struct device *device);
size_t kv_layout_bytes(const struct kv_layout *layout);
size_t kv_region_offset(const struct kv_layout *layout, enum kv_region region);

/* With one page in each region, whose parts then lie in one stretch on any device. */
struct kv_layout kv_layout_of_one_page(struct kv_layout layout);

/* Gives the tensors of each layer. `memory` may be NULL, for a graph that is never run. */
void kv_layer_caches(const struct kv_layout *layout, void *memory, struct layer_cache *caches);
