/* The keys of config.json that most architectures share, with the defaults of transformers. */
#include "model/families.h"

static enum presence required_if(bool condition) {
    return condition ? REQUIRED : ABSENT;
}

/* The size of the sliding layers' window, or 0 if it is turned off. */
static size_t read_window_size(struct fields *fields, const json_t *json, enum window_rule rule) {
    bool has_switch = rule != WINDOW_IF_SET && rule != WINDOW_BY_PERIOD;
    if (json_is_null(json_object_get(json, "sliding_window")) ||
        (has_switch && !fields_bool(fields, json, "use_sliding_window", false)))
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

void config_read_windows(struct fields *fields, const json_t *json, struct model_config *config) {
    enum window_rule rule = config->arch->window_rule;
    if (rule == WINDOW_NEVER)
        return;
    size_t window = read_window_size(fields, json, rule);
    size_t first = window && rule == WINDOW_IF_ENABLED
                       ? fields_size(fields, json, "max_window_layers", 28, 0, INT32_MAX)
                       : 0;
    size_t period = rule == WINDOW_BY_PERIOD && !json_member(json, "layer_types")
                        ? fields_size(fields, json, "sliding_window_pattern",
                                      config->arch->window_period, 1, INT32_MAX)
                        : SIZE_MAX;
    const json_t *types = fields_per_layer(fields, json, "layer_types", config->n_layers);
    for (size_t i = 0; i < config->n_layers; i++) {
        bool by_rule = rule == WINDOW_WITHOUT_ROPE ? !config->layers[i].has_rope
                                                   : i >= first && (i + 1) % period != 0;
        bool slides = types ? is_sliding_type(fields, json_array_get(types, i), window) : by_rule;
        config->layers[i].window = slides ? (uint32_t)window : 0;
    }
}

static void read_rope_layers(struct fields *fields, const json_t *json,
                             struct model_config *config) {
    size_t interval = fields_size(fields, json, "no_rope_layer_interval",
                                  config->arch->no_rope_interval, 1, INT32_MAX);
    /* Despite its name, this list has a 1 for each layer that does use RoPE. */
    const json_t *listed = fields_per_layer(fields, json, "no_rope_layers", config->n_layers);
    for (size_t i = 0; i < config->n_layers; i++) {
        const json_t *entry = json_array_get(listed, i);
        if (listed && !json_is_boolean(entry) && !json_is_number(entry))
            fields_fail(fields, ISOTILE_ERR_FORMAT, "\"no_rope_layers\" may hold only 0 and 1");
        config->layers[i].has_rope =
            listed ? json_is_true(entry) || json_number_value(entry) != 0 : (i + 1) % interval != 0;
    }
}

enum activation config_read_activation(struct fields *fields, const json_t *json, const char *key,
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

void config_read_sizes(struct fields *fields, const json_t *json, struct model_config *config) {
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
    config->epsilon = fields_constant(fields, json, "rms_norm_eps", 1e-6, 0, 1);
    config->activation = config_read_activation(
        fields, json, arch->is_gemma ? "hidden_activation" : "hidden_act", "silu");
    bool attention_bias = !arch->has_qkv_bias && fields_bool(fields, json, "attention_bias", false);
    config->qkv_bias = required_if(attention_bias || arch->has_qkv_bias);
    config->attention_output_bias = required_if(attention_bias);
    config->mlp_bias = required_if(fields_bool(fields, json, "mlp_bias", false));
}

void config_read_llama(struct fields *fields, json_t *json, struct model_config *config) {
    config_read_sizes(fields, json, config);
    config_read_rope(fields, json, USUAL_ROPE_KEYS, config->arch->rope_theta, config->context,
                     &config->ropes[MAIN_ROPE]);
    config_finish_shape(fields, config);
    if (config->arch->no_rope_interval)
        read_rope_layers(fields, json, config);
    config_read_windows(fields, json, config);
}
