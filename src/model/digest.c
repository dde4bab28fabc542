/* The model's part of the fingerprint. */
#include "model/model.h"

#include <stdlib.h>
#include <sys/stat.h>

/* A cache entry is this line and the digest's bytes. Any other content is a miss. */
static const char cache_header[] = "isotile weights digest 1\n";
enum {
    HEADER_BYTES = sizeof cache_header - 1
};

static void hash_floats(struct hasher *hasher, const double *values, size_t n) {
    for (size_t i = 0; i < n; i++)
        hasher_add_u64(hasher, f32_bits((float)values[i]));
}

static void hash_config(const struct model *model, struct hasher *hasher) {
    const struct model_config *c = &model->config;
    const struct sampling_defaults *s = &c->sampling;
    const size_t sizes[] = {c->arch->is_gpt2, c->n_layers,   c->n_heads, c->n_kv_heads,
                            c->head_size,     c->activation, s->top_k};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        hasher_add_u64(hasher, sizes[i]);
    const double numbers[] = {
        c->epsilon, c->rope.attention_factor, s->temperature,      s->top_p,
        s->min_p,   s->repetition_penalty,    s->presence_penalty, s->frequency_penalty};
    hash_floats(hasher, numbers, COUNT_OF(numbers));
    hasher_add_field(hasher, model->frequencies,
                     model->device_frequencies.shape[1] * sizeof(float));
    hasher_add_field(hasher, c->end_tokens, c->n_end_tokens * sizeof *c->end_tokens);
    for (size_t i = 0; i < c->n_layers; i++) {
        hasher_add_u64(hasher, c->layers[i].window);
        hasher_add_u64(hasher, c->layers[i].has_rope);
        hasher_add_u64(hasher, f32_bits(c->layers[i].attention_scale));
        for (size_t role = 0; role < ROLE_COUNT; role++) {
            const struct weight_pair *pair = &model->roles[i][role];
            hasher_add_u64(hasher,
                           pair->weight ? (uint64_t)(pair->weight - model->weights) + 1 : 0);
            hasher_add_u64(hasher, pair->bias != NULL);
        }
    }
    for (const struct weight *w = model->weights; w < model->weights + model->n_weights; w++) {
        const char *types[] = {dtype_name(w->stored->type), dtype_name(w->tensor.type)};
        for (size_t i = 0; i < COUNT_OF(types); i++)
            hasher_add_field(hasher, types[i], strlen(types[i]));
        const size_t facts[] = {w->tensor.shape[0], w->tensor.shape[1], w->is_transposed,
                                w->paired_head};
        for (size_t i = 0; i < COUNT_OF(facts); i++)
            hasher_add_u64(hasher, facts[i]);
    }
}

/* Tensor by tensor in our own order, so that sharding does not show. */
static isotile_status digest_content(const struct model *model, struct digest *digest,
                                     isotile_error *err) {
    struct hasher hasher;
    hasher_init(&hasher);
    char chunk[1 << 16];
    for (const struct weight *w = model->weights; w < model->weights + model->n_weights; w++) {
        const struct stored_tensor *stored = w->stored;
        for (uint64_t at = 0; w->first_output == 0 && at < stored->n_bytes; at += sizeof chunk) {
            size_t n_bytes = min_size(sizeof chunk, stored->n_bytes - at);
            TRY(file_read_at(stored->file, stored->offset + at, chunk, n_bytes, err));
            hasher_add(&hasher, chunk, n_bytes);
        }
    }
    *digest = hasher_finish(&hasher);
    return ISOTILE_OK;
}

/* A name for these very bytes of these very files. The change time catches edits in place. */
static bool identify(const struct model *model, char name[2 * DIGEST_BYTES + 1]) {
    struct hasher hasher;
    hasher_init(&hasher);
    for (const struct weight *w = model->weights; w < model->weights + model->n_weights; w++) {
        struct stat info;
        if (fstat(w->stored->file->fd, &info) != 0)
            return false;
        const uint64_t facts[] = {info.st_dev,
                                  info.st_ino,
                                  (uint64_t)info.st_size,
                                  (uint64_t)info.st_mtim.tv_sec,
                                  (uint64_t)info.st_mtim.tv_nsec,
                                  (uint64_t)info.st_ctim.tv_sec,
                                  (uint64_t)info.st_ctim.tv_nsec,
                                  w->stored->offset,
                                  w->stored->n_bytes};
        hasher_add(&hasher, facts, sizeof facts);
    }
    hex_encode(hasher_finish(&hasher).bytes, DIGEST_BYTES, name);
    return true;
}

static bool read_cached(const char *path, struct digest *digest) {
    struct buf entry = {0};
    bool is_valid = file_read_all(path, &entry, NULL) == ISOTILE_OK &&
                    entry.size == HEADER_BYTES + DIGEST_BYTES &&
                    str_starts_with(entry.data, cache_header);
    if (is_valid)
        memcpy(digest->bytes, entry.data + HEADER_BYTES, DIGEST_BYTES);
    buf_free(&entry);
    return is_valid;
}

/* Failing to cache costs only time. */
static void write_cached(const char *folder, const char *path, const struct digest *digest) {
    char entry[HEADER_BYTES + DIGEST_BYTES];
    memcpy(entry, cache_header, HEADER_BYTES);
    memcpy(entry + HEADER_BYTES, digest->bytes, DIGEST_BYTES);
    if (folder_create(folder, NULL) == ISOTILE_OK)
        file_write_atomic(path, entry, sizeof entry, NULL);
}

isotile_status model_hash(const struct model *model, struct hasher *hasher, isotile_error *err) {
    char name[2 * DIGEST_BYTES + 1], *folder = cache_folder("digests");
    char *path = folder && identify(model, name) ? str_format("%s/%s", folder, name) : NULL;
    struct digest content;
    isotile_status status = ISOTILE_OK;
    if (!path || !read_cached(path, &content)) {
        status = digest_content(model, &content, err);
        if (status == ISOTILE_OK && path)
            write_cached(folder, path, &content);
    }
    free(path);
    free(folder);
    if (status == ISOTILE_OK) {
        hash_config(model, hasher);
        hasher_add(hasher, content.bytes, DIGEST_BYTES);
    }
    return status;
}
