"""Tiny models of Qwen3.5, whose recurrent layers no other architecture has.

model = tiny_qwen3_5("qwen3_5_moe_text")    # a TinyModel of the text-only class
published(model)                            # beside a vision tower and a prediction layer
as_gguf(model)                              # as llama.cpp's converter writes it
"""

from dataclasses import replace

import gguf
import numpy as np

import tiny_tokenizer
from tiny_gguf import GgufModel, gguf_layout
from tiny_layouts import renamed
from tiny_models import ABSENT, LLAMA_CONFIG, TinyModel
from tiny_tensors import Tensors, add_experts

DENSE, SPARSE = "qwen3_5_text", "qwen3_5_moe_text"
LINEAR, FULL = "linear_attention", "full_attention"
STEMS = {DENSE: "Qwen3_5", SPARSE: "Qwen3_5Moe"}

CONFIG = {
    **LLAMA_CONFIG,
    "num_hidden_layers": 4,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_conv_kernel_dim": 4,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e5,
        "partial_rotary_factor": 0.25,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
}
EXPERTS = {
    "intermediate_size": ABSENT,
    "num_experts": 7,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 64,
}

# No size is a multiple of a vector, and a value head has a whole strip and a narrow one.
ODD = {
    "hidden_size": 51,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "head_dim": 24,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 19,
    "linear_value_head_dim": 37,
    "linear_conv_kernel_dim": 3,
}


def layer_types(config):
    interval = config.get("full_attention_interval", 4)
    usual = [LINEAR if (i + 1) % interval else FULL for i in range(config["num_hidden_layers"])]
    return config.get("layer_types", usual)


def delta_sizes(config):
    names = ["num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim"]
    return [config[f"linear_{name}"] for name in names]


def add_delta(tensors, name, config):
    """Some heads forget within a token, and some remember for hundreds."""
    width = config["hidden_size"]
    n_keys, n_values, key_size, value_size = delta_sizes(config)
    n_channels = 2 * n_keys * key_size + n_values * value_size
    tensors.add_matrix(f"{name}.in_proj_qkv", n_channels, width)
    tensors.add_matrix(f"{name}.in_proj_z", n_values * value_size, width)
    tensors.add_matrix(f"{name}.in_proj_b", n_values, width)
    tensors.add_matrix(f"{name}.in_proj_a", n_values, width)
    tensors.add_values(f"{name}.conv1d.weight", (n_channels, 1, config["linear_conv_kernel_dim"]))
    tensors[f"{name}.A_log"] = np.resize(np.float32([-6, -3.5, 2.5, -1]), n_values)
    tensors.add_values(f"{name}.dt_bias", (n_values,))
    tensors.add_norm(f"{name}.norm", value_size)
    tensors.add_matrix(f"{name}.out_proj", width, n_values * value_size)


def add_layer(tensors, name, config, layer_type):
    width, size, bias = config["hidden_size"], config["head_dim"], config.get("attention_bias")
    n_query, n_kv = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    for norm in ["input_layernorm", "post_attention_layernorm"]:
        tensors.add_values(f"{name}.{norm}.weight", (width,), -1)
    if layer_type == LINEAR:
        add_delta(tensors, f"{name}.linear_attn", config)
    else:
        for part, n_outputs in [("q", 2 * n_query), ("k", n_kv), ("v", n_kv)]:
            tensors.add_matrix(f"{name}.self_attn.{part}_proj", n_outputs, width, bias)
        tensors.add_matrix(f"{name}.self_attn.o_proj", width, n_query, bias)
        for part in "qk":
            tensors.add_values(f"{name}.self_attn.{part}_norm.weight", (size,), -1)
    if "num_experts" in config:
        add_experts(tensors, f"{name}.mlp", config)
        inner = config["shared_expert_intermediate_size"]
        tensors.add_mlp(f"{name}.mlp.shared_expert", width, inner)
        tensors.add_matrix(f"{name}.mlp.shared_expert_gate", 1, width)
    else:
        tensors.add_mlp(f"{name}.mlp", width, config["intermediate_size"])


def qwen3_5_tensors(config):
    tensors, width = Tensors(), config["hidden_size"]
    tensors.add_matrix("model.embed_tokens", config["vocab_size"], width)
    for i, layer_type in enumerate(layer_types(config)):
        add_layer(tensors, f"model.layers.{i}", config, layer_type)
    tensors.add_values("model.norm.weight", (width,), -1)
    if not config["tie_word_embeddings"]:
        tensors.add_matrix("lm_head", config["vocab_size"], width)
    return dict(tensors)


def tiny_qwen3_5(model_type=DENSE, **settings):
    config = {
        "model_type": model_type,
        "architectures": [STEMS[model_type] + "ForCausalLM"],
        "vocab_size": tiny_tokenizer.N_TOKENS,
        "bos_token_id": tiny_tokenizer.BOS,
        "eos_token_id": tiny_tokenizer.EOS,
        **CONFIG,
        **(EXPERTS if model_type == SPARSE else {}),
        **settings,
    }
    config = {key: value for key, value in config.items() if value is not ABSENT}
    return TinyModel(config, qwen3_5_tensors(config))


