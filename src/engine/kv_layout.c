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

struct layer_cache kv_layer_cache(const struct model_config *config, enum dtype type, void *memory,
                                  size_t n_pages, size_t layer) {
    size_t n_heads = config->n_kv_heads, size = config->head_size;
    size_t page = page_elements(config), head = head_elements(config);
    char *keys = (char *)memory + dtype_row_bytes(type, layer * n_heads * head);
    char *values = keys + dtype_row_bytes(type, KV_PAGE_TOKENS * size);
    return (struct layer_cache){
        {keys, type, 4, {n_pages, n_heads, size, KV_PAGE_TOKENS}, {page, head, KV_PAGE_TOKENS, 1}},
        {values,
         type,
         4,
         {n_pages, n_heads, KV_PAGE_TOKENS, size},
         {page, head, padded_head(config), 1}}};
}
