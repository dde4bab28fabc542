"""Tiny models of the Phi-3 family, as folders and as llama.cpp's converter writes them."""

import math

import gguf
import numpy as np

import hashed
import tiny_tokenizer
from tiny_gguf import GgufModel, llama_entries
from tiny_models import tiny_model
from tiny_tensors import head_size

ORIGINAL = 512  # the context up to which LongRoPE takes its short factors
FUSIONS = {
    "self_attn.qkv_proj": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "mlp.gate_up_proj": ["mlp.gate_proj", "mlp.up_proj"],
}


def long_rope(n_frequencies, kind="longrope", **more):
    """The keys of config.json, as Phi-3.5 has them."""
    short, long = (
        (base + hashed.uniform(name, (n_frequencies,), exponent)).tolist()
        for name, base, exponent in [("short", 1.5, -1), ("long", 5, 2)]
    )
    scaling = {"type": kind, "short_factor": short, "long_factor": long, **more}
    return {"original_max_position_embeddings": ORIGINAL, "rope_scaling": scaling}


# After the models of those names.
SHAPES = {
    "phi-3": {"num_key_value_heads": 4, "sliding_window": 47},
    "phi-3.5": {"num_key_value_heads": 4, "sliding_window": 2048, **long_rope(8)},
    "phi-4": {"sliding_window": None, "rope_theta": 250000, "rope_scaling": None},
    "phi-4-mini": {"partial_rotary_factor": 0.75, "tie_word_embeddings": True, **long_rope(6)},
}


def tiny_phi3(shape="phi-4-mini", **settings):
    """`settings` are keys of config.json."""
    model = tiny_model(**{"pad_token_id": None, **SHAPES[shape], **settings})
    model.config |= {"model_type": "phi3", "architectures": ["Phi3ForCausalLM"]}
    for i in range(model.config["num_hidden_layers"]):
        for name, parts in FUSIONS.items():
            matrices = [model.tensors.pop(f"model.layers.{i}.{part}.weight") for part in parts]
            model.tensors[f"model.layers.{i}.{name}.weight"] = np.concatenate(matrices)
    return model


def convert_phi3(model):
    config = model.config
    original = config.get("original_max_position_embeddings", config["max_position_embeddings"])
    own = llama_entries({**config, "rope_scaling": None}) | {
        "vocab_size": None,
        "rope.dimension_count": int(head_size(config) * config.get("partial_rotary_factor", 1)),
        "rope.scaling.original_context_length": original,
        "attention.sliding_window": config.get("sliding_window") or 0,
    }
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.PHI3, own["block_count"])
    tensors = {names.get_name(k, try_suffixes=(".weight",)): x for k, x in model.tensors.items()}
    if scaling := config.get("rope_scaling"):
        stretch = config["max_position_embeddings"] / original
        own["rope.scaling.attn_factor"] = math.sqrt(1 + math.log(stretch) / math.log(original))
        for kind in ["long", "short"]:
            tensors[f"rope_factors_{kind}.weight"] = np.float32(scaling[f"{kind}_factor"])
    entries = {"{arch}." + key: value for key, value in own.items()}
    entries |= tiny_tokenizer.gguf_entries(model.template, model.adds_bos)
    return GgufModel("phi3", entries, tensors)
