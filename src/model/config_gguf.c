/* Reads the config from GGUF metadata. */
#include "model/families.h"

#include "base/buf.h"
#include "base/utf8.h"

#include <math.h>
#include <stdio.h>

/* These three give NULL only when memory runs out. */
static json_t *item_to_json(const struct gguf_value *value, size_t index) {
    if (value->kind == GGUF_INTEGER)
        return json_integer(gguf_item_integer(value, index));
    if (value->kind == GGUF_BOOL)
        return json_boolean(gguf_item_integer(value, index));
    if (value->kind == GGUF_FLOAT && isfinite(gguf_item_float(value, index)))
        return json_real(gguf_item_float(value, index));
    const char *text = value->kind == GGUF_STRING ? gguf_item_string(value, index).text : NULL;
    bool is_valid = text && utf8_valid_length(text, strlen(text)) == strlen(text);
    return json_string(is_valid ? text : "(not a valid value)");
}

static json_t *list_to_json(const struct gguf_value *value) {
    json_t *list = json_array();
    for (size_t i = 0; i < value->n_items; i++)
        if (json_array_append_new(list, item_to_json(value, i)) != 0) {
            json_decref(list);
            return NULL;
        }
    return list;
}

/* Sizes may be given for each layer. If they are all the same, they count as one. */
static json_t *value_to_json(const struct gguf_value *value) {
    bool is_uniform = !value->is_array || (value->kind == GGUF_INTEGER && value->n_items > 0);
    for (size_t i = 1; is_uniform && i < value->n_items; i++)
        is_uniform = gguf_item_integer(value, i) == gguf_item_integer(value, 0);
    bool is_by_layer =
        (value->kind == GGUF_INTEGER || value->kind == GGUF_BOOL) && value->n_items <= MAX_LAYERS;
    return is_uniform    ? item_to_json(value, 0)
           : is_by_layer ? list_to_json(value)
                         : json_string("(a list)");
}

/* The entries under the reader's prefix, without it. */
static json_t *entries_to_json(struct fields *fields, const struct gguf *gguf) {
    size_t n_values;
    const struct gguf_value *values = gguf_values(gguf, &n_values);
    json_t *json = json_object();
    for (size_t i = 0; i < n_values; i++)
        if (str_starts_with(values[i].key, fields->prefix) &&
            json_object_set_new_nocheck(json, values[i].key + strlen(fields->prefix),
                                        value_to_json(&values[i])) != 0)
            fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    return json;
}

static void read_rope(struct fields *fields, const json_t *json, struct model_config *config) {
    struct rope_config *rope = &config->ropes[MAIN_ROPE];
    *rope = rope_defaults(fields_number(fields, json, "rope.freq_base", 1e4, 1.001, 1e30));
    size_t n_rotated =
        fields_size(fields, json, "rope.dimension_count", config->head_size, 0, MAX_HEAD_SIZE);
    if (n_rotated != config->head_size && !config->arch->is_qwen3_5 && !config->arch->is_phi3)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "RoPE on %zu of a head's %zu dimensions is not supported for this architecture",
                    n_rotated, config->head_size);

    double factor = fields_number(fields, json, "rope.scale_linear", 0, 0, 1e6);
    factor = fields_number(fields, json, "rope.scaling.factor", factor, 0, 1e6);
    const char *type = fields_string(fields, json, "rope.scaling.type", "linear");
    if (fields->status == ISOTILE_OK)
        fields->status = rope_parse_scaling(type, fields->where, &rope->scaling, fields->err);
    if (factor == 0) /* the format's way to say "none" */
        rope->scaling = ROPE_PLAIN;
    if (rope->scaling == ROPE_PLAIN)
        return;
    rope->factor = factor;
    rope->original_context = fields_size(fields, json, "rope.scaling.original_context_length",
                                         config->context, 1, MAX_CONTEXT);
    rope->beta_fast = fields_number(fields, json, "rope.scaling.yarn_beta_fast", 32, 1e-6, 1e6);
    rope->beta_slow = fields_number(fields, json, "rope.scaling.yarn_beta_slow", 1, 1e-6, 1e6);
    rope->truncates = fields_bool(fields, json, "rope.scaling.yarn_truncate", true);
    if (rope->scaling == ROPE_YARN)
        rope->attention_factor =
            fields_number(fields, json, "rope.scaling.yarn_attn_factor", rope_yarn_gain(factor, 1),
                          1e-3, 1e3) *
            fields_number(fields, json, "rope.scaling.attn_factor", 1, 1e-3, 1e3);
}

