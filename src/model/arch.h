/* arch: the architectures, as data. One decoder builder covers them all by these options. */
#pragma once

#include "base/error.h"

enum weight_role {
    ROLE_EMBEDDING,
    ROLE_POSITIONS,
    ROLE_FINAL_NORM,
    ROLE_HEAD,
    ROLE_ATTENTION_NORM, /* from here on, each layer has its own, in the order of their use */
    ROLE_QUERY,
    ROLE_KEY,
    ROLE_VALUE,
    ROLE_QUERY_NORM,
    ROLE_KEY_NORM,
    ROLE_ATTENTION_OUTPUT,
    ROLE_MLP_NORM,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    ROLE_COUNT,
    FIRST_LAYER_ROLE = ROLE_ATTENTION_NORM
};

/* A tensor is called [root][layer][number].[role].weight, or .bias. */
struct tensor_names {
    const char *root; /* absent in a checkpoint of the model without its head */
    const char *layer;
    const char *roles[ROLE_COUNT];
    const char *fused_qkv;      /* one tensor for the three, where the architecture has that */
    bool has_transposed_layers; /* the layers' matrices are [inputs][outputs] */
};

enum window_rule {
    WINDOW_NEVER,
    WINDOW_IF_SET,      /* every layer, unless `sliding_window` is null */
    WINDOW_IF_ENABLED,  /* with `use_sliding_window`, the layers from `max_window_layers` on */
    WINDOW_WITHOUT_ROPE /* with `use_sliding_window` and a stated size, the layers without RoPE */
};

struct arch_spec {
    const char *name;     /* `model_type` in config.json */
    const char *hf_class; /* in `architectures`, for a config.json without a type */
    const struct tensor_names *hf_names;
    bool is_in_gguf;      /* GGUF knows it under the same name */
    bool gguf_pairs_rope; /* and reorders query and key rows, for RoPE on neighbouring pairs */
    bool is_gpt2;         /* layer norm, learned positions, fused QKV, biases, no gate */
    bool has_qkv_bias;
    bool has_qk_norm;
    enum window_rule window_rule;
    /* What transformers assumes where config.json is silent. Zero: the general rule. */
    bool is_tied;
    size_t context, head_size, n_kv_heads, no_rope_interval;
    double rope_theta;
};

extern const struct tensor_names gguf_tensor_names;

/* `name` is a model type or a class of transformers. `where` names the file, for the message. */
isotile_status arch_find(const char *name, bool for_gguf, const char *where,
                         const struct arch_spec **arch, isotile_error *err);
