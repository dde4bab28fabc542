"""Writes a tiny model as GGUF, with the names, keys and row order of llama.cpp's converter."""

from dataclasses import dataclass

import gguf
import numpy as np

import tiny_tokenizer
from random_blocks import LAYOUTS, random_blocks
from tiny_folder import ENCODERS
from tiny_models import head_size, matrix_exponent

WEIGHT_TYPES = ["F32", "F16", "BF16", *LAYOUTS]
ARCHITECTURES = ["gpt2", "llama", "smollm3", "qwen2", "qwen3"]

SCALING_KEYS = {
    "rope_type": "type",
    "factor": "factor",
    "original_max_position_embeddings": "original_context_length",
    "attention_factor": "yarn_attn_factor",
    "beta_fast": "yarn_beta_fast",
    "beta_slow": "yarn_beta_slow",
    "truncate": "yarn_truncate",
}

SAMPLING_KEYS = {
    "temperature": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "repetition_penalty": "penalty_repeat",
}


@dataclass
class Encoded:
    kind: str
    data: np.ndarray

    def values(self):
        return gguf.dequantize(self.data.view(np.uint8), gguf.GGMLQuantizationType[self.kind])


@dataclass
class GgufModel:
    architecture: str
    entries: dict  # `{arch}` in a key stands for the architecture; None leaves an entry out
    tensors: dict  # float32 arrays, or Encoded

    def encode(self, choose, random=False):
        """Gives each matrix the type `choose`, or `choose(name)`.

        With `random`, quantised matrices get random blocks and not their rounded weights. That is
        the only way to K-quants, and it depends on no library.
        """
        for name, values in self.tensors.items():
            if values.ndim == 1 or name == "position_embd.weight":
                continue
            kind = choose(name) if callable(choose) else choose
            if kind in ENCODERS:
                data = ENCODERS[kind](values)
            elif random:
                data = random_blocks(name, values.shape, kind, matrix_exponent(values.shape[1]))
            else:
                data = gguf.quantize(values, gguf.GGMLQuantizationType[kind])
            self.tensors[name] = Encoded(kind, np.ascontiguousarray(data))
        return self

    def decoded(self):
        tensors = {k: v.values() if isinstance(v, Encoded) else v for k, v in self.tensors.items()}
        return GgufModel(self.architecture, self.entries, tensors)

    def write(self, path, tensors_per_part=0):
        """Returns the path of the first part."""
        writer = gguf.GGUFWriter(path, self.architecture, split_max_tensors=tensors_per_part)
        adders = {
            bool: writer.add_bool,
            int: writer.add_uint32,
            float: writer.add_float32,
            str: writer.add_string,
            list: writer.add_array,
        }
        for key, value in self.entries.items():
            if value is not None:
                adders[type(value)](key.format(arch=self.architecture), value)
        for name, tensor in self.tensors.items():
            if isinstance(tensor, Encoded):
                kind = gguf.GGMLQuantizationType[tensor.kind]
                writer.add_tensor(name, tensor.data.view(np.uint8), raw_dtype=kind)
            else:
                writer.add_tensor(name, np.ascontiguousarray(tensor))
        first_part = writer.format_shard_names(path)[0]
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return first_part


def gpt2_entries(config):
    return {
        "block_count": config["n_layer"],
        "context_length": config["n_positions"],
        "embedding_length": config["n_embd"],
        "feed_forward_length": config.get("n_inner") or 4 * config["n_embd"],
        "attention.head_count": config["n_head"],
        "attention.layer_norm_epsilon": config["layer_norm_epsilon"],
    }


def llama_entries(config):
    entries = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.key_length": config.get("head_dim"),
        "attention.value_length": config.get("head_dim"),
        "rope.freq_base": rope_theta(config),
    }
    if "qwen" not in config["model_type"]:
        entries |= {"vocab_size": config["vocab_size"], "rope.dimension_count": head_size(config)}
    if "no_rope_layers" in config:
        entries["attention.rope_pattern"] = [bool(x) for x in config["no_rope_layers"]]
    scaling = config.get("rope_scaling") or {}
    if scaling.get("rope_type") in ("linear", "yarn"):
        entries |= {f"rope.scaling.{SCALING_KEYS[key]}": value for key, value in scaling.items()}
    return entries


def rope_theta(config):
    return float(config.get("rope_theta", 2e6 if config["model_type"] == "smollm3" else 1e4))


def llama3_divisors(config):
    scaling, size = config["rope_scaling"], head_size(config)
    wavelengths = 2 * np.pi * rope_theta(config) ** (np.arange(0, size, 2) / size)
    turns = scaling["original_max_position_embeddings"] / wavelengths
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return (1 / (kept + (1 - kept) / scaling["factor"])).astype(np.float32)


def pair_rows(values, size):
    """Interleaves the two halves of each head."""
    halves = values.reshape(-1, 2, size // 2, *values.shape[1:])
    return halves.swapaxes(1, 2).reshape(values.shape)


def convert(model):
    config = model.config
    architecture = config["model_type"] if config["model_type"] in ARCHITECTURES else "llama"
    own = (gpt2_entries if architecture == "gpt2" else llama_entries)(config)
    entries = {"{arch}." + key: value for key, value in own.items()}
    entries |= tiny_tokenizer.gguf_entries(model.template, model.adds_bos)
    for key, name in SAMPLING_KEYS.items():
        entries[f"general.sampling.{name}"] = (model.generation or {}).get(key)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], own["block_count"])
    tensors = {}
    for name, values in model.tensors.items():
        if ".c_" in name:
            values = values.T
        if architecture in ("llama", "smollm3") and (".q_proj." in name or ".k_proj." in name):
            values = pair_rows(values, head_size(config))
        tensors[names.get_name(name, try_suffixes=(".weight", ".bias"))] = values
    if (config.get("rope_scaling") or {}).get("rope_type") == "llama3":
        tensors["rope_freqs.weight"] = llama3_divisors(config)
    return GgufModel(architecture, entries, tensors)


def write_gguf(model, path, kind="F32"):
    return convert(model).encode(kind).write(path)
