#include "model/names.h"

const struct tensor_names gguf_names = {
    .root = "",
    .layer = "blk.",
    .roles =
        {
            [ROLE_EMBEDDING] = "token_embd",
            [ROLE_POSITIONS] = "position_embd",
            [ROLE_FINAL_NORM] = "output_norm",
            [ROLE_HEAD] = "output",
            [ROLE_ATTENTION_NORM] = "attn_norm",
            [ROLE_QUERY] = "attn_q",
            [ROLE_KEY] = "attn_k",
            [ROLE_VALUE] = "attn_v",
            [ROLE_QUERY_NORM] = "attn_q_norm",
            [ROLE_KEY_NORM] = "attn_k_norm",
            [ROLE_ATTENTION_OUTPUT] = "attn_output",
            [ROLE_MLP_NORM] = "ffn_norm",
            [ROLE_GATE] = "ffn_gate",
            [ROLE_UP] = "ffn_up",
            [ROLE_DOWN] = "ffn_down",
            [ROLE_SINKS] = "attn_sinks",
            [ROLE_ATTENTION_RESULT_NORM] = "post_attention_norm",
            [ROLE_MLP_RESULT_NORM] = "post_ffw_norm",
            [ROLE_ROUTER] = "ffn_gate_inp",
            [ROLE_EXPERT_GATE] = "ffn_gate_exps",
            [ROLE_EXPERT_UP] = "ffn_up_exps",
            [ROLE_EXPERT_DOWN] = "ffn_down_exps",
            [ROLE_ROUTER_NORM] = "ffn_gate_inp.scale",
            [ROLE_EXPERT_NORM] = "pre_ffw_norm_2",
            [ROLE_EXPERT_SCALES] = "ffn_down_exps.scale",
            [ROLE_EXPERT_RESULT_NORM] = "post_ffw_norm_2",
            [ROLE_SHARED_RESULT_NORM] = "post_ffw_norm_1",
            [ROLE_LAYER_SCALE] = "layer_output_scale",
            [ROLE_INPUTS_TABLE] = "/per_layer_token_embd",
            [ROLE_INPUTS_PROJECTION] = "/per_layer_model_proj",
            [ROLE_INPUTS_NORM] = "/per_layer_proj_norm",
            [ROLE_INPUT_GATE] = "inp_gate",
            [ROLE_INPUT_UP] = "proj",
            [ROLE_INPUT_RESULT_NORM] = "post_norm",
        },
    .fused_qkv = "attn_qkv",
    .fused_gate_up = "ffn_gate_up_exps",
};

const struct tensor_names gguf_gpt_oss_names = {
    .root = "",
    .layer = "blk.",
    .roles = {[ROLE_MLP_NORM] = "post_attention_norm"},
    .base = &gguf_names,
    .fused_gate_up = "ffn_gate_up_exps",
};

const struct tensor_names llama_names = {
    .root = "model.",
    .layer = "layers.",
    .roles =
        {
            [ROLE_EMBEDDING] = "embed_tokens",
            [ROLE_FINAL_NORM] = "norm",
            [ROLE_HEAD] = "lm_head",
            [ROLE_ATTENTION_NORM] = "input_layernorm",
            [ROLE_QUERY] = "self_attn.q_proj",
            [ROLE_KEY] = "self_attn.k_proj",
            [ROLE_VALUE] = "self_attn.v_proj",
            [ROLE_QUERY_NORM] = "self_attn.q_norm",
            [ROLE_KEY_NORM] = "self_attn.k_norm",
            [ROLE_ATTENTION_OUTPUT] = "self_attn.o_proj",
            [ROLE_MLP_NORM] = "post_attention_layernorm",
            [ROLE_GATE] = "mlp.gate_proj",
            [ROLE_UP] = "mlp.up_proj",
            [ROLE_DOWN] = "mlp.down_proj",
            [ROLE_SINKS] = "self_attn.sinks",
            [ROLE_ROUTER] = "mlp.gate",
            [ROLE_CHOICE_BIAS] = "mlp.gate.e_score_correction_bias",
            [ROLE_EXPERT_GATE] = "mlp.experts.#.gate_proj",
            [ROLE_EXPERT_UP] = "mlp.experts.#.up_proj",
            [ROLE_EXPERT_DOWN] = "mlp.experts.#.down_proj|mlp.experts.down_proj",
        },
    .fused_gate_up = "mlp.experts.gate_up_proj",
};

