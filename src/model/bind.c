#include "model/bind.h"

#include "ops/convert.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    NAME_BYTES = 128
};

struct binder {
    struct model *model;
    const struct tensor_names *names;
    bool is_gguf;
    enum dtype type;
    const struct stored_tensor *tensors;
    size_t n_tensors;
    bool *is_used;
    const struct named_weight *others; /* NULL unless it is a backbone */
    size_t n_others;
    isotile_error *err;
};

/* What the config says of a role. A vector has no inputs. */
struct role_shape {
    size_t n_outputs, n_inputs;
    enum presence weight, bias;
};

static struct role_shape role_shape(const struct model_config *c, enum weight_role role) {
    size_t n_query = c->n_heads * c->head_size, n_kv = c->n_kv_heads * c->head_size;
    enum presence in_gpt2 = c->arch->is_gpt2 ? REQUIRED : ABSENT;
    enum presence qk_norm = c->arch->has_qk_norm ? REQUIRED : ABSENT;
    const struct role_shape shapes[ROLE_COUNT] = {
        [ROLE_EMBEDDING] = {c->n_vocab, c->width, REQUIRED},
        [ROLE_POSITIONS] = {c->context, c->width, in_gpt2},
        [ROLE_FINAL_NORM] = {c->width, 0, REQUIRED, in_gpt2},
        [ROLE_HEAD] = {c->n_vocab, c->width, REQUIRED},
        [ROLE_ATTENTION_NORM] = {c->width, 0, REQUIRED, in_gpt2},
        [ROLE_QUERY] = {n_query, c->width, REQUIRED, c->qkv_bias},
        [ROLE_KEY] = {n_kv, c->width, REQUIRED, c->qkv_bias},
        [ROLE_VALUE] = {n_kv, c->width, REQUIRED, c->qkv_bias},
        [ROLE_QUERY_NORM] = {c->head_size, 0, qk_norm},
        [ROLE_KEY_NORM] = {c->head_size, 0, qk_norm},
        [ROLE_ATTENTION_OUTPUT] = {c->width, n_query, REQUIRED, c->attention_output_bias},
        [ROLE_MLP_NORM] = {c->width, 0, REQUIRED, in_gpt2},
        [ROLE_GATE] = {c->mlp_width, c->width, c->arch->is_gpt2 ? ABSENT : REQUIRED, c->mlp_bias},
        [ROLE_UP] = {c->mlp_width, c->width, REQUIRED, c->mlp_bias},
        [ROLE_DOWN] = {c->width, c->mlp_width, REQUIRED, c->mlp_bias},
    };
    return shapes[role];
}

static bool is_fused(const struct binder *binder, enum weight_role role) {
    return binder->model->config.arch->is_gpt2 && role >= ROLE_QUERY && role <= ROLE_VALUE;
}

/* Also gives the tensor's usual name. */
static const struct stored_tensor *find_role(const struct binder *binder, enum weight_role role,
                                             size_t layer, const char *suffix,
                                             char name[NAME_BYTES]) {
    const struct tensor_names *names = binder->names;
    const char *root = role == ROLE_HEAD ? "" : names->root;
    const char *own = is_fused(binder, role) ? names->fused_qkv : names->roles[role];
    if (role >= FIRST_LAYER_ROLE)
        snprintf(name, NAME_BYTES, "%s%s%zu.%s.%s", root, names->layer, layer, own, suffix);
    else
        snprintf(name, NAME_BYTES, "%s%s.%s", root, own, suffix);
    const struct stored_tensor *stored = checkpoint_find(binder->model->checkpoint, name);
    if (!stored)
        stored = checkpoint_find(binder->model->checkpoint, name + strlen(root));
    if (stored)
        binder->is_used[stored - binder->tensors] = true;
    return stored;
}

static void append_shape(struct buf *text, const size_t *shape, size_t n_dims) {
    for (size_t i = 0; i < n_dims; i++)
        buf_printf(text, "%s%zu", i ? ", " : "", shape[i]);
}

