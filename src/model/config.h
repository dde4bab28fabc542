/* config: a model's hyperparameters and default settings, the same from either file format.
 * Every number has been checked against its range. */
#pragma once

#include "formats/gguf.h"
#include "model/arch.h"
#include "model/rope.h"
#include "ops/fmath.h"

/* Far above any real model, and low enough that no product of sizes overflows. */
enum {
    MAX_LAYERS = 1024,
    MAX_HEADS = 1024,
    MAX_HEAD_SIZE = 4096,
    MAX_WIDTH = 1 << 20,
    MAX_VOCABULARY = 1 << 24,
    MAX_CONTEXT = 1 << 24, /* positions are exact in f32 */
    MAX_END_TOKENS = 64
};

enum presence {
    ABSENT,
    REQUIRED,
    IF_STORED
};

struct layer_config {
    uint32_t window; /* 0: the whole sequence */
    bool has_rope;
    float attention_scale;
};

struct sampling_defaults {
    double temperature, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty;
    size_t top_k;
};

struct model_config {
    const struct arch_spec *arch;
    size_t n_layers, width, mlp_width, n_heads, n_kv_heads, head_size, n_vocab;
    size_t context;         /* as the files state it */
    size_t longest_context; /* what RoPE scaling stretches it to */
    double epsilon;
    enum activation activation;
    enum presence qkv_bias, attention_output_bias, mlp_bias;
    bool is_tied; /* the head may be absent */
    struct rope_config rope;
    struct layer_config layers[MAX_LAYERS];

    struct sampling_defaults sampling;
    int32_t end_tokens[MAX_END_TOKENS];
    size_t n_end_tokens;
};

isotile_status config_from_folder(const char *folder, struct model_config *config,
                                  isotile_error *err);
isotile_status config_from_gguf(const struct gguf *gguf, struct model_config *config,
                                isotile_error *err);
