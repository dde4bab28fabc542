/* kv_memory: the memory of one model's KV cache, and its tensors for each layer. */
#pragma once

#include "engine/slot_layout.h"
#include "engine/step.h"

struct kv_memory {
    struct kv_layout layout;
    struct layer_cache *caches;
    struct block *block;
    void *on_host;
    void *slots; /* in the host's memory, whatever the device */
};

/* Both take a zeroed struct, which must be freed whether or not they succeed. The first gives no
 * memory, for a graph that is never run. */
isotile_status kv_memory_describe(struct kv_memory *kv, struct kv_layout layout,
                                  isotile_error *err);
isotile_status kv_memory_init(struct kv_memory *kv, struct kv_layout layout,
                              struct allocator *allocator, struct stream *stream,
                              isotile_error *err);
void kv_memory_free(struct kv_memory *kv);

/* Queues the copy of a page to or from the host, where it is as in kv_layout_of_one_page. */
isotile_status kv_memory_move(const struct kv_memory *kv, const struct page_move *move,
                              struct stream *stream, isotile_error *err);
