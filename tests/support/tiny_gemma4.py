"""Tiny models in the published shapes of Gemma 4, as folders have them and as GGUF."""

from dataclasses import replace

import gguf
import numpy as np

import hashed
import tiny_tokenizer
from tiny_gguf import GgufModel
from tiny_layouts import renamed
from tiny_models import ABSENT, LLAMA_CONFIG, TinyModel
from tiny_tensors import Tensors, matrix_exponent


def layer_types(kinds):
    """From letters: W has a window, and F sees all."""
    types = [{"W": "sliding_attention", "F": "full_attention"}[kind] for kind in kinds]
    return {"layer_types": types, "num_hidden_layers": len(types)}


COMMON = {
    **LLAMA_CONFIG,
    **layer_types("WWFWF"),
    "model_type": "gemma4_text",
    "architectures": ["Gemma4ForCausalLM"],
    "vocab_size": tiny_tokenizer.N_TOKENS,
    "bos_token_id": tiny_tokenizer.BOS,
    "eos_token_id": tiny_tokenizer.EOS,
    "tie_word_embeddings": True,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 21,
    "final_logit_softcapping": 3.0,
    "hidden_size_per_layer_input": 0,
    "num_kv_shared_layers": 0,
    "rope_parameters": {
        "full_attention": {
            "rope_type": "proportional",
            "partial_rotary_factor": 0.25,
            "rope_theta": 1e6,
        },
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    },
}
E4B = {
    **layer_types("WWFWFWWF"),
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": tiny_tokenizer.N_TOKENS,
    "num_kv_shared_layers": 3,
}
LARGE = {
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "use_bidirectional_attention": "vision",
}
EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 12,
    "top_k_experts": 3,
    "moe_intermediate_size": 32,
}
SHAPES = {
    "E2B": {**E4B, "num_key_value_heads": 1, "use_double_wide_mlp": True},
    "E4B": E4B,
    "12B": {
        **LARGE,
        "model_type": "gemma4_unified_text",
        "architectures": ["Gemma4UnifiedForCausalLM"],
    },
    "26B": LARGE | EXPERTS,
    "31B": LARGE,
}

# No published model has all at once. No size is a multiple of a vector or a block.
ODD = {
    **SHAPES["E2B"],
    **SHAPES["26B"],
    "hidden_size": 51,
    "intermediate_size": 77,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "num_global_key_value_heads": 2,
    "head_dim": 14,
    "global_head_dim": 22,
    "hidden_size_per_layer_input": 11,
    "num_experts": 7,
    "moe_intermediate_size": 37,
}


def is_full(config, i):
    return config["layer_types"][i] == "full_attention" or i + 1 == config["num_hidden_layers"]


def is_shared(config, i):
    return i >= config["num_hidden_layers"] - config["num_kv_shared_layers"]


def has_one_matrix(config, i):
    return is_full(config, i) and config.get("attention_k_eq_v", False)


def kv_heads(config, i):
    return config[
        "num_global_key_value_heads" if has_one_matrix(config, i) else "num_key_value_heads"
    ]


def mlp_width(config, i):
    is_doubled = is_shared(config, i) and config.get("use_double_wide_mlp", False)
    return config["intermediate_size"] * (1 + is_doubled)


def add_attention(tensors, name, config, i):
    """Scores have no scale, so the norms of the queries are small."""
    width, bias = config["hidden_size"], config.get("attention_bias")
    size = config["global_head_dim" if is_full(config, i) else "head_dim"]
    tensors.add_matrix(f"{name}.q_proj", config["num_attention_heads"] * size, width, bias)
    tensors.add_matrix(f"{name}.o_proj", width, config["num_attention_heads"] * size, bias)
    tensors.add_norm(f"{name}.q_norm", size)
    tensors[f"{name}.q_norm.weight"] /= 4
    if not is_shared(config, i):
        tensors.add_norm(f"{name}.k_norm", size)
        for part in "k" if has_one_matrix(config, i) else "kv":
            tensors.add_matrix(f"{name}.{part}_proj", kv_heads(config, i) * size, width, bias)


def add_experts(tensors, layer, config):
    width, inner, n = config["hidden_size"], config["moe_intermediate_size"], config["num_experts"]
    tensors.add_matrix(f"{layer}.router.proj", n, width)
    for name, size, mean in [("scale", width, 8), ("per_expert_scale", n, 1)]:
        name = f"{layer}.router.{name}"
        tensors[name] = mean * (1 + hashed.uniform(name, (size,), -1))
    for name, shape in [("gate_up", (n, 2 * inner, width)), ("down", (n, width, inner))]:
        tensors.add_values(f"{layer}.experts.{name}_proj", shape, matrix_exponent(shape[2]))
    for name in ["pre_feedforward_layernorm_2", *(f"post_feedforward_layernorm_{i}" for i in "12")]:
        tensors.add_norm(f"{layer}.{name}", width)


