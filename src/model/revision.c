#include "model/revision.h"

#include "model/digest.h"
#include "model/merge.h"
#include "model/part.h"
#include "ops/convert.h"

#include <stdlib.h>

struct revision {
    struct arena arena;
    struct weight *weights; /* an origin that was only lent has no values once it is written */
    size_t n_weights;
    struct digest content;
    struct part_of_model whole; /* the latest whole model, whose files stay open */
    bool is_torn;               /* its writing failed */

    /* Until it is written. */
    struct part_of_model lent;
    struct adapter *adapter;
    struct weight *writes; /* for each weight, what is to be read; without origins if nothing */
};

static const char *name_of(const struct model *model, size_t index) {
    return model->weights[index].origins->values->name;
}

static void *copy(struct revision *revision, const void *bytes, size_t n_bytes) {
    void *own = arena_alloc(&revision->arena, n_bytes);
    return own ? memcpy(own, bytes, n_bytes) : NULL;
}

static bool copy_origins(struct revision *revision, struct weight *weight) {
    weight->origins = copy(revision, weight->origins, weight->n_origins * sizeof *weight->origins);
    return weight->origins != NULL;
}

/* A patch that has been merged is needed only for its digest. */
static bool copy_patch(struct revision *revision, struct weight *weight,
                       const struct patch *patch) {
    weight->patch =
        patch ? copy(revision, &(struct patch){.digest = patch->digest}, sizeof *patch) : NULL;
    return weight->patch || !patch;
}

static bool is_readable(const struct origin *origin) {
    return origin->values && !file_has_changed(origin->values->file) &&
           !(origin->scales && file_has_changed(origin->scales->file));
}

static bool is_complete(const struct weight *weight) {
    for (size_t i = 0; i < weight->n_origins; i++)
        if (!weight->origins[i].values)
            return false;
    return true;
}

static isotile_status copy_present(struct revision *revision, const struct model *model,
                                   isotile_error *err) {
    size_t n = revision->n_weights = model->n_weights;
    revision->weights = copy(revision, model->revision ? model->revision->weights : model->weights,
                             n * sizeof *model->weights);
    revision->writes = arena_array(&revision->arena, n, sizeof *revision->writes);
    bool has_room = revision->weights && revision->writes;
    for (struct weight *w = revision->weights; has_room && w < revision->weights + n; w++)
        has_room = copy_origins(revision, w) && copy_patch(revision, w, w->patch);
    return has_room ? ISOTILE_OK : error_no_memory(err);
}

/* ---- New tensors ---- */

static isotile_status check_origin(const struct weight *given, const struct origin *origin,
                                   enum dtype type, isotile_error *err) {
    const struct stored_tensor *stored = origin->values;
    if (given->is_matrix && !convert_can_encode(type) &&
        (origin->type != type || given->is_transposed))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "%s: the tensor %s would have to become %s, which can only be read; start "
                         "the engine with --weights",
                         stored->file->path, stored->name, dtype_name(type));
    TRY(part_check_finite(stored, err));
    return origin->scales ? part_check_finite(origin->scales, err) : ISOTILE_OK;
}

/* Reading them is what finds a table that names an expert which there is not. */
static isotile_status check_indices(const struct weight *weight, isotile_error *err) {
    struct row_reader reader = {0};
    const float *values;
    isotile_status status =
        weight->index_limit ? merge_vector(&reader, weight, 0, &values, err) : ISOTILE_OK;
    row_reader_free(&reader);
    return status;
}

static isotile_status replace(struct revision *revision, const struct model *model, size_t index,
                              const struct weight *given, isotile_error *err) {
    struct weight *weight = &revision->weights[index], *write = &revision->writes[index];
    *write = *given;
    write->tensor = weight->tensor;
    for (size_t i = 0; i < given->n_origins; i++)
        if (given->origins[i].values)
            TRY(check_origin(given, &given->origins[i], weight->tensor.type, err));
    if (is_complete(given)) {
        *weight = *write;
        return copy_origins(revision, weight) ? ISOTILE_OK : error_no_memory(err);
    }
    if (weight->n_origins != given->n_origins || weight->patch)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "only some experts were given for %s, which the engine has %s; give them "
                         "all",
                         name_of(model, index),
                         weight->patch ? "merged with an adapter" : "from one tensor");
    for (size_t i = 0; i < given->n_origins; i++)
        if (given->origins[i].values)
            ((struct origin *)weight->origins)[i] = given->origins[i];
    return ISOTILE_OK;
}

