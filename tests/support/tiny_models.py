"""Small models with random weights, made in milliseconds and without torch.

    model = tiny_model("qwen3", num_hidden_layers=3)
    write_folder(model, tmp_path / "folder")           # from tiny_folder
    write_gguf(model, tmp_path / "m.gguf", "Q8_0")     # from tiny_gguf
    reference_logits(folder, model.token_ids("Hi"))    # from tiny_reference, with torch

tiny_layouts and tiny_quantised store a model in other ways.
A model is plain data, which a test may change before it writes it.
"""

from dataclasses import dataclass

import numpy as np

from tiny_tensors import model_tensors
from tiny_tokenizer import BOS, EOS, N_TOKENS, TEMPLATE

ABSENT = object()  # as a setting, leaves its key out

CLASSES = {
    "gpt2": "GPT2LMHeadModel",
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "ministral": "MinistralForCausalLM",
    "smollm3": "SmolLM3ForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
}

# These use only some of their experts, or see only some of their context.
SPARSE_CLASSES = {
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "deepseek_v3": "DeepseekV3ForCausalLM",
    "deepseek_v32": "DeepseekV32ForCausalLM",
    "deepseek_v4": "DeepseekV4ForCausalLM",
    "gemma3_text": "Gemma3ForCausalLM",
    "gpt_oss": "GptOssForCausalLM",
}

GPT2_CONFIG = {
    "n_embd": 64,
    "n_head": 4,
    "n_layer": 2,
    "n_positions": 1024,
    "layer_norm_epsilon": 1e-3,
}

LLAMA_CONFIG = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-3,
    "tie_word_embeddings": False,
}

DEEPSEEK_CONFIG = {
    "q_lora_rank": 48,
    "qk_rope_head_dim": 8,
    "moe_intermediate_size": 32,
    "n_routed_experts": 12,
    "n_shared_experts": 1,
    "num_experts_per_tok": 3,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.25,
}

V3_CONFIG = {
    **DEEPSEEK_CONFIG,
    "num_hidden_layers": 3,
    "num_key_value_heads": 4,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 16,
    "v_head_dim": 24,
    "first_k_dense_replace": 1,
    "n_group": 4,
    "topk_group": 2,
}

# Ratios only name the kinds of layer. The last is that of a layer for multi-token prediction.
V4_CONFIG = {
    **DEEPSEEK_CONFIG,
    "num_hidden_layers": 4,
    "num_key_value_heads": 1,
    "intermediate_size": ABSENT,
    "head_dim": 32,
    "o_groups": 2,
    "o_lora_rank": 16,
    "sliding_window": 21,
    "compress_ratios": [0, 4, 128, 4, 0],
    "compress_rate_hca": 16,
    "index_n_heads": 16,
    "index_head_dim": 16,
    "index_topk": 12,
    "num_hash_layers": 2,
    "hc_mult": 4,
    "swiglu_limit": 1.5,
}

OWN_CONFIG = {
    "ministral": {"head_dim": 16},
    "smollm3": {"num_hidden_layers": 5, "tie_word_embeddings": True, "pad_token_id": None},
    "qwen3": {"head_dim": 32},
    "qwen3_moe": {
        "head_dim": 32,
        "moe_intermediate_size": 32,
        "num_experts": 12,
        "num_experts_per_tok": 3,
        "norm_topk_prob": True,
    },
    "deepseek_v3": V3_CONFIG,
    "deepseek_v32": {**V3_CONFIG, "index_n_heads": 16, "index_head_dim": 16, "index_topk": 40},
    "deepseek_v4": V4_CONFIG,
    "gemma3_text": {
        "num_hidden_layers": 4,
        "head_dim": 32,
        "query_pre_attn_scalar": 24,
        "sliding_window": 21,
        "sliding_window_pattern": 3,
        "tie_word_embeddings": True,
    },
    "gpt_oss": {
        "num_hidden_layers": 3,
        "head_dim": 32,
        "intermediate_size": 32,
        "num_local_experts": 12,
        "num_experts_per_tok": 3,
        "sliding_window": 21,
        "attention_bias": True,
        "rope_theta": 150000,
        "rope_scaling": {
            "rope_type": "yarn",
            "factor": 4.0,
            "original_max_position_embeddings": 256,
            "truncate": False,
        },
    },
}

# With these sizes, every row is a whole number of K-quant blocks.
K_QUANT_SIZES = {"hidden_size": 256, "intermediate_size": 256, "head_dim": 64}

# With these, no size is a multiple of a vector or a block.
ODD_SIZES = {
    "hidden_size": 51,
    "intermediate_size": 77,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "head_dim": 22,
}

ODD_EXPERTS = {"hidden_size": 51, "moe_intermediate_size": 37, "num_experts_per_tok": 2}
ODD_DEEPSEEK = {**ODD_EXPERTS, "q_lora_rank": 29, "qk_rope_head_dim": 6, "n_routed_experts": 9}
ODD_INDEXER = {"index_n_heads": 19, "index_head_dim": 14, "index_topk": 23}
ODD_V3 = {
    **ODD_DEEPSEEK,
    "intermediate_size": 77,
    "num_attention_heads": 3,
    "num_key_value_heads": 3,
    "kv_lora_rank": 35,
    "qk_nope_head_dim": 13,
    "v_head_dim": 19,
    "n_group": 3,
}
OWN_ODD_SIZES = {
    "qwen3_moe": {**ODD_SIZES, **ODD_EXPERTS, "num_experts": 7},
    "deepseek_v3": ODD_V3,
    "deepseek_v32": {**ODD_V3, **ODD_INDEXER},
    "deepseek_v4": {
        **ODD_DEEPSEEK,
        **ODD_INDEXER,
        "num_attention_heads": 6,
        "head_dim": 24,
        "o_lora_rank": 13,
    },
    "gpt_oss": {**ODD_SIZES, "num_local_experts": 7},
}


@dataclass
class TinyModel:
    config: dict  # config.json
    tensors: dict  # arrays, or Stored, by their names in the maker's own checkpoints
    generation: dict | None = None  # generation_config.json
    template: str | None = TEMPLATE
    adds_bos: bool = True

    def token_ids(self, text):
        return [BOS] * self.adds_bos + list(text.encode())


def tiny_model(model_type="llama", **settings):
    """`settings` are keys of config.json."""
    config = {
        "model_type": model_type,
        "architectures": [(CLASSES | SPARSE_CLASSES)[model_type]],
        "vocab_size": N_TOKENS,
        "bos_token_id": BOS,
        "eos_token_id": EOS,
        **(GPT2_CONFIG if model_type == "gpt2" else LLAMA_CONFIG),
        **OWN_CONFIG.get(model_type, {}),
        **settings,
    }
    config = {key: value for key, value in config.items() if value is not ABSENT}
    return TinyModel(config, model_tensors(config))


def odd_model(model_type, **settings):
    return tiny_model(model_type, **OWN_ODD_SIZES.get(model_type, ODD_SIZES) | settings)


def reciting_model(script, **settings):
    """A llama that answers with the token ids of `script`, over and over.

    It sees only the last token: one in the script leads to the next, and any other to the first.
    """
    assert len(set(script)) == len(script)
    model = tiny_model(**{"hidden_size": 32 * (len(script) // 32 + 1), **settings})
    for name, tensor in model.tensors.items():
        tensor[...] = "norm" in name
    embedding, head = model.tensors["model.embed_tokens.weight"], model.tensors["lm_head.weight"]
    embedding[:, 0] = 1
    embedding[script[:-1]] = np.eye(embedding.shape[1])[1 : len(script)]
    head[script, range(len(script))] = 16
    return model
