/* families: the readers of each architecture's settings, and the steps of config.json that they
 * share. Private to this layer. */
#pragma once

#include "model/fields.h"

config_read_fn config_read_gpt2, config_read_llama, config_read_qwen3_moe, config_read_gemma3,
    config_read_gemma4, config_read_gemma4_unified, config_read_gpt_oss, config_read_deepseek_v3,
    config_read_deepseek_v32, config_read_deepseek_v4;
config_read_fn gguf_read_experts, gguf_read_gemma3, gguf_read_gemma4, gguf_read_gpt_oss;
config_read_fn config_read_qwen3_5, config_read_qwen3_5_moe, gguf_read_qwen3_5,
    gguf_read_qwen3_5_moe;
config_read_fn config_read_phi3, gguf_read_phi3;

/* Llama's steps are these two, with RoPE and config_finish_shape between them. */
void config_read_sizes(struct fields *fields, const json_t *json, struct model_config *config);
void config_read_windows(struct fields *fields, const json_t *json, struct model_config *config);

/* Where one set of RoPE settings is. */
struct rope_keys {
    const char *theta;
    const char *kind; /* its name, if newer files have a set for each kind of layer */
    bool is_unscaled; /* the scaling of older files is not meant for it */
};

#define USUAL_ROPE_KEYS ((struct rope_keys){"rope_theta"})

/* RoPE on whole heads. A `theta` of zero is the usual default. */
void config_read_rope(struct fields *fields, const json_t *outer, struct rope_keys keys,
                      double theta, size_t context, struct rope_config *rope);

/* For RoPE on the first part of each head. It follows config_finish_shape. */
void config_set_rotated(struct fields *fields, size_t n_rotated, struct model_config *config);

/* The two halves of config_read_rope. The caller releases the settings. */
json_t *config_gather_rope(struct fields *fields, const json_t *json, struct rope_keys keys);
void config_parse_rope(struct fields *fields, const json_t *json, double theta, size_t context,
                       struct rope_config *rope);