def gemma4_tensors(config):
    tensors, width, n_layers = Tensors(), config["hidden_size"], config["num_hidden_layers"]
    size = config["hidden_size_per_layer_input"]
    tensors.add_matrix("model.embed_tokens", config["vocab_size"], width)
    if size:
        n_tokens = config["vocab_size_per_layer_input"]
        tensors.add_matrix("model.embed_tokens_per_layer", n_tokens, n_layers * size)
        tensors.add_matrix("model.per_layer_model_projection", n_layers * size, width)
        tensors.add_norm("model.per_layer_projection_norm", size)
    for i in range(n_layers):
        layer = f"model.layers.{i}"
        for name in ["input", "post_attention", "pre_feedforward", "post_feedforward"]:
            tensors.add_norm(f"{layer}.{name}_layernorm", width)
        add_attention(tensors, f"{layer}.self_attn", config, i)
        tensors.add_mlp(f"{layer}.mlp", width, mlp_width(config, i))
        tensors[f"{layer}.layer_scalar"] = 1 + hashed.uniform(f"{layer}.layer_scalar", (1,), -2)
        if config.get("enable_moe_block"):
            add_experts(tensors, layer, config)
        if size:
            tensors.add_matrix(f"{layer}.per_layer_input_gate", size, width)
            tensors.add_matrix(f"{layer}.per_layer_projection", width, size)
            tensors.add_norm(f"{layer}.post_per_layer_input_norm", width)
    tensors.add_norm("model.norm", width)
    if not config["tie_word_embeddings"]:
        tensors.add_matrix("lm_head", config["vocab_size"], width)
    return dict(tensors)


def tiny_gemma4(shape, **settings):
    """`shape` names a published model, or is "odd"; `settings` are keys of config.json."""
    config = COMMON | (ODD if shape == "odd" else SHAPES[shape]) | settings
    config = {key: value for key, value in config.items() if value is not ABSENT}
    return TinyModel(config, gemma4_tensors(config))


def as_published(model):
    """Beside towers for images and sound, and with unused weights in the sharing layers."""
    text = dict(model.config)
    config = {
        "model_type": text["model_type"].removesuffix("_text"),
        "architectures": [
            text.pop("architectures")[0].replace("CausalLM", "ConditionalGeneration")
        ],
        "eos_token_id": [text["eos_token_id"], tiny_tokenizer.USER],
        "tie_word_embeddings": True,
        "text_config": text,
        "vision_config": {"hidden_size": 8},
        "audio_config": None,
    }
    unshared = gemma4_tensors(text | {"num_kv_shared_layers": 0})
    model = renamed(
        replace(model, tensors=unshared | model.tensors), [(r"^model\.", "model.language_model.")]
    )
    towers = {
        "vision_tower.encoder.layers.0.self_attn.k_proj.linear.weight": (8, 8),
        "vision_tower.encoder.layers.0.self_attn.k_proj.input_max": (),
        "audio_tower.layers.0.lconv1d.depthwise_conv1d.weight": (8, 1, 5),
        "audio_tower.subsample_conv_projection.layer0.conv.weight": (8, 1, 3, 3),
        "embed_vision.embedding_projection.weight": (text["hidden_size"], 8),
    }
    towers = {f"model.{name}": np.ones(shape, np.float32) for name, shape in towers.items()}
    return replace(model, config=config, tensors=model.tensors | towers)


def gguf_entries(config):
    layers, ropes = range(config["num_hidden_layers"]), config["rope_parameters"]
    entries = {
        "block_count": len(layers),
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "embedding_length_per_layer_input": config["hidden_size_per_layer_input"],
        "feed_forward_length": [mlp_width(config, i) for i in layers],
        "final_logit_softcapping": config["final_logit_softcapping"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": [kv_heads(config, i) for i in layers],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.shared_kv_layers": config["num_kv_shared_layers"],
        "attention.sliding_window": config["sliding_window"],
        "attention.sliding_window_pattern": [not is_full(config, i) for i in layers],
        "rope.freq_base": ropes["full_attention"]["rope_theta"],
        "rope.freq_base_swa": ropes["sliding_attention"]["rope_theta"],
        "expert_count": config.get("num_experts"),
        "expert_used_count": config.get("top_k_experts"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
    }
    for key in ["attention.key_length", "attention.value_length", "rope.dimension_count"]:
        entries |= {key: config["global_head_dim"], f"{key}_swa": config["head_dim"]}
    return {"{arch}." + key: value for key, value in entries.items()}


def convert_gemma4(model):
    """As llama.cpp's converter writes it, but for the tokenizer."""
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GEMMA4, config["num_hidden_layers"])
    scales = {"scale": "ffn_gate_inp", "per_expert_scale": "ffn_down_exps"}
    tensors = {}
    for name, values in model.tensors.items():
        parts = name.split(".")
        if parts[-1] in scales:
            tensors[f"blk.{parts[2]}.{scales[parts[-1]]}.scale"] = values
        else:
            tensors[names.get_name(name.removesuffix(".weight")) + ".weight"] = values
    n = config["global_head_dim"] // 2
    n_turned = int(n * config["rope_parameters"]["full_attention"]["partial_rotary_factor"])
    tensors["rope_freqs.weight"] = np.array([1] * n_turned + [1e30] * (n - n_turned), np.float32)
    entries = gguf_entries(config) | tiny_tokenizer.gguf_entries(model.template, model.adds_bos)
    return GgufModel("gemma4", entries, tensors)
