/* The text part of Gemma 4. Layers with a window and layers without differ in their heads and their
 * RoPE. The last layers may attend to the cache of the latest earlier layer of their kind. */
#include "model/families.h"

#include <stdlib.h>

static const char defaults[] =
    "{\"vocab_size\": 262144, \"hidden_size\": 2304, \"intermediate_size\": 9216,"
    " \"num_hidden_layers\": 30, \"num_attention_heads\": 8, \"sliding_window\": 512,"
    " \"hidden_activation\": \"gelu_pytorch_tanh\", \"hidden_size_per_layer_input\": 256}";

static const char default_ropes[] =
    "{\"rope_parameters\": {\"sliding_attention\": {\"rope_theta\": 1e4}, \"full_attention\":"
    " {\"rope_type\": \"proportional\", \"partial_rotary_factor\": 0.25, \"rope_theta\": 1e6}}}";

/* ---- Both formats ---- */

static void share_caches(struct fields *fields, const json_t *json, const char *key,
                         struct model_config *config) {
    size_t n_own = config->n_layers - fields_size(fields, json, key, 0, 0, config->n_layers - 1);
    size_t latest[2] = {0}; /* of each kind, counted from 1 */
    for (size_t i = 0; i < config->n_layers; i++) {
        struct layer_config *layer = &config->layers[i];
        if (i < n_own)
            latest[layer->window > 0] = i + 1;
        else if (latest[layer->window > 0] == 0)
            fields_fail(fields, ISOTILE_ERR_FORMAT,
                        "with this \"%s\", layer %zu finds no earlier layer of its kind whose keys "
                        "and values it could share",
                        key, i);
        else
            layer->kv_distance = (uint32_t)(i + 1 - latest[layer->window > 0]);
        layer->n_kv_heads = config->layers[i - layer->kv_distance].n_kv_heads;
    }
}

/* Checks the layers' sizes, and gives the model the greatest of each. */
static void finish_layers(struct fields *fields, struct model_config *config) {
    config->head_size = config->n_kv_heads = config->mlp_width = 0;
    for (size_t i = 0; i < config->n_layers; i++) {
        struct layer_config *layer = &config->layers[i];
        layer->rope = layer->window ? WINDOW_ROPE : MAIN_ROPE;
        struct rope_config *rope = &config->ropes[layer->rope];
        layer->attention_scale = 1;
        layer->has_experts = config->experts.count > 0;
        if (config->n_heads % layer->n_kv_heads != 0)
            fields_fail(fields, ISOTILE_ERR_FORMAT,
                        "in layer %zu, %zu attention heads cannot share %u key-value heads evenly",
                        i, config->n_heads, layer->n_kv_heads);
        if (layer->head_size % 2 != 0 || (rope->n_rotated && rope->n_rotated != layer->head_size))
            fields_fail(fields, ISOTILE_ERR_FORMAT,
                        "a head size of %u in layer %zu cannot be right: it must be even, and the "
                        "same in all layers of a kind",
                        layer->head_size, i);
        rope->n_rotated = layer->head_size;
        config->head_size = max_size(config->head_size, layer->head_size);
        config->n_kv_heads = max_size(config->n_kv_heads, layer->n_kv_heads);
        config->mlp_width = max_size(config->mlp_width, layer->mlp_width);
    }
}

/* ---- config.json ---- */

/* Proportional RoPE has the frequencies of the whole head, and turns by only the first of them.
 * Returns their share. */
static double read_rope(struct fields *fields, const json_t *json, const char *kind, size_t context,
                        struct rope_config *rope) {
    json_t *settings = config_gather_rope(fields, json, (struct rope_keys){"rope_theta", kind});
    double share = fields_number(fields, settings, "partial_rotary_factor", 1, 0, 1);
    if (json_is_word(json_member(settings, "rope_type"), "proportional")) {
        json_object_del(settings, "rope_type");
        if (json_member(settings, "factor"))
            fields_add_defaults(fields, settings, "{\"rope_type\": \"linear\"}");
    } else if (share != 1) {
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "\"partial_rotary_factor\" is supported only with proportional RoPE");
    }
    if (!json_member(settings, "rope_theta"))
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "\"rope_parameters\" gives no \"rope_theta\" for %s", kind);
    config_parse_rope(fields, settings, 1e4, context, rope);
    json_decref(settings);
    return share;
}

