#include "engine/kv_layout.h"

#include "ops/attention.h"

static size_t padded_head(const struct model_config *config) {
    return round_up(config->head_size, KV_ROW_ALIGNMENT);
}

static size_t head_elements(const struct model_config *config) {
    return KV_PAGE_TOKENS * (config->head_size + padded_head(config));
}

/* An odd number of heads keeps one head's pages from all falling into the same cache sets. */
static size_t page_elements(const struct model_config *config) {
    return (config->n_layers * config->n_kv_heads | 1) * head_elements(config);
}

size_t kv_page_bytes(const struct model_config *config, enum dtype type) {
    return dtype_row_bytes(type, page_elements(config));
}

struct kv_layout kv_layout_for(const struct model_config *config, enum dtype type, size_t n_pages,
                               struct device *device) {
    struct kv_layout layout = {config, type, n_pages, device->host ? KV_ON_DEVICE : KV_ON_CPU};
    struct op attention = {OP_ATTENTION, .in[KV_KEYS] = kv_layer_cache(&layout, NULL, 0).keys};
    layout.place = device_can_run(device, &attention) ? layout.place : KV_ON_HOST;
    return layout;
}

size_t kv_layout_bytes(const struct kv_layout *layout) {
    return (layout->n_pages + (layout->place == KV_ON_DEVICE)) *
           kv_page_bytes(layout->config, layout->type);
}

static void *element_at(void *memory, enum dtype type, size_t index) {
    return memory ? (char *)memory + dtype_row_bytes(type, index) : NULL;
}

struct layer_cache kv_layer_cache(const struct kv_layout *layout, void *memory, size_t layer) {
    const struct model_config *config = layout->config;
    size_t n_heads = config->n_kv_heads, size = config->head_size, n_pages = layout->n_pages;
    size_t page = page_elements(config), head = head_elements(config), token = padded_head(config);
    size_t keys = layer * n_heads * head, values = keys + KV_PAGE_TOKENS * size;
    size_t key_strides[] = {KV_PAGE_TOKENS, 1};
    if (layout->place == KV_ON_DEVICE) {
        n_pages++;
        head = size;
        key_strides[0] = 1;
        key_strides[1] = token = n_heads * size;
        page = KV_PAGE_TOKENS * token;
        keys = 2 * layer * n_pages * page;
        values = keys + n_pages * page;
    }
    enum dtype type = layout->type;
    bool is_on_host = layout->place == KV_ON_HOST;
    return (struct layer_cache){{element_at(memory, type, keys),
                                 type,
                                 4,
                                 is_on_host,
                                 {n_pages, n_heads, size, KV_PAGE_TOKENS},
                                 {page, head, key_strides[0], key_strides[1]}},
                                {element_at(memory, type, values),
                                 type,
                                 4,
                                 is_on_host,
                                 {n_pages, n_heads, KV_PAGE_TOKENS, size},
                                 {page, head, token, 1}}};
}
