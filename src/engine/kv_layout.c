#include "engine/kv_layout.h"

#include "ops/attention.h"

/* Hands out the parts of the two regions. */
struct cursor {
    const struct kv_layout *layout;
    char *regions[N_KV_REGIONS]; /* may be NULL */
    size_t page_bytes[N_KV_REGIONS];
    size_t used[N_KV_REGIONS];  /* of a page */
    size_t units[N_KV_REGIONS]; /* the keys and values of its last head, if it has one */
};

static enum dtype head_type(const struct kv_shape *shape) {
    return shape->type == DTYPE_Q8_0 ? DTYPE_I8 : shape->type;
}

/* Of one head in one page: its keys, or with a padded size its values. */
static size_t head_bytes(const struct kv_shape *shape, size_t size) {
    return KV_PAGE_TOKENS * (dtype_row_bytes(head_type(shape), size) +
                             (shape->type == DTYPE_Q8_0 ? sizeof(float) : 0));
}

static size_t n_pages_in(const struct kv_layout *layout, enum kv_region region) {
    return layout->shape.n_pages[region] + (layout->place == KV_BY_LAYER);
}

static struct tensor take(struct cursor *cursor, enum kv_region region, size_t n_bytes,
                          struct tensor tensor) {
    const struct kv_layout *layout = cursor->layout;
    size_t n_pages = n_pages_in(layout, region);
    size_t offset = cursor->used[region] * (layout->place == KV_BY_LAYER ? n_pages : 1);
    cursor->used[region] += n_bytes;
    tensor.data = cursor->regions[region] ? cursor->regions[region] + offset : NULL;
    tensor.is_on_host = layout->place == KV_ON_HOST;
    tensor.shape[0] = n_pages;
    return tensor;
}

static void take_heads(struct cursor *cursor, const struct layer_config *layer,
                       struct layer_cache *cache) {
    enum kv_region region = cache->is_windowed ? KV_WINDOW : KV_LASTING;
    const struct kv_layout *layout = cursor->layout;
    enum dtype type = head_type(&layout->shape);
    size_t n_heads = layer->n_kv_heads, size = layer->head_size;
    size_t element = dtype_row_bytes(type, 1), token = round_up(size, KV_ROW_ALIGNMENT);
    size_t key_bytes = head_bytes(&layout->shape, size);
    size_t all_bytes = n_heads * (key_bytes + head_bytes(&layout->shape, token));
    size_t page = cursor->page_bytes[region] / element, head = all_bytes / n_heads / element;
    size_t key_strides[] = {KV_PAGE_TOKENS, 1};
    cursor->units[region] = all_bytes / n_heads;
    if (layout->place == KV_BY_LAYER) {
        head = size;
        key_strides[0] = 1;
        key_strides[1] = token = n_heads * size;
        page = KV_PAGE_TOKENS * token;
        key_bytes *= n_heads;
    }
    cache->keys = take(cursor, region, key_bytes,
                       (struct tensor){.type = type,
                                       .n_dims = 4,
                                       .shape = {0, n_heads, size, KV_PAGE_TOKENS},
                                       .stride = {page, head, key_strides[0], key_strides[1]}});
    cache->values = take(cursor, region, all_bytes - key_bytes,
                         (struct tensor){.type = type,
                                         .n_dims = 4,
                                         .shape = {0, n_heads, KV_PAGE_TOKENS, size},
                                         .stride = {page, head, token, 1}});
}

