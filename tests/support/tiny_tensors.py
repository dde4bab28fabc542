"""The tensors that a config.json calls for. Norms, sinks, biases and tables are random as well."""

import numpy as np

import hashed

SPARSE, HEAVY = "compressed_sparse_attention", "heavily_compressed_attention"
V4_LAYER_TYPES = {0: "sliding_attention", 4: SPARSE, 128: HEAVY}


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

    def add_values(self, name, shape, exponent=0):
        self[name] = hashed.uniform(name, shape, exponent)

    def add_mlp(self, name, width, inner, bias=False, parts=("gate_proj", "up_proj", "down_proj")):
        for part, shape in zip(
            parts, [(inner, width), (inner, width), (width, inner)], strict=True
        ):
            self.add_matrix(f"{name}.{part}", *shape, bias)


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


def add_attention(tensors, name, config):
    width, model_type = config["hidden_size"], config["model_type"]
    n_query = config["num_attention_heads"] * head_size(config)
    n_kv = config["num_key_value_heads"] * head_size(config)
    bias = config.get("attention_bias")
    for part in ["q_norm", "k_norm"] if model_type.startswith(("qwen3", "gemma3")) else []:
        tensors.add_norm(f"{name}.{part}", head_size(config))
    for part, n_outputs in [("q_proj", n_query), ("k_proj", n_kv), ("v_proj", n_kv)]:
        tensors.add_matrix(f"{name}.{part}", n_outputs, width, bias or model_type == "qwen2")
    tensors.add_matrix(f"{name}.o_proj", width, n_query, bias)
    if model_type == "gpt_oss":
        tensors.add_values(f"{name}.sinks", (config["num_attention_heads"],), 2)


def add_latent_attention(tensors, name, config):
    width, n_heads = config["hidden_size"], config["num_attention_heads"]
    q_rank, kv_rank = config["q_lora_rank"], config["kv_lora_rank"]
    plain, turned = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
    value, bias = config["v_head_dim"], config.get("attention_bias")
    if q_rank is None:
        tensors.add_matrix(f"{name}.q_proj", n_heads * (plain + turned), width)
    else:
        tensors.add_matrix(f"{name}.q_a_proj", q_rank, width, bias)
        tensors.add_norm(f"{name}.q_a_layernorm", q_rank)
        tensors.add_matrix(f"{name}.q_b_proj", n_heads * (plain + turned), q_rank)
    tensors.add_matrix(f"{name}.kv_a_proj_with_mqa", kv_rank + turned, width, bias)
    tensors.add_norm(f"{name}.kv_a_layernorm", kv_rank)
    tensors.add_matrix(f"{name}.kv_b_proj", n_heads * (plain + value), kv_rank)
    tensors.add_matrix(f"{name}.o_proj", width, n_heads * value, bias)
    if config["model_type"] == "deepseek_v32":
        add_indexer_query(tensors, f"{name}.indexer", config)
        tensors.add_matrix(f"{name}.indexer.wk", config["index_head_dim"], width)
        tensors.add_norm(f"{name}.indexer.k_norm", config["index_head_dim"], bias=True)


def add_indexer_query(tensors, name, config):
    n_heads = config["index_n_heads"]
    tensors.add_matrix(f"{name}.wq_b", n_heads * config["index_head_dim"], config["q_lora_rank"])
    tensors.add_matrix(f"{name}.weights_proj", n_heads, config["hidden_size"])


def has_experts(config, i):
    if config["model_type"] == "qwen3_moe":
        is_listed = i in config.get("mlp_only_layers", [])
        return not is_listed and (i + 1) % config.get("decoder_sparse_step", 1) == 0
    if "mlp_layer_types" in config:
        return config["mlp_layer_types"][i] == "sparse"
    return "n_routed_experts" in config and i >= config["first_k_dense_replace"]


def add_experts(tensors, name, config):
    width, inner = config["hidden_size"], config["moe_intermediate_size"]
    n_experts = config.get("n_routed_experts") or config["num_experts"]
    tensors.add_matrix(f"{name}.gate", n_experts, width)
    for e in range(n_experts):
        tensors.add_mlp(f"{name}.experts.{e}", width, inner)
    if "n_routed_experts" in config:
        tensors.add_values(f"{name}.gate.e_score_correction_bias", (n_experts,), -3)
        tensors.add_mlp(f"{name}.shared_experts", width, inner * config["n_shared_experts"])


