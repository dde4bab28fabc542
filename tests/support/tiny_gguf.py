"""Writes a tiny model as GGUF, with the names, keys and row order of llama.cpp's converter."""

from dataclasses import dataclass

import gguf
import numpy as np

import tiny_tokenizer
from random_blocks import LAYOUTS, random_blocks
from tiny_folder import ENCODERS
from tiny_layouts import fused
from tiny_tensors import head_size, matrix_exponent

WEIGHT_TYPES = ["F32", "F16", "BF16", *LAYOUTS]
ARCHITECTURES = ["gpt2", "llama", "smollm3", "qwen2", "qwen3"]
SPARSE_ARCHITECTURES = {"qwen3_moe": "qwen3moe", "gemma3_text": "gemma3", "gpt_oss": "gpt-oss"}

# What a tiny model needs to fit GGUF, which has no keys for these.
ASSUMED = {
    "qwen3_moe": {},
    "gemma3_text": {
        "query_pre_attn_scalar": 32,
        "sliding_window_pattern": 6,
        "num_hidden_layers": 7,
    },
    "gpt_oss": {},
}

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
            if values.ndim == 1 or name.endswith(("position_embd.weight", "_inp.weight", ".bias")):
                continue
            kind = choose(name) if callable(choose) else choose
            if kind in ENCODERS:
                data = ENCODERS[kind](values)
            elif random:
                shape = values.reshape(-1, values.shape[-1]).shape
                data = random_blocks(name, shape, kind, matrix_exponent(shape[1]))
                data = data.reshape(*values.shape[:-1], -1)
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
    if config["model_type"] in SPARSE_ARCHITECTURES:
        entries |= sparse_entries(config)
    elif "qwen" not in config["model_type"]:
        entries |= {"vocab_size": config["vocab_size"], "rope.dimension_count": head_size(config)}
    if "no_rope_layers" in config:
        entries["attention.rope_pattern"] = [bool(x) for x in config["no_rope_layers"]]
    scaling = config.get("rope_scaling") or {}
    if scaling.get("rope_type") in ("linear", "yarn"):
        entries |= {f"rope.scaling.{SCALING_KEYS[key]}": value for key, value in scaling.items()}
    return entries


def sparse_entries(config):
    has_window = config.get("sliding_window_pattern") != 1
    entries = {
        "attention.sliding_window": config.get("sliding_window") if has_window else None,
        "rope.freq_base_swa": config.get("rope_local_base_freq"),
        "final_logit_softcapping": config.get("final_logit_softcapping"),
    }
    if "num_experts_per_tok" in config:
        inner = config.get("moe_intermediate_size", config["intermediate_size"])
        entries["expert_count"] = config.get("num_experts") or config["num_local_experts"]
        entries["expert_used_count"] = config["num_experts_per_tok"]
        entries["expert_feed_forward_length"] = inner
    return entries


def rope_theta(config):
    defaults = {"smollm3": 2e6, "gemma3_text": 1e6}
    return float(config.get("rope_theta", defaults.get(config["model_type"], 1e4)))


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


def stacked_experts(name, values, interleaved):
    """Fused experts as GGUF has them: gate and up apart, each [expert, output, input]."""
    stem, is_bias = name.removesuffix("_bias"), name.endswith("_bias")
    suffix = ".bias" if is_bias else ".weight"
    if interleaved and not is_bias:
        values = values.swapaxes(1, 2)
    if stem.endswith("down_proj"):
        return {stem + suffix: values}
    gate, up = (values[:, 0::2], values[:, 1::2]) if interleaved else np.split(values, 2, axis=1)
    return {stem.replace("_up", "") + suffix: gate, stem.replace("gate_", "") + suffix: up}


def gguf_layout(model, architecture):
    """The tensors as GGUF stores them, still under the names of transformers."""
    tensors = {}
    for name, values in fused(model).tensors.items():
        if ".experts." in name:
            tensors |= stacked_experts(name, values, architecture == "gpt-oss")
        elif ".c_" in name:
            tensors[name] = values.T
        elif architecture in ("llama", "smollm3") and (".q_proj." in name or ".k_proj." in name):
            tensors[name] = pair_rows(values, head_size(model.config))
        elif architecture == "gemma3" and name.endswith("norm.weight"):
            tensors[name] = values + 1
        else:
            tensors[name + ".weight" * name.endswith(".sinks")] = values
    return tensors


def convert(model):
    config = model.config
    known = {name: name for name in ARCHITECTURES} | SPARSE_ARCHITECTURES
    architecture = known.get(config["model_type"], "llama")
    own = (gpt2_entries if architecture == "gpt2" else llama_entries)(config)
    entries = {"{arch}." + key: value for key, value in own.items()}
    entries |= tiny_tokenizer.gguf_entries(model.template, model.adds_bos)
    for key, name in SAMPLING_KEYS.items():
        entries[f"general.sampling.{name}"] = (model.generation or {}).get(key)

    arch = gguf.MODEL_ARCH[architecture.upper().replace("-", "_")]
    names = gguf.get_tensor_name_map(arch, own["block_count"])
    tensors = {
        names.get_name(name, try_suffixes=(".weight", ".bias")): values
        for name, values in gguf_layout(model, architecture).items()
    }
    if (config.get("rope_scaling") or {}).get("rope_type") == "llama3":
        tensors["rope_freqs.weight"] = llama3_divisors(config)
    return GgufModel(architecture, entries, tensors)


def write_gguf(model, path, kind="F32"):
    return convert(model).encode(kind).write(path)
