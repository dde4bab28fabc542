/* Phi-3 to Phi-4: Llama with fused matrices, RoPE on all or a part of each head, and LongRoPE. */
#include "model/families.h"

#include "ops/fmath.h"

/* Some files state a window that no sequence could fill. */
static void set_window(size_t window, struct model_config *config) {
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].window = window < config->longest_context ? (uint32_t)window : 0;
}

static void read_factors(struct fields *fields, const json_t *json, const char *key, size_t n,
                         float *factors) {
    const json_t *list = json_member(json, key);
    bool is_valid = json_array_size(list) == n;
    for (size_t i = 0; is_valid && i < n; i++) {
        double factor = json_number_value(json_array_get(list, i));
        is_valid = factor >= 1e-2 && factor <= 1e9;
        factors[i] = is_valid ? (float)factor : 1;
    }
    if (!is_valid)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "LongRoPE needs \"%s\" to be a list of %zu numbers from 0.01 to 1e9", key, n);
}

static void read_long_rope(struct fields *fields, const json_t *outer, const json_t *json,
                           struct model_config *config) {
    static const char key[] = "original_max_position_embeddings";
    struct rope_config *rope = &config->ropes[MAIN_ROPE];
    rope->scaling = ROPE_LONG;
    /* Unlike the other settings, this one counts above all at the top level. */
    rope->original_context =
        fields_size(fields, json_member(outer, key) ? outer : json, key, 4096, 2, MAX_CONTEXT);
    double original = (double)rope->original_context;
    double factor =
        fields_number(fields, json, "factor", (double)config->context / original, 0.1, 1e6);
    double gain = factor <= 1 ? 1 : sqrt(1 + fmath_log(factor) / fmath_log(original));
    rope->attention_factor = fields_number(fields, json, "attention_factor", gain, 1e-3, 1e3);
    read_factors(fields, json, "short_factor", config->n_rotated / 2, config->long_rope[0]);
    read_factors(fields, json, "long_factor", config->n_rotated / 2, config->long_rope[1]);
}

/* The first files called LongRoPE "su" or "yarn". */
static bool is_long_rope(const char *type) {
    return strcmp(type, "longrope") == 0 || strcmp(type, "su") == 0 || strcmp(type, "yarn") == 0;
}

void config_read_phi3(struct fields *fields, json_t *json, struct model_config *config) {
    fields_add_defaults(fields, json, "{\"rms_norm_eps\": 1e-5}");
    config_read_sizes(fields, json, config);
    json_t *rope = config_gather_rope(fields, json, USUAL_ROPE_KEYS);
    bool is_long = is_long_rope(fields_string(fields, rope, "rope_type", "default"));
    if (is_long) /* the rest is read as for plain RoPE */
        json_object_del(rope, "rope_type");
    config_parse_rope(fields, rope, 1e4, config->context, &config->ropes[MAIN_ROPE]);
    config_finish_shape(fields, config);
    double share = fields_number(fields, rope, "partial_rotary_factor", 1, 0, 1);
    config_set_rotated(fields, (size_t)(share * (double)config->head_size), config);
    if (is_long && fields->status == ISOTILE_OK)
        read_long_rope(fields, json, rope, config);
    json_decref(rope);
    set_window(fields_size(fields, json, "sliding_window", 0, 1, INT32_MAX), config);
}

/* LongRoPE's factors are tensors, and only their presence says that the model has it. */
void gguf_read_phi3(struct fields *fields, json_t *json, struct model_config *config) {
    if (fields_size(fields, json, "expert_count", 0, 0, INT32_MAX) > 0)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED, "phi3 models with experts are not supported");
    config_set_rotated(
        fields, fields_size(fields, json, "rope.dimension_count", config->head_size, 0, INT32_MAX),
        config);
    set_window(fields_size(fields, json, "attention.sliding_window", 0, 0, INT32_MAX), config);
    struct rope_config *rope = &config->ropes[MAIN_ROPE];
    if (rope->scaling != ROPE_PLAIN)
        return;
    rope->original_context = fields_size(fields, json, "rope.scaling.original_context_length",
                                         config->context, 1, MAX_CONTEXT);
    rope->attention_factor = fields_number(fields, json, "rope.scaling.attn_factor", 1, 1e-3, 1e3);
}