static struct layer_cache take_layer(struct cursor *cursor, size_t layer) {
    const struct model_config *config = cursor->layout->config;
    const struct kv_shape *shape = &cursor->layout->shape;
    struct layer_cache cache = {.is_windowed =
                                    state_is_windowed(config, layer, shape->window_context)};
    if (config->arch->attention == ATTENTION_HEADS && !config->layers[layer].kv_distance &&
        !config->layers[layer].is_recurrent)
        take_heads(cursor, &config->layers[layer], &cache);
    for (enum record_role role = 0; role < N_RECORD_ROLES; role++) {
        struct record_spec spec = state_records(config, layer, role);
        if (spec.size == 0)
            continue;
        enum kv_region region = cache.is_windowed && spec.is_recent ? KV_WINDOW : KV_LASTING;
        enum dtype type = spec.is_exact ? DTYPE_F32 : shape->type;
        size_t n_slots = div_up(KV_PAGE_TOKENS, spec.rate),
               n_bytes = dtype_row_bytes(type, spec.size);
        cache.records[role] =
            take(cursor, region, round_up(n_slots * n_bytes, CACHE_LINE),
                 (struct tensor){.type = type,
                                 .n_dims = 3,
                                 .shape = {0, n_slots, spec.size},
                                 .stride = {cursor->page_bytes[region], n_bytes}});
    }
    return cache;
}

/* An odd number of heads keeps one head's pages from all falling into the same cache sets. */
size_t kv_page_bytes(const struct model_config *config, const struct kv_shape *shape,
                     enum kv_region region) {
    struct cursor cursor = {&(struct kv_layout){config, *shape}};
    for (size_t layer = 0; layer < config->n_layers; layer++)
        take_layer(&cursor, layer);
    size_t n_bytes = cursor.used[region], unit = max_size(CACHE_LINE, cursor.units[region]);
    return n_bytes == 0 && region == KV_WINDOW ? 0 : (div_up(n_bytes, unit) | 1) * unit;
}

struct kv_layout kv_layout_for(const struct model_config *config, struct kv_shape shape,
                               struct device *device) {
    struct kv_layout layout = {config, shape, device->has_vendor_cache ? KV_BY_LAYER : KV_BY_PAGE};
    struct op attention = {config->arch->attention == ATTENTION_HEADS ? OP_ATTENTION
                                                                      : OP_LATENT_ATTENTION};
    if (config->arch->has_sinks)
        attention.in[KV_SINKS] = tensor_matrix(NULL, DTYPE_F32, 1, config->n_heads);
    for (size_t layer = 0; layer < config->n_layers; layer++) {
        attention.in[KV_KEYS] = take_layer(&(struct cursor){&layout}, layer).keys;
        bool has_cache = attention.kind != OP_ATTENTION || tensor_exists(&attention.in[KV_KEYS]);
        if (has_cache && !device_can_run(device, &attention))
            layout.place = KV_ON_HOST;
    }
    return layout;
}

static size_t region_bytes(const struct kv_layout *layout, enum kv_region region) {
    return round_up(n_pages_in(layout, region) *
                        kv_page_bytes(layout->config, &layout->shape, region),
                    ALLOCATOR_ALIGNMENT);
}

size_t kv_layout_bytes(const struct kv_layout *layout) {
    return region_bytes(layout, KV_LASTING) + region_bytes(layout, KV_WINDOW);
}

size_t kv_region_offset(const struct kv_layout *layout, enum kv_region region) {
    return region == KV_WINDOW ? region_bytes(layout, KV_LASTING) : 0;
}

struct kv_layout kv_layout_of_one_page(struct kv_layout layout) {
    for (enum kv_region region = 0; region < N_KV_REGIONS; region++)
        layout.shape.n_pages[region] = layout.place != KV_BY_LAYER;
    return layout;
}

void kv_layer_caches(const struct kv_layout *layout, void *memory, struct layer_cache *caches) {
    struct cursor cursor = {
        layout, {memory, memory ? (char *)memory + region_bytes(layout, KV_LASTING) : NULL}};
    for (enum kv_region region = 0; region < N_KV_REGIONS; region++)
        cursor.page_bytes[region] = kv_page_bytes(layout->config, &layout->shape, region);
    for (size_t layer = 0; layer < layout->config->n_layers; layer++)
        caches[layer] = take_layer(&cursor, layer);
}
