#include "model/dspark.h"

#include "model/families.h"
#include "ops/convert.h"

#include <math.h>
#include <stdlib.h>

static bool is_from_speculators(const json_t *json) {
    return json_member(json, "speculators_model_type") != NULL;
}

static const char *class_of(const json_t *json) {
    const char *name = json_string_value(json_array_get(json_member(json, "architectures"), 0));
    return name ? name : "";
}

isotile_status dspark_is_in(const char *folder, bool *is_dspark, isotile_error *err) {
    json_t *json = NULL;
    if (path_is_folder(folder))
        TRY(json_read_optional(folder, "config.json", &json, err));
    *is_dspark = is_from_speculators(json) || strstr(class_of(json), "DSpark");
    json_decref(json);
    return ISOTILE_OK;
}

/* Whatever type they claim, they are Qwen3's, and sliding if `layer_types` says so. */
static void read_layers(struct fields *fields, json_t *json, struct model_config *config) {
    json_t *by_kind = json_member(json_member(json, "rope_parameters"), "sliding_attention");
    bool failed = by_kind && json_object_set(json, "rope_parameters", by_kind);
    if (json_member(json, "layer_types"))
        failed |= json_object_set_new(json, "use_sliding_window", json_true());
    if (json_is_word(json_member(json, "model_type"), "llama") && !json_member(json, "head_dim")) {
        size_t width = fields_size(fields, json, "hidden_size", FIELD_REQUIRED, 1, MAX_WIDTH);
        size_t n_heads =
            fields_size(fields, json, "num_attention_heads", FIELD_REQUIRED, 1, MAX_HEADS);
        failed |= json_object_set_new(json, "head_dim",
                                      json_integer((json_int_t)(width / max_size(1, n_heads))));
    }
    if (failed)
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    if (fields->status == ISOTILE_OK)
        fields->status = arch_find("qwen3", false, fields->where, &config->arch, fields->err);
    if (fields->status == ISOTILE_OK)
        config_read_llama(fields, json, config);
}

static void read_taps(struct fields *fields, const json_t *json, const struct model *target,
                      struct dspark *dspark) {
    bool counts_embedding = json_member(json, "aux_hidden_state_layer_ids") != NULL;
    const char *key = counts_embedding ? "aux_hidden_state_layer_ids" : "target_layer_ids";
    const json_t *ids = json_member(json, key);
    dspark->n_taps = json_array_size(ids) <= DSPARK_MAX_TAPS ? json_array_size(ids) : 0;
    if (dspark->n_taps == 0)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must list 1 to %d of the target's layers",
                    key, DSPARK_MAX_TAPS);
    for (size_t i = 0; i < dspark->n_taps; i++) {
        const json_t *id = json_array_get(ids, i);
        dspark->taps[i] = (size_t)json_integer_value(id) + !counts_embedding;
        if (!json_is_integer(id))
            fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" may hold only whole numbers", key);
        else if (dspark->taps[i] >= target->config.n_layers)
            fields_fail(fields, ISOTILE_ERR_INVALID,
                        "the drafter is for another target: \"%s\" has %lld, but with the %zu "
                        "layers of %s those go from %d to %lld",
                        key, (long long)json_integer_value(id), target->config.n_layers,
                        target->path, counts_embedding - 1,
                        (long long)target->config.n_layers - 2 + counts_embedding);
    }
}

static void read_heads(struct fields *fields, const json_t *json, struct dspark *dspark) {
    size_t n_vocab = dspark->backbone->config.n_vocab;
    dspark->first_draft_row = !fields_bool(fields, json, "sample_from_anchor", true);
    dspark->block_rows =
        fields_size(fields, json, "block_size", 8, 1 + dspark->first_draft_row, DSPARK_MAX_BLOCK);
    dspark->mask_token =
        (int32_t)fields_size(fields, json, "mask_token_id", FIELD_REQUIRED, 0, n_vocab - 1);
    dspark->n_draft_vocab = fields_size(fields, json, "draft_vocab_size", n_vocab, 1, n_vocab);
    dspark->is_sliding_two_way = fields_bool(fields, json, "sliding_window_non_causal", false);
    dspark->markov_rank = fields_size(fields, json, "markov_rank", 256, 0, MAX_WIDTH);
    dspark->has_confidence = fields_bool(fields, json, "enable_confidence_head", true);
    dspark->has_markov_confidence = dspark->has_confidence && dspark->markov_rank &&
                                    fields_bool(fields, json, "confidence_head_with_markov", true);
    const char *type = fields_string(fields, json, "markov_head_type", "vanilla");
    if (dspark->markov_rank && strcmp(type, "vanilla") != 0)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "the Markov head \"%.60s\" is not supported; \"vanilla\" is", type);
}

