#include "model/bind.h"

#include "model/catalog.h"
#include "model/roles.h"
#include "ops/convert.h"

#include <stdio.h>

enum {
    NAME_BYTES = 160
};

struct binder {
    struct model *model;
    const struct tensor_names *names;
    bool is_gguf;
    enum dtype type;
    struct catalog catalog;
    const struct named_weight *others; /* NULL unless it is a backbone */
    size_t n_others;
    isotile_error *err;
};

/* A weight or a bias that is being looked for. */
struct wanted {
    const char *names; /* as in struct tensor_names */
    enum weight_role role;
    size_t layer, expert;
    bool is_bias;
    char stem[NAME_BYTES]; /* the name that was found, or else the usual one; without its ending */
};

/* ---- Finding ---- */

static void write_stem(const struct binder *binder, struct wanted *wanted, const char *name) {
    bool is_outside = *name == '/';
    name += is_outside;
    int n_before = (int)strcspn(name, "#|"), n = (int)strcspn(name, "|");
    char layer[48] = "", expert[24] = "";
    if (wanted->role >= FIRST_LAYER_ROLE && !is_outside)
        snprintf(layer, sizeof layer, "%s%zu.", binder->names->layer, wanted->layer);
    if (n_before < n)
        snprintf(expert, sizeof expert, "%zu", wanted->expert);
    int n_skipped = n_before + (n_before < n);
    snprintf(wanted->stem, NAME_BYTES, "%s%.*s%s%.*s", layer, n_before, name, expert, n - n_skipped,
             name + n_skipped);
}

static const struct stored_tensor *take_any(struct binder *binder, const char *stem,
                                            const char *const *endings) {
    const struct stored_tensor *stored = NULL;
    while (*endings && !stored)
        stored = catalog_take(&binder->catalog, stem, *endings++);
    return stored;
}

static const struct stored_tensor *find(struct binder *binder, struct wanted *wanted) {
    static const char *const endings[][4] = {{".weight", "", "_blocks"}, {".bias", "_bias"}};
    for (const char *name = wanted->names;; name++) {
        write_stem(binder, wanted, name);
        const struct stored_tensor *stored =
            take_any(binder, wanted->stem, endings[wanted->is_bias]);
        if (stored)
            return stored;
        if (!(name = strchr(name, '|')))
            break;
    }
    write_stem(binder, wanted, wanted->names);
    return NULL;
}

static isotile_status missing(const struct binder *binder, const struct wanted *wanted,
                              const char *ending) {
    char name[CATALOG_NAME_BYTES];
    snprintf(name, sizeof name, "%s%s", wanted->stem, ending);
    catalog_respell(&binder->catalog, name, wanted->role != ROLE_HEAD);
    return error_set(
        binder->err, ISOTILE_ERR_FORMAT,
        "%s lacks the tensor %s, which its configuration calls for; download the model "
        "again",
        binder->model->path, name);
}

static isotile_status missing_own(const struct binder *binder, const struct wanted *wanted) {
    enum weight_role role = wanted->role;
    bool is_parameter = (role == ROLE_SINKS && !binder->is_gguf) || role == ROLE_CHOICE_BIAS ||
                        role == ROLE_TOKEN_EXPERTS || strstr(wanted->stem, "hc") ||
                        str_ends_with(wanted->stem, "_bias") || role == ROLE_ROUTER_NORM ||
                        role == ROLE_EXPERT_SCALES || role == ROLE_DELTA_RATES ||
                        role == ROLE_DELTA_STEP_BIAS ||
                        (role == ROLE_LAYER_SCALE && !binder->is_gguf);
    return missing(binder, wanted, wanted->is_bias ? ".bias" : is_parameter ? "" : ".weight");
}