static isotile_status replace_all(struct revision *revision, const struct model *model,
                                  struct part_of_model *part, isotile_error *err) {
    bool differs;
    TRY(part_compare_head(model, part, &differs, err));
    if (differs)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s: the head differs from the embedding, but the running model has the "
                         "two tied",
                         part->model->path);
    const struct weight **embedding = &part->matches[model_embedding_index(model)];
    *embedding = *embedding ? *embedding : part->matches[model->n_weights];
    if (part->model->n_weights == 0)
        return error_set(err, ISOTILE_ERR_INVALID, "%s has none of the model's weights",
                         part->model->path);
    for (size_t i = 0; i < model->n_weights; i++)
        if (part->matches[i])
            TRY(replace(revision, model, i, part->matches[i], err));
    return ISOTILE_OK;
}

/* ---- Another adapter, or none ---- */

static isotile_status repatch(struct revision *revision, const struct model *model, size_t index,
                              const struct patch *patch, isotile_error *err) {
    struct weight *weight = &revision->weights[index], *write = &revision->writes[index];
    if (!copy_patch(revision, weight, patch))
        return error_no_memory(err);
    *write = *weight;
    write->patch = patch;
    if (patch && !adapter_can_round(model, weight->tensor.type))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the adapter changes %s, which the engine holds as %s; start it with an "
                         "adapter for the same modules, or with --weights",
                         name_of(model, index), dtype_name(weight->tensor.type));
    for (size_t member = 0; member < write->n_members; member++)
        if (!is_readable(weight_origin(merge_base(write, member), member)))
            return error_set(err, ISOTILE_ERR_INVALID,
                             "the values of %s without an adapter are gone, since they came as "
                             "tensors or their file was overwritten; give the base weights too",
                             name_of(model, index));
    return ISOTILE_OK;
}

static isotile_status change_adapter(struct revision *revision, const struct model *model,
                                     const struct adapter_source *source, isotile_error *err) {
    if (source)
        TRY(adapter_open(source, model, &revision->adapter, err));
    if (source && adapter_unties(revision->adapter))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the adapter parts the head from the embedding, but the running model has "
                         "the two tied; start the engine with such an adapter");
    for (size_t i = 0; i < model->n_weights; i++) {
        const struct patch *patch = source ? adapter_patch(revision->adapter, i) : NULL;
        if (patch || revision->weights[i].patch)
            TRY(repatch(revision, model, i, patch, err));
    }
    return ISOTILE_OK;
}

/* ---- The digest ---- */

/* A fresh model's digest has each tensor once, at the weight that begins with its first output. */
static bool is_counted(struct weight_list list, const struct weight *weight) {
    for (const struct weight *w = list.weights; w < list.weights + list.n_weights; w++)
        if (w->map.first == 0 && w->origins->values == weight->origins->values)
            return true;
    return false;
}

static bool can_digest_afresh(struct weight_list list) {
    for (const struct weight *w = list.weights; w < list.weights + list.n_weights; w++) {
        for (size_t i = 0; i < w->n_origins; i++)
            if (!is_readable(&w->origins[i]))
                return false;
        if (w->map.first && !is_counted(list, w))
            return false;
    }
    return true;
}

/* If some old weights cannot be read any more, the old digest stands for them. */
static isotile_status digest_revision(struct revision *revision, const struct model *model,
                                      const struct part_of_model *part, isotile_error *err) {
    if (part->model && can_digest_afresh(revision_weights(revision)))
        return digest_content(revision_weights(revision), &revision->content, err);
    TRY(digest_present_content(model, &revision->content, err));
    if (!part->model)
        return ISOTILE_OK;
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add_field(&hasher, &revision->content, sizeof revision->content);
    for (size_t i = 0; i < model->n_weights; i++) {
        hasher_add_u64(&hasher, part->matches[i] != NULL);
        if (part->matches[i])
            TRY(digest_add_weight(part->matches[i], &hasher, err));
    }
    revision->content = hasher_finish(&hasher);
    return ISOTILE_OK;
}

/* ---- The whole ---- */

