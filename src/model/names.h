/* names: the part that each weight plays in a model, and what files call it. */
#pragma once

#include "base/util.h"

enum weight_role {
    ROLE_EMBEDDING,
    ROLE_POSITIONS,
    ROLE_FINAL_NORM,
    ROLE_HEAD,
    ROLE_FINAL_MIX, /* of the residual's streams: a matrix, then its scales and its bases */
    ROLE_ATTENTION_NORM = ROLE_FINAL_MIX + 3, /* from here on, each layer has its own */
    ROLE_QUERY,
    ROLE_KEY,
    ROLE_VALUE,
    ROLE_QUERY_NORM,
    ROLE_KEY_NORM,
    ROLE_ATTENTION_OUTPUT,
    ROLE_MLP_NORM,
    ROLE_GATE, /* an MLP has these three, in this order */
    ROLE_UP,
    ROLE_DOWN,
    ROLE_SINKS,
    ROLE_ATTENTION_RESULT_NORM,
    ROLE_MLP_RESULT_NORM,

    /* Latent attention. */
    ROLE_QUERY_LATENT,
    ROLE_QUERY_LATENT_NORM,
    ROLE_QUERY_ROPE,
    ROLE_LATENT,
    ROLE_LATENT_NORM,
    ROLE_LATENT_ROPE,
    ROLE_KEY_UP,
    ROLE_VALUE_UP,
    ROLE_OUTPUT_GROUPS,
    ROLE_POOL, /* pooling has values, gates, the gates' biases and a norm, in this order */
    ROLE_INDEX_KEY = ROLE_POOL + 4, /* the same, but without pooling only the first and the last */
    ROLE_INDEX_QUERY = ROLE_INDEX_KEY + 4,
    ROLE_INDEX_WEIGHTS,
    ROLE_ATTENTION_MIX,
    ROLE_MLP_MIX = ROLE_ATTENTION_MIX + 3,

    ROLE_ROUTER = ROLE_MLP_MIX + 3,
    ROLE_CHOICE_BIAS,
    ROLE_TOKEN_EXPERTS,
    ROLE_EXPERT_GATE,
    ROLE_EXPERT_UP,
    ROLE_EXPERT_DOWN,

    /* Gemma 4. Roles are added at the end, since their numbers are in the fingerprint. */
    ROLE_ROUTER_NORM,
    ROLE_EXPERT_NORM,
    ROLE_EXPERT_SCALES,
    ROLE_EXPERT_RESULT_NORM,
    ROLE_SHARED_RESULT_NORM,
    ROLE_LAYER_SCALE,
    ROLE_INPUTS_TABLE, /* layer 0 has these three, which give the inputs of all layers */
    ROLE_INPUTS_PROJECTION,
    ROLE_INPUTS_NORM,
    ROLE_INPUT_GATE,
    ROLE_INPUT_UP,
    ROLE_INPUT_RESULT_NORM,

    /* Qwen3.5. */
    ROLE_ATTENTION_GATE,
    ROLE_SHARED_GATE,
    ROLE_DELTA_CHANNELS, /* see ops/delta.h */
    ROLE_DELTA_GATE,
    ROLE_DELTA_STRENGTHS,
    ROLE_DELTA_STEPS,
    ROLE_DELTA_TAPS,
    ROLE_DELTA_RATES,
    ROLE_DELTA_STEP_BIAS,
    ROLE_DELTA_NORM,
    ROLE_DELTA_OUTPUT,
    ROLE_COUNT,
    FIRST_LAYER_ROLE = ROLE_ATTENTION_NORM
};

static inline bool role_is_expert(enum weight_role role) {
    return role >= ROLE_EXPERT_GATE && role <= ROLE_EXPERT_DOWN;
}

/* The later roles of a mix and of pooling, from their first. */
enum {
    MIX_SCALES = 1,
    MIX_BASES,
    POOL_GATES = 1,
    POOL_GATE_BIASES,
    POOL_NORM
};

struct renaming {
    const char *from, *to;
};

/* A tensor that some files have in place of two: the outputs of a role, then those of the next. */
struct merger {
    const char *name;
    enum weight_role first;
};

/* A tensor is called [root][layer][number].[role], with .weight or .bias unless it is a module's
 * own parameter. "a|b" gives a choice of names, and "#" stands for an expert's number. A name
 * that begins with "/" lies outside the layers, though a layer has its role. */
struct tensor_names {
    const char *root; /* absent in a checkpoint of the model without its head */
    const char *layer;
    const char *roles[ROLE_COUNT];
    const struct tensor_names *base; /* has the roles that these lack */
    /* Each is applied in turn to a stored name with a dot before it. There are fewer than 64, and
     * then zeros. */
    const struct renaming *renamings;
    const struct merger *mergers; /* NULL, or they end with zeros */
    const char *fused_qkv;        /* one tensor for the three, where the architecture has that */
    const char *fused_gate_up;    /* the same for all experts' two */
    const char *shared_mlp[3];    /* an MLP beside experts, if it has names of its own */
    bool has_transposed_layers;   /* the layers' matrices are [inputs][outputs] */
    bool has_transposed_experts;  /* unless they are quantised; and gate and up take turns */
};

extern const struct tensor_names gpt2_names, llama_names, gemma3_names, gemma4_names, gpt_oss_names,
    deepseek_names, deepseek_v4_names;
extern const struct tensor_names gguf_names, gguf_gpt_oss_names;
extern const struct tensor_names qwen3_5_names, gguf_qwen3_5_names, phi3_names, gguf_phi3_names;

/* NULL if the role has none. */
const char *names_role(const struct tensor_names *names, enum weight_role role);
