"""Checkpoints in block FP8 and MXFP4 mean what their codes and scales say, and stay small."""

import numpy as np
import pytest
import torch
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from tiny_layouts import fused, with_prediction_layer
from tiny_models import SPARSE_CLASSES, odd_model, tiny_model
from tiny_quantised import E4M3, block_fp8, mxfp4, nearest
from tiny_reference import reference_logits

F32 = ["--weights", "f32"]

# Rows and columns end in partial blocks, and the heads of kv_b_proj and wo_a straddle blocks.
LARGE = {"hidden_size": 160, "moe_intermediate_size": 144}
LLAMA = {"hidden_size": 160, "intermediate_size": 272, "head_dim": 48}
V3 = {**LARGE, "kv_lora_rank": 136, "q_lora_rank": 130, "num_hidden_layers": 2}
V4 = {**LARGE, "o_lora_rank": 80, "head_dim": 72, "n_routed_experts": 4}

FP8_MODELS = {
    "llama": lambda: block_fp8(tiny_model(**LLAMA)),
    "qwen3_moe": lambda: block_fp8(tiny_model("qwen3_moe", **LARGE)),
    "qwen3_moe fused": lambda: block_fp8(
        fused(tiny_model("qwen3_moe", hidden_size=256, moe_intermediate_size=128))
    ),
    "deepseek_v3": lambda: block_fp8(with_prediction_layer(tiny_model("deepseek_v3", **V3))),
    "deepseek_v32 odd": lambda: block_fp8(odd_model("deepseek_v32", index_topk=12)),
    "deepseek_v4": lambda: block_fp8(tiny_model("deepseek_v4", **V4), scale_type="F8_E8M0"),
    "deepseek_v4 F32 scales": lambda: block_fp8(tiny_model("deepseek_v4")),
    "llama scales by row": lambda: block_fp8(tiny_model(**LLAMA), (1, 128), "F8_E8M0"),
    "llama large blocks": lambda: block_fp8(tiny_model(**LLAMA), (64, 256)),
    "llama small blocks": lambda: block_fp8(tiny_model(**LLAMA), (32, 32)),
}

FP4_MODELS = {
    "gpt_oss": lambda **settings: mxfp4(tiny_model("gpt_oss", intermediate_size=96, **settings)),
    "deepseek_v4": lambda **settings: block_fp8(
        with_prediction_layer(tiny_model("deepseek_v4", **settings)),
        scale_type="F8_E8M0",
        fp4_experts=True,
    ),
}


def test_our_codes_are_those_of_torch_and_transformers():
    values = np.float32([1, 17, 19, -0.3, 2**-9, 2**-10, *E4M3, *-(E4M3[1:] + E4M3[:-1]) / 2])
    expected = torch.from_numpy(values).to(torch.float8_e4m3fn).view(torch.uint8)
    assert np.array_equal(nearest(values, E4M3)[0], expected)

    stored, plain = FP4_MODELS["gpt_oss"]()
    name = "model.layers.0.mlp.experts.gate_up_proj"
    parts = [torch.from_numpy(stored.tensors[name + part]) for part in ["_blocks", "_scales"]]
    assert np.array_equal(
        convert_moe_packed_tensors(*parts, dtype=torch.float32), plain.tensors[name]
    )

    stored, plain = FP4_MODELS["deepseek_v4"]()
    name = "layers.0.ffn.experts.0.w1"
    codes, scales = (torch.from_numpy(stored.tensors[name + x].data) for x in [".weight", ".scale"])
    values = Fp8Dequantize(None)._dequantize_one(codes.view(torch.int8), scales, torch.float32)
    assert np.array_equal(values, plain.tensors[f"{name}.weight"])


@pytest.mark.parametrize("name", FP8_MODELS)
def test_fp8_has_the_bits_of_its_values_in_f32(score, write, text, assert_close, name):
    stored, plain = FP8_MODELS[name]()
    folder, plain_folder = write(stored, n_shards=2), write(plain)
    if name in SPARSE_CLASSES:
        assert_close(score(folder, *F32), reference_logits(plain_folder, plain.token_ids(text)))
    expected = score(plain_folder, *F32, "--kv-type=f16")
    for layout in ["co-located", "separate"]:
        assert np.array_equal(score(folder, "--fp8-scales", layout), expected), layout


@pytest.mark.parametrize("name", FP4_MODELS)
def test_fp4_has_the_bits_of_its_values_in_f32(score, write, text, assert_close, name):
    stored, plain = FP4_MODELS[name]()
    logits, plain_folder = score(write(stored, n_shards=2), *F32), write(plain)
    assert_close(logits, reference_logits(plain_folder, plain.token_ids(text)))
    assert np.array_equal(logits, score(plain_folder, *F32))


@pytest.mark.parametrize("name", FP4_MODELS)
def test_fp4_as_stored_only_rounds_the_activations(score, info, write, assert_mostly_close, name):
    folder = write(FP4_MODELS[name]()[0])
    assert "mxfp4" in {kind.lower() for kind in info(folder)["weight_types"]}
    assert_mostly_close(score(folder), score(folder, *F32), 0.06)


@pytest.mark.parametrize("layout", ["co-located", "separate"])
def test_fp8_stays_in_eight_bits(info, write, layout):
    model = tiny_model("qwen3_moe", hidden_size=256, moe_intermediate_size=128)
    for path, flags in [
        (write(block_fp8(model)[0], "BF16"), []),
        (write(model), ["--weights=fp8"]),
    ]:
        described = info(path, "--fp8-scales", layout, *flags)
        assert any(kind.lower().startswith("fp8") for kind in described["weight_types"])
        assert described["parameters"] == sum(values.size for values in model.tensors.values())
        assert described["weight_bytes"] < 1.2 * described["parameters"]


def rounded_to_fp8(values):
    """By torch, with a scale for each 128 values of a row."""
    blocks = []
    for block in torch.from_numpy(values).split(128, dim=1):
        scales = block.abs().amax(dim=1, keepdim=True) / torch.tensor([[448.0]])
        blocks.append((block / scales).to(torch.float8_e4m3fn).float() * scales)
    return torch.cat(blocks, dim=1).numpy()


@pytest.mark.parametrize("model_type", ["llama", "qwen3_moe"])
def test_converting_to_fp8_at_load_rounds_as_torch_does(score, write, model_type):
    model = tiny_model(model_type, **LLAMA)
    folder = write(model)
    for name, values in model.tensors.items():
        if values.ndim == 2 and not name.endswith(".gate.weight"):
            model.tensors[name] = rounded_to_fp8(values)
    expected = score(write(model))
    for layout in ["co-located", "separate"]:
        assert np.array_equal(score(folder, "--weights=fp8", "--fp8-scales", layout), expected)


def test_fp8_can_be_converted_to_another_type(score, write):
    stored, plain = FP8_MODELS["deepseek_v3"]()
    flags = ["--weights=q4_0"]
    assert np.array_equal(score(write(stored), *flags), score(write(plain), *flags))