def prediction_tensors(config):
    tensors, width = Tensors(), config["hidden_size"]
    add_layer(tensors, "mtp.layers.0", config, FULL)
    tensors.add_matrix("mtp.fc", width, 2 * width)
    for name in ["norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"]:
        tensors.add_norm(f"mtp.{name}", width)
    return tensors


def published(model):
    """Of the vision tower it has one tensor, which nothing here reads."""
    text = model.config | {"mtp_num_hidden_layers": 1, "attn_output_gate": True}
    del text["architectures"]
    config = {
        "model_type": text["model_type"].removesuffix("_text"),
        "architectures": [STEMS[text["model_type"]] + "ForConditionalGeneration"],
        "tie_word_embeddings": text["tie_word_embeddings"],
        "text_config": text,
        "vision_config": {"depth": 1, "hidden_size": 8, "num_heads": 2},
    }
    extra = prediction_tensors(text)
    extra.add_values("model.visual.patch_embed.proj.weight", (8, 3, 2, 16, 16))
    tensors = renamed(model, [(r"^model\.", "model.language_model.")]).tensors
    return replace(model, config=config, tensors=tensors | extra)


def by_turns(values, config, axis=0, n_before=0):
    """From value heads in groups by their key head to the first of each group, and so on."""
    n_keys, n_values = delta_sizes(config)[:2]
    own = np.arange(n_before, values.shape[axis]).reshape(n_keys, n_values // n_keys, -1)
    return values.take(np.r_[:n_before, own.swapaxes(0, 1).ravel()], axis)


def gguf_tensor(name, values, config):
    n_keys, _, key_size, _ = delta_sizes(config)
    if name.endswith(("conv1d.weight", "shared_expert_gate.weight")):
        values = values.squeeze()
    if ".linear_attn." not in name:
        return values + 1 if name.endswith("norm.weight") else values
    if "qkv" in name or "conv1d" in name:
        return by_turns(values, config, n_before=2 * n_keys * key_size)
    if name.endswith("norm.weight"):
        return values
    if "A_log" in name:
        values = -np.exp(np.float64(values)).astype(np.float32)
    return by_turns(values, config, int("out_proj" in name))


def gguf_entries(config, n_further):
    n_keys, n_values, key_size, value_size = delta_sizes(config)
    rope = config["rope_parameters"]
    listed = [x == LINEAR for x in layer_types(config)] + [False] * n_further
    return {
        "block_count": config["num_hidden_layers"] + n_further,
        "nextn_predict_layers": n_further or None,
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config.get("intermediate_size"),
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.key_length": config["head_dim"],
        "attention.value_length": config["head_dim"],
        "attention.recurrent_layers": listed if "layer_types" in config else None,
        "full_attention_interval": config.get("full_attention_interval", 4),
        "rope.freq_base": float(rope["rope_theta"]),
        "rope.dimension_count": int(config["head_dim"] * rope["partial_rotary_factor"]),
        "rope.dimension_sections": [*rope["mrope_section"], 0],
        "ssm.conv_kernel": config["linear_conv_kernel_dim"],
        "ssm.state_size": key_size,
        "ssm.group_count": n_keys,
        "ssm.time_step_rank": n_values,
        "ssm.inner_size": n_values * value_size,
        "expert_count": config.get("num_experts"),
        "expert_used_count": config.get("num_experts_per_tok"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
        "expert_shared_feed_forward_length": config.get("shared_expert_intermediate_size"),
    }


def merge(tensors, first, second, name):
    for stem in [x.removesuffix(first) for x in tensors if x.endswith(first)]:
        tensors[stem + name] = np.concatenate([tensors.pop(stem + x) for x in (first, second)])


def as_gguf(model, merged=False, predicts=False):
    """Newer files have some matrices `merged`, and a layer that `predicts` a further token."""
    config, n_layers = model.config, model.config["num_hidden_layers"]
    architecture = "qwen35moe" if "num_experts" in config else "qwen35"
    source = Tensors(model.tensors)
    if predicts:
        add_layer(source, f"model.layers.{n_layers}", config, FULL)
        source.add_norm(f"model.layers.{n_layers}.enorm", config["hidden_size"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], n_layers + predicts)
    tensors = {}
    for name, values in gguf_layout(replace(model, tensors=source), architecture).items():
        own = names.get_name(name.replace("dt_bias", "dt_proj.bias"), (".weight", ".bias"))
        tensors[own or f"blk.{n_layers}.nextn.enorm.weight"] = gguf_tensor(name, values, config)
    if merged:
        merge(tensors, "attn_qkv.weight", "attn_gate.weight", "attn_qkv_gate.weight")
        merge(tensors, "ssm_beta.weight", "ssm_alpha.weight", "ssm_beta_alpha.weight")
    entries = {"{arch}." + key: x for key, x in gguf_entries(config, int(predicts)).items()}
    entries |= tiny_tokenizer.gguf_entries(model.template, model.adds_bos)
    return GgufModel(architecture, entries, tensors)


def encoded(model, kind, random=False):
    """The converter leaves the convolutions in F32."""
    return model.encode(lambda name: "F32" if "conv1d" in name else kind, random)