static void read_layer_heads(struct fields *fields, json_t *json, struct layer_config *layer) {
    layer->head_size =
        (uint32_t)fields_size(fields, json, "head_dim", layer->head_size, 1, MAX_HEAD_SIZE);
    layer->n_kv_heads =
        (uint32_t)fields_size(fields, json, "num_key_value_heads", layer->n_kv_heads, 1, MAX_HEADS);
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, "head_dim") != 0 && strcmp(key, "num_key_value_heads") != 0)
            fields_fail(
                fields, ISOTILE_ERR_UNSUPPORTED,
                "\"per_layer_config\" may set only head_dim and num_key_value_heads, not \"%.60s\"",
                key);
    }
}

/* Newer files list the layers that differ, and older ones have keys for all without a window. */
static void read_heads(struct fields *fields, json_t *json, struct model_config *config) {
    json_t *listed = json_object_get(json, "per_layer_config");
    for (size_t i = 0; !listed && i < config->n_layers; i++) {
        struct layer_config *layer = &config->layers[i];
        if (!layer->window)
            layer->head_size =
                (uint32_t)fields_size(fields, json, "global_head_dim", 512, 1, MAX_HEAD_SIZE);
        if (!layer->window && config->full_values == ABSENT)
            layer->n_kv_heads = (uint32_t)fields_size(fields, json, "num_global_key_value_heads",
                                                      layer->n_kv_heads, 1, MAX_HEADS);
    }
    bool is_valid = !listed || json_is_null(listed) || json_is_object(listed);
    const char *key;
    json_t *settings;
    json_object_foreach (listed, key, settings) {
        char *end;
        size_t index = strtoul(key, &end, 10);
        is_valid &= end != key && !*end && index < config->n_layers && json_is_object(settings);
        if (is_valid)
            read_layer_heads(fields, settings, &config->layers[index]);
    }
    if (!is_valid)
        fields_fail(
            fields, ISOTILE_ERR_FORMAT,
            "\"per_layer_config\" must have objects under the numbers of layers, from 0 to %zu",
            config->n_layers - 1);
}

static void read_experts(struct fields *fields, const json_t *json, struct expert_config *experts) {
    const char *width_key =
        json_member(json, "expert_intermediate_size") && !json_member(json, "moe_intermediate_size")
            ? "expert_intermediate_size"
            : "moe_intermediate_size";
    *experts = (struct expert_config){.route.normalises = true, .scale = 1};
    experts->count = fields_size(fields, json, "num_experts", FIELD_REQUIRED, 1, MAX_EXPERTS);
    experts->n_chosen =
        fields_size(fields, json, "top_k_experts", FIELD_REQUIRED, 1, experts->count);
    experts->width = fields_size(fields, json, width_key, FIELD_REQUIRED, 1, MAX_WIDTH);
}

static void read_layer_inputs(struct fields *fields, const json_t *json,
                              struct model_config *config) {
    struct layer_input_config *inputs = &config->layer_inputs;
    inputs->width = fields_size(fields, json, "hidden_size_per_layer_input", 0, 0,
                                MAX_WIDTH / config->n_layers);
    if (inputs->width == 0)
        return;
    inputs->n_vocab =
        fields_size(fields, json, "vocab_size_per_layer_input", 262144, 1, MAX_VOCABULARY);
    if (inputs->n_vocab < config->n_vocab)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "\"vocab_size_per_layer_input\" is %zu, which leaves some of the %zu tokens "
                    "without per-layer embeddings",
                    inputs->n_vocab, config->n_vocab);
}