static void check_sizes(struct fields *fields, const json_t *json, const struct model_config *own,
                        const struct model *target) {
    const struct model_config *theirs = &target->config;
    const struct {
        const char *what;
        size_t own, theirs;
    } sizes[] = {
        {"vocabulary", own->n_vocab, theirs->n_vocab},
        {"width", own->width, theirs->width},
        {"number of layers",
         fields_size(fields, json, "num_target_layers", theirs->n_layers, 1, MAX_LAYERS),
         theirs->n_layers},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i].own != sizes[i].theirs)
            fields_fail(fields, ISOTILE_ERR_INVALID,
                        "the drafter is for a target whose %s is %zu, but that of %s is %zu",
                        sizes[i].what, sizes[i].own, target->path, sizes[i].theirs);
}

/* No format quantises a norm, so this knows the target in any file. */
static void check_norm(struct fields *fields, const json_t *json, const struct model *target) {
    enum {
        MOST_COMPARED = 64
    };
    const struct stored_tensor *stored = target->roles[0][ROLE_FINAL_NORM].weight->origins->values;
    const json_t *wanted = json_member(json, "target_norm");
    size_t n = min_size(min_size(json_array_size(wanted), stored->shape[0]), MOST_COMPARED);
    float raw[MOST_COMPARED], found[MOST_COMPARED];
    if (fields->status != ISOTILE_OK || dtype_is_quantised(stored->type))
        return;
    fields->status = file_read_at(stored->file, stored->offset, raw,
                                  dtype_row_bytes(stored->type, n), fields->err);
    if (fields->status == ISOTILE_OK)
        convert_to_f32(stored->type, raw, n, found);
    for (size_t i = 0; i < n && fields->status == ISOTILE_OK; i++)
        if (fabs(json_number_value(json_array_get(wanted, i)) - found[i]) >
            0x1p-8 * fabsf(found[i]) + 1e-6)
            fields_fail(fields, ISOTILE_ERR_INVALID,
                        "the drafter was trained for the target %.200s, and %s has other weights; "
                        "train one for it with python -m isotile.train_drafter",
                        fields_string(fields, json, "target", "that it does not name"),
                        target->path);
}

static void read_calibration(struct fields *fields, const json_t *json,
                             struct dspark_calibration *calibration) {
    for (size_t k = 0; k < DSPARK_MAX_BLOCK; k++) {
        const json_t *temperature = json_array_get(json_member(json, "temperature"), k);
        calibration->temperatures[k] = temperature ? json_number_value(temperature) : 1;
        calibration->biases[k] = json_number_value(json_array_get(json_member(json, "bias"), k));
        if (!(calibration->temperatures[k] > 0))
            fields_fail(fields, ISOTILE_ERR_FORMAT,
                        "a calibration's temperatures must be positive");
    }
}

/* It comes first, since a later format may change the meaning of anything else. */
static void check_format(struct fields *fields, const json_t *json) {
    size_t format = fields_size(fields, json, "format", DSPARK_FORMAT, 1, INT32_MAX);
    if (format > DSPARK_FORMAT)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "the drafter has format %zu, and this isotile reads format %d; update isotile",
                    format, DSPARK_FORMAT);
}

static void read_additions(struct fields *fields, const json_t *json, const struct model *target,
                           struct dspark *dspark) {
    check_norm(fields, json, target);
    const json_t *calibration = json_member(json, "calibration");
    read_calibration(fields, json_member(calibration, "greedy"), &dspark->greedy);
    read_calibration(fields, json_member(calibration, "sampled"), &dspark->sampled);
}

static void read_all(struct fields *fields, json_t *json, const struct model *target,
                     struct dspark *dspark) {
    check_format(fields, json_member(json, "isotile"));
    bool is_nested = is_from_speculators(json);
    json_t *layers = is_nested ? json_member(json, "transformer_layer_config") : json;
    const char *kind =
        is_nested ? fields_string(fields, json, "speculators_model_type", "") : class_of(json);
    if (!is_nested && json_member(json, "transformer_layer_config"))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "it lacks \"speculators_model_type\"");
    if (strcmp(kind, is_nested ? "dspark" : "Qwen3DSparkModel") != 0)
        fields_fail(
            fields, ISOTILE_ERR_UNSUPPORTED,
            "drafters of the kind \"%.60s\" are not supported; DSpark with Qwen3's layers is",
            kind);
    if (target->config.streams.count)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "a DSpark drafter cannot read the several residual streams of %s; use "
                    "--draft ngram or a smaller model",
                    target->config.arch->name);
    if (!json_is_object(layers))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "it lacks \"transformer_layer_config\"");
    if (fields->status == ISOTILE_OK)
        read_layers(fields, layers, &dspark->backbone->config);
    if (fields->status != ISOTILE_OK)
        return;
    check_sizes(fields, json, &dspark->backbone->config, target);
    read_taps(fields, json, target, dspark);
    read_heads(fields, json, dspark);
    read_additions(fields, json_member(json, "isotile"), target, dspark);
}

isotile_status dspark_read_config(const char *folder, const struct model *target,
                                  struct dspark *dspark, isotile_error *err) {
    char *path = str_format("%s/config.json", folder);
    json_t *json = NULL;
    if (!path)
        return error_no_memory(err);
    struct fields fields = {path, .status = json_read_object(path, &json, err), err};
    if (fields.status == ISOTILE_OK)
        read_all(&fields, json, target, dspark);
    json_decref(json);
    free(path);
    return fields.status;
}
