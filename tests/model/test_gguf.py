"""A GGUF file gives the logits of the folder that it was converted from, in every weight type."""

import numpy as np
import pytest

import hashed
from random_blocks import LAYOUTS
from tiny_gguf import WEIGHT_TYPES, convert
from tiny_models import K_QUANT_SIZES, ODD_SIZES, tiny_model

F32 = ["--weights", "f32"]
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}

VARIANTS = {
    **dict.fromkeys(["gpt2", "llama", "mistral", "smollm3", "qwen2", "qwen3"], {}),
    "gpt2 odd untied": {"n_embd": 51, "n_head": 3, "tie_word_embeddings": False},
    "llama odd": {**ODD_SIZES, "tie_word_embeddings": True, "rope_theta": 5e5},
    "llama wide heads": {"head_dim": 160},
    "llama biases": {"attention_bias": True, "mlp_bias": True},
    "llama linear": {"rope_scaling": {"rope_type": "linear", "factor": 2.5}},
    "llama yarn": {"rope_scaling": YARN},
    "llama yarn betas": {"rope_scaling": {**YARN, "beta_fast": 8.0, "beta_slow": 2.0}},
    "llama yarn gain": {"rope_scaling": {**YARN, "attention_factor": 1.25}},
    "llama yarn untruncated": {"rope_scaling": {**YARN, "truncate": False}},
    "smollm3 listed rope": {"no_rope_layers": [0, 1, 1, 1, 0]},
    "qwen2 yarn": {"rope_scaling": YARN, "rope_theta": 1e6},
    "qwen3 odd": ODD_SIZES,
}

# What the rounding of the activations may cost, as a share of the largest logit.
TOLERANCES = {"F32": 0, "F16": 0, "BF16": 0.02}
QUANTISED_TOLERANCE = 0.06


def q4_k_m(name):
    """The mix of types in the usual download, where some rows do not suit a K-quant."""
    if name == "output.weight" or name in ("blk.0.attn_v.weight", "blk.0.ffn_down.weight"):
        return "Q6_K"
    return {"blk.1.attn_v.weight": "Q8_0", "blk.1.ffn_up.weight": "Q5_0"}.get(name, "Q4_K")


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_gives_the_bits_of_its_folder(score, write, name):
    model = tiny_model(name.split()[0], **VARIANTS[name])
    assert np.array_equal(score(write(convert(model))), score(write(model)))


def test_stored_frequency_divisors_give_llama3_scaling(score, write, assert_close):
    model = tiny_model(rope_scaling=LLAMA3, rope_theta=5e4, head_dim=64)
    assert_close(score(write(convert(model)), *F32), score(write(model), *F32))


@pytest.mark.parametrize(
    ("settings", "entries"),
    [
        ({"sliding_window": 45}, {"attention.sliding_window": 45}),
        ({}, {"attention.sliding_window": 0, "attention.causal": True, "expert_count": 0}),
        ({}, {"rope.freq_base": None, "rope.dimension_count": None, "vocab_size": None}),
        ({}, {"rope.scaling.type": "none", "rope.scaling.factor": 4.0}),
        ({}, {"attention.head_count_kv": [2, 2], "feed_forward_length": [96, 96]}),
        ({"num_key_value_heads": 4}, {"attention.head_count_kv": None}),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, {"rope.scale_linear": 2.0}),
    ],
)
def test_keys_of_other_converters_are_understood(score, write, settings, entries):
    model = tiny_model("mistral", **settings)
    converted = convert(model)
    converted.entries |= {"{arch}." + key: value for key, value in entries.items()}
    assert np.array_equal(score(write(converted)), score(write(model)))


@pytest.mark.parametrize("kind", [*WEIGHT_TYPES, q4_k_m])
def test_each_weight_type_means_what_the_gguf_library_says(score, write, assert_close, kind):
    model = convert(tiny_model(**K_QUANT_SIZES)).encode(kind, random=True)
    path, expected = write(model), score(write(model.decoded()), *F32)
    assert np.array_equal(score(path, *F32), expected)
    assert_close(score(path, "--kv-type=f32"), expected, TOLERANCES.get(kind, QUANTISED_TOLERANCE))


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_quantised_product_is_exact_if_its_input_needs_no_rounding(
    score, write, text, assert_close, kind
):
    source = tiny_model(hidden_size=512, num_hidden_layers=1, head_dim=64, intermediate_size=256)
    model = convert(source).encode(lambda name: kind if name == "output.weight" else "F32", True)
    for name in ["blk.0.attn_output.weight", "blk.0.ffn_down.weight"]:
        model.tensors[name].data[...] = 0
    model.tensors["output_norm.weight"][...] = 1
    embedding = model.tensors["token_embd.weight"].data
    embedding[...] = np.rint(127 * hashed.uniform("codes", embedding.shape))
    embedding[:, ::32] = 127

    rows = embedding[source.token_ids(text)].astype(float)
    rows /= np.sqrt((rows**2).mean(axis=1, keepdims=True))
    assert_close(score(write(model)), rows @ model.tensors["output.weight"].values().T, 1e-5)


@pytest.mark.parametrize("kind", ["BF16", "Q4_1", "Q6_K"])
def test_a_fused_matrix_and_a_tied_head_may_have_any_type(score, write, assert_close, kind):
    model = convert(tiny_model("gpt2", n_embd=256, n_inner=256)).encode(kind, random=True)
    assert_close(score(write(model)), score(write(model.decoded())), QUANTISED_TOLERANCE)


def test_a_split_file_gives_the_bits_of_a_whole_one(score, write):
    model = convert(tiny_model(**K_QUANT_SIZES)).encode(q4_k_m, random=True)
    first_part = write(model, tensors_per_part=8)
    assert first_part.name.endswith("-00001-of-00003.gguf")
    assert np.array_equal(score(first_part), score(write(model)))
