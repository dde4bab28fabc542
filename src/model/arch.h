/* arch: the architectures, as data. One decoder builder covers them all by these options. */
#pragma once

#include "base/json.h"
#include "model/names.h"

enum attention_kind {
    ATTENTION_HEADS,  /* keys and values for each group of heads */
    ATTENTION_LATENT, /* MLA: one latent for all heads, whose keys and values are absorbed */
    ATTENTION_POOLED  /* one vector as key and value, in a window and pooled beyond it */
};

enum window_rule {
    WINDOW_NEVER,
    WINDOW_IF_SET,     /* every layer, unless `sliding_window` is null */
    WINDOW_IF_ENABLED, /* with `use_sliding_window`, the layers from `max_window_layers` on */
    WINDOW_ALL_IF_ENABLED,
    WINDOW_WITHOUT_ROPE, /* with `use_sliding_window` and a stated size, the layers without RoPE */
    WINDOW_BY_PERIOD     /* all but the last of each `window_period` layers */
};

struct fields;
struct model_config;
typedef void config_read_fn(struct fields *fields, json_t *json, struct model_config *config);

struct arch_spec {
    const char *name;     /* `model_type` in config.json */
    const char *hf_class; /* in `architectures`, for a config.json without a type */
    const struct tensor_names *hf_names;
    config_read_fn *read; /* all of config.json but the architecture and the tokens */
    const char *outer_name, *outer_class; /* of a model that has this one as its `text_config` */

    const char *gguf_name;                 /* NULL if it is not read from GGUF */
    const struct tensor_names *gguf_names; /* NULL: the usual */
    config_read_fn *read_gguf;             /* what it has beyond Llama's metadata; may be NULL */
    bool gguf_pairs_rope; /* GGUF reorders query and key rows, for RoPE on neighbouring pairs */

    bool is_gemma;      /* a scaled embedding, and norms of the blocks' results */
    bool is_gemma4;     /* normalised values, a scalar for each layer, sizes that differ by layer */
    bool norms_add_one; /* to their weights, in a folder */
    bool has_sinks;
    bool is_qwen3_5; /* gates on attention and the shared expert; RoPE on part of a head */
    bool is_gpt2;    /* layer norm, learned positions, fused QKV, biases, no gate */
    bool is_phi3;    /* fused QKV, fused gate and up, RoPE on part of a head, LongRoPE */
    bool has_qkv_bias;
    bool has_qk_norm;
    bool is_tied; /* if config.json is silent */
    enum attention_kind attention;
    enum window_rule window_rule;
    /* What transformers assumes where config.json is silent. Zero: the general rule. */
    size_t context, head_size, n_kv_heads, no_rope_interval, window_period;
    double rope_theta;
};

/* `name` is a model type or a class of transformers. `where` names the file, for the message. */
isotile_status arch_find(const char *name, bool for_gguf, const char *where,
                         const struct arch_spec **arch, isotile_error *err);
