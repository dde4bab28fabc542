/* The text part of Qwen3.5, with an MLP or with experts.
 *
 * Its RoPE takes each frequency's position from one of three axes, which in text are all the same.
 * So `mrope_section` and `mrope_interleaved` change nothing here. */
#include "model/families.h"

static const char dense_defaults[] =
    "{\"vocab_size\": 248320, \"hidden_size\": 4096, \"intermediate_size\": 12288,"
    " \"num_hidden_layers\": 32, \"num_attention_heads\": 16}";
static const char sparse_defaults[] =
    "{\"vocab_size\": 248320, \"hidden_size\": 2048, \"intermediate_size\": 512,"
    " \"num_hidden_layers\": 40, \"num_attention_heads\": 16}";

static uint32_t read_count(struct fields *fields, const json_t *json, const char *key,
                           size_t fallback, size_t highest) {
    return (uint32_t)fields_size(fields, json, key, fallback, 1, highest);
}

static void check_heads(struct fields *fields, const struct delta_params *delta) {
    if (delta->n_value_heads % delta->n_key_heads != 0)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "%u value heads of linear attention cannot share %u key heads evenly",
                    delta->n_value_heads, delta->n_key_heads);
}

/* For a model that does not list its layers. */
static void mark_by_interval(struct fields *fields, const json_t *json,
                             struct model_config *config) {
    size_t interval = fields_size(fields, json, "full_attention_interval", 4, 1, INT32_MAX);
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].is_recurrent = (i + 1) % interval != 0;
}

/* ---- config.json ---- */

static void read_layer_types(struct fields *fields, const json_t *json,
                             struct model_config *config) {
    static const char *const words[] = {"full_attention", "linear_attention"};
    const json_t *types = fields_per_layer(fields, json, "layer_types", config->n_layers);
    if (!types)
        mark_by_interval(fields, json, config);
    for (size_t i = 0; types && i < config->n_layers; i++)
        config->layers[i].is_recurrent =
            fields_choice(fields, json_array_get(types, i), "layer_types", words, COUNT_OF(words));
}

static void read_shared(struct fields *fields, json_t *json, struct model_config *config) {
    config_read_sizes(fields, json, config);
    json_t *rope = config_gather_rope(fields, json, USUAL_ROPE_KEYS);
    double share = fields_number(fields, rope, "partial_rotary_factor", 0.25, 0, 1);
    config_parse_rope(fields, rope, 1e4, config->context, &config->ropes[MAIN_ROPE]);
    json_decref(rope);
    config_finish_shape(fields, config);
    config_set_rotated(fields, (size_t)(share * (double)config->head_size), config);
    read_layer_types(fields, json, config);

    struct delta_params *delta = &config->delta;
    delta->n_key_heads = read_count(fields, json, "linear_num_key_heads", 16, MAX_HEADS);
    delta->n_value_heads = read_count(fields, json, "linear_num_value_heads", 32, MAX_HEADS);
    delta->key_size = read_count(fields, json, "linear_key_head_dim", 128, MAX_HEAD_SIZE);
    delta->value_size = read_count(fields, json, "linear_value_head_dim", 128, MAX_HEAD_SIZE);
    delta->n_taps = read_count(fields, json, "linear_conv_kernel_dim", 4, DELTA_MAX_TAPS);
    delta->has_log_rates = true;
    check_heads(fields, delta);
}

void config_read_qwen3_5(struct fields *fields, json_t *json, struct model_config *config) {
    fields_add_defaults(fields, json, dense_defaults);
    read_shared(fields, json, config);
}

void config_read_qwen3_5_moe(struct fields *fields, json_t *json, struct model_config *config) {
    fields_add_defaults(fields, json, sparse_defaults);
    read_shared(fields, json, config);
    struct expert_config *experts = &config->experts;
    *experts = (struct expert_config){.route.normalises = true, .scale = 1};
    experts->count = read_count(fields, json, "num_experts", 256, MAX_EXPERTS);
    experts->n_chosen = read_count(fields, json, "num_experts_per_tok", 8, MAX_EXPERTS);
    experts->width = read_count(fields, json, "moe_intermediate_size", 512, MAX_WIDTH);
    experts->shared_width =
        read_count(fields, json, "shared_expert_intermediate_size", 512, MAX_WIDTH);
    config_check_experts(fields, experts);
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].has_experts = true;
}

/* ---- GGUF ---- */

static void read_recurrent_layers(struct fields *fields, const json_t *json,
                                  struct model_config *config) {
    const json_t *listed =
        fields_per_layer(fields, json, "attention.recurrent_layers", config->n_layers);
    if (!listed)
        mark_by_interval(fields, json, config);
    for (size_t i = 0; listed && i < config->n_layers; i++)
        config->layers[i].is_recurrent = json_is_true(json_array_get(listed, i));
}

/* Its count of layers includes those for predicting further tokens. */
void gguf_read_qwen3_5(struct fields *fields, json_t *json, struct model_config *config) {
    config->n_further_layers =
        fields_size(fields, json, "nextn_predict_layers", 0, 0, config->n_layers - 1);
    config->n_layers -= config->n_further_layers;
    config_set_rotated(
        fields, fields_size(fields, json, "rope.dimension_count", config->head_size, 0, INT32_MAX),
        config);
    read_recurrent_layers(fields, json, config);

    struct delta_params *delta = &config->delta;
    delta->n_key_heads = read_count(fields, json, "ssm.group_count", FIELD_REQUIRED, MAX_HEADS);
    delta->n_value_heads =
        read_count(fields, json, "ssm.time_step_rank", FIELD_REQUIRED, MAX_HEADS);
    delta->key_size = read_count(fields, json, "ssm.state_size", FIELD_REQUIRED, MAX_HEAD_SIZE);
    size_t n_heads = delta->n_value_heads;
    delta->value_size = (uint32_t)(fields_size(fields, json, "ssm.inner_size", FIELD_REQUIRED,
                                               n_heads, n_heads * MAX_HEAD_SIZE) /
                                   n_heads);
    delta->n_taps = read_count(fields, json, "ssm.conv_kernel", FIELD_REQUIRED, DELTA_MAX_TAPS);
    delta->is_tiled = true;
    check_heads(fields, delta);
}

void gguf_read_qwen3_5_moe(struct fields *fields, json_t *json, struct model_config *config) {
    gguf_read_qwen3_5(fields, json, config);
    gguf_read_experts(fields, json, config);
    config->experts.shared_width =
        read_count(fields, json, "expert_shared_feed_forward_length", config->mlp_width, MAX_WIDTH);
}
