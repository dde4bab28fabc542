/* Reads config.json and generation_config.json with the defaults of transformers. */
#include "model/fields.h"

#include "base/buf.h"

#include <stdlib.h>

static enum presence required_if(bool condition) {
    return condition ? REQUIRED : ABSENT;
}

static enum activation read_activation(struct fields *fields, const json_t *json, const char *key,
                                       const char *fallback) {
    static const struct {
        const char *name;
        enum activation activation;
    } names[] = {{"silu", ACTIVATION_SILU},          {"swish", ACTIVATION_SILU},
                 {"relu", ACTIVATION_RELU},          {"gelu", ACTIVATION_GELU_ERF},
                 {"gelu_new", ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
                 {"gelu_fast", ACTIVATION_GELU_TANH}};
    const char *name = fields_string(fields, json, key, fallback);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i].name) == 0)
            return names[i].activation;
    fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                "the activation \"%.60s\" is not supported; silu, relu, gelu and gelu_new are",
                name);
    return ACTIVATION_NONE;
}

/* Python's NaN and Infinity reach us as null, which must not pass for the default. */
static double read_constant(struct fields *fields, const json_t *json, const char *key,
                            double fallback, double lowest, double highest) {
    if (json_is_null(json_object_get(json, key)))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must be a finite number", key);
    return fields_number(fields, json, key, fallback, lowest, highest);
}

/* Some of GPT-2's sizes may also go by the names that other models use. */
static size_t read_gpt2_size(struct fields *fields, const json_t *json, const char *key,
                             const char *general_key, size_t fallback, size_t highest) {
    return fields_size(fields, json, json_member(json, general_key) ? general_key : key, fallback,
                       1, highest);
}

static void read_gpt2(struct fields *fields, const json_t *json, struct model_config *config) {
    config->n_layers = read_gpt2_size(fields, json, "n_layer", "num_hidden_layers", 12, MAX_LAYERS);
    config->width = read_gpt2_size(fields, json, "n_embd", "hidden_size", 768, MAX_WIDTH);
    config->mlp_width = fields_size(fields, json, "n_inner", 4 * config->width, 1, MAX_WIDTH);
    config->n_heads = config->n_kv_heads =
        read_gpt2_size(fields, json, "n_head", "num_attention_heads", 12, MAX_HEADS);
    config->head_size = config->width / config->n_heads;
    config->n_vocab = fields_size(fields, json, "vocab_size", 50257, 1, MAX_VOCABULARY);
    config->context = read_gpt2_size(fields, json, "n_positions", "max_position_embeddings",
                                     config->arch->context, MAX_CONTEXT);
    config->epsilon = read_constant(fields, json, "layer_norm_epsilon", 1e-5, 0, 1);
    config->activation = read_activation(fields, json, "activation_function", "gelu_new");
    config->qkv_bias = config->attention_output_bias = config->mlp_bias = REQUIRED;
    config_finish_shape(fields, config);

    bool by_head = fields_bool(fields, json, "scale_attn_weights", true);
    bool by_layer = fields_bool(fields, json, "scale_attn_by_inverse_layer_idx", false);
    for (size_t i = 0; i < config->n_layers; i++) {
        float *scale = &config->layers[i].attention_scale;
        *scale = (by_head ? *scale : 1.0f) / (by_layer ? (float)(i + 1) : 1.0f);
    }
}

static void read_yarn(struct fields *fields, const json_t *json, struct rope_config *rope) {
    rope->beta_fast = fields_number(fields, json, "beta_fast", rope->beta_fast, 1e-6, 1e6);
    rope->beta_slow = fields_number(fields, json, "beta_slow", rope->beta_slow, 1e-6, 1e6);
    rope->truncates = fields_bool(fields, json, "truncate", true);
    double strength = fields_number(fields, json, "mscale", 0, 0, 1e3);
    double shared = fields_number(fields, json, "mscale_all_dim", 0, 0, 1e3);
    double gain = strength > 0 && shared > 0 ? rope_yarn_gain(rope->factor, strength) /
                                                   rope_yarn_gain(rope->factor, shared)
                                             : rope_yarn_gain(rope->factor, 1);
    rope->attention_factor = fields_number(fields, json, "attention_factor", gain, 1e-3, 1e3);
}

