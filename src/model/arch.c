#include "model/arch.h"

#include "base/buf.h"

#include <string.h>

const struct tensor_names gguf_tensor_names = {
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
        },
    .fused_qkv = "attn_qkv",
};

static const struct tensor_names llama_names = {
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
        },
};

static const struct tensor_names gpt2_names = {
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

static const struct arch_spec arch_specs[] = {
    {"gpt2", "GPT2LMHeadModel", &gpt2_names, .is_in_gguf = true, .is_gpt2 = true, .is_tied = true,
     .context = 1024},
    {"llama", "LlamaForCausalLM", &llama_names, .is_in_gguf = true, .gguf_pairs_rope = true,
     .context = 2048},
    {"mistral", "MistralForCausalLM", &llama_names, .window_rule = WINDOW_IF_SET, .context = 131072,
     .n_kv_heads = 8},
    {"ministral", "MinistralForCausalLM", &llama_names, .window_rule = WINDOW_IF_SET,
     .context = 131072, .n_kv_heads = 8},
    {"smollm3", "SmolLM3ForCausalLM", &llama_names, .is_in_gguf = true, .gguf_pairs_rope = true,
     .window_rule = WINDOW_WITHOUT_ROPE, .is_tied = true, .context = 32768, .n_kv_heads = 4,
     .no_rope_interval = 4, .rope_theta = 2e6},
    {"qwen2", "Qwen2ForCausalLM", &llama_names, .is_in_gguf = true, .has_qkv_bias = true,
     .window_rule = WINDOW_IF_ENABLED, .context = 32768, .n_kv_heads = 32},
    {"qwen3", "Qwen3ForCausalLM", &llama_names, .is_in_gguf = true, .has_qk_norm = true,
     .window_rule = WINDOW_IF_ENABLED, .context = 32768, .head_size = 128, .n_kv_heads = 32},
};

isotile_status arch_find(const char *name, bool for_gguf, const char *where,
                         const struct arch_spec **arch, isotile_error *err) {
    struct buf known = {0};
    *arch = NULL;
    for (const struct arch_spec *spec = arch_specs; spec < arch_specs + COUNT_OF(arch_specs);
         spec++) {
        if (for_gguf && !spec->is_in_gguf)
            continue;
        if (strcmp(name, spec->name) == 0 || strcmp(name, spec->hf_class) == 0)
            *arch = spec;
        buf_printf(&known, "%s%s", known.size ? ", " : "", spec->name);
    }
    if (!*arch)
        error_write(err, ISOTILE_ERR_UNSUPPORTED,
                    "%s: the architecture \"%.100s\" is not supported; use a model of one of: %s",
                    where, name, known.failed ? "" : known.data);
    buf_free(&known);
    return *arch ? ISOTILE_OK : ISOTILE_ERR_UNSUPPORTED;
}
