"""Damaged or inconsistent models with experts, latent attention or scales are refused by name."""

import math

import numpy as np
import pytest

from tiny_folder import Stored
from tiny_gguf import ASSUMED, convert
from tiny_layouts import fused, multimodal
from tiny_models import tiny_model
from tiny_quantised import block_fp8, mxfp4

MLP, ATTENTION = "model.layers.1.mlp", "model.layers.1.self_attn"
TABLE = "layers.1.ffn.gate.tid2eid"

FORMS = {
    "plain": lambda model: model,
    "fused": fused,
    "multimodal": multimodal,
    "fp8": lambda model: block_fp8(model)[0],
    "fp4": lambda model: block_fp8(model, scale_type="F8_E8M0", fp4_experts=True)[0],
    "mxfp4": lambda model: mxfp4(model)[0],
    "gguf": convert,
}


def make(kind):
    """`kind` is a model type, and perhaps a form."""
    model_type, _, form = kind.partition(" ")
    return FORMS[form or "plain"](tiny_model(model_type, **ASSUMED.get(model_type, {})))


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("qwen3_moe", "num_experts", -1),
        ("qwen3_moe", "num_experts", 2**40),
        ("qwen3_moe", "num_experts_per_tok", 0),
        ("qwen3_moe", "num_experts_per_tok", 13),
        ("qwen3_moe", "moe_intermediate_size", "32"),
        ("qwen3_moe", "decoder_sparse_step", 0),
        ("qwen3_moe", "mlp_only_layers", ["0"]),
        ("qwen3_moe", "norm_topk_prob", "yes"),
        ("deepseek_v3", "n_group", 0),
        ("deepseek_v3", "n_group", 5),
        ("deepseek_v3", "n_group", 12),
        ("deepseek_v3", "topk_group", 5),
        ("deepseek_v3", "num_experts_per_tok", 7),
        ("deepseek_v3", "routed_scaling_factor", math.nan),
        ("deepseek_v3", "scoring_func", "tanh"),
        ("deepseek_v3", "kv_lora_rank", 0),
        ("deepseek_v3", "qk_rope_head_dim", 7),
        ("deepseek_v32", "q_lora_rank", None),
        ("deepseek_v32", "index_topk", 0),
        ("deepseek_v32", "index_head_dim", 4),
        ("deepseek_v32", "mlp_layer_types", ["dense"]),
        ("deepseek_v32", "mlp_layer_types", ["dense", "sparse", "other"]),
        ("deepseek_v4", "compress_ratios", [0, 4]),
        ("deepseek_v4", "compress_ratios", [0, 4, 7, 4]),
        ("deepseek_v4", "layer_types", ["full_attention"] * 4),
        ("deepseek_v4", "compress_rate_hca", 0),
        ("deepseek_v4", "o_groups", 3),
        ("deepseek_v4", "qk_rope_head_dim", 64),
        ("deepseek_v4", "hc_mult", 0),
        ("deepseek_v4", "hc_mult", 10**6),
        ("deepseek_v4", "hc_sinkhorn_iters", 10**9),
        ("deepseek_v4", "sliding_window", 0),
        ("deepseek_v4", "swiglu_limit", -1),
        ("gemma3_text", "sliding_window_pattern", 0),
        ("gemma3_text", "query_pre_attn_scalar", 0),
        ("gemma3_text", "final_logit_softcapping", -1),
        ("gemma3_text", "attn_logit_softcapping", 50.0),
        ("gemma3_text", "rope_local_base_freq", 0),
        ("gemma3_text multimodal", "text_config", "gemma"),
        ("gpt_oss", "num_local_experts", 0),
        ("gpt_oss", "layer_types", ["sliding_attention"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_setting_that_cannot_be_is_refused_by_its_key(refused, write, kind, key, value):
    model = make(kind)
    model.config[key] = value
    refused(write(model), key)


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("qwen3_moe gguf", "expert_count", None),
        ("qwen3_moe gguf", "expert_used_count", 0),
        ("gpt_oss gguf", "expert_used_count", 13),
        ("gpt_oss gguf", "attention.sliding_window_pattern", [True]),
        ("gemma3_text gguf", "rope.freq_base_swa", math.nan),
    ],
)
def test_a_gguf_setting_that_cannot_be_is_refused_by_its_key(refused, write, kind, key, value):
    model = make(kind)
    model.entries["{arch}." + key] = value
    refused(write(model), key)