/* The settings are in `rope_scaling` in older files, in `rope_parameters` in newer ones, and in
 * both when someone has added scaling to a newer file. The innermost value of each counts. */
static json_t *gather_rope_settings(struct fields *fields, const json_t *json) {
    static const char *const outer_keys[] = {"rope_theta", "partial_rotary_factor",
                                             "original_max_position_embeddings"};
    json_t *settings = json_object();
    bool failed = !settings;
    for (size_t i = 0; i < COUNT_OF(outer_keys); i++)
        if (json_object_get(json, outer_keys[i]))
            failed |=
                json_object_set(settings, outer_keys[i], json_object_get(json, outer_keys[i]));
    static const char *const groups[] = {"rope_parameters", "rope_scaling"};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        json_t *group = json_member(json, groups[i]), *value;
        if (group && !json_is_object(group))
            fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must be an object", groups[i]);
        const char *key;
        json_object_foreach (group, key, value) {
            if (json_is_object(value))
                fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                            "RoPE settings for each kind of layer (\"%.60s\") are not supported",
                            key);
            bool is_old_type = strcmp(key, "type") == 0 && !json_member(group, "rope_type");
            const char *name = is_old_type ? "rope_type" : key;
            if (!json_is_null(value) || !json_object_get(settings, name))
                failed |= json_object_set(settings, name, value);
        }
    }
    if (failed)
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    return settings;
}

static void read_rope(struct fields *fields, const json_t *outer, struct model_config *config) {
    json_t *json = gather_rope_settings(fields, outer);
    struct rope_config *rope = &config->rope;
    double theta = config->arch->rope_theta > 0 ? config->arch->rope_theta : 1e4;
    *rope = rope_defaults(read_constant(fields, json, "rope_theta", theta, 1.001, 1e30));
    if (fields_number(fields, json, "partial_rotary_factor", 1, 0, 1) != 1)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "\"partial_rotary_factor\" is not supported for this architecture");
    const char *type = fields_string(fields, json, "rope_type", "default");
    if (fields->status == ISOTILE_OK)
        fields->status = rope_parse_scaling(type, fields->where, &rope->scaling, fields->err);

    rope->original_context = fields_size(fields, json, "original_max_position_embeddings",
                                         config->context, 1, MAX_CONTEXT);
    double implied = (double)config->context / (double)rope->original_context;
    if (rope->scaling != ROPE_PLAIN && rope->scaling != ROPE_YARN && !json_member(json, "factor"))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "%s RoPE scaling needs a \"factor\"", type);
    if (rope->scaling != ROPE_PLAIN)
        rope->factor = fields_number(fields, json, "factor", implied, 0.1, 1e6);
    if (rope->scaling == ROPE_YARN)
        read_yarn(fields, json, rope);
    if (rope->scaling == ROPE_LLAMA3) {
        rope->low_frequency_factor = fields_number(fields, json, "low_freq_factor", 1, 1e-6, 1e6);
        rope->high_frequency_factor =
            fields_number(fields, json, "high_freq_factor", 4, rope->low_frequency_factor, 1e6);
    }
    json_decref(json);
}

/* An array with an entry for each layer, or NULL. */
static const json_t *per_layer(struct fields *fields, const json_t *json, const char *key,
                               size_t n_layers) {
    const json_t *array = json_member(json, key);
    if (!array || json_array_size(array) >= n_layers)
        return array;
    fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must list all %zu layers", key, n_layers);
    return NULL;
}

/* The size of the sliding layers' window, or 0 if it is turned off. */
static size_t read_window_size(struct fields *fields, const json_t *json, enum window_rule rule) {
    if (json_is_null(json_object_get(json, "sliding_window")) ||
        (rule != WINDOW_IF_SET && !fields_bool(fields, json, "use_sliding_window", false)))
        return 0;
    return fields_size(fields, json, "sliding_window", rule == WINDOW_WITHOUT_ROPE ? 0 : 4096, 1,
                       INT32_MAX);
}

