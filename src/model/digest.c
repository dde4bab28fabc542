/* The model's part of the fingerprint. */
#include "model/digest.h"

#include "base/platform.h"
#include "model/merge.h"
#include "model/revision.h"

#include <errno.h>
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
    if (c->delta.n_taps)
        hash_sizes(hasher,
                   (size_t[]){c->delta.n_key_heads, c->delta.is_tiled, c->delta.has_log_rates}, 3);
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
    if (s->n_suppressed)
        hasher_add_field(hasher, s->suppressed, s->n_suppressed * sizeof *s->suppressed);
    const struct pooling *p = &model->pooling;
    if (p->is_stated)
        hash_sizes(hasher, (size_t[]){p->mode, p->keeps_length, p->is_chat, p->begins_reply}, 4);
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

static struct weight_list present_weights(const struct model *model) {
    return model->revision ? revision_weights(model->revision)
                           : (struct weight_list){model->weights, model->n_weights};
}

static void hash_config(const struct model *model, struct hasher *hasher) {
    hash_settings(model, hasher);
    hash_layers(model, hasher);
    struct weight_list list = present_weights(model);
    for (const struct weight *w = list.weights; w < list.weights + list.n_weights; w++) {
        hash_weight(w, hasher);
        if (w->patch)
            hasher_add_field(hasher, &w->patch->digest, sizeof w->patch->digest);
    }
}

static struct digest digest_config(const struct model *model) {
    struct hasher hasher;
    hasher_init(&hasher);
    hash_config(model, &hasher);
    return hasher_finish(&hasher);
}

/* The model's twin has the other's configuration, but for the settings of generation. */
isotile_status digest_compare_designs(const struct model *model, const struct model *other,
                                      bool *is_alike, isotile_error *err) {
    struct model *twin = malloc(sizeof *twin);
    if (!twin)
        return error_no_memory(err);
    *twin = *model;
    twin->config = other->config;
    twin->config.sampling = model->config.sampling;
    twin->config.n_end_tokens = model->config.n_end_tokens;
    memcpy(twin->config.end_tokens, model->config.end_tokens, sizeof twin->config.end_tokens);
    memcpy(twin->frequencies, other->frequencies, sizeof twin->frequencies);
    memcpy(twin->device_frequencies, other->device_frequencies, sizeof twin->device_frequencies);
    *is_alike = memcmp(digest_config(model).bytes, digest_config(twin).bytes, DIGEST_BYTES) == 0;
    free(twin);
    return ISOTILE_OK;
}

typedef isotile_status visit_fn(const struct stored_tensor *stored, struct hasher *hasher,
                                isotile_error *err);

/* Tensor by tensor in our own order, so that sharding does not show. Of the weights that share a
 * tensor, one begins with its first output. */
static isotile_status digest_tensors(struct weight_list list, visit_fn *visit,
                                     struct digest *digest, isotile_error *err) {
    struct hasher hasher;
    hasher_init(&hasher);
    for (const struct weight *w = list.weights; w < list.weights + list.n_weights; w++) {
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

isotile_status digest_content(struct weight_list list, struct digest *content, isotile_error *err) {
    return digest_tensors(list, add_content, content, err);
}

isotile_status digest_add_weight(const struct weight *weight, struct hasher *hasher,
                                 isotile_error *err) {
    hash_weight(weight, hasher);
    for (const struct origin *o = weight->origins; o < weight->origins + weight->n_origins; o++) {
        hasher_add_u64(hasher, o->values ? 1 + o->type : 0);
        if (o->values)
            TRY(add_content(o->values, hasher, err));
        if (o->scales)
            TRY(add_content(o->scales, hasher, err));
    }
    return ISOTILE_OK;
}

static isotile_status refuse_change(const struct stored_tensor *stored,
                                    struct hasher *hasher UNUSED, isotile_error *err UNUSED) {
    return file_has_changed(stored->file) ? ISOTILE_ERR_IO : ISOTILE_OK;
}

static isotile_status add_former_identity(const struct stored_tensor *stored, struct hasher *hasher,
                                          isotile_error *err) {
    const struct file *file = stored->file;
    struct stat info;
    if (fstat(file->fd, &info) != 0)
        return file_error(err, "read", file->path, errno);
    const uint64_t facts[] = {info.st_dev, info.st_ino, file->size_bytes,
                              file->modified_nanoseconds, stored->offset};
    hasher_add(hasher, facts, sizeof facts);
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
                              (uint64_t)STAT_MODIFIED(info).tv_sec,
                              (uint64_t)STAT_MODIFIED(info).tv_nsec,
                              (uint64_t)STAT_CHANGED(info).tv_sec,
                              (uint64_t)STAT_CHANGED(info).tv_nsec,
                              stored->offset,
                              stored->n_bytes};
    hasher_add(hasher, facts, sizeof facts);
    return ISOTILE_OK;
}

/* A name for these very bytes of these very files. */
static bool identify(struct weight_list list, char name[2 * DIGEST_BYTES + 1]) {
    struct digest identity;
    if (digest_tensors(list, add_identity, &identity, NULL) != ISOTILE_OK)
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

static isotile_status digest_files(struct weight_list list, struct digest *content,
                                   isotile_error *err) {
    char name[2 * DIGEST_BYTES + 1], *folder = cache_folder("digests");
    char *path = folder && identify(list, name) ? str_format("%s/%s", folder, name) : NULL;
    isotile_status status = ISOTILE_OK;
    if (!path || !read_cached(path, content)) {
        status = digest_content(list, content, err);
        if (status == ISOTILE_OK && path)
            write_cached(folder, path, content);
    }
    free(path);
    free(folder);
    return status;
}

/* A trainer may save over the files that were loaded. Their content is then that of other weights,
 * and what the files were stands for it. */
isotile_status digest_present_content(const struct model *model, struct digest *content,
                                      isotile_error *err) {
    if (model->revision) {
        *content = revision_content(model->revision);
        return ISOTILE_OK;
    }
    struct weight_list list = present_weights(model);
    isotile_status status = digest_files(list, content, err);
    if (digest_tensors(list, refuse_change, &(struct digest){0}, NULL) == ISOTILE_OK)
        return status;
    return digest_tensors(list, add_former_identity, content, err);
}

isotile_status model_hash(const struct model *model, struct hasher *hasher, isotile_error *err) {
    struct digest content;
    TRY(digest_present_content(model, &content, err));
    hash_config(model, hasher);
    hasher_add(hasher, content.bytes, DIGEST_BYTES);
    return ISOTILE_OK;
}