static isotile_status check_tensor(const struct binder *binder, const struct stored_tensor *stored,
                                   const size_t *shape, size_t n_dims) {
    if (!stored->is_supported || stored->type >= N_WEIGHT_TYPES)
        return error_set(
            binder->err, ISOTILE_ERR_UNSUPPORTED,
            "%s: the tensor %s has the type %s, which is not supported; use a model in "
            "F32, F16, BF16, Q8_0, Q6_K, Q5_K_M, Q4_K_M, Q5_0, Q5_1, Q4_0 or Q4_1",
            stored->file->path, stored->name, stored->type_name);
    if (stored->n_dims == n_dims && memcmp(stored->shape, shape, n_dims * sizeof *shape) == 0)
        return ISOTILE_OK;
    struct buf text = {0};
    append_shape(&text, stored->shape, stored->n_dims);
    buf_puts(&text, "], but the model's configuration calls for [");
    append_shape(&text, shape, n_dims);
    error_write(binder->err, ISOTILE_ERR_FORMAT,
                "%s: the tensor %s has the shape [%s]; the two do not belong together",
                stored->file->path, stored->name, text.failed ? "?" : text.data);
    buf_free(&text);
    return ISOTILE_ERR_FORMAT;
}

static enum dtype matrix_type(const struct binder *binder, enum weight_role role,
                              enum dtype stored) {
    if (binder->type == DTYPE_COUNT || (role == ROLE_POSITIONS && binder->type != DTYPE_F32))
        return stored;
    /* Four bits cost much accuracy in the head, which is often the embedding too. */
    if (binder->type == DTYPE_Q4_0 && role < FIRST_LAYER_ROLE)
        return dtype_is_quantised(stored) ? stored : DTYPE_Q8_0;
    return binder->type;
}

static isotile_status add_weight(struct binder *binder, const struct stored_tensor *stored,
                                 enum weight_role role, size_t n_outputs, size_t n_inputs,
                                 const struct weight **out) {
    struct model *model = binder->model;
    bool is_rotated = role == ROLE_QUERY || role == ROLE_KEY;
    struct weight weight = {
        .is_matrix = n_inputs > 0,
        .stored = stored,
        .first_output = is_fused(binder, role) ? (role - ROLE_QUERY) * n_outputs : 0,
        .is_transposed =
            n_inputs > 0 && role >= FIRST_LAYER_ROLE && binder->names->has_transposed_layers,
        .paired_head = is_rotated && binder->is_gguf && model->config.arch->gguf_pairs_rope
                           ? model->config.head_size
                           : 0};
    size_t shape[2];
    shape[weight.is_transposed] = is_fused(binder, role) ? 3 * n_outputs : n_outputs;
    shape[!weight.is_transposed] = n_inputs;
    TRY(check_tensor(binder, stored, shape, weight.is_matrix ? 2 : 1));
    weight.tensor = weight.is_matrix ? tensor_matrix(NULL, matrix_type(binder, role, stored->type),
                                                     n_outputs, n_inputs)
                                     : tensor_matrix(NULL, DTYPE_F32, 1, n_outputs);
    model->weights[model->n_weights] = weight;
    *out = &model->weights[model->n_weights++];
    return ISOTILE_OK;
}

static isotile_status missing(const struct binder *binder, const char *name) {
    return error_set(
        binder->err, ISOTILE_ERR_FORMAT,
        "%s lacks the tensor %s, which its configuration calls for; download the model "
        "again",
        binder->model->path, name);
}

