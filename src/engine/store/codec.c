#include "engine/store/codec.h"

#include "ops/attention.h"

#include <stdlib.h>

enum {
    MOST_FIELDS_PER_LAYER = 4 + N_RECORD_ROLES
};

/* An array of [tokens or slots][heads][elements], which the payload has without gaps. */
struct codec_field {
    size_t offset, element_bytes;
    size_t shape[3], stride[3]; /* in bytes */
    size_t rate;                /* positions for each slot */
};

/* One page of each region, and the region in question. */
struct sample_page {
    const char *start;
    size_t n_bytes;
};

static bool lies_in(struct sample_page page, const struct tensor *tensor) {
    return tensor->data && (size_t)((const char *)tensor->data - page.start) < page.n_bytes;
}

static void add_field(struct codec *codec, struct codec_field field) {
    codec->fields[codec->n_fields++] = field;
    codec->payload_bytes += field.shape[0] * field.shape[1] * field.shape[2] * field.element_bytes;
}

static void add_heads(struct codec *codec, struct sample_page page, const struct tensor *cache,
                      size_t token_dim, size_t element_dim) {
    if (!lies_in(page, cache))
        return;
    size_t offset = (size_t)((const char *)cache->data - page.start);
    size_t unit = dtype_row_bytes(cache->type, 1), head_bytes = cache->stride[1] * unit;
    add_field(codec,
              (struct codec_field){
                  offset,
                  unit,
                  {KV_PAGE_TOKENS, cache->shape[1], cache->shape[element_dim]},
                  {cache->stride[token_dim] * unit, head_bytes, cache->stride[element_dim] * unit},
                  1});
    if (cache->type == DTYPE_I8)
        add_field(codec, (struct codec_field){offset + cache->shape[2] * cache->stride[2],
                                              sizeof(float),
                                              {KV_PAGE_TOKENS, cache->shape[1], 1},
                                              {sizeof(float), head_bytes, sizeof(float)},
                                              1});
}

static void add_layer(struct codec *codec, struct sample_page page,
                      const struct model_config *config, size_t layer,
                      const struct layer_cache *cache) {
    add_heads(codec, page, &cache->keys, 3, 2);
    add_heads(codec, page, &cache->values, 2, 3);
    for (enum record_role role = 0; role < N_RECORD_ROLES; role++) {
        const struct tensor *records = &cache->records[role];
        if (lies_in(page, records))
            add_field(codec, (struct codec_field){(size_t)((char *)records->data - page.start),
                                                  1,
                                                  {records->shape[1], 1, records->stride[1]},
                                                  {records->stride[1], 0, 1},
                                                  state_records(config, layer, role).rate});
    }
}

isotile_status codec_init(struct codec *codec, struct kv_layout layout, enum kv_region region,
                          isotile_error *err) {
    const struct model_config *config = layout.config;
    layout = kv_layout_of_one_page(layout);
    codec->page_bytes = kv_page_bytes(config, &layout.shape, region);
    codec->fields = calloc(config->n_layers * MOST_FIELDS_PER_LAYER, sizeof *codec->fields);
    struct layer_cache *caches = calloc(config->n_layers, sizeof *caches);
    char *memory = malloc(kv_layout_bytes(&layout));
    bool has_memory = codec->fields && caches && memory;
    if (has_memory) {
        struct sample_page page = {memory + kv_region_offset(&layout, region), codec->page_bytes};
        kv_layer_caches(&layout, memory, caches);
        for (size_t layer = 0; layer < config->n_layers; layer++)
            add_layer(codec, page, config, layer, &caches[layer]);
    }
    free(caches);
    free(memory);
    return has_memory ? ISOTILE_OK : error_no_memory(err);
}

isotile_status codec_init_plain(struct codec *codec, size_t n_bytes, isotile_error *err) {
    codec->page_bytes = n_bytes;
    if (!(codec->fields = calloc(1, sizeof *codec->fields)))
        return error_no_memory(err);
    add_field(codec, (struct codec_field){0, 1, {1, 1, n_bytes}, {0, 0, 1}, 1});
    return ISOTILE_OK;
}

void codec_free(struct codec *codec) {
    free(codec->fields);
}

ALWAYS_INLINE void copy_each(char *to, size_t to_step, const char *from, size_t from_step, size_t n,
                             size_t n_bytes) {
    for (size_t i = 0; i < n; i++)
        memcpy(to + i * to_step, from + i * from_step, n_bytes);
}

static void copy_run(char *to, size_t to_step, const char *from, size_t from_step,
                     const struct codec_field *field) {
    size_t n = field->shape[2];
    if (to_step == from_step)
        memcpy(to, from, n * field->element_bytes);
    else if (field->element_bytes == 1)
        copy_each(to, to_step, from, from_step, n, 1);
    else if (field->element_bytes == 2)
        copy_each(to, to_step, from, from_step, n, 2);
    else
        copy_each(to, to_step, from, from_step, n, 4);
}

/* A slot in which no group ends holds whatever the page had before. */
static bool is_written(const struct codec_field *field, size_t block, size_t slot) {
    size_t first = block * KV_PAGE_TOKENS + slot * field->rate;
    size_t end = min_size(first + field->rate, (block + 1) * KV_PAGE_TOKENS);
    return end / field->rate > first / field->rate;
}

void codec_encode(const struct codec *codec, size_t block, const void *page, void *payload) {
    char *to = payload;
    for (const struct codec_field *f = codec->fields; f < codec->fields + codec->n_fields; f++) {
        size_t run_bytes = f->shape[2] * f->element_bytes;
        for (size_t slot = 0; slot < f->shape[0]; slot++) {
            const char *from = (const char *)page + f->offset + slot * f->stride[0];
            bool has_content = is_written(f, block, slot);
            for (size_t head = 0; head < f->shape[1]; head++, to += run_bytes) {
                if (has_content)
                    copy_run(to, f->element_bytes, from + head * f->stride[1], f->stride[2], f);
                else
                    memset(to, 0, run_bytes);
            }
        }
    }
}

void codec_decode(const struct codec *codec, const void *payload, void *page) {
    const char *from = payload;
    for (const struct codec_field *f = codec->fields; f < codec->fields + codec->n_fields; f++) {
        size_t run_bytes = f->shape[2] * f->element_bytes;
        for (size_t slot = 0; slot < f->shape[0]; slot++) {
            char *to = (char *)page + f->offset + slot * f->stride[0];
            for (size_t head = 0; head < f->shape[1]; head++, from += run_bytes)
                copy_run(to + head * f->stride[1], f->stride[2], from, f->element_bytes, f);
        }
    }
}
