/* families: the readers of each architecture's settings, and the steps that they share. Private to
 * this layer. */
#pragma once

#include "model/config.h"
#include "model/fields.h"

config_read_fn config_read_gpt2, config_read_llama, config_read_qwen3_moe, config_read_gemma3,
    config_read_gemma4, config_read_gemma4_unified, config_read_gpt_oss, config_read_deepseek_v3,
    config_read_deepseek_v32, config_read_deepseek_v4;
config_read_fn gguf_read_experts, gguf_read_gemma3, gguf_read_gemma4, gguf_read_gpt_oss;
config_read_fn config_read_qwen3_5, config_read_qwen3_5_moe, gguf_read_qwen3_5,
    gguf_read_qwen3_5_moe;
config_read_fn config_read_phi3, gguf_read_phi3;

/* ---- For both formats ---- */

/* The keys are those of temperature, top-k, top-p, min-p and the three penalties. */
void config_read_sampling(struct fields *fields, const json_t *object, const char *const keys[7],
                          struct sampling_defaults *sampling);

/* Reads "suppress_tokens", once the size of the vocabulary is known. */
void config_read_suppressed(struct fields *fields, const json_t *object,
                            struct model_config *config);

void config_require_causal(struct fields *fields, bool is_causal);

/* Checks that the sizes agree, and gives each layer the architecture's defaults. */
void config_finish_shape(struct fields *fields, struct model_config *config);

/* For RoPE on the first part of each head. It follows config_finish_shape. */
void config_set_rotated(struct fields *fields, size_t n_rotated, struct model_config *config);

void config_check_experts(struct fields *fields, const struct expert_config *experts);

/* ---- For config.json ---- */

enum activation config_read_activation(struct fields *fields, const json_t *json, const char *key,
                                       const char *fallback);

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

/* Its two halves. The caller releases the settings. */
json_t *config_gather_rope(struct fields *fields, const json_t *json, struct rope_keys keys);
void config_parse_rope(struct fields *fields, const json_t *json, double theta, size_t context,
                       struct rope_config *rope);