static isotile_status prepare(struct revision *revision, const struct model *model,
                              const struct revision_source *source, isotile_error *err) {
    TRY(copy_present(revision, model, err));
    struct part_of_model *part = source->path ? &revision->whole : &revision->lent;
    if (source->path)
        TRY(part_open_whole(model, source->path, part, err));
    else if (source->tensors.name)
        TRY(part_open(model, source->tensors, part, err));
    if (revision->lent.model)
        TRY(part_check_form(part, err));
    if (part->model)
        TRY(replace_all(revision, model, part, err));
    for (size_t i = 0; model_is_torn(model) && i < model->n_weights; i++)
        if (!part->model || !part->matches[i] || !is_complete(part->matches[i]))
            return error_set(err, ISOTILE_ERR_INVALID,
                             "the last update failed halfway, so this one must have all weights");
    if (source->adapter || source->drops_adapter)
        TRY(change_adapter(revision, model, source->adapter, err));
    for (size_t i = 0; i < model->n_weights; i++)
        TRY(check_indices(&revision->writes[i], err));
    return digest_revision(revision, model, part, err);
}

isotile_status revision_prepare(const struct model *model, const struct revision_source *source,
                                struct revision **out, isotile_error *err) {
    struct revision *revision = calloc(1, sizeof *revision);
    isotile_status status = revision ? prepare(revision, model, source, err) : error_no_memory(err);
    *out = status == ISOTILE_OK ? revision : NULL;
    if (!*out)
        revision_close(revision);
    return status;
}

void revision_close(struct revision *revision) {
    if (!revision)
        return;
    adapter_close(revision->adapter);
    part_close(&revision->lent);
    part_close(&revision->whole);
    arena_free(&revision->arena);
    free(revision);
}

static isotile_status write_picked_rows(struct weight head, const struct model *drafter,
                                        struct stream *stream, isotile_error *err) {
    for (size_t i = 0; head.origins && drafter && i < drafter->n_weights; i++) {
        head.tensor = drafter->weights[i].tensor;
        head.picked_outputs = drafter->weights[i].picked_outputs;
        if (head.picked_outputs)
            TRY(model_write(drafter, (struct weight_list){&head, 1}, stream, err));
    }
    return ISOTILE_OK;
}

static isotile_status check_unchanged(const struct weight *weight, isotile_error *err) {
    for (size_t member = 0; member < weight->n_members; member++) {
        const struct origin *origin = weight_origin(merge_base(weight, member), member);
        if (origin->values && !is_readable(origin))
            return error_set(err, ISOTILE_ERR_IO, "%s changed while it was being read",
                             origin->values->file->path);
    }
    return ISOTILE_OK;
}

static isotile_status check_all_unchanged(const struct revision *revision, isotile_error *err) {
    for (size_t i = 0; i < revision->n_weights; i++)
        TRY(check_unchanged(&revision->writes[i], err));
    return ISOTILE_OK;
}

static isotile_status write_all_weights(const struct revision *revision, const struct model *model,
                                        const struct model *drafter, struct stream *stream,
                                        isotile_error *err) {
    const struct weight *head = model->roles[0][ROLE_HEAD].weight;
    TRY(stream_synchronize(stream, err));
    TRY(model_write(model, (struct weight_list){revision->writes, revision->n_weights}, stream,
                    err));
    if (head)
        TRY(write_picked_rows(revision->writes[head - model->weights], drafter, stream, err));
    return check_all_unchanged(revision, err);
}

static void return_loans(struct revision *revision) {
    for (size_t i = 0; revision->lent.model && i < revision->n_weights; i++) {
        const struct weight *given = revision->lent.matches[i];
        struct origin *origins = (struct origin *)revision->weights[i].origins;
        for (size_t k = 0; given && k < given->n_origins; k++)
            if (given->origins[k].values)
                origins[k].values = origins[k].scales = NULL;
    }
    part_close(&revision->lent);
    adapter_close(revision->adapter);
    revision->adapter = NULL;
}

isotile_status revision_write(struct revision *revision, struct model *model,
                              const struct model *drafter, struct stream *stream,
                              isotile_error *err) {
    isotile_status status = check_all_unchanged(revision, err);
    if (status != ISOTILE_OK) {
        revision_close(revision);
        return status;
    }
    status = write_all_weights(revision, model, drafter, stream, err);
    revision->is_torn = status != ISOTILE_OK;
    return_loans(revision);
    struct revision *old = model->revision;
    if (old && !revision->whole.model) {
        revision->whole = old->whole;
        old->whole = (struct part_of_model){0};
    }
    revision_close(old);
    model->revision = revision;
    return status;
}

bool model_is_torn(const struct model *model) {
    return model->revision && model->revision->is_torn;
}

struct weight_list revision_weights(const struct revision *revision) {
    return (struct weight_list){revision->weights, revision->n_weights};
}

struct digest revision_content(const struct revision *revision) {
    return revision->content;
}