static isotile_status open_origin(struct binder *binder, const struct wanted *wanted,
                                  const struct stored_tensor *stored, const size_t *shape,
                                  size_t n_dims, struct origin *origin) {
    static const char *const endings[] = {".weight_scale_inv", "_scale_inv", ".scale", "_scales",
                                          NULL};
    const struct stored_tensor *scales =
        origin_needs_scales(stored) ? take_any(binder, wanted->stem, endings) : NULL;
    if (!scales && str_ends_with(stored->name, "_blocks"))
        return missing(binder, wanted, "_scales");
    /* Only DeepSeek's own names have ".scale", and only experts come as FP4. */
    if (!scales && n_dims > 1 && origin_needs_scales(stored) &&
        (role_is_expert(wanted->role) || strcmp(stored->type_name, "F8_E4M3") == 0))
        return missing(binder, wanted,
                       !str_ends_with(stored->name, ".weight") ? "_scale_inv"
                       : binder->catalog.has_root              ? ".weight_scale_inv"
                                                               : ".scale");
    TRY(origin_open(origin, stored, scales, shape, n_dims, binder->model->config.fp8_block,
                    binder->err));
    if (origin->coding != ORIGIN_INTEGERS || wanted->role == ROLE_TOKEN_EXPERTS)
        return ISOTILE_OK;
    return error_set(binder->err, ISOTILE_ERR_UNSUPPORTED,
                     "%s: the tensor %s has the type %s, which is not supported for weights",
                     stored->file->path, stored->name, stored->type_name);
}

/* ---- Weights ---- */

static enum dtype matrix_type(const struct binder *binder, enum weight_role role,
                              const struct weight *weight) {
    enum dtype stored = weight->origins->type;
    if (binder->type == DTYPE_COUNT || (role == ROLE_POSITIONS && binder->type != DTYPE_F32))
        return weight->is_transposed && dtype_is_quantised(stored) ? DTYPE_F32 : stored;
    if (role == ROLE_INPUTS_TABLE) { /* it is large and only looked up, so widening gains nothing */
        enum dtype type = binder->type == DTYPE_Q4_0 ? DTYPE_Q8_0 : binder->type;
        size_t n = weight->origins->length;
        return dtype_row_bytes(type, n) < dtype_row_bytes(stored, n) ? type : stored;
    }
    /* Four bits cost much accuracy in the head, which is often the embedding too. */
    if (binder->type == DTYPE_Q4_0 && role < FIRST_LAYER_ROLE)
        return dtype_is_quantised(stored) ? stored : DTYPE_Q8_0;
    return binder->type;
}

static const struct weight *add_weight(struct binder *binder, enum weight_role role,
                                       const struct role_shape *shape, struct weight weight) {
    struct model *model = binder->model;
    weight.is_matrix = shape->n_inputs > 0;
    weight.tensor =
        weight.is_matrix
            ? tensor_matrix(NULL, shape->is_exact ? DTYPE_F32 : matrix_type(binder, role, &weight),
                            shape->n_outputs, shape->n_inputs)
            : tensor_matrix(NULL, DTYPE_F32, max_size(1, shape->n_rows), shape->n_outputs);
    if (weight.n_members) {
        weight.tensor.n_dims = 3;
        weight.tensor.shape[2] = weight.n_members;
    }
    weight.n_members = max_size(1, weight.n_members);
    model->weights[model->n_weights] = weight;
    return &model->weights[model->n_weights++];
}

static struct origin *add_origins(struct binder *binder, size_t n, struct weight *weight) {
    struct origin *origins = arena_array(&binder->model->arena, n, sizeof *origins);
    weight->origins = origins;
    weight->n_origins = n;
    return origins;
}

/* Gives the shape that the stored tensor must have. GGUF leaves out dimensions of one. */
static size_t stored_dims(const struct binder *binder, const struct role_shape *shape,
                          size_t n_stored, bool is_conv1d, const struct stored_tensor *stored,
                          size_t dims[3]) {
    size_t n = 0;
    if (is_conv1d || (shape->n_rows && !shape->is_turned)) {
        dims[n++] = is_conv1d ? shape->n_inputs : shape->n_rows;
        dims[n++] = n_stored;
        return n;
    }
    if (n_stored > 1 || !shape->n_inputs || !binder->is_gguf || stored->n_dims > 1)
        dims[n++] = n_stored;
    if (shape->n_rows && !binder->is_gguf) /* a convolution's channel has one input */
        dims[n++] = 1;
    dims[n] = shape->n_rows ? shape->n_rows : shape->is_turned ? shape->n_outputs : shape->n_inputs;
    return n + (dims[n] > 0);
}