const struct tensor_names gpt2_names = {
    .root = "transformer.",
    .layer = "h.",
    .roles =
        {
            [ROLE_EMBEDDING] = "wte",
            [ROLE_POSITIONS] = "wpe",
            [ROLE_FINAL_NORM] = "ln_f",
            [ROLE_HEAD] = "lm_head",
            [ROLE_ATTENTION_NORM] = "ln_1",
            [ROLE_ATTENTION_OUTPUT] = "attn.c_proj",
            [ROLE_MLP_NORM] = "ln_2",
            [ROLE_UP] = "mlp.c_fc",
            [ROLE_DOWN] = "mlp.c_proj",
        },
    .fused_qkv = "attn.c_attn",
    .has_transposed_layers = true,
};

const struct tensor_names phi3_names = {
    .root = "model.",
    .layer = "layers.",
    .roles =
        {
            [ROLE_QUERY] = "self_attn.qkv_proj",
            [ROLE_KEY] = "self_attn.qkv_proj",
            [ROLE_VALUE] = "self_attn.qkv_proj",
            [ROLE_GATE] = "mlp.gate_up_proj",
            [ROLE_UP] = "mlp.gate_up_proj",
        },
    .base = &llama_names,
};

const struct tensor_names gguf_phi3_names = {
    .root = "",
    .layer = "blk.",
    .roles =
        {
            [ROLE_QUERY] = "attn_qkv",
            [ROLE_KEY] = "attn_qkv",
            [ROLE_VALUE] = "attn_qkv",
            [ROLE_GATE] = "ffn_up",
        },
    .base = &gguf_names,
};

/* A model that also sees images has its text part one level down. */
static const struct renaming text_part[] = {
    {".model.language_model.", ".model."}, {".language_model.", "."}, {0}};

const struct tensor_names qwen3_5_names = {
    .root = "model.",
    .layer = "layers.",
    .roles =
        {
            [ROLE_ATTENTION_GATE] = "self_attn.q_proj",
            [ROLE_SHARED_GATE] = "mlp.shared_expert_gate",
            [ROLE_DELTA_CHANNELS] = "linear_attn.in_proj_qkv",
            [ROLE_DELTA_GATE] = "linear_attn.in_proj_z",
            [ROLE_DELTA_STRENGTHS] = "linear_attn.in_proj_b",
            [ROLE_DELTA_STEPS] = "linear_attn.in_proj_a",
            [ROLE_DELTA_TAPS] = "linear_attn.conv1d",
            [ROLE_DELTA_RATES] = "linear_attn.A_log",
            [ROLE_DELTA_STEP_BIAS] = "linear_attn.dt_bias",
            [ROLE_DELTA_NORM] = "linear_attn.norm",
            [ROLE_DELTA_OUTPUT] = "linear_attn.out_proj",
        },
    .base = &llama_names,
    .renamings = text_part,
    .fused_gate_up = "mlp.experts.gate_up_proj",
    .shared_mlp = {"mlp.shared_expert.gate_proj", "mlp.shared_expert.up_proj",
                   "mlp.shared_expert.down_proj"},
};

const struct tensor_names gguf_qwen3_5_names = {
    .root = "",
    .layer = "blk.",
    .roles =
        {
            [ROLE_MLP_NORM] = "post_attention_norm",
            [ROLE_ATTENTION_GATE] = "attn_q",
            [ROLE_SHARED_GATE] = "ffn_gate_inp_shexp",
            [ROLE_DELTA_CHANNELS] = "attn_qkv",
            [ROLE_DELTA_GATE] = "attn_gate",
            [ROLE_DELTA_STRENGTHS] = "ssm_beta",
            [ROLE_DELTA_STEPS] = "ssm_alpha",
            [ROLE_DELTA_TAPS] = "ssm_conv1d",
            [ROLE_DELTA_RATES] = "ssm_a",
            [ROLE_DELTA_STEP_BIAS] = "ssm_dt.bias",
            [ROLE_DELTA_NORM] = "ssm_norm",
            [ROLE_DELTA_OUTPUT] = "ssm_out",
        },
    .base = &gguf_names,
    .mergers = (const struct merger[]){{"attn_qkv_gate", ROLE_DELTA_CHANNELS},
                                       {"ssm_beta_alpha", ROLE_DELTA_STRENGTHS},
                                       {0}},
    .fused_gate_up = "ffn_gate_up_exps",
    .shared_mlp = {"ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"},
};

