#include "model/part.h"

#include "model/bind.h"
#include "model/digest.h"

#include <stdlib.h>

const char *part_bare_name(const char *name) {
    static const char *const wrappers[] = {"module.", "_orig_mod."};
    for (size_t i = 0; i < COUNT_OF(wrappers);) {
        bool has_it = str_starts_with(name, wrappers[i]);
        name += has_it ? strlen(wrappers[i]) : 0;
        i = has_it ? 0 : i + 1;
    }
    return name;
}

bool part_is_foreign(const char *name) {
    static const char *const modules[] = {
        "vision_tower.",          "visual.",       "audio_tower.", "mtp.",
        "multi_modal_projector.", "embed_vision.", "embed_audio.", "vision_embedder."};
    name += str_starts_with(name, "model.") ? strlen("model.") : 0;
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        if (str_starts_with(name, modules[i]))
            return true;
    return false;
}

static isotile_status list_own_tensors(struct model *model, struct tensor_set set,
                                       isotile_error *err) {
    struct stored_tensor *own = arena_array(&model->arena, set.n_tensors + 1, sizeof *own);
    if (!own)
        return error_no_memory(err);
    size_t n = 0;
    for (size_t i = 0; i < set.n_tensors; i++) {
        own[n] = set.tensors[i];
        own[n].name = part_bare_name(own[n].name);
        n += !part_is_foreign(own[n].name);
    }
    return checkpoint_create((struct tensor_set){set.name, own, n}, &model->checkpoint, err);
}

static const struct stored_tensor *any_tensor(const struct weight *weight) {
    const struct origin *origin = weight->origins;
    while (!origin->values)
        origin++;
    return origin->values;
}

static isotile_status match(const struct weight *own, const struct weight *given,
                            const struct model *from, const struct weight **place,
                            isotile_error *err) {
    if (!given && own && !from->is_part)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s lacks a tensor for %s, which the running model has", from->path,
                         any_tensor(own)->name);
    if (!given)
        return ISOTILE_OK;
    const struct stored_tensor *stored = any_tensor(given);
    if (!own)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s has the tensor %s, which the model has no place for", from->path,
                         stored->name);
    if (own->n_members != given->n_members ||
        memcmp(own->tensor.shape, given->tensor.shape, 2 * sizeof *own->tensor.shape) != 0)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s: the tensor %s has another shape than in the running model",
                         from->path, stored->name);
    *place = given;
    return ISOTILE_OK;
}

static isotile_status match_all(const struct model *whole, struct part_of_model *part,
                                isotile_error *err) {
    struct model *from = part->model;
    part->matches = arena_array(&from->arena, whole->n_weights + 1, sizeof *part->matches);
    if (!part->matches)
        return error_no_memory(err);
    const struct weight *embedding = whole->roles[0][ROLE_EMBEDDING].weight;
    for (size_t i = 0; i < whole->config.n_layers * ROLE_COUNT; i++) {
        struct weight_pair own = whole->roles[i / ROLE_COUNT][i % ROLE_COUNT];
        struct weight_pair given = from->roles[i / ROLE_COUNT][i % ROLE_COUNT];
        if (i == ROLE_HEAD && !own.weight) /* an embedding model has no use for one */
            continue;
        size_t at = own.weight ? (size_t)(own.weight - whole->weights) : 0;
        at = i == ROLE_HEAD && own.weight == embedding ? whole->n_weights : at;
        TRY(match(own.weight, given.weight, from, &part->matches[at], err));
        at = own.bias ? (size_t)(own.bias - whole->weights) : 0;
        TRY(match(own.bias, given.bias, from, &part->matches[at], err));
    }
    return ISOTILE_OK;
}

isotile_status part_open(const struct model *whole, struct tensor_set set,
                         struct part_of_model *part, isotile_error *err) {
    struct model *model = part->model = calloc(1, sizeof *model);
    if (!model || !(model->path = strdup(set.name)))
        return error_no_memory(err);
    model->config = whole->config;
    model->config.is_tied = false;
    model->is_part = true;
    TRY(list_own_tensors(model, set, err));
    TRY(model_bind(model, DTYPE_COUNT, err));
    return match_all(whole, part, err);
}