static isotile_status bind_stored(struct binder *binder, const struct wanted *wanted,
                                  const struct stored_tensor *stored, struct role_shape shape,
                                  const struct weight **out) {
    const struct model_config *config = &binder->model->config;
    enum weight_role role = wanted->role;
    size_t n_stored = shape.n_stored ? shape.n_stored : shape.n_outputs;
    if ((role == ROLE_QUERY || role == ROLE_KEY) && binder->is_gguf &&
        config->arch->gguf_pairs_rope)
        shape.map = (struct output_map){0, config->head_size, config->head_size, true};
    bool is_conv1d =
        shape.n_inputs && role >= FIRST_LAYER_ROLE && binder->names->has_transposed_layers;
    struct weight weight = {.adds_one =
                                shape.is_norm && config->arch->norms_add_one && !binder->is_gguf,
                            .n_members = shape.n_members,
                            .member_rows = n_stored / max_size(1, shape.n_members),
                            .map = shape.map,
                            .is_transposed = is_conv1d || shape.is_turned,
                            .index_limit = role == ROLE_TOKEN_EXPERTS ? config->experts.count : 0};
    size_t dims[3];
    size_t n_dims = stored_dims(binder, &shape, n_stored, is_conv1d, stored, dims);
    struct origin *origin = add_origins(binder, 1, &weight);
    if (!origin)
        return error_no_memory(binder->err);
    TRY(open_origin(binder, wanted, stored, dims, n_dims, origin));
    *out = add_weight(binder, role, &shape, weight);
    return ISOTILE_OK;
}

/* All experts in one tensor, which may have their gates and their ups. */
static isotile_status open_stacked(struct binder *binder, const struct wanted *wanted,
                                   const struct stored_tensor *stored, bool is_fused,
                                   const struct role_shape *shape, struct weight *weight) {
    size_t n_stored = (1 + is_fused) * shape->n_outputs, is_up = wanted->role == ROLE_EXPERT_UP;
    bool takes_turns = binder->names->has_transposed_experts;
    if (is_fused)
        weight->map = takes_turns ? (struct output_map){is_up, 1, 2}
                                  : (struct output_map){is_up * shape->n_outputs};
    weight->is_transposed = takes_turns && shape->n_inputs && !origin_needs_scales(stored);
    size_t dims[] = {weight->n_members, weight->is_transposed ? shape->n_inputs : n_stored,
                     weight->is_transposed ? n_stored : shape->n_inputs};
    weight->member_rows = shape->n_inputs ? dims[1] : 1;
    struct origin *origin = add_origins(binder, 1, weight);
    return origin ? open_origin(binder, wanted, stored, dims, shape->n_inputs ? 3 : 2, origin)
                  : error_no_memory(binder->err);
}

static isotile_status open_each(struct binder *binder, struct wanted *wanted,
                                const struct role_shape *shape, struct weight *weight) {
    struct origin *origins = add_origins(binder, weight->n_members, weight);
    if (!origins)
        return error_no_memory(binder->err);
    for (wanted->expert = 0; wanted->expert < weight->n_members; wanted->expert++) {
        const struct stored_tensor *stored = find(binder, wanted);
        if (!stored && binder->model->is_part)
            continue;
        if (!stored)
            return missing_own(binder, wanted);
        TRY(open_origin(binder, wanted, stored, (size_t[]){shape->n_outputs, shape->n_inputs},
                        shape->n_inputs ? 2 : 1, &origins[wanted->expert]));
        if (!binder->model->is_part && origins[wanted->expert].type != origins->type)
            return error_set(binder->err, ISOTILE_ERR_UNSUPPORTED,
                             "%s: the tensor %s has another type than %s, but a layer's experts "
                             "must have one",
                             stored->file->path, stored->name, origins->values->name);
    }
    return ISOTILE_OK;
}