const struct tensor_names gemma3_names = {
    .root = "model.",
    .layer = "layers.",
    .roles =
        {
            [ROLE_ATTENTION_RESULT_NORM] = "post_attention_layernorm",
            [ROLE_MLP_NORM] = "pre_feedforward_layernorm",
            [ROLE_MLP_RESULT_NORM] = "post_feedforward_layernorm",
        },
    .base = &llama_names,
    .renamings = text_part,
};

const struct tensor_names gemma4_names = {
    .root = "model.",
    .layer = "layers.",
    .roles =
        {
            [ROLE_ROUTER] = "router.proj",
            [ROLE_ROUTER_NORM] = "router.scale",
            [ROLE_EXPERT_SCALES] = "router.per_expert_scale",
            [ROLE_EXPERT_GATE] = "experts.#.gate_proj",
            [ROLE_EXPERT_UP] = "experts.#.up_proj",
            [ROLE_EXPERT_DOWN] = "experts.#.down_proj|experts.down_proj",
            [ROLE_EXPERT_NORM] = "pre_feedforward_layernorm_2",
            [ROLE_EXPERT_RESULT_NORM] = "post_feedforward_layernorm_2",
            [ROLE_SHARED_RESULT_NORM] = "post_feedforward_layernorm_1",
            [ROLE_LAYER_SCALE] = "layer_scalar",
            [ROLE_INPUTS_TABLE] = "/embed_tokens_per_layer",
            [ROLE_INPUTS_PROJECTION] = "/per_layer_model_projection",
            [ROLE_INPUTS_NORM] = "/per_layer_projection_norm",
            [ROLE_INPUT_GATE] = "per_layer_input_gate",
            [ROLE_INPUT_UP] = "per_layer_projection",
            [ROLE_INPUT_RESULT_NORM] = "post_per_layer_input_norm",
        },
    .base = &gemma3_names,
    .renamings = text_part,
    .fused_gate_up = "experts.gate_up_proj",
};

const struct tensor_names gpt_oss_names = {
    .root = "model.",
    .layer = "layers.",
    .roles = {[ROLE_ROUTER] = "mlp.router"},
    .base = &llama_names,
    .fused_gate_up = "mlp.experts.gate_up_proj",
    .has_transposed_experts = true,
};

#define DEEPSEEK_EXPERTS                                                                           \
    .fused_gate_up = "mlp.experts.gate_up_proj",                                                   \
    .shared_mlp = {"mlp.shared_experts.gate_proj", "mlp.shared_experts.up_proj",                   \
                   "mlp.shared_experts.down_proj"}

const struct tensor_names deepseek_names = {
    .root = "model.",
    .layer = "layers.",
    .roles =
        {
            [ROLE_QUERY_LATENT] = "self_attn.q_a_proj",
            [ROLE_QUERY_LATENT_NORM] = "self_attn.q_a_layernorm",
            [ROLE_QUERY] = "self_attn.q_b_proj|self_attn.q_proj",
            [ROLE_QUERY_ROPE] = "self_attn.q_b_proj|self_attn.q_proj",
            [ROLE_LATENT] = "self_attn.kv_a_proj_with_mqa",
            [ROLE_LATENT_ROPE] = "self_attn.kv_a_proj_with_mqa",
            [ROLE_LATENT_NORM] = "self_attn.kv_a_layernorm",
            [ROLE_KEY_UP] = "self_attn.kv_b_proj",
            [ROLE_VALUE_UP] = "self_attn.kv_b_proj",
            [ROLE_INDEX_KEY] = "self_attn.indexer.wk",
            [ROLE_INDEX_KEY + POOL_NORM] = "self_attn.indexer.k_norm",
            [ROLE_INDEX_QUERY] = "self_attn.indexer.wq_b",
            [ROLE_INDEX_WEIGHTS] = "self_attn.indexer.weights_proj",
        },
    .base = &llama_names,
    DEEPSEEK_EXPERTS,
};

