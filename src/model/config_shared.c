/* The steps that the readers of config.json and of GGUF share. */
#include "model/families.h"

#include <math.h>

void config_read_sampling(struct fields *fields, const json_t *object, const char *const keys[7],
                          struct sampling_defaults *sampling) {
    sampling->temperature = fields_number(fields, object, keys[0], 1, 0, 1e6);
    /* Both 0 and -1 are in use for "off". */
    bool is_off = json_number_value(json_member(object, keys[1])) == -1;
    sampling->top_k = is_off ? 0 : fields_size(fields, object, keys[1], 0, 0, INT32_MAX);
    sampling->top_p = fields_number(fields, object, keys[2], 1, 0, 1);
    sampling->min_p = fields_number(fields, object, keys[3], 0, 0, 1);
    sampling->repetition_penalty = fields_number(fields, object, keys[4], 1, 0.01, 100);
    sampling->presence_penalty = fields_number(fields, object, keys[5], 0, -100, 100);
    sampling->frequency_penalty = fields_number(fields, object, keys[6], 0, -100, 100);
}

void config_read_suppressed(struct fields *fields, const json_t *object,
                            struct model_config *config) {
    struct sampling_defaults *sampling = &config->sampling;
    const json_t *ids = json_member(object, "suppress_tokens");
    bool is_valid = !ids || (json_is_array(ids) && json_array_size(ids) <= MAX_SUPPRESSED);
    for (size_t i = 0; is_valid && i < json_array_size(ids); i++) {
        is_valid = json_is_integer(json_array_get(ids, i));
        json_int_t token = json_integer_value(json_array_get(ids, i));
        if (token >= 0 && (size_t)token < config->n_vocab)
            sampling->suppressed[sampling->n_suppressed++] = (int32_t)token;
    }
    if (!is_valid)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "\"suppress_tokens\" must be a list of at most %d token ids", MAX_SUPPRESSED);
}

void config_require_causal(struct fields *fields, bool is_causal) {
    if (!is_causal)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "its attention is bidirectional (not causal), which is not supported; use a "
                    "decoder, or an embedding model that was made of one and left causal");
}

void config_check_experts(struct fields *fields, const struct expert_config *experts) {
    size_t n_groups = max_size(1, experts->route.n_groups), size = experts->count / n_groups;
    size_t n_open = max_size(1, experts->route.n_kept_groups) * size;
    if (experts->count % n_groups != 0 || (n_groups > 1 && size < 2))
        fields_fail(
            fields, ISOTILE_ERR_FORMAT,
            "\"n_group\" is %zu, but %zu experts do not form so many equal groups of two or "
            "more",
            n_groups, experts->count);
    if (experts->n_chosen > n_open)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "\"%s\" is %zu, but a token has only %zu experts to choose from",
                    fields->prefix ? "expert_used_count" : "num_experts_per_tok", experts->n_chosen,
                    n_open);
}

void config_finish_shape(struct fields *fields, struct model_config *config) {
    const struct arch_spec *arch = config->arch;
    if (config->n_heads % config->n_kv_heads != 0)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "%zu attention heads cannot share %zu key-value heads evenly", config->n_heads,
                    config->n_kv_heads);
    if (arch->is_gpt2 && config->width % config->n_heads != 0)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "%zu heads cannot share a width of %zu evenly",
                    config->n_heads, config->width);
    if (config->head_size < 1 || config->head_size > MAX_HEAD_SIZE ||
        (!arch->is_gpt2 && arch->attention == ATTENTION_HEADS && config->head_size % 2 != 0))
        fields_fail(
            fields, ISOTILE_ERR_FORMAT,
            "a head size of %zu cannot be right: it must be from 1 to %d, and even for RoPE",
            config->head_size, MAX_HEAD_SIZE);
    for (size_t i = 0; i < config->n_layers; i++) {
        bool skips_rope = arch->no_rope_interval && (i + 1) % arch->no_rope_interval == 0;
        config->layers[i] =
            (struct layer_config){.n_kv_heads = (uint32_t)config->n_kv_heads,
                                  .head_size = (uint32_t)config->head_size,
                                  .mlp_width = (uint32_t)config->mlp_width,
                                  .has_rope = !arch->is_gpt2 && !skips_rope,
                                  .attention_scale = (float)(1 / sqrt((double)config->head_size))};
    }
    config->n_rotated = arch->is_gpt2 ? 0 : config->head_size;
    const struct rope_config *rope = &config->ropes[MAIN_ROPE];
    double stretched = rope->factor * (double)rope->original_context;
    bool stretches = rope->scaling == ROPE_LINEAR || rope->scaling == ROPE_YARN;
    config->longest_context =
        max_size(config->context, stretches ? (size_t)fmin(stretched, MAX_CONTEXT) : 0);
}