static isotile_status bind_role(struct binder *binder, enum weight_role role, size_t layer) {
    struct role_shape shape = role_shape(&binder->model->config, role);
    struct weight_pair *pair = &binder->model->roles[layer][role];
    if (shape.weight == ABSENT)
        return ISOTILE_OK;
    char name[NAME_BYTES];
    const struct stored_tensor *stored = find_role(binder, role, layer, "weight", name);
    if (!stored && role == ROLE_EMBEDDING && binder->model->config.is_tied) {
        char head_name[NAME_BYTES]; /* of two tied tensors, a writer may have kept either */
        stored = binder->is_gguf ? NULL : find_role(binder, ROLE_HEAD, 0, "weight", head_name);
    }
    if (!stored)
        return missing(binder, name);
    TRY(add_weight(binder, stored, role, shape.n_outputs, shape.n_inputs, &pair->weight));

    stored = shape.bias == ABSENT ? NULL : find_role(binder, role, layer, "bias", name);
    if (!stored)
        return shape.bias == REQUIRED ? missing(binder, name) : ISOTILE_OK;
    return add_weight(binder, stored, role, shape.n_outputs, 0, &pair->bias);
}

/* Every byte counts: fine-tuning may have changed only the rows of a few added tokens. */
static isotile_status compare_tensors(const struct stored_tensor *a, const struct stored_tensor *b,
                                      bool *is_same, isotile_error *err) {
    *is_same = a->is_supported && a->type == b->type && a->n_dims == b->n_dims &&
               memcmp(a->shape, b->shape, a->n_dims * sizeof *a->shape) == 0;
    char chunks[2][1 << 15];
    for (uint64_t at = 0; *is_same && a != b && at < a->n_bytes; at += sizeof *chunks) {
        size_t n_bytes = min_size(sizeof *chunks, a->n_bytes - at);
        TRY(file_read_at(a->file, a->offset + at, chunks[0], n_bytes, err));
        TRY(file_read_at(b->file, b->offset + at, chunks[1], n_bytes, err));
        *is_same = memcmp(chunks[0], chunks[1], n_bytes) == 0;
    }
    return ISOTILE_OK;
}

static isotile_status bind_head(struct binder *binder) {
    struct weight_pair *roles = binder->model->roles[0];
    char name[NAME_BYTES];
    const struct stored_tensor *head = find_role(binder, ROLE_HEAD, 0, "weight", name);
    bool is_tied = binder->model->config.is_tied;
    if (!head && !is_tied)
        return error_set(binder->err, ISOTILE_ERR_FORMAT,
                         "%s lacks the tensor %s, although config.json does not tie it to the "
                         "embedding; download the model again, or set \"tie_word_embeddings\"",
                         binder->model->path, name);
    /* GGUF does not say whether a stored head is tied, so there it always counts. */
    if (head && is_tied && !binder->is_gguf)
        TRY(compare_tensors(head, roles[ROLE_EMBEDDING].weight->stored, &is_tied, binder->err));
    if (head && (!is_tied || binder->is_gguf))
        return bind_role(binder, ROLE_HEAD, 0);
    roles[ROLE_HEAD] = roles[ROLE_EMBEDDING];
    return ISOTILE_OK;
}

/* GGUF gives llama3 scaling as a divisor for each frequency. */
static isotile_status bind_frequencies(struct binder *binder) {
    struct model *model = binder->model;
    size_t n = model->config.head_size / 2;
    if (model->config.arch->is_gpt2)
        return ISOTILE_OK;
    rope_frequencies(&model->config.rope, n, model->frequencies);
    model->device_frequencies = tensor_matrix(NULL, DTYPE_F32, 1, n);

    const struct stored_tensor *stored = checkpoint_find(model->checkpoint, "rope_freqs.weight");
    if (stored && binder->is_gguf) {
        float raw[MAX_HEAD_SIZE / 2], divisors[MAX_HEAD_SIZE / 2];
        binder->is_used[stored - binder->tensors] = true;
        TRY(check_tensor(binder, stored, &n, 1));
        TRY(file_read_at(stored->file, stored->offset, raw, stored->n_bytes, binder->err));
        convert_to_f32(stored->type, raw, n, divisors);
        for (size_t i = 0; i < n; i++)
            model->frequencies[i] /= divisors[i];
    }
    for (size_t i = 0; i < n; i++)
        if (!(model->frequencies[i] >= 0 && model->frequencies[i] <= 100))
            return error_set(binder->err, ISOTILE_ERR_FORMAT,
                             "%s: its RoPE settings give impossible frequencies", model->path);
    return ISOTILE_OK;
}

