/* kv_memory: the memory of one model's KV cache, and its tensors for each layer. */
#pragma once

#include "engine/kv_layout.h"

struct kv_memory {
    struct kv_layout layout;
    struct layer_cache *caches;
    struct block *block;
    void *on_host;
};

/* Both take a zeroed struct, which must be freed whether or not they succeed. The first gives no
 * memory, for a graph that is never run. */
isotile_status kv_memory_describe(struct kv_memory *kv, struct kv_layout layout,
                                  isotile_error *err);
isotile_status kv_memory_init(struct kv_memory *kv, struct kv_layout layout,
                              struct allocator *allocator, struct stream *stream,
                              isotile_error *err);
void kv_memory_free(struct kv_memory *kv);