void config_read_gemma4(struct fields *fields, json_t *json, struct model_config *config) {
    if (!json_member(json, "rope_parameters")) {
        json_object_del(json, "rope_parameters");
        fields_add_defaults(fields, json, default_ropes);
    }
    fields_add_defaults(fields, json, defaults);
    config_read_sizes(fields, json, config);
    double shares[N_ROPES];
    for (size_t i = 0; i < N_ROPES; i++)
        shares[i] = read_rope(fields, json, i == MAIN_ROPE ? "full_attention" : "sliding_attention",
                              config->context, &config->ropes[i]);
    config_finish_shape(fields, config);
    json_object_del(json, "sliding_window_pattern"); /* transformers does not read it either */
    config_read_windows(fields, json, config);
    config->layers[config->n_layers - 1].window = 0; /* whatever the file says, as there */

    config->full_values = fields_bool(fields, json, "attention_k_eq_v", false) ? ABSENT : REQUIRED;
    config->logit_cap = (float)fields_number(fields, json, "final_logit_softcapping", 0, 1e-3, 1e6);
    read_heads(fields, json, config);
    read_layer_inputs(fields, json, config);
    if (fields_bool(fields, json, "enable_moe_block", false))
        read_experts(fields, json, &config->experts);
    share_caches(fields, json, "num_kv_shared_layers", config);
    bool is_doubled = fields_bool(fields, json, "use_double_wide_mlp", false);
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].mlp_width *= is_doubled && config->layers[i].kv_distance ? 2 : 1;
    finish_layers(fields, config);
    for (size_t i = 0; i < N_ROPES; i++) {
        size_t size = config->ropes[i].n_rotated;
        config->ropes[i].n_still = size / 2 - (size_t)(shares[i] * (double)size / 2);
    }
}

/* The same decoder, without per-layer embeddings and experts. */
void config_read_gemma4_unified(struct fields *fields, json_t *json, struct model_config *config) {
    json_object_del(json, "enable_moe_block");
    json_object_del(json, "hidden_size_per_layer_input");
    fields_add_defaults(fields, json,
                        "{\"sliding_window\": 1024, \"hidden_size_per_layer_input\": 0}");
    config_read_gemma4(fields, json, config);
}

/* ---- GGUF ---- */

void gguf_read_gemma4(struct fields *fields, json_t *json, struct model_config *config) {
    config->activation = ACTIVATION_GELU_TANH;
    config->full_values = IF_STORED;
    config->ropes[WINDOW_ROPE] =
        rope_defaults(fields_number(fields, json, "rope.freq_base_swa", 1e4, 1.001, 1e30));
    config->logit_cap = (float)fields_number(fields, json, "final_logit_softcapping", 0, 0, 1e6);
    config->layer_inputs.width = fields_size(fields, json, "embedding_length_per_layer_input", 0, 0,
                                             MAX_WIDTH / config->n_layers);
    config->layer_inputs.n_vocab = config->n_vocab;
    if (fields_size(fields, json, "expert_count", 0, 0, MAX_EXPERTS) > 0)
        gguf_read_experts(fields, json, config);

    size_t size =
        fields_size(fields, json, "attention.key_length_swa", FIELD_REQUIRED, 1, MAX_HEAD_SIZE);
    if (fields_size(fields, json, "rope.dimension_count_swa", size, 0, MAX_HEAD_SIZE) != size)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "RoPE on a part of the sliding layers' heads is not supported");
    for (size_t i = 0; i < config->n_layers; i++) {
        struct layer_config *layer = &config->layers[i];
        layer->head_size = layer->window ? (uint32_t)size : layer->head_size;
        layer->n_kv_heads = (uint32_t)fields_layer_size(fields, json, "attention.head_count_kv", i,
                                                        config->n_heads, MAX_HEADS);
        layer->mlp_width = (uint32_t)fields_layer_size(fields, json, "feed_forward_length", i,
                                                       FIELD_REQUIRED, MAX_WIDTH);
    }
    share_caches(fields, json, "attention.shared_kv_layers", config);
    finish_layers(fields, config);
}