static isotile_status bind_experts(struct binder *binder, struct wanted *wanted,
                                   const struct role_shape *shape, const struct weight **out) {
    struct weight weight = {.is_expert = true, .n_members = binder->model->config.experts.count};
    struct wanted fused = *wanted;
    fused.names = binder->names->fused_gate_up;
    const struct stored_tensor *both =
        wanted->role == ROLE_EXPERT_DOWN ? NULL : find(binder, &fused);
    const struct stored_tensor *stored = both ? both : find(binder, wanted);
    bool is_down = wanted->role == ROLE_EXPERT_DOWN;
    const struct weight *gate = binder->model->roles[wanted->layer][ROLE_EXPERT_GATE].weight;
    if (!stored && !binder->is_gguf && !binder->model->is_part &&
        (binder->names->has_transposed_experts || (is_down && gate->n_origins < gate->n_members))) {
        fused.names = is_down ? strchr(wanted->names, '|') + 1 : fused.names;
        write_stem(binder, &fused, fused.names);
        return missing(binder, &fused, wanted->is_bias ? "_bias" : "");
    }
    if (both || (stored && (binder->is_gguf || !strstr(wanted->stem, ".experts.0."))))
        TRY(open_stacked(binder, both ? &fused : wanted, stored, both, shape, &weight));
    else
        TRY(open_each(binder, wanted, shape, &weight));
    for (size_t i = 0; i < weight.n_origins && !*out; i++) /* a part may have none of them */
        if (weight.origins[i].values)
            *out = add_weight(binder, wanted->role, shape, weight);
    return ISOTILE_OK;
}

static struct wanted want(const struct binder *binder, enum weight_role role, size_t layer) {
    const struct model_config *config = &binder->model->config;
    struct wanted wanted = {names_role(binder->names, role), role, layer};
    if (config->arch->is_gpt2 && role >= ROLE_QUERY && role <= ROLE_VALUE)
        wanted.names = binder->names->fused_qkv;
    if (config->layers[layer].has_experts && role >= ROLE_GATE && role <= ROLE_DOWN &&
        binder->names->shared_mlp[0])
        wanted.names = binder->names->shared_mlp[role - ROLE_GATE];
    return wanted;
}

/* If there is such a tensor, it moves the wanted weight and its shape into it. */
static const struct stored_tensor *find_merged(struct binder *binder, struct wanted *wanted,
                                               struct role_shape *shape) {
    const struct model_config *config = &binder->model->config;
    for (const struct merger *m = binder->names->mergers; m && m->name; m++) {
        struct wanted both = {m->name, wanted->role, wanted->layer};
        bool is_part = wanted->role == m->first || wanted->role == m->first + 1;
        const struct stored_tensor *stored = is_part ? find(binder, &both) : NULL;
        if (!stored)
            continue;
        size_t n_first = role_shape(config, wanted->layer, m->first).n_outputs;
        shape->n_stored = n_first + role_shape(config, wanted->layer, m->first + 1).n_outputs;
        shape->map.first = wanted->role == m->first ? 0 : n_first;
        *wanted = both;
        return stored;
    }
    return NULL;
}

static isotile_status bind_part(struct binder *binder, struct wanted wanted,
                                const struct role_shape *shape, const struct weight **out) {
    if (shape->weight == ABSENT)
        return ISOTILE_OK;
    if (role_is_expert(wanted.role))
        return bind_experts(binder, &wanted, shape, out);
    const struct stored_tensor *stored = find(binder, &wanted);
    struct role_shape own = *shape;
    if (stored || (stored = find_merged(binder, &wanted, &own)))
        return bind_stored(binder, &wanted, stored, own, out);
    if (wanted.role == ROLE_EMBEDDING && binder->model->config.is_tied && !binder->is_gguf) {
        struct wanted head = want(binder, ROLE_HEAD, 0); /* a writer may have kept either */
        if ((stored = find(binder, &head)))
            return bind_stored(binder, &head, stored, *shape, out);
    }
    return shape->weight == REQUIRED && !binder->model->is_part ? missing_own(binder, &wanted)
                                                                : ISOTILE_OK;
}

