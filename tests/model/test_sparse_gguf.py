"""GGUF files of qwen3moe, gemma3 and gpt-oss give the logits of the folders that they came from."""

import numpy as np
import pytest

from tiny_gguf import ASSUMED, convert
from tiny_models import K_QUANT_SIZES, tiny_model
from tiny_quantised import mxfp4

F32 = ["--weights", "f32"]
SLIDING, FULL = "sliding_attention", "full_attention"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
GEMMA_27B = {"num_hidden_layers": 62, "hidden_size": 16, "intermediate_size": 8, "head_dim": 8}

# A model's settings, and the entries in which its file differs from the converter's.
VARIANTS = {
    **dict.fromkeys(ASSUMED, ({}, {})),
    "qwen3_moe tied yarn": ({"tie_word_embeddings": True, "rope_scaling": YARN}, {}),
    "qwen3_moe implied width": ({}, {"expert_feed_forward_length": None}),
    "gemma3_text scaled": ({"rope_scaling": {"rope_type": "linear", "factor": 8.0}}, {}),
    "gemma3_text bases": ({"rope_theta": 2e5, "rope_local_base_freq": 500.0}, {}),
    "gemma3_text capped": ({"final_logit_softcapping": 3.0, "tie_word_embeddings": False}, {}),
    "gemma3_text no windows": ({"sliding_window_pattern": 1}, {}),
    "gemma3_text period": ({"sliding_window_pattern": 3}, {"attention.sliding_window_pattern": 3}),
    "gemma3_text 27B scale": ({**GEMMA_27B, "query_pre_attn_scalar": 4}, {}),
    "gpt_oss older converter": ({}, {"rope.scaling.yarn_truncate": None}),
    "gpt_oss truncated": ({"rope_scaling": {**YARN, "truncate": True}}, {}),
    "gpt_oss listed layers": (
        {"layer_types": [FULL, SLIDING, SLIDING]},
        {"attention.sliding_window_pattern": [False, True, True]},
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_gives_the_bits_of_its_folder(score, write, name):
    model_type, (settings, entries) = name.split()[0], VARIANTS[name]
    model = tiny_model(model_type, **ASSUMED[model_type] | settings)
    converted = convert(model)
    converted.entries |= {"{arch}." + key: value for key, value in entries.items()}
    assert np.array_equal(score(write(converted)), score(write(model)))


def test_mxfp4_experts_give_the_bits_of_their_folder(score, write):
    stored, plain = mxfp4(tiny_model("gpt_oss"))
    converted = convert(plain).encode(lambda name: "MXFP4" if "_exps" in name else "F32")
    assert np.array_equal(score(write(converted)), score(write(stored)))


def q4_k_m(name):
    return "Q6_K" if name in ("output.weight", "blk.0.ffn_down_exps.weight") else "Q4_K"


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0", "Q4_0", "Q5_1", q4_k_m])
def test_experts_may_have_any_type(score, write, assert_close, kind):
    """Tokens use all experts here, since rounding could change a choice among them."""
    experts = {"num_experts": 3, "num_experts_per_tok": 3, "moe_intermediate_size": 256}
    model = convert(tiny_model("qwen3_moe", **K_QUANT_SIZES, **experts)).encode(kind, random=True)
    path, expected = write(model), score(write(model.decoded()), *F32)
    assert np.array_equal(score(path, *F32), expected)
    assert_close(score(path), expected, 0.06)


@pytest.mark.parametrize("model_type", ASSUMED)
def test_converting_at_load_equals_a_converted_file(score, write, model_type):
    """The converter leaves routers in F32."""
    model = tiny_model(model_type, **ASSUMED[model_type])
    expected = score(write(convert(model).encode("Q8_0")))
    assert np.array_equal(score(write(model), "--weights=q8_0"), expected)