/* From DeepSeek's own names, or a mixture, to those of transformers. */
static const struct renaming v4_renamings[] = {
    {".embed.", ".embed_tokens."},
    {".head.", ".lm_head."},
    {".hc_head_", ".hc_head.hc_"},
    {".hc_attn_", ".attn_hc."},
    {".hc_ffn_", ".ffn_hc."},
    {".attn_norm.", ".input_layernorm."},
    {".ffn_norm.", ".post_attention_layernorm."},
    {".attn.", ".self_attn."},
    {".ffn.", ".mlp."},
    {".indexer.compressor.", ".indexer."},
    {"attn.indexer.", "attn.compressor.indexer."},
    {".indexer.weights_proj.", ".indexer.scorer.weights_proj."},
    {".attn_sink", ".sinks"},
    {"attn.norm.", "attn.kv_norm."},
    {"compressor.norm.", "compressor.kv_norm."},
    {"indexer.norm.", "indexer.kv_norm."},
    {".q_norm.", ".q_a_norm."},
    {".ape", ".position_bias"},
    {".wq_a.", ".q_a_proj."},
    {".wq_b.", ".q_b_proj."},
    {".wkv.", ".kv_proj."},
    {"compressor.wgate.", "compressor.gate_proj."},
    {"indexer.wgate.", "indexer.gate_proj."},
    {".wo_a.", ".o_a_proj."},
    {".wo_b.", ".o_b_proj."},
    {".gate.bias", ".gate.e_score_correction_bias"},
    {".w1.", ".gate_proj."},
    {".w2.", ".down_proj."},
    {".w3.", ".up_proj."},
    {0},
};

const struct tensor_names deepseek_v4_names = {
    .root = "model.",
    .layer = "layers.",
    .roles =
        {
            [ROLE_FINAL_MIX] = "hc_head.hc_fn",
            [ROLE_FINAL_MIX + MIX_SCALES] = "hc_head.hc_scale",
            [ROLE_FINAL_MIX + MIX_BASES] = "hc_head.hc_base",
            [ROLE_QUERY_LATENT] = "self_attn.q_a_proj",
            [ROLE_QUERY_LATENT_NORM] = "self_attn.q_a_norm",
            [ROLE_QUERY] = "self_attn.q_b_proj",
            [ROLE_LATENT] = "self_attn.kv_proj",
            [ROLE_LATENT_NORM] = "self_attn.kv_norm",
            [ROLE_OUTPUT_GROUPS] = "self_attn.o_a_proj",
            [ROLE_ATTENTION_OUTPUT] = "self_attn.o_b_proj",
            [ROLE_POOL] = "self_attn.compressor.kv_proj",
            [ROLE_POOL + POOL_GATES] = "self_attn.compressor.gate_proj",
            [ROLE_POOL + POOL_GATE_BIASES] = "self_attn.compressor.position_bias",
            [ROLE_POOL + POOL_NORM] = "self_attn.compressor.kv_norm",
            [ROLE_INDEX_KEY] = "self_attn.compressor.indexer.kv_proj",
            [ROLE_INDEX_KEY + POOL_GATES] = "self_attn.compressor.indexer.gate_proj",
            [ROLE_INDEX_KEY + POOL_GATE_BIASES] = "self_attn.compressor.indexer.position_bias",
            [ROLE_INDEX_KEY + POOL_NORM] = "self_attn.compressor.indexer.kv_norm",
            [ROLE_INDEX_QUERY] = "self_attn.compressor.indexer.q_b_proj",
            [ROLE_INDEX_WEIGHTS] = "self_attn.compressor.indexer.scorer.weights_proj",
            [ROLE_ATTENTION_MIX] = "attn_hc.fn",
            [ROLE_ATTENTION_MIX + MIX_SCALES] = "attn_hc.scale",
            [ROLE_ATTENTION_MIX + MIX_BASES] = "attn_hc.base",
            [ROLE_MLP_MIX] = "ffn_hc.fn",
            [ROLE_MLP_MIX + MIX_SCALES] = "ffn_hc.scale",
            [ROLE_MLP_MIX + MIX_BASES] = "ffn_hc.base",
            [ROLE_TOKEN_EXPERTS] = "mlp.gate.tid2eid",
        },
    .base = &llama_names,
    .renamings = v4_renamings,
    DEEPSEEK_EXPERTS,
};

const char *names_role(const struct tensor_names *names, enum weight_role role) {
    return names->roles[role] || !names->base ? names->roles[role] : names_role(names->base, role);
}