static isotile_status bind_role(struct binder *binder, enum weight_role role, size_t layer) {
    struct role_shape shape = role_shape(&binder->model->config, layer, role);
    struct weight_pair *pair = &binder->model->roles[layer][role];
    struct wanted wanted = want(binder, role, layer);
    TRY(bind_part(binder, wanted, &shape, &pair->weight));
    bool may_have_bias = pair->weight || (binder->model->is_part && shape.weight != ABSENT);
    shape.weight = may_have_bias ? shape.bias : ABSENT;
    shape.n_inputs = 0;
    wanted.is_bias = true;
    return bind_part(binder, wanted, &shape, &pair->bias);
}

/* ---- The whole model ---- */

/* Every byte counts: fine-tuning may have changed only the rows of a few added tokens. */
isotile_status bind_compare_tensors(const struct stored_tensor *a, const struct stored_tensor *b,
                                    bool *is_same, isotile_error *err) {
    *is_same = a->is_supported && b->is_supported && a->type == b->type && a->n_dims == b->n_dims &&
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
    struct wanted wanted = want(binder, ROLE_HEAD, 0);
    const struct stored_tensor *head = find(binder, &wanted);
    bool is_tied = binder->model->config.is_tied;
    const struct pooling *pooling = &binder->model->pooling;
    if (!head && (pooling->is_stated || (pooling->mode && !is_tied)))
        return ISOTILE_OK;
    if (!head && !is_tied)
        return error_set(binder->err, ISOTILE_ERR_FORMAT,
                         "%s lacks the tensor %s.weight, although config.json does not tie it to "
                         "the embedding; download the model again, or set \"tie_word_embeddings\"",
                         binder->model->path, wanted.stem);
    /* GGUF does not say whether a stored head is tied, so there it always counts. */
    if (head && is_tied && !binder->is_gguf)
        TRY(bind_compare_tensors(head, roles[ROLE_EMBEDDING].weight->origins->values, &is_tied,
                                 binder->err));
    if (head && (!is_tied || binder->is_gguf))
        return bind_role(binder, ROLE_HEAD, 0);
    roles[ROLE_HEAD] = roles[ROLE_EMBEDDING];
    return ISOTILE_OK;
}

static isotile_status read_factors(struct binder *binder, const struct wanted *wanted,
                                   const struct stored_tensor *stored, size_t n, float *factors) {
    float raw[MAX_HEAD_SIZE / 2];
    TRY(open_origin(binder, wanted, stored, &n, 1, &(struct origin){0}));
    TRY(file_read_at(stored->file, stored->offset, raw, stored->n_bytes, binder->err));
    convert_to_f32(stored->type, raw, n, factors);
    return ISOTILE_OK;
}

/* GGUF has LongRoPE's factors as two tensors, or neither. */
static isotile_status bind_long_rope(struct binder *binder) {
    struct model_config *config = &binder->model->config;
    struct wanted wanted[] = {{"rope_factors_short"}, {"rope_factors_long"}};
    const struct stored_tensor *stored[] = {find(binder, &wanted[0]), find(binder, &wanted[1])};
    for (size_t i = 0; (stored[0] || stored[1]) && i < COUNT_OF(stored); i++) {
        if (!stored[i])
            return missing_own(binder, &wanted[i]);
        TRY(read_factors(binder, &wanted[i], stored[i], config->n_rotated / 2,
                         config->long_rope[i]));
        config->ropes[MAIN_ROPE].scaling = ROPE_LONG;
    }
    return ISOTILE_OK;
}

/* GGUF gives llama3 scaling as a divisor for each frequency, and a huge one stands for
 * no turning. */