def add_gpt_oss_experts(tensors, name, config):
    """Gates and ups are large enough to meet their limit of 7."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    n_experts = config["num_local_experts"]
    tensors.add_matrix(f"{name}.router", n_experts, width, bias=True)
    for part, n_inputs, n_outputs, gain in [
        ("gate_up", width, 2 * inner, 2),
        ("down", inner, width, -3),
    ]:
        exponent = matrix_exponent(n_inputs) + gain
        tensors.add_values(
            f"{name}.experts.{part}_proj", (n_experts, n_inputs, n_outputs), exponent
        )
        tensors.add_values(f"{name}.experts.{part}_proj_bias", (n_experts, n_outputs), -1)


def llama_tensors(config):
    tensors, width, model_type = Tensors(), config["hidden_size"], config["model_type"]
    norms = ["input_layernorm", "post_attention_layernorm"]
    if model_type == "gemma3_text":
        norms += ["pre_feedforward_layernorm", "post_feedforward_layernorm"]
    tensors.add_matrix("model.embed_tokens", config["vocab_size"], width)
    for i in range(config["num_hidden_layers"]):
        layer = f"model.layers.{i}"
        for name in norms:
            tensors.add_norm(f"{layer}.{name}", width)
        add = add_latent_attention if "kv_lora_rank" in config else add_attention
        add(tensors, f"{layer}.self_attn", config)
        if model_type == "gpt_oss":
            add_gpt_oss_experts(tensors, f"{layer}.mlp", config)
        elif has_experts(config, i):
            add_experts(tensors, f"{layer}.mlp", config)
        else:
            tensors.add_mlp(
                f"{layer}.mlp", width, config["intermediate_size"], config.get("mlp_bias")
            )
    tensors.add_norm("model.norm", width)
    if not config["tie_word_embeddings"]:
        tensors.add_matrix("lm_head", config["vocab_size"], width)
    if model_type == "gemma3_text":  # which adds the 1 itself
        tensors |= {name: x - 1 for name, x in tensors.items() if name.endswith("norm.weight")}
    return tensors


def add_compressor(tensors, name, config, layer_type, size):
    rates = {
        SPARSE: config.get("compress_rate_csa", 4),
        HEAVY: config.get("compress_rate_hca", 128),
    }
    n_outputs = 2 * size if layer_type == SPARSE else size
    tensors.add_values(f"{name}.ape", (rates[layer_type], n_outputs))
    tensors.add_matrix(f"{name}.wkv", n_outputs, config["hidden_size"])
    tensors.add_matrix(f"{name}.wgate", n_outputs, config["hidden_size"])
    tensors.add_norm(f"{name}.norm", size)


def add_v4_attention(tensors, name, config, layer_type):
    width, size, q_rank = config["hidden_size"], config["head_dim"], config["q_lora_rank"]
    n_heads, n_groups = config["num_attention_heads"], config["o_groups"]
    tensors.add_values(f"{name}.attn_sink", (n_heads,), 2)
    tensors.add_matrix(f"{name}.wq_a", q_rank, width)
    tensors.add_norm(f"{name}.q_norm", q_rank)
    tensors.add_matrix(f"{name}.wq_b", n_heads * size, q_rank)
    tensors.add_matrix(f"{name}.wkv", size, width)
    tensors.add_norm(f"{name}.kv_norm", size)
    tensors.add_matrix(f"{name}.wo_a", n_groups * config["o_lora_rank"], n_heads * size // n_groups)
    tensors.add_matrix(f"{name}.wo_b", width, n_groups * config["o_lora_rank"])
    if layer_type in (SPARSE, HEAVY):
        add_compressor(tensors, f"{name}.compressor", config, layer_type, size)
    if layer_type == SPARSE:
        add_indexer_query(tensors, f"{name}.indexer", config)
        add_compressor(
            tensors, f"{name}.indexer.compressor", config, SPARSE, config["index_head_dim"]
        )


def add_v4_experts(tensors, name, config, is_hashed):
    width, n_experts = config["hidden_size"], config["n_routed_experts"]
    tensors.add_matrix(f"{name}.gate", n_experts, width)
    if is_hashed:
        keys = hashed.words(name, config["vocab_size"] * n_experts).reshape(-1, n_experts)
        table = keys.argsort(kind="stable")[:, : config["num_experts_per_tok"]]
        tensors[f"{name}.gate.tid2eid"] = table.astype(np.int64)
    else:
        tensors.add_values(f"{name}.gate.bias", (n_experts,), -3)
    for expert in [*(f"experts.{e}" for e in range(n_experts)), "shared_experts"]:
        tensors.add_mlp(
            f"{name}.{expert}", width, config["moe_intermediate_size"], parts=["w1", "w3", "w2"]
        )


def add_mixer(tensors, name, config, n_outputs, n_scales):
    n_inputs = config["hc_mult"] * config["hidden_size"]
    tensors.add_values(f"{name}_fn", (n_outputs, n_inputs), matrix_exponent(n_inputs))
    tensors.add_values(f"{name}_base", (n_outputs,))
    tensors[f"{name}_scale"] = 1 + hashed.uniform(f"{name}_scale", (n_scales,), -1)


def v4_tensors(config):
    tensors, width, n_streams = Tensors(), config["hidden_size"], config["hc_mult"]
    tensors.add_matrix("embed", config["vocab_size"], width)
    for i in range(config["num_hidden_layers"]):
        for part in ["attn", "ffn"]:
            tensors.add_norm(f"layers.{i}.{part}_norm", width)
            add_mixer(tensors, f"layers.{i}.hc_{part}", config, (2 + n_streams) * n_streams, 3)
        layer_type = V4_LAYER_TYPES[config["compress_ratios"][i]]
        add_v4_attention(tensors, f"layers.{i}.attn", config, layer_type)
        add_v4_experts(tensors, f"layers.{i}.ffn", config, i < config["num_hash_layers"])
    add_mixer(tensors, "hc_head", config, n_streams, 1)
    tensors.add_norm("norm", width)
    if not config["tie_word_embeddings"]:
        tensors.add_matrix("head", config["vocab_size"], width)
    return tensors


def model_tensors(config):
    makers = {"gpt2": gpt2_tensors, "deepseek_v4": v4_tensors}
    return dict(makers.get(config["model_type"], llama_tensors)(config))
