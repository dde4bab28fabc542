"""Small models with random weights, made in milliseconds and without torch.

    model = tiny_model("qwen3", num_hidden_layers=3)
    write_folder(model, tmp_path / "folder")           # from tiny_folder
    write_gguf(model, tmp_path / "m.gguf", "Q8_0")     # from tiny_gguf

A model is plain data, which a test may change before it writes it.
"""

from dataclasses import dataclass

import numpy as np

import hashed
from tiny_tokenizer import BOS, EOS, N_TOKENS, TEMPLATE

CLASSES = {
    "gpt2": "GPT2LMHeadModel",
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "ministral": "MinistralForCausalLM",
    "smollm3": "SmolLM3ForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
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

OWN_CONFIG = {
    "ministral": {"head_dim": 16},
    "smollm3": {"num_hidden_layers": 5, "tie_word_embeddings": True, "pad_token_id": None},
    "qwen3": {"head_dim": 32},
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


@dataclass
class TinyModel:
    config: dict  # config.json
    tensors: dict  # float32, by their names in transformers
    generation: dict | None = None  # generation_config.json
    template: str | None = TEMPLATE
    adds_bos: bool = True

    def token_ids(self, text):
        return [BOS] * self.adds_bos + list(text.encode())


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def matrix_exponent(n_inputs):
    """Weights up to 2 to this power keep a matrix's outputs about as large as its inputs."""
    return 1 - n_inputs.bit_length() // 2


class Tensors(dict):
    def add_bias(self, name, n):
        self[f"{name}.bias"] = hashed.uniform(f"{name}.bias", (n,), -1)

    def add_norm(self, name, n, bias=False):
        self[f"{name}.weight"] = 1 + hashed.uniform(name, (n,), -1)
        if bias:
            self.add_bias(name, n)

    def add_matrix(self, name, n_outputs, n_inputs, bias=False, transposed=False):
        matrix = hashed.uniform(name, (n_outputs, n_inputs), matrix_exponent(n_inputs))
        self[f"{name}.weight"] = matrix.T.copy() if transposed else matrix
        if bias:
            self.add_bias(name, n_outputs)


def gpt2_tensors(config):
    tensors, width = Tensors(), config["n_embd"]
    inner = config.get("n_inner") or 4 * width
    tensors.add_matrix("transformer.wte", config["vocab_size"], width)
    tensors.add_matrix("transformer.wpe", config["n_positions"], width)
    for i in range(config["n_layer"]):
        for name in ["ln_1", "ln_2"]:
            tensors.add_norm(f"transformer.h.{i}.{name}", width, bias=True)
        for name, *shape in [
            ("attn.c_attn", 3 * width, width),
            ("attn.c_proj", width, width),
            ("mlp.c_fc", inner, width),
            ("mlp.c_proj", width, inner),
        ]:
            tensors.add_matrix(f"transformer.h.{i}.{name}", *shape, bias=True, transposed=True)
    tensors.add_norm("transformer.ln_f", width, bias=True)
    if not config.get("tie_word_embeddings", True):
        tensors.add_matrix("lm_head", config["vocab_size"], width)
    return tensors


def llama_tensors(config):
    tensors, width, inner = Tensors(), config["hidden_size"], config["intermediate_size"]
    n_query = config["num_attention_heads"] * head_size(config)
    n_kv = config["num_key_value_heads"] * head_size(config)
    attention_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    qkv_bias = attention_bias or config["model_type"] == "qwen2"
    tensors.add_matrix("model.embed_tokens", config["vocab_size"], width)
    for i in range(config["num_hidden_layers"]):
        for name in ["input_layernorm", "post_attention_layernorm"]:
            tensors.add_norm(f"model.layers.{i}.{name}", width)
        for name in ["q_norm", "k_norm"] if config["model_type"] == "qwen3" else []:
            tensors.add_norm(f"model.layers.{i}.self_attn.{name}", head_size(config))
        for name, *options in [
            ("self_attn.q_proj", n_query, width, qkv_bias),
            ("self_attn.k_proj", n_kv, width, qkv_bias),
            ("self_attn.v_proj", n_kv, width, qkv_bias),
            ("self_attn.o_proj", width, n_query, attention_bias),
            ("mlp.gate_proj", inner, width, mlp_bias),
            ("mlp.up_proj", inner, width, mlp_bias),
            ("mlp.down_proj", width, inner, mlp_bias),
        ]:
            tensors.add_matrix(f"model.layers.{i}.{name}", *options)
    tensors.add_norm("model.norm", width)
    if not config["tie_word_embeddings"]:
        tensors.add_matrix("lm_head", config["vocab_size"], width)
    return tensors


def tiny_model(model_type="llama", **settings):
    """`settings` are keys of config.json."""
    config = {
        "model_type": model_type,
        "architectures": [CLASSES[model_type]],
        "vocab_size": N_TOKENS,
        "bos_token_id": BOS,
        "eos_token_id": EOS,
        **(GPT2_CONFIG if model_type == "gpt2" else LLAMA_CONFIG),
        **OWN_CONFIG.get(model_type, {}),
        **settings,
    }
    make_tensors = gpt2_tensors if model_type == "gpt2" else llama_tensors
    return TinyModel(config, dict(make_tensors(config)))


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
