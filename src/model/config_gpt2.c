#include "model/families.h"

/* Some of GPT-2's sizes may also go by the names that other models use. */
static size_t read_gpt2_size(struct fields *fields, const json_t *json, const char *key,
                             const char *general_key, size_t fallback, size_t highest) {
    return fields_size(fields, json, json_member(json, general_key) ? general_key : key, fallback,
                       1, highest);
}

void config_read_gpt2(struct fields *fields, json_t *json, struct model_config *config) {
    config->n_layers = read_gpt2_size(fields, json, "n_layer", "num_hidden_layers", 12, MAX_LAYERS);
    config->width = read_gpt2_size(fields, json, "n_embd", "hidden_size", 768, MAX_WIDTH);
    config->mlp_width = fields_size(fields, json, "n_inner", 4 * config->width, 1, MAX_WIDTH);
    config->n_heads = config->n_kv_heads =
        read_gpt2_size(fields, json, "n_head", "num_attention_heads", 12, MAX_HEADS);
    config->head_size = config->width / config->n_heads;
    config->n_vocab = fields_size(fields, json, "vocab_size", 50257, 1, MAX_VOCABULARY);
    config->context = read_gpt2_size(fields, json, "n_positions", "max_position_embeddings",
                                     config->arch->context, MAX_CONTEXT);
    config->epsilon = fields_constant(fields, json, "layer_norm_epsilon", 1e-5, 0, 1);
    config->activation = config_read_activation(fields, json, "activation_function", "gelu_new");
    config->qkv_bias = config->attention_output_bias = config->mlp_bias = REQUIRED;
    config_finish_shape(fields, config);

    bool by_head = fields_bool(fields, json, "scale_attn_weights", true);
    bool by_layer = fields_bool(fields, json, "scale_attn_by_inverse_layer_idx", false);
    for (size_t i = 0; i < config->n_layers; i++) {
        float *scale = &config->layers[i].attention_scale;
        *scale = (by_head ? *scale : 1.0f) / (by_layer ? (float)(i + 1) : 1.0f);
    }
}
