"""The Phi-3 family matches transformers in both layouts, and --context alone picks its RoPE."""

import json

import numpy as np
import pytest

import hashed
from tiny_models import ABSENT, ODD_SIZES
from tiny_phi3 import ORIGINAL, SHAPES, convert_phi3, long_rope, tiny_phi3
from tiny_quantised import block_fp8
from tiny_reference import load, reference_logits

F32 = ["--weights", "f32"]
SHORT, LONG = f"--context={ORIGINAL}", f"--context={ORIGINAL + 1}"

VARIANTS = {
    **{shape: (shape, {}) for shape in SHAPES},
    "odd sizes": ("phi-3", {**ODD_SIZES, "partial_rotary_factor": 0.5 + 1 / 16}),
    "su": ("phi-3.5", long_rope(8, "su", factor=7.0)),
    "yarn": ("phi-3.5", long_rope(8, "yarn", attention_factor=1.5)),
    "defaults": ("phi-4", {"rms_norm_eps": ABSENT, "sliding_window": ABSENT}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_logits_match_transformers(write, score, text, assert_close, name):
    model = tiny_phi3(VARIANTS[name][0], **VARIANTS[name][1])
    folder = write(model)
    assert_close(score(folder, *F32, SHORT), reference_logits(folder, model.token_ids(text)))


def test_a_longer_context_takes_the_long_factors(write, score, info, text, assert_close):
    """transformers goes by the sequence's length, so there the text must be long as well."""
    model = tiny_phi3()
    folder, token_ids = write(model), model.token_ids(text + hashed.text(ORIGINAL))
    logits = score(folder, *F32, LONG)
    assert_close(logits, reference_logits(folder, token_ids)[: len(logits)])
    assert info(folder, *F32, "--kv-memory=200K")["context"] < ORIGINAL
    for flags in [[], ["--kv-memory=200K"]]:
        assert np.array_equal(score(folder, *F32, *flags), logits)


def test_the_fingerprint_tells_the_factors_apart(write, run, info):
    folder = write(tiny_phi3())
    flags = ["--context=64", SHORT, LONG, "--context=1024"]
    a, b, c, d = (run(folder, "Hello", "-n1", flag)["fingerprint"] for flag in flags)
    assert a == b != c == d
    assert info(folder)["short_context"] == ORIGINAL
    assert "short_context" not in info(write(tiny_phi3("phi-4")))


def test_a_folder_that_transformers_saved_has_the_same_bits(write, score):
    folder = write(tiny_phi3())
    expected = score(folder, SHORT)
    load(folder).config.save_pretrained(folder)
    assert "rope_parameters" in json.loads((folder / "config.json").read_text())
    assert np.array_equal(score(folder, SHORT), expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_gguf_gives_the_bits_of_its_folder(write, score, shape):
    model = tiny_phi3(shape)
    folder, file = write(model), write(convert_phi3(model))
    for context in [SHORT, LONG]:
        assert np.array_equal(score(file, context), score(folder, context))


def test_block_fp8_is_its_decoded_weights(write, score, assert_close):
    quantised, decoded = block_fp8(tiny_phi3())
    assert_close(score(write(quantised), "--kv-type=f32"), score(write(decoded), *F32))


@pytest.mark.parametrize(("shape", "flags"), [("phi-3", []), ("phi-4-mini", [SHORT])])
def test_verify_finds_one_result_on_every_axis(isotile, write, shape, flags):
    file = write(convert_phi3(tiny_phi3(shape, num_hidden_layers=1)).encode("IQ4_NL", random=True))
    assert json.loads(isotile("verify", file, "--json", "-t1", *flags).stdout)["same"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (long_rope(8), ["short_factor", "6 numbers"]),
        (long_rope(6, long_factor=None), ["long_factor"]),
        (long_rope(6, long_factor=[1, 1, 1, 0, "1", 1]), ["long_factor"]),
        ({"partial_rotary_factor": 0.2}, ["3 of a head's 16"]),
        ({"rope_scaling": {"type": "dynamic"}}, ["dynamic"]),
    ],
)
def test_impossible_settings_are_refused(write, refused, settings, words):
    refused(write(tiny_phi3(**settings)), *words)


@pytest.mark.parametrize(
    ("name", "values", "word"),
    [
        ("rope_factors_short.weight", None, "lacks the tensor rope_factors_short.weight"),
        ("rope_factors_long.weight", np.ones(8, np.float32), "[6]"),
        ("rope_factors_long.weight", np.zeros(6, np.float32), "RoPE"),
        ("blk.1.ffn_up.weight", np.ones((96, 64), np.float32), "[192, 64]"),
    ],
)
def test_damaged_gguf_tensors_are_refused(write, refused, name, values, word):
    model = convert_phi3(tiny_phi3())
    model.tensors = {k: x for k, x in (model.tensors | {name: values}).items() if x is not None}
    refused(write(model), word)