/* Where sizes may differ by layer, the first layer's stands for all until they are read. */
static size_t read_shared_size(struct fields *fields, const json_t *json,
                               const struct arch_spec *arch, const char *key, size_t fallback,
                               size_t highest) {
    return arch->is_gemma4 ? fields_layer_size(fields, json, key, 0, fallback, highest)
                           : fields_size(fields, json, key, fallback, 1, highest);
}

static void read_model(struct fields *fields, const json_t *json, struct model_config *config) {
    const struct arch_spec *arch = config->arch;
    if (!arch->read_gguf && fields_size(fields, json, "expert_count", 0, 0, INT32_MAX) > 0)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "mixture-of-experts models of the architecture %s are not supported; those of "
                    "qwen3moe, qwen35moe, gemma4 and gpt-oss are",
                    arch->gguf_name);
    config_require_causal(fields, fields_bool(fields, json, "attention.causal", true));
    config->n_layers = fields_size(fields, json, "block_count", FIELD_REQUIRED, 1, MAX_LAYERS);
    config->width = fields_size(fields, json, "embedding_length", FIELD_REQUIRED, 1, MAX_WIDTH);
    size_t expert_width =
        json_member(json, "expert_feed_forward_length")
            ? fields_size(fields, json, "expert_feed_forward_length", 0, 1, MAX_WIDTH)
            : FIELD_REQUIRED;
    config->mlp_width =
        read_shared_size(fields, json, arch, "feed_forward_length", expert_width, MAX_WIDTH);
    config->n_heads =
        fields_size(fields, json, "attention.head_count", FIELD_REQUIRED, 1, MAX_HEADS);
    config->n_kv_heads =
        read_shared_size(fields, json, arch, "attention.head_count_kv", config->n_heads, MAX_HEADS);
    config->head_size = fields_size(fields, json, "attention.key_length",
                                    config->width / config->n_heads, 1, MAX_HEAD_SIZE);
    config->context = min_size(
        MAX_CONTEXT, fields_size(fields, json, "context_length", FIELD_REQUIRED, 1, INT32_MAX));
    config->epsilon = fields_number(fields, json,
                                    arch->is_gpt2 ? "attention.layer_norm_epsilon"
                                                  : "attention.layer_norm_rms_epsilon",
                                    1e-5, 0, 1);
    config->activation = arch->is_gpt2 ? ACTIVATION_GELU_TANH : ACTIVATION_SILU;
    config->attention_output_bias = config->mlp_bias = arch->is_gpt2 ? REQUIRED : IF_STORED;
    config->qkv_bias = arch->is_gpt2 || arch->has_qkv_bias ? REQUIRED : IF_STORED;
    config->is_tied = true;
    if (!arch->is_gpt2)
        read_rope(fields, json, config);
    config_finish_shape(fields, config);

    /* Mistral models go by the name llama here. */
    size_t window = fields_size(fields, json, "attention.sliding_window", 0, 0, INT32_MAX);
    for (size_t i = 0; arch->window_rule == WINDOW_NEVER && i < config->n_layers; i++)
        config->layers[i].window = (uint32_t)window;
}

void gguf_read_experts(struct fields *fields, json_t *json, struct model_config *config) {
    struct expert_config *experts = &config->experts;
    *experts = (struct expert_config){.route.normalises = true, .scale = 1};
    experts->count = fields_size(fields, json, "expert_count", FIELD_REQUIRED, 1, MAX_EXPERTS);
    experts->n_chosen =
        fields_size(fields, json, "expert_used_count", FIELD_REQUIRED, 1, MAX_EXPERTS);
    experts->width = fields_size(fields, json, "expert_feed_forward_length",
                                 max_size(1, config->mlp_width / experts->n_chosen), 1, MAX_WIDTH);
    config_check_experts(fields, experts);
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].has_experts = true;
}

