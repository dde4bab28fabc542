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

static void hash_sizes(struct hasher *hasher, const size_t *sizes, size_t n) {
    for (size_t i = 0; i < n; i++)
        hasher_add_u64(hasher, sizes[i]);
}

static void hash_settings(const struct model *model, struct hasher *hasher) {
    const struct model_config *c = &model->config;
    const struct sampling_defaults *s = &c->sampling;
    const struct route_params *route = &c->experts.route;
    const size_t sizes[] = {c->arch->is_gpt2,
                            c->n_layers,
                            c->n_heads,
                            c->n_kv_heads,
                            c->head_size,
                            c->activation,
                            s->top_k,
                            c->experts.n_chosen,
                            route->scoring,
                            route->n_groups,
                            route->n_kept_groups,
                            route->normalises,
                            c->indexer.n_chosen,
                            c->streams.n_rounds};
    hash_sizes(hasher, sizes, COUNT_OF(sizes));
    const double numbers[] = {c->epsilon,
                              s->temperature,
                              s->top_p,
                              s->min_p,
                              s->repetition_penalty,
                              s->presence_penalty,
                              s->frequency_penalty,
                              c->gate.limit,
                              c->gate.slope,
                              c->logit_cap,
                              c->experts.scale,
                              c->streams.epsilon};
    hash_floats(hasher, numbers, COUNT_OF(numbers));
    for (size_t rope = 0; rope < N_ROPES; rope++) {
        hash_floats(hasher, &c->ropes[rope].attention_factor, 1);
        hasher_add_field(hasher, model->frequencies[rope],
                         model->device_frequencies[rope].shape[1] * sizeof(float));
    }
    hasher_add_field(hasher, c->end_tokens, c->n_end_tokens * sizeof *c->end_tokens);
}

static void hash_layers(const struct model *model, struct hasher *hasher) {
    for (size_t i = 0; i < model->config.n_layers; i++) {
        const struct layer_config *layer = &model->config.layers[i];
        const size_t facts[] = {layer->window, layer->has_rope, layer->rope, layer->pool_rate,
                                f32_bits(layer->attention_scale)};
        hash_sizes(hasher, facts, COUNT_OF(facts));
        for (size_t role = 0; role < ROLE_COUNT; role++) {
            const struct weight_pair *pair = &model->roles[i][role];
            if (pair->weight)
                hash_sizes(hasher,
                           (size_t[]){role, (size_t)(pair->weight - model->weights), !!pair->bias},
                           3);
        }
    }
}

/* Neither the layout of scales nor the experts that this rank holds change a bit. */
static void hash_weight(const struct weight *w, struct hasher *hasher) {
    const struct origin *origin = w->origins;
    const char *types[] = {
        dtype_name(origin->type),
        dtype_name(w->tensor.type == DTYPE_FP8_SEPARATE ? DTYPE_FP8 : w->tensor.type)};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        hasher_add_field(hasher, types[i], strlen(types[i]));
    const size_t facts[] = {w->tensor.shape[0], w->tensor.shape[1], w->n_members,
                            w->is_transposed,   w->map.is_paired,   w->adds_one,
                            origin->coding,     origin->block[0],   origin->block[1]};
    hash_sizes(hasher, facts, COUNT_OF(facts));
}

static void hash_config(const struct model *model, struct hasher *hasher) {
    hash_settings(model, hasher);
    hash_layers(model, hasher);
    for (size_t i = 0; i < model->n_weights; i++)
        hash_weight(&model->weights[i], hasher);
}

typedef isotile_status visit_fn(const struct stored_tensor *stored, struct hasher *hasher,
                                isotile_error *err);

/* Tensor by tensor in our own order, so that sharding does not show. Of the weights that share a
 * tensor, one begins with its first output. */
static isotile_status digest_tensors(const struct model *model, visit_fn *visit,
                                     struct digest *digest, isotile_error *err) {
    struct hasher hasher;
    hasher_init(&hasher);
    for (const struct weight *w = model->weights; w < model->weights + model->n_weights; w++) {
        for (size_t i = 0; w->map.first == 0 && i < w->n_origins; i++) {
            TRY(visit(w->origins[i].values, &hasher, err));
            if (w->origins[i].scales)
                TRY(visit(w->origins[i].scales, &hasher, err));
        }
    }
    *digest = hasher_finish(&hasher);
    return ISOTILE_OK;
}

static isotile_status add_content(const struct stored_tensor *stored, struct hasher *hasher,
                                  isotile_error *err) {
    char chunk[1 << 16];
    for (uint64_t at = 0; at < stored->n_bytes; at += sizeof chunk) {
        size_t n_bytes = min_size(sizeof chunk, stored->n_bytes - at);
        TRY(file_read_at(stored->file, stored->offset + at, chunk, n_bytes, err));
        hasher_add(hasher, chunk, n_bytes);
    }
    return ISOTILE_OK;
}

/* The change time catches edits in place. */
static isotile_status add_identity(const struct stored_tensor *stored, struct hasher *hasher,
                                   isotile_error *err UNUSED) {
    struct stat info;
    if (fstat(stored->file->fd, &info) != 0)
        return ISOTILE_ERR_IO;
    const uint64_t facts[] = {info.st_dev,
                              info.st_ino,
                              (uint64_t)info.st_size,
                              (uint64_t)info.st_mtim.tv_sec,
                              (uint64_t)info.st_mtim.tv_nsec,
                              (uint64_t)info.st_ctim.tv_sec,
                              (uint64_t)info.st_ctim.tv_nsec,
                              stored->offset,
                              stored->n_bytes};
    hasher_add(hasher, facts, sizeof facts);
    return ISOTILE_OK;
}

/* A name for these very bytes of these very files. */
static bool identify(const struct model *model, char name[2 * DIGEST_BYTES + 1]) {
    struct digest identity;
    if (digest_tensors(model, add_identity, &identity, NULL) != ISOTILE_OK)
        return false;
    hex_encode(identity.bytes, DIGEST_BYTES, name);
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
        status = digest_tensors(model, add_content, &content, err);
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