static bool is_sliding_type(struct fields *fields, const json_t *entry, size_t window) {
    const char *type = json_is_string(entry) ? json_string_value(entry) : "";
    bool slides = strcmp(type, "sliding_attention") == 0;
    if (!slides && strcmp(type, "full_attention") != 0)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "\"layer_types\" may hold only full_attention and sliding_attention");
    if (slides && !window)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "\"layer_types\" has sliding layers, but there is no window; set "
                    "\"sliding_window\" and \"use_sliding_window\"");
    return slides;
}

static void read_windows(struct fields *fields, const json_t *json, struct model_config *config) {
    enum window_rule rule = config->arch->window_rule;
    if (rule == WINDOW_NEVER)
        return;
    size_t window = read_window_size(fields, json, rule);
    size_t first = window && rule == WINDOW_IF_ENABLED
                       ? fields_size(fields, json, "max_window_layers", 28, 0, INT32_MAX)
                       : 0;
    const json_t *types = per_layer(fields, json, "layer_types", config->n_layers);
    for (size_t i = 0; i < config->n_layers; i++) {
        bool by_rule = rule == WINDOW_WITHOUT_ROPE ? !config->layers[i].has_rope : i >= first;
        bool slides = types ? is_sliding_type(fields, json_array_get(types, i), window) : by_rule;
        config->layers[i].window = slides ? (uint32_t)window : 0;
    }
}

static void read_rope_layers(struct fields *fields, const json_t *json,
                             struct model_config *config) {
    size_t interval = fields_size(fields, json, "no_rope_layer_interval",
                                  config->arch->no_rope_interval, 1, INT32_MAX);
    /* Despite its name, this list has a 1 for each layer that does use RoPE. */
    const json_t *listed = per_layer(fields, json, "no_rope_layers", config->n_layers);
    for (size_t i = 0; i < config->n_layers; i++) {
        const json_t *entry = json_array_get(listed, i);
        if (listed && !json_is_boolean(entry) && !json_is_number(entry))
            fields_fail(fields, ISOTILE_ERR_FORMAT, "\"no_rope_layers\" may hold only 0 and 1");
        config->layers[i].has_rope =
            listed ? json_is_true(entry) || json_number_value(entry) != 0 : (i + 1) % interval != 0;
    }
}

void config_read_llama(struct fields *fields, const json_t *json, struct model_config *config) {
    const struct arch_spec *arch = config->arch;
    config->n_layers =
        fields_size(fields, json, "num_hidden_layers", FIELD_REQUIRED, 1, MAX_LAYERS);
    config->width = fields_size(fields, json, "hidden_size", FIELD_REQUIRED, 1, MAX_WIDTH);
    config->mlp_width =
        fields_size(fields, json, "intermediate_size", FIELD_REQUIRED, 1, MAX_WIDTH);
    config->n_heads =
        fields_size(fields, json, "num_attention_heads", FIELD_REQUIRED, 1, MAX_HEADS);
    bool has_own_kv_heads = arch->n_kv_heads && !json_object_get(json, "num_key_value_heads");
    config->n_kv_heads =
        fields_size(fields, json, "num_key_value_heads",
                    has_own_kv_heads ? arch->n_kv_heads : config->n_heads, 1, MAX_HEADS);
    config->head_size = fields_size(
        fields, json, "head_dim",
        arch->head_size ? arch->head_size : config->width / config->n_heads, 1, MAX_HEAD_SIZE);
    config->n_vocab = fields_size(fields, json, "vocab_size", FIELD_REQUIRED, 1, MAX_VOCABULARY);
    config->context = min_size(MAX_CONTEXT, fields_size(fields, json, "max_position_embeddings",
                                                        arch->context, 1, INT32_MAX));
    config->epsilon = read_constant(fields, json, "rms_norm_eps", 1e-6, 0, 1);
    config->activation = read_activation(fields, json, "hidden_act", "silu");
    bool attention_bias = !arch->has_qkv_bias && fields_bool(fields, json, "attention_bias", false);
    config->qkv_bias = required_if(attention_bias || arch->has_qkv_bias);
    config->attention_output_bias = required_if(attention_bias);
    config->mlp_bias = required_if(fields_bool(fields, json, "mlp_bias", false));
    read_rope(fields, json, config);
    config_finish_shape(fields, config);
    if (arch->no_rope_interval)
        read_rope_layers(fields, json, config);
    read_windows(fields, json, config);
}