/* The pattern is a period, or says of each layer whether it has the window. */
static void read_window_layers(struct fields *fields, const struct gguf *gguf, const json_t *json,
                               struct model_config *config) {
    const char *name = "attention.sliding_window_pattern";
    char key[128];
    snprintf(key, sizeof key, "%s%s", fields->prefix, name);
    const struct gguf_value *pattern = gguf_find(gguf, key);
    bool is_listed = pattern && pattern->is_array && pattern->n_items == config->n_layers &&
                     (pattern->kind == GGUF_BOOL || pattern->kind == GGUF_INTEGER);
    size_t period =
        is_listed ? 0 : fields_size(fields, json, name, config->arch->window_period, 0, INT32_MAX);
    size_t window = fields_size(fields, json, "attention.sliding_window", 0, 0, INT32_MAX);
    for (size_t i = 0; i < config->n_layers; i++)
        if (is_listed ? gguf_item_integer(pattern, i) != 0 : !period || (i + 1) % period != 0)
            config->layers[i].window = (uint32_t)window;
}

static void read_rope_layers(struct fields *fields, const struct gguf *gguf,
                             struct model_config *config) {
    char key[128];
    snprintf(key, sizeof key, "%sattention.rope_pattern", fields->prefix);
    const struct gguf_value *pattern = gguf_find(gguf, key);
    if (!pattern || config->arch->is_gpt2)
        return;
    if ((pattern->kind != GGUF_BOOL && pattern->kind != GGUF_INTEGER) ||
        pattern->n_items != config->n_layers) {
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "\"%s\" must be true or false for each of the %zu layers", key,
                    config->n_layers);
        return;
    }
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].has_rope = gguf_item_integer(pattern, i) != 0;
}

/* The metadata need not state it, and the embedding's rows are what counts. */
static void read_vocabulary_size(struct fields *fields, const struct gguf *gguf,
                                 struct model_config *config) {
    const struct gguf_value *tokens = gguf_find(gguf, "tokenizer.ggml.tokens");
    size_t n_tensors;
    const struct stored_tensor *tensors = gguf_tensors(gguf, &n_tensors);
    config->n_vocab = tokens ? tokens->n_items : 0;
    for (size_t i = 0; i < n_tensors; i++)
        if (strcmp(tensors[i].name, "token_embd.weight") == 0)
            config->n_vocab = tensors[i].shape[0];
    if (config->n_vocab < 1 || config->n_vocab > MAX_VOCABULARY)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "a vocabulary of %zu tokens cannot be right",
                    config->n_vocab);
}

static void read_suppressed(struct fields *fields, const struct gguf *gguf,
                            struct model_config *config) {
    const struct gguf_value *value = gguf_find(gguf, "tokenizer.ggml.suppress_tokens");
    if (!value)
        return;
    json_t *json = json_pack("{s:o}", "suppress_tokens",
                             value->n_items <= MAX_SUPPRESSED ? list_to_json(value) : json_true());
    if (!json)
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    config_read_suppressed(fields, json, config);
    json_decref(json);
}

isotile_status config_from_gguf(const struct gguf *gguf, struct model_config *config,
                                isotile_error *err) {
    memset(config, 0, sizeof *config);
    const char *path = gguf_file(gguf)->path, *name = "(none)";
    TRY(gguf_get_string(gguf, "general.architecture", &name, err));
    TRY(arch_find(name, true, path, &config->arch, err));

    char prefix[64];
    snprintf(prefix, sizeof prefix, "%s.", config->arch->gguf_name);
    struct fields fields = {path, prefix, ISOTILE_OK, err};
    json_t *json = entries_to_json(&fields, gguf);
    read_model(&fields, json, config);
    read_vocabulary_size(&fields, gguf, config);
    if (config->arch->window_rule == WINDOW_BY_PERIOD)
        read_window_layers(&fields, gguf, json, config);
    if (config->arch->read_gguf)
        config->arch->read_gguf(&fields, json, config);
    json_decref(json);
    read_rope_layers(&fields, gguf, config);

    static const char *const keys[] = {"temp",           "top_k",           "top_p",       "min_p",
                                       "penalty_repeat", "penalty_present", "penalty_freq"};
    fields.prefix = "general.sampling.";
    json = entries_to_json(&fields, gguf);
    config_read_sampling(&fields, json, keys, &config->sampling);
    json_decref(json);
    read_suppressed(&fields, gguf, config);
    return fields.status;
}