isotile_status part_open_whole(const struct model *whole, const char *path,
                               struct part_of_model *part, isotile_error *err) {
    TRY(model_open(path, (struct model_options){.context = whole->context}, &part->model, err));
    const struct delta_params *own = &whole->config.delta, *given = &part->model->config.delta;
    if (own->n_taps && given->n_taps && own->is_tiled != given->is_tiled)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "%s: GGUF holds recurrent layers in another form than a folder does; give "
                         "%s, such as the engine was started from",
                         path, own->is_tiled ? "a GGUF file" : "a folder");
    bool is_alike = part->model->config.n_layers == whole->config.n_layers;
    if (is_alike) {
        TRY(match_all(whole, part, err));
        TRY(digest_compare_designs(whole, part->model, &is_alike, err));
    }
    if (!is_alike)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s has another configuration than the running model (its layers, heads, "
                         "RoPE, windows or norms), and only weights can be replaced",
                         path);
    return ISOTILE_OK;
}

void part_close(struct part_of_model *part) {
    model_close(part->model);
    *part = (struct part_of_model){0};
}

isotile_status part_check_form(const struct part_of_model *part, isotile_error *err) {
    const struct model *model = part->model;
    const struct delta_params *delta = &model->config.delta;
    bool is_reordered = delta->n_key_heads != delta->n_value_heads && delta->n_key_heads > 1;
    for (size_t layer = 0; delta->is_tiled && layer < model->config.n_layers; layer++) {
        for (enum weight_role role = ROLE_DELTA_CHANNELS; role <= ROLE_DELTA_OUTPUT; role++) {
            const struct weight *given = model->roles[layer][role].weight;
            if (given && (role == ROLE_DELTA_RATES || (is_reordered && role != ROLE_DELTA_NORM)))
                return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                                 "%s: GGUF holds %s in another form; start the engine from the "
                                 "model's Hugging Face folder",
                                 model->path, any_tensor(given)->name);
        }
    }
    return ISOTILE_OK;
}

isotile_status part_compare_head(const struct model *whole, const struct part_of_model *part,
                                 bool *differs, isotile_error *err) {
    const struct weight *embedding = part->matches[model_embedding_index(whole)];
    const struct weight *head = part->matches[whole->n_weights];
    bool is_same = true;
    if (embedding && head && embedding != head)
        TRY(bind_compare_tensors(embedding->origins->values, head->origins->values, &is_same, err));
    *differs = !is_same;
    return ISOTILE_OK;
}

/* Such a value has all the bits of its exponent set. */
isotile_status part_check_finite(const struct stored_tensor *stored, isotile_error *err) {
    static const uint16_t exponents[] = {
        [DTYPE_F32] = 0x7f80, [DTYPE_F16] = 0x7c00, [DTYPE_BF16] = 0x7f80};
    if (!stored->is_supported || stored->type >= COUNT_OF(exponents))
        return ISOTILE_OK;
    uint16_t halves[1 << 15], exponent = exponents[stored->type];
    size_t step = stored->type == DTYPE_F32 ? 2 : 1;
    bool is_bad = false;
    for (uint64_t at = 0; !is_bad && at < stored->n_bytes; at += sizeof halves) {
        size_t n_bytes = min_size(sizeof halves, stored->n_bytes - at);
        TRY(file_read_at(stored->file, stored->offset + at, halves, n_bytes, err));
        for (size_t i = step - 1; i < n_bytes / sizeof *halves; i += step)
            is_bad |= (halves[i] & exponent) == exponent;
    }
    if (is_bad)
        return error_set(err, ISOTILE_ERR_NUMERIC, "%s: the tensor %s holds a NaN or an infinity",
                         stored->file->path, stored->name);
    return ISOTILE_OK;
}