/* Beside the parts that we run, a folder may hold heads for other tasks. */
static bool is_in_our_parts(const struct tensor_names *names, const char *name) {
    name += str_starts_with(name, names->root) ? strlen(names->root) : 0;
    for (enum weight_role role = 0; role < FIRST_LAYER_ROLE; role++) {
        const char *part = names->roles[role];
        if (part && str_starts_with(name, part) && name[strlen(part)] == '.')
            return true;
    }
    return str_starts_with(name, names->layer);
}

/* A weight that we would ignore means that the model is not quite what we take it for. */
static isotile_status refuse_unused(const struct binder *binder) {
    static const char *const buffers[] = {".inv_freq", ".attn.bias", ".attn.masked_bias"};
    for (size_t i = 0; i < binder->n_tensors; i++) {
        const char *name = binder->tensors[i].name;
        bool matters = binder->is_gguf || is_in_our_parts(binder->names, name);
        for (size_t j = 0; j < COUNT_OF(buffers); j++)
            matters &= !str_ends_with(name, buffers[j]);
        if (matters && !binder->is_used[i])
            return error_set(binder->err, ISOTILE_ERR_UNSUPPORTED,
                             "%s has the tensor %.200s, which a %s model with this configuration "
                             "does not use; the files do not belong together, or this variant is "
                             "not supported",
                             binder->tensors[i].file->path, name, binder->model->config.arch->name);
    }
    return ISOTILE_OK;
}

static isotile_status bind_other(struct binder *binder, const struct named_weight *other) {
    const struct stored_tensor *stored = checkpoint_find(binder->model->checkpoint, other->name);
    if (other->presence == ABSENT || !stored)
        return other->presence == REQUIRED ? missing(binder, other->name) : ISOTILE_OK;
    struct binder own = *binder;
    own.type = other->keeps_type ? DTYPE_COUNT : binder->type;
    binder->is_used[stored - binder->tensors] = true;
    return add_weight(&own, stored, ROLE_HEAD, other->n_outputs, other->n_inputs, other->weight);
}

static isotile_status bind_all(struct binder *binder) {
    for (size_t i = 0; i < binder->n_others; i++)
        TRY(bind_other(binder, &binder->others[i]));
    if (!binder->others)
        TRY(bind_role(binder, ROLE_EMBEDDING, 0));
    TRY(bind_role(binder, ROLE_POSITIONS, 0));
    for (size_t layer = 0; layer < binder->model->config.n_layers; layer++)
        for (enum weight_role role = FIRST_LAYER_ROLE; role < ROLE_COUNT; role++)
            TRY(bind_role(binder, role, layer));
    TRY(bind_role(binder, ROLE_FINAL_NORM, 0));
    if (!binder->others)
        TRY(bind_head(binder));
    TRY(bind_frequencies(binder));
    return refuse_unused(binder);
}

isotile_status model_bind_backbone(struct model *model, enum dtype type,
                                   const struct named_weight *others, size_t n_others,
                                   isotile_error *err) {
    bool is_gguf = checkpoint_gguf(model->checkpoint) != NULL;
    struct binder binder = {model,
                            is_gguf ? &gguf_tensor_names : model->config.arch->hf_names,
                            is_gguf,
                            type,
                            .others = others,
                            .n_others = n_others,
                            .err = err};
    binder.tensors = checkpoint_tensors(model->checkpoint, &binder.n_tensors);
    binder.is_used = calloc(binder.n_tensors + 1, sizeof *binder.is_used);
    model->roles = calloc(model->config.n_layers, sizeof *model->roles);
    model->weights =
        calloc(model->config.n_layers * ROLE_COUNT * 2 + n_others + 1, sizeof *model->weights);
    isotile_status status =
        binder.is_used && model->roles && model->weights ? bind_all(&binder) : error_no_memory(err);
    free(binder.is_used);
    return status;
}

isotile_status model_bind(struct model *model, enum dtype type, isotile_error *err) {
    return model_bind_backbone(model, type, NULL, 0, err);
}
