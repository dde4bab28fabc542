/* The text part of Gemma 3. */
#include "model/families.h"

/* A config.json with `text_config` gives only what differs from these. */
static const char defaults[] =
    "{\"vocab_size\": 262208, \"hidden_size\": 2304, \"intermediate_size\": 9216,"
    " \"num_hidden_layers\": 26, \"num_attention_heads\": 8,"
    " \"hidden_activation\": \"gelu_pytorch_tanh\"}";

enum {
    LAYERS_OF_27B = 62
};

static void finish_layers(struct model_config *config, double query_size) {
    for (size_t i = 0; i < config->n_layers; i++) {
        config->layers[i].attention_scale = (float)(1 / sqrt(query_size));
        config->layers[i].rope = config->layers[i].window ? WINDOW_ROPE : MAIN_ROPE;
    }
}

void config_read_gemma3(struct fields *fields, json_t *json, struct model_config *config) {
    fields_add_defaults(fields, json, defaults);
    config_read_sizes(fields, json, config);
    config_read_rope(fields, json, (struct rope_keys){"rope_theta", "full_attention"},
                     config->arch->rope_theta, config->context, &config->ropes[MAIN_ROPE]);
    config_read_rope(fields, json,
                     (struct rope_keys){"rope_local_base_freq", "sliding_attention", true}, 0,
                     config->context, &config->ropes[WINDOW_ROPE]);
    config_finish_shape(fields, config);
    config_read_windows(fields, json, config);
    if (json_member(json, "attn_logit_softcapping"))
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "\"attn_logit_softcapping\" is not supported; Gemma 3 has it as null");
    config->logit_cap = (float)fields_number(fields, json, "final_logit_softcapping", 0, 1e-3, 1e6);
    finish_layers(config, fields_number(fields, json, "query_pre_attn_scalar", 256, 1e-3, 1e9));
}

/* GGUF has no key for the scale of the scores, which only the largest model has otherwise. */
void gguf_read_gemma3(struct fields *fields, json_t *json, struct model_config *config) {
    config->activation = ACTIVATION_GELU_TANH;
    config->ropes[WINDOW_ROPE] =
        rope_defaults(fields_number(fields, json, "rope.freq_base_swa", 1e4, 1.001, 1e30));
    config->logit_cap = (float)fields_number(fields, json, "final_logit_softcapping", 0, 0, 1e6);
    finish_layers(config, config->n_layers == LAYERS_OF_27B
                              ? (double)config->width / (double)config->n_heads
                              : (double)config->head_size);
}