static void read_end_tokens(struct fields *fields, const json_t *json,
                            struct model_config *config) {
    const json_t *ids = json_member(json, "eos_token_id");
    size_t n_ids = json_is_array(ids) ? json_array_size(ids) : ids != NULL;
    for (size_t i = 0; i < n_ids; i++) {
        const json_t *id = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (!json_is_integer(id) || config->n_end_tokens == MAX_END_TOKENS) {
            fields_fail(fields, ISOTILE_ERR_FORMAT,
                        "\"eos_token_id\" must be a token id or a short list of them");
            return;
        }
        json_int_t token = json_integer_value(id);
        if (token >= 0 && (size_t)token < config->n_vocab) /* others can never be generated */
            config->end_tokens[config->n_end_tokens++] = (int32_t)token;
    }
}

static void read_generation(struct fields *fields, const json_t *json,
                            struct model_config *config) {
    static const char *const keys[] = {
        "temperature",      "top_k", "top_p", "min_p", "repetition_penalty", "presence_penalty",
        "frequency_penalty"};
    config_read_sampling(fields, json, keys, &config->sampling);
    if (!fields_bool(fields, json, "do_sample", true))
        config->sampling.temperature = 0;
    read_end_tokens(fields, json, config);
}

static void read_model(struct fields *fields, const json_t *json, struct model_config *config) {
    const char *class_name =
        json_string_value(json_array_get(json_member(json, "architectures"), 0));
    const char *name = fields_string(fields, json, "model_type", class_name);
    if (!name)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "it names no \"model_type\"");
    else if (fields->status == ISOTILE_OK)
        fields->status = arch_find(name, false, fields->where, &config->arch, fields->err);
    if (!config->arch)
        return;
    const json_t *quantisation = json_member(json, "quantization_config");
    if (quantisation || json_member(json, "quantization")) /* the latter is MLX's key */
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "weights quantised with %.60s are not supported; use the original model, with "
                    "--weights q8_0 or q4_0 to make it smaller, or a GGUF file",
                    fields_string(fields, quantisation, "quant_method", "another program"));
    config_require_causal(fields,
                          fields_bool(fields, json, "is_causal", true) &&
                              !fields_bool(fields, json, "use_bidirectional_attention", false));
    config->is_tied = fields_bool(fields, json, "tie_word_embeddings", config->arch->is_tied);
    (config->arch->is_gpt2 ? read_gpt2 : config_read_llama)(fields, json, config);
    read_end_tokens(fields, json, config);
}

static isotile_status read_file(const char *folder, const char *name, bool is_required,
                                void (*read)(struct fields *, const json_t *,
                                             struct model_config *),
                                struct model_config *config, isotile_error *err) {
    char *path = str_format("%s/%s", folder, name);
    if (!path)
        return error_no_memory(err);
    json_t *json;
    struct fields fields = {path, .status = json_read_optional(folder, name, &json, err), err};
    if (!json && is_required)
        fields_fail(&fields, ISOTILE_ERR_NOT_FOUND,
                    "no such file; give a folder in Hugging Face layout, or the .gguf file itself");
    if (fields.status == ISOTILE_OK)
        read(&fields, json, config);
    json_decref(json);
    free(path);
    return fields.status;
}

isotile_status config_from_folder(const char *folder, struct model_config *config,
                                  isotile_error *err) {
    memset(config, 0, sizeof *config);
    TRY(read_file(folder, "config.json", true, read_model, config, err));
    return read_file(folder, "generation_config.json", false, read_generation, config, err);
}
