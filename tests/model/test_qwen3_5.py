"""Qwen3.5 matches transformers in every layout, and damaged files of it are refused."""

import json

import pytest

from tiny_layouts import fused
from tiny_models import ABSENT
from tiny_quantised import block_fp8
from tiny_qwen3_5 import DENSE, FULL, LINEAR, ODD, SPARSE, as_gguf, encoded, published, tiny_qwen3_5
from tiny_reference import reference_logits

F32 = ["--weights", "f32"]
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}

VARIANTS = {
    "dense": (DENSE, {}),
    "experts": (SPARSE, {}),
    "odd sizes": (SPARSE, ODD),
    "recurrent last": (
        DENSE,
        {"layer_types": [FULL, LINEAR, FULL, LINEAR], "attention_bias": True},
    ),
    "equal heads": (DENSE, {"linear_num_key_heads": 4, "full_attention_interval": 2}),
    "one tap": (DENSE, {"linear_conv_kernel_dim": 1, "rope_parameters": ABSENT}),
    "yarn": (DENSE, {"rope_parameters": YARN | {"rope_theta": 1e4, "partial_rotary_factor": 0.5}}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_logits_match_transformers(write, score, text, assert_close, name):
    model = tiny_qwen3_5(VARIANTS[name][0], **VARIANTS[name][1])
    folder = write(model)
    assert_close(score(folder, *F32), reference_logits(folder, model.token_ids(text)))


@pytest.mark.parametrize("model_type", [DENSE, SPARSE])
def test_a_published_folder_has_the_bits_of_its_text_part(
    write, score, text, assert_close, model_type
):
    model = tiny_qwen3_5(model_type, tie_word_embeddings=model_type == DENSE)
    folder = write(published(fused(model)), n_shards=2)
    logits = score(folder, *F32)
    assert logits.tobytes() == score(write(model), *F32).tobytes()
    assert_close(logits, reference_logits(folder, model.token_ids(text)))


def test_block_fp8_is_its_decoded_weights(write, score, assert_close):
    quantised, decoded = block_fp8(tiny_qwen3_5(SPARSE))
    logits = score(write(quantised), "--kv-type=f32")
    assert_close(logits, score(write(decoded), *F32))


@pytest.mark.parametrize(
    ("model_type", "settings", "layout"),
    [
        (DENSE, {}, {}),
        (
            DENSE,
            {"layer_types": [LINEAR, FULL, LINEAR, LINEAR]},
            {"merged": True, "predicts": True},
        ),
        (SPARSE, ODD, {"predicts": True}),
    ],
)
def test_gguf_matches_the_folder(write, score, assert_close, model_type, settings, layout):
    model = tiny_qwen3_5(model_type, **settings)
    assert_close(score(write(as_gguf(model, **layout)), *F32), score(write(model), *F32))


def test_merged_matrices_have_the_bits_of_separate_ones(write, score):
    apart, merged = (encoded(as_gguf(tiny_qwen3_5(), merged), "Q8_0") for merged in (False, True))
    assert score(write(merged)).tobytes() == score(write(apart)).tobytes()


def test_info_counts_the_state_apart_from_the_tokens(write, info):
    facts = info(write(tiny_qwen3_5()), "--draft=none")
    n_channels, n_cells = 8 * 32, 4 * 32 * 32
    assert facts["recurrent_layers"] == 3
    assert facts["state_bytes"] == pytest.approx(3 * 4 * (n_cells + 4 * n_channels), rel=0.01)
    assert facts["kv_bytes_per_token"] <= 3 * 2 * 32 * 2  # one layer's two heads, and padding


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"linear_num_key_heads": 3}, ["4 value heads", "3 key heads"]),
        ({"linear_conv_kernel_dim": 3}, ["conv1d.weight", "[256, 1, 4]", "[256, 1, 3]"]),
        ({"linear_conv_kernel_dim": 99}, ["linear_conv_kernel_dim"]),
        ({"layer_types": [LINEAR, "sliding_attention", LINEAR, FULL]}, ["layer_types"]),
        ({"layer_types": [LINEAR] * 4}, ["layers.3.linear_attn.in_proj_qkv.weight"]),
        ({"rope_parameters": {"partial_rotary_factor": 0.1}}, ["RoPE", "3 of", "32"]),
    ],
)
def test_a_config_that_does_not_fit_is_refused(write, refused, settings, words):
    folder = write(tiny_qwen3_5())
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    refused(folder, *words)


def test_a_missing_parameter_is_named_as_the_folder_would_have_it(write, refused):
    model, name = published(tiny_qwen3_5()), "model.language_model.layers.1.linear_attn.A_log"
    del model.tensors[name]
    refused(write(model), f"{name},")
