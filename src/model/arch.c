#include "model/arch.h"

#include "base/buf.h"
#include "model/families.h"

#include <string.h>

static const struct arch_spec arch_specs[] = {
    {"gpt2", "GPT2LMHeadModel", &gpt2_names, config_read_gpt2, .gguf_name = "gpt2", .is_gpt2 = true,
     .is_tied = true, .context = 1024},
    {"llama", "LlamaForCausalLM", &llama_names, config_read_llama, .gguf_name = "llama",
     .gguf_pairs_rope = true, .context = 2048},
    {"mistral", "MistralForCausalLM", &llama_names, config_read_llama, .window_rule = WINDOW_IF_SET,
     .context = 131072, .n_kv_heads = 8},
    {"ministral", "MinistralForCausalLM", &llama_names, config_read_llama,
     .window_rule = WINDOW_IF_SET, .context = 131072, .n_kv_heads = 8},
    {"smollm3", "SmolLM3ForCausalLM", &llama_names, config_read_llama, .gguf_name = "smollm3",
     .gguf_pairs_rope = true, .window_rule = WINDOW_WITHOUT_ROPE, .is_tied = true, .context = 32768,
     .n_kv_heads = 4, .no_rope_interval = 4, .rope_theta = 2e6},
    {"qwen2", "Qwen2ForCausalLM", &llama_names, config_read_llama, .gguf_name = "qwen2",
     .has_qkv_bias = true, .window_rule = WINDOW_IF_ENABLED, .context = 32768, .n_kv_heads = 32},
    {"qwen3", "Qwen3ForCausalLM", &llama_names, config_read_llama, .gguf_name = "qwen3",
     .has_qk_norm = true, .window_rule = WINDOW_IF_ENABLED, .context = 32768, .head_size = 128,
     .n_kv_heads = 32},
    {"qwen3_moe", "Qwen3MoeForCausalLM", &llama_names, config_read_qwen3_moe,
     .gguf_name = "qwen3moe", .read_gguf = gguf_read_experts, .has_qk_norm = true,
     .window_rule = WINDOW_ALL_IF_ENABLED, .context = 32768, .n_kv_heads = 4},
    {"qwen3_5_text", "Qwen3_5ForCausalLM", &qwen3_5_names, config_read_qwen3_5,
     .outer_name = "qwen3_5", .outer_class = "Qwen3_5ForConditionalGeneration",
     .gguf_name = "qwen35", .gguf_names = &gguf_qwen3_5_names, .read_gguf = gguf_read_qwen3_5,
     .is_qwen3_5 = true, .norms_add_one = true, .has_qk_norm = true, .context = 32768,
     .head_size = 256, .n_kv_heads = 4},
    {"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", &qwen3_5_names, config_read_qwen3_5_moe,
     .outer_name = "qwen3_5_moe", .outer_class = "Qwen3_5MoeForConditionalGeneration",
     .gguf_name = "qwen35moe", .gguf_names = &gguf_qwen3_5_names,
     .read_gguf = gguf_read_qwen3_5_moe, .is_qwen3_5 = true, .norms_add_one = true,
     .has_qk_norm = true, .context = 32768, .head_size = 256, .n_kv_heads = 2},
    {"phi3", "Phi3ForCausalLM", &phi3_names, config_read_phi3, .gguf_name = "phi3",
     .gguf_names = &gguf_phi3_names, .read_gguf = gguf_read_phi3, .is_phi3 = true,
     .window_rule = WINDOW_IF_SET, .context = 4096},
    {"gemma3_text", "Gemma3ForCausalLM", &gemma3_names, config_read_gemma3, .gguf_name = "gemma3",
     .read_gguf = gguf_read_gemma3, .outer_name = "gemma3",
     .outer_class = "Gemma3ForConditionalGeneration", .has_qk_norm = true, .is_gemma = true,
     .norms_add_one = true, .window_rule = WINDOW_BY_PERIOD, .window_period = 6, .is_tied = true,
     .context = 131072, .head_size = 256, .n_kv_heads = 4, .rope_theta = 1e6},
    {"gemma4_text", "Gemma4ForCausalLM", &gemma4_names, config_read_gemma4, .gguf_name = "gemma4",
     .read_gguf = gguf_read_gemma4, .outer_name = "gemma4",
     .outer_class = "Gemma4ForConditionalGeneration", .has_qk_norm = true, .is_gemma = true,
     .is_gemma4 = true, .window_rule = WINDOW_BY_PERIOD, .window_period = 6, .is_tied = true,
     .context = 131072, .head_size = 256, .n_kv_heads = 4},
    {"gemma4_unified_text", "Gemma4UnifiedForCausalLM", &gemma4_names, config_read_gemma4_unified,
     .outer_name = "gemma4_unified", .outer_class = "Gemma4UnifiedForConditionalGeneration",
     .has_qk_norm = true, .is_gemma = true, .is_gemma4 = true, .window_rule = WINDOW_BY_PERIOD,
     .window_period = 6, .is_tied = true, .context = 262144, .head_size = 256, .n_kv_heads = 4},
    {"gpt_oss", "GptOssForCausalLM", &gpt_oss_names, config_read_gpt_oss, .gguf_name = "gpt-oss",
     .gguf_names = &gguf_gpt_oss_names, .read_gguf = gguf_read_gpt_oss, .has_sinks = true,
     .window_rule = WINDOW_BY_PERIOD, .window_period = 2, .context = 131072, .head_size = 64,
     .n_kv_heads = 8, .rope_theta = 1.5e5},
    {"deepseek_v3", "DeepseekV3ForCausalLM", &deepseek_names, config_read_deepseek_v3,
     .attention = ATTENTION_LATENT, .context = 4096},
    {"deepseek_v32", "DeepseekV32ForCausalLM", &deepseek_names, config_read_deepseek_v32,
     .attention = ATTENTION_LATENT, .context = 163840},
    {"deepseek_v4", "DeepseekV4ForCausalLM", &deepseek_v4_names, config_read_deepseek_v4,
     .attention = ATTENTION_POOLED, .has_sinks = true, .context = 1048576, .head_size = 512,
     .n_kv_heads = 1},
};

static bool is_called(const struct arch_spec *spec, const char *name, bool for_gguf) {
    const char *names[] = {spec->name, spec->hf_class, spec->outer_name, spec->outer_class};
    for (size_t i = 0; !for_gguf && i < COUNT_OF(names); i++)
        if (names[i] && strcmp(name, names[i]) == 0)
            return true;
    return for_gguf && strcmp(name, spec->gguf_name) == 0;
}

isotile_status arch_find(const char *name, bool for_gguf, const char *where,
                         const struct arch_spec **arch, isotile_error *err) {
    struct buf known = {0};
    *arch = NULL;
    for (const struct arch_spec *spec = arch_specs; spec < arch_specs + COUNT_OF(arch_specs);
         spec++) {
        if (for_gguf && !spec->gguf_name)
            continue;
        if (is_called(spec, name, for_gguf))
            *arch = spec;
        buf_printf(&known, "%s%s", known.size ? ", " : "", for_gguf ? spec->gguf_name : spec->name);
    }
    if (!*arch)
        error_write(err, ISOTILE_ERR_UNSUPPORTED,
                    "%s: the architecture \"%.100s\" is not supported; use a model of one of: %s",
                    where, name, known.failed ? "" : known.data);
    buf_free(&known);
    return *arch ? ISOTILE_OK : ISOTILE_ERR_UNSUPPORTED;
}
