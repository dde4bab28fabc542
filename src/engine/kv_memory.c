#include "engine/kv_memory.h"

#include "base/system.h"

#include <stdlib.h>

static size_t slot_memory_bytes(const struct kv_layout *layout) {
    return layout->shape.n_slots * slot_all_bytes(layout->config, &layout->shape);
}

isotile_status kv_memory_describe(struct kv_memory *kv, struct kv_layout layout,
                                  isotile_error *err) {
    kv->layout = layout;
    kv->caches = calloc(layout.config->n_layers, sizeof *kv->caches);
    if (!kv->caches)
        return error_no_memory(err);
    kv_layer_caches(&layout, kv->block ? block_data(kv->block) : kv->on_host, kv->caches);
    slot_layer_caches(layout.config, &layout.shape, kv->slots, kv->caches);
    return ISOTILE_OK;
}

isotile_status kv_memory_init(struct kv_memory *kv, struct kv_layout layout,
                              struct allocator *allocator, struct stream *stream,
                              isotile_error *err) {
    size_t n_bytes = kv_layout_bytes(&layout);
    kv->layout = layout;
    if (layout.shape.n_slots && !(kv->slots = system_map_pages(slot_memory_bytes(&layout))))
        return error_no_memory(err);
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
    if (kv->slots)
        system_unmap_pages(kv->slots, slot_memory_bytes(&kv->layout));
    free(kv->caches);
}

static isotile_status move_part(const struct page_move *move, void *own, size_t offset,
                                size_t n_bytes, struct stream *stream, isotile_error *err) {
    char *other = (char *)move->bytes + offset;
    return move->is_export ? stream_copy(stream, other, own, n_bytes, COPY_TO_HOST, err)
                           : stream_copy(stream, own, other, n_bytes, COPY_TO_DEVICE, err);
}

static isotile_status move_by_layers(const struct kv_memory *kv, const struct page_move *move,
                                     struct stream *stream, isotile_error *err) {
    for (size_t i = 0, offset = 0; i < 2 * kv->layout.config->n_layers; i++) {
        const struct layer_cache *cache = &kv->caches[i / 2];
        const struct tensor *part = i % 2 ? &cache->values : &cache->keys;
        size_t n_bytes = dtype_row_bytes(part->type, part->stride[0]);
        if (!tensor_exists(part) || cache->is_windowed != (move->kind == PAGE_WINDOW))
            continue;
        TRY(move_part(move, (char *)part->data + (size_t)move->page * n_bytes, offset, n_bytes,
                      stream, err));
        offset += n_bytes;
    }
    return ISOTILE_OK;
}

static isotile_status move_on_host(const struct page_move *move, void *own, struct stream *stream,
                                   isotile_error *err) {
    TRY(stream_synchronize(stream, err));
    memcpy(move->is_export ? move->bytes : own, move->is_export ? own : move->bytes, move->n_bytes);
    return ISOTILE_OK;
}

isotile_status kv_memory_move(const struct kv_memory *kv, const struct page_move *move,
                              struct stream *stream, isotile_error *err) {
    if (move->kind == PAGE_STATE) {
        size_t offset = (size_t)move->page * slot_all_bytes(kv->layout.config, &kv->layout.shape);
        return move_on_host(move, (char *)kv->slots + offset, stream, err);
    }
    if (kv->layout.place == KV_BY_LAYER)
        return move_by_layers(kv, move, stream, err);
    char *own = (char *)(kv->block ? block_data(kv->block) : kv->on_host) +
                kv_region_offset(&kv->layout, move->kind == PAGE_WINDOW ? KV_WINDOW : KV_LASTING) +
                (size_t)move->page * move->n_bytes;
    return kv->block ? move_part(move, own, 0, move->n_bytes, stream, err)
                     : move_on_host(move, own, stream, err);
}
