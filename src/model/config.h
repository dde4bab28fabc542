/* config: a model's hyperparameters and default settings, the same from either file format.
 * Every number has been checked against its range. */
#pragma once

#include "formats/gguf.h"
#include "model/arch.h"
#include "model/rope.h"
#include "ops/op.h"

/* Far above any real model, and low enough that no product of sizes overflows. */
enum {
    MAX_LAYERS = 1024,
    MAX_HEADS = 1024,
    MAX_HEAD_SIZE = 4096,
    MAX_WIDTH = 1 << 20,
    MAX_VOCABULARY = 1 << 24,
    MAX_CONTEXT = 1 << 24, /* positions are exact in f32 */
    MAX_EXPERTS = 4096,
    MAX_POOL_RATE = 4096,
    MAX_END_TOKENS = 64,
    MAX_SUPPRESSED = 1024
};

enum presence {
    ABSENT,
    REQUIRED,
    IF_STORED
};

enum {
    MAIN_ROPE,
    WINDOW_ROPE, /* some models have another for the layers that see only a window */
    N_ROPES
};

struct layer_config {
    uint32_t window;    /* 0: the whole sequence */
    uint32_t pool_rate; /* it also sees an entry for each so many tokens; 0: none */
    uint32_t n_kv_heads, head_size, mlp_width; /* none is above the model's */
    uint32_t kv_distance; /* it attends to the cache of the layer so far back; 0: to its own */
    float attention_scale;
    uint8_t rope;
    bool has_rope, has_indexer;
    bool is_recurrent;           /* it has Gated DeltaNet in place of attention */
    bool has_experts, is_hashed; /* if hashed, the token decides which experts */
};

struct expert_config {
    size_t count, n_chosen; /* zero for a dense model */
    size_t width, shared_width;
    struct route_params route;
    float scale;
    enum presence choice_bias, bias; /* the second is of the router and the experts */
};

/* For ATTENTION_LATENT, `head_size` is the part of a key without RoPE. */
struct latent_config {
    size_t query_rank; /* 0: the queries come straight from the residual */
    size_t size, value_size;
    size_t n_output_groups, output_rank; /* ATTENTION_POOLED */
    bool pairs_rope;                     /* ATTENTION_LATENT: the stored rows pair neighbours */
    double epsilon;
};

struct indexer_config {
    size_t n_heads, head_size, n_chosen;
};

struct stream_config {
    size_t count, n_rounds; /* zero for a plain residual */
    double epsilon;
};

/* Per-layer embeddings: each layer gets a further input, from the token and its embedding. */
struct layer_input_config {
    size_t width; /* zero for none */
    size_t n_vocab;
};

struct sampling_defaults {
    double temperature, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty;
    size_t top_k, n_suppressed;
    int32_t suppressed[MAX_SUPPRESSED]; /* tokens that are not sampled */
};

struct model_config {
    const struct arch_spec *arch;
    size_t n_layers, width, mlp_width, n_heads, n_kv_heads, head_size, n_vocab;
    size_t n_further_layers; /* that files may have for predicting several tokens; unused */
    size_t context;          /* as the files state it */
    size_t longest_context;  /* what RoPE scaling stretches it to */
    double epsilon;
    enum activation activation;
    enum presence qkv_bias, attention_output_bias, mlp_bias;
    /* Gemma 4's matrix in layers without a window; else the key's serves. */
    enum presence full_values;
    bool is_tied; /* the head may be absent */
    struct gate_params gate;
    float logit_cap; /* 0: none */
    struct rope_config ropes[N_ROPES];
    float long_rope[2][MAX_HEAD_SIZE / 2]; /* LongRoPE's short and long factors */
    size_t n_rotated;                      /* elements of a head */
    size_t fp8_block[2];                   /* the outputs and inputs that share a stored scale */
    struct expert_config experts;
    struct latent_config latent;
    struct indexer_config indexer;
    struct stream_config streams;
    struct layer_input_config layer_inputs;
    struct delta_params delta; /* of the recurrent layers */
    struct layer_config layers[MAX_LAYERS];

    struct sampling_defaults sampling;
    int32_t end_tokens[MAX_END_TOKENS];
    size_t n_end_tokens;
};

isotile_status config_from_folder(const char *folder, struct model_config *config,
                                  isotile_error *err);
isotile_status config_from_gguf(const struct gguf *gguf, struct model_config *config,
                                isotile_error *err);
