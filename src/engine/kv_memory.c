#include "engine/kv_memory.h"

#include "base/system.h"

#include <stdlib.h>

isotile_status kv_memory_describe(struct kv_memory *kv, struct kv_layout layout,
                                  isotile_error *err) {
    kv->layout = layout;
    kv->caches = calloc(layout.config->n_layers, sizeof *kv->caches);
    if (!kv->caches)
        return error_no_memory(err);
    kv_layer_caches(&layout, kv->block ? block_data(kv->block) : kv->on_host, kv->caches);
    return ISOTILE_OK;
}

isotile_status kv_memory_init(struct kv_memory *kv, struct kv_layout layout,
                              struct allocator *allocator, struct stream *stream,
                              isotile_error *err) {
    size_t n_bytes = kv_layout_bytes(&layout);
    if (layout.place != KV_ON_HOST)
        TRY(allocator_acquire(allocator, stream, n_bytes, &kv->block, err));
    else if (!(kv->on_host = system_map_pages(n_bytes)))
        return error_no_memory(err);
    return kv_memory_describe(kv, layout, err);
}

void kv_memory_free(struct kv_memory *kv) {
    block_release(kv->block);
    if (kv->on_host)
        system_unmap_pages(kv->on_host, kv_layout_bytes(&kv->layout));
    free(kv->caches);
}