static isotile_status bind_frequencies(struct binder *binder, size_t rope) {
    struct model *model = binder->model;
    const struct rope_config *config = &model->config.ropes[rope];
    size_t n = (config->n_rotated ? config->n_rotated : model->config.n_rotated) / 2;
    float *frequencies = model->frequencies[rope];
    if (n == 0 || config->theta == 0)
        return ISOTILE_OK;
    bool is_long =
        (model->context ? model->context : model->config.context) > config->original_context;
    rope_frequencies(config, model->config.long_rope[is_long], n, frequencies);
    model->device_frequencies[rope] = tensor_matrix(NULL, DTYPE_F32, 1, n);

    struct wanted wanted = {"rope_freqs"};
    const struct stored_tensor *stored =
        binder->is_gguf && rope == MAIN_ROPE ? find(binder, &wanted) : NULL;
    if (stored) {
        float divisors[MAX_HEAD_SIZE / 2];
        TRY(read_factors(binder, &wanted, stored, n, divisors));
        for (size_t i = 0; i < n; i++)
            frequencies[i] = divisors[i] >= 1e20f ? 0 : frequencies[i] / divisors[i];
    }
    for (size_t i = 0; i < n; i++)
        if (!(frequencies[i] >= 0 && frequencies[i] <= 100))
            return error_set(binder->err, ISOTILE_ERR_FORMAT,
                             "%s: its RoPE settings give impossible frequencies", model->path);
    return ISOTILE_OK;
}

static isotile_status bind_other(struct binder *binder, const struct named_weight *other) {
    struct wanted wanted = {other->name, ROLE_HEAD};
    const struct stored_tensor *stored = other->presence == ABSENT ? NULL : find(binder, &wanted);
    if (!stored)
        return other->presence == REQUIRED ? missing(binder, &wanted, "") : ISOTILE_OK;
    struct binder own = *binder;
    own.type = other->keeps_type ? DTYPE_COUNT : binder->type;
    return bind_stored(&own, &wanted, stored,
                       (struct role_shape){other->n_outputs, other->n_inputs}, other->weight);
}

static isotile_status bind_all(struct binder *binder) {
    struct model *model = binder->model;
    TRY(catalog_init(&binder->catalog, model->checkpoint, binder->names, binder->err));
    for (size_t i = 0; i < binder->n_others; i++)
        TRY(bind_other(binder, &binder->others[i]));
    if (!binder->others)
        TRY(bind_role(binder, ROLE_EMBEDDING, 0));
    TRY(bind_role(binder, ROLE_POSITIONS, 0));
    for (size_t layer = 0; layer < model->config.n_layers; layer++)
        for (enum weight_role role = FIRST_LAYER_ROLE; role < ROLE_COUNT; role++)
            TRY(bind_role(binder, role, layer));
    for (enum weight_role role = ROLE_FINAL_MIX; role < FIRST_LAYER_ROLE; role++)
        TRY(bind_role(binder, role, 0));
    TRY(bind_role(binder, ROLE_FINAL_NORM, 0));
    if (!binder->others)
        TRY(model->is_part ? bind_role(binder, ROLE_HEAD, 0) : bind_head(binder));
    if (binder->is_gguf && model->config.arch->is_phi3 &&
        model->config.ropes[MAIN_ROPE].scaling == ROPE_PLAIN)
        TRY(bind_long_rope(binder));
    for (size_t rope = 0; rope < N_ROPES; rope++)
        TRY(bind_frequencies(binder, rope));
    return catalog_refuse_unused(&binder->catalog, &model->config,
                                 binder->is_gguf || model->is_part, binder->err);
}

isotile_status model_bind_backbone(struct model *model, enum dtype type,
                                   const struct named_weight *others, size_t n_others,
                                   isotile_error *err) {
    const struct arch_spec *arch = model->config.arch;
    bool is_gguf = checkpoint_gguf(model->checkpoint) != NULL;
    const struct tensor_names *names = arch->gguf_names ? arch->gguf_names : &gguf_names;
    struct binder binder = {model,
                            is_gguf ? names : arch->hf_names,
                            is_gguf,
                            type,
                            .others = others,
                            .n_others = n_others,
                            .err = err};
    size_t n_layers = model->config.n_layers;
    model->roles = arena_array(&model->arena, n_layers, sizeof *model->roles);
    model->weights = arena_array(&model->arena, n_layers * ROLE_COUNT * 2 + n_others + 1,
                                 sizeof *model->weights);
    isotile_status status =
        model->roles && model->weights ? bind_all(&binder) : error_no_memory(err);
    catalog_free(&binder.catalog);
    return status;
}

isotile_status model_bind(struct model *model, enum dtype type, isotile_error *err) {
    return model_bind_backbone(model, type, NULL, 0, err);
}