@pytest.mark.parametrize("block", [[128], [0, 128], [128, "128"], "128"], ids=str)
def test_a_block_size_that_cannot_be_is_refused(refused, write, block):
    model = make("qwen3_moe fp8")
    model.config["quantization_config"]["weight_block_size"] = block
    refused(write(model), "weight_block_size")


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("qwen3_moe", f"{MLP}.experts.0.gate_proj.weight"),
        ("qwen3_moe", f"{MLP}.experts.11.down_proj.weight"),
        ("qwen3_moe fused", f"{MLP}.experts.down_proj"),
        ("qwen3_moe gguf", "blk.1.ffn_up_exps.weight"),
        ("deepseek_v3", f"{MLP}.gate.e_score_correction_bias"),
        ("deepseek_v3", f"{MLP}.shared_experts.up_proj.weight"),
        ("deepseek_v3 fp8", f"{MLP}.experts.5.up_proj.weight_scale_inv"),
        ("deepseek_v3 fp8", f"{ATTENTION}.kv_b_proj.weight_scale_inv"),
        ("deepseek_v32", f"{ATTENTION}.indexer.k_norm.bias"),
        ("deepseek_v4", TABLE),
        ("deepseek_v4", "layers.1.attn.indexer.compressor.ape"),
        ("deepseek_v4", "layers.2.hc_ffn_scale"),
        ("deepseek_v4 fp4", "layers.1.attn.wo_a.scale"),
        ("deepseek_v4 fp4", "layers.1.ffn.experts.3.w2.scale"),
        ("gemma3_text", "model.layers.1.post_feedforward_layernorm.weight"),
        ("gpt_oss", f"{ATTENTION}.sinks"),
        ("gpt_oss mxfp4", f"{MLP}.experts.gate_up_proj_scales"),
        ("gpt_oss gguf", "blk.1.ffn_down_exps.bias"),
    ],
)
def test_a_missing_tensor_is_named(refused, write, kind, name):
    model = make(kind)
    del model.tensors[name]
    refused(write(model), name)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("qwen3_moe", f"{MLP}.experts.7.up_proj.weight"),
        ("qwen3_moe", f"{MLP}.gate.weight"),
        ("qwen3_moe fused", f"{MLP}.experts.gate_up_proj"),
        ("qwen3_moe gguf", "blk.1.ffn_down_exps.weight"),
        ("deepseek_v3", f"{ATTENTION}.kv_b_proj.weight"),
        ("deepseek_v3 fp8", f"{ATTENTION}.kv_b_proj.weight_scale_inv"),
        ("deepseek_v4", TABLE),
        ("deepseek_v4", "layers.2.attn.compressor.ape"),
        ("deepseek_v4 fp4", "layers.1.ffn.experts.3.w1.weight"),
        ("deepseek_v4 fp4", "layers.1.ffn.experts.3.w1.scale"),
        ("gpt_oss", f"{MLP}.experts.down_proj_bias"),
        ("gpt_oss mxfp4", f"{MLP}.experts.down_proj_blocks"),
        ("gpt_oss mxfp4", f"{MLP}.experts.down_proj_scales"),
    ],
)
def test_a_tensor_that_is_a_row_short_is_named(refused, write, kind, name):
    model = make(kind)
    tensor = model.tensors[name]
    is_stored = isinstance(tensor, Stored)
    model.tensors[name] = Stored(tensor.dtype, tensor.data[:-1]) if is_stored else tensor[:-1]
    refused(write(model), name)


@pytest.mark.parametrize(
    ("kind", "name", "dtype"),
    [
        ("deepseek_v3 fp8", f"{ATTENTION}.o_proj.weight", "F8_E5M2"),
        ("deepseek_v3 fp8", f"{ATTENTION}.o_proj.weight_scale_inv", "I32"),
        ("deepseek_v4 fp4", "layers.1.ffn.experts.3.w1.scale", "F8_E4M3"),
        ("deepseek_v4", TABLE, "F64"),
    ],
)
def test_a_tensor_of_the_wrong_type_is_named(refused, write, kind, name, dtype):
    model = make(kind)
    tensor = model.tensors[name]
    model.tensors[name] = Stored(dtype, tensor.data if isinstance(tensor, Stored) else tensor)
    refused(write(model), name, dtype)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("qwen3_moe", f"{MLP}.experts.12.up_proj.weight"),
        ("qwen3_moe", f"{MLP}.shared_expert.up_proj.weight"),
        ("qwen3_moe", f"{ATTENTION}.q_proj.weight_scale_inv"),
        ("deepseek_v4", "layers.0.attn.compressor.ape"),
    ],
)
def test_a_weight_that_would_be_ignored_is_refused(refused, write, kind, name):
    model = make(kind)
    model.tensors[name] = np.ones((32, 64), np.float32)
    refused(write(model), name, "does not use")


@pytest.mark.parametrize("expert", [-1, 12, 2**32])
def test_a_table_of_experts_must_name_experts(refused, write, expert):
    """The prompt does not have this token."""
    model = make("deepseek_v4")
    model.tensors[TABLE][200, 2] = expert
    refused(write(model), TABLE)


def test_a_table_of_experts_may_have_32_bits_and_an_unused_bias(score, write):
    model = make("deepseek_v4")
    expected = score(write(model))
    model.tensors[TABLE] = model.tensors[TABLE].astype(np.int32)
    model.tensors["layers.1.ffn.gate.bias"] = np.arange(12, dtype=np.float32)
    assert np.array_equal(score(write(model)), expected)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("qwen3_moe", f"{MLP}.gate.weight"),
        ("deepseek_v3", f"{MLP}.gate.weight"),
        ("gpt_oss", f"{MLP}.router.weight"),
    ],
)
def test_a_router_of_nans_fails_the_request(refused, write, kind, name):
    model = make(kind)
    model.tensors[name][...] = np.nan
    refused(write(model), "NaN")
