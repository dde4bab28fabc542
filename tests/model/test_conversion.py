"""`--weights` gives the bits of a file that was converted beforehand."""

import gguf
import numpy as np
import pytest

from tiny_gguf import convert
from tiny_models import K_QUANT_SIZES, ODD_SIZES, tiny_model

KINDS = ["F16", "BF16", "Q8_0", "Q4_0"]


def converted_type(kind):
    ends = ("token_embd.weight", "output.weight")
    return lambda name: "Q8_0" if kind == "Q4_0" and name in ends else kind


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model_type", ["gpt2", "llama"])
def test_converting_at_load_equals_a_converted_file(score, write, model_type, kind):
    model = tiny_model(model_type)
    expected = score(write(convert(model).encode(converted_type(kind))))
    for source in (model, convert(model)):
        assert np.array_equal(score(write(source), "--weights", kind.lower()), expected)


@pytest.mark.parametrize("stored", ["BF16", "Q5_K"])
def test_any_stored_type_can_be_converted(score, write, stored):
    model = convert(tiny_model(**K_QUANT_SIZES)).encode(stored, random=True)
    expected = score(write(model.decoded().encode("Q8_0")))
    assert np.array_equal(score(write(model), "--weights=q8_0"), expected)


def test_q4_0_leaves_a_quantised_embedding_and_head_alone(info, write):
    path = write(convert(tiny_model(**K_QUANT_SIZES)).encode("Q6_K", random=True))
    types = info(path, "--weights=q4_0")["weight_types"]
    assert {name.upper() for name in types} == {"F32", "Q4_0", "Q6_K"}


def rounded(values, kind):
    """A row's last block is filled up with zeros."""
    padded = np.pad(values, [(0, 0), (0, -values.shape[1] % 32)])
    kind = gguf.GGMLQuantizationType[kind]
    return gguf.dequantize(gguf.quantize(padded, kind), kind)[:, : values.shape[1]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "model",
    [tiny_model(**ODD_SIZES), tiny_model("gpt2", n_embd=51, n_head=3)],
    ids=["llama", "gpt2"],
)
def test_rows_need_not_be_whole_blocks(score, write, assert_close, model, kind):
    reference = convert(model)
    for name, values in reference.tensors.items():
        if values.ndim == 2 and name != "position_embd.weight":
            reference.tensors[name] = rounded(values, converted_type(kind)(name))
    logits = score(write(model), "--weights", kind.lower())
    assert_close(logits, score(write(reference)), 0 if kind == "F16" else 0.06)


def test_f32_weights_bring_an_f32_cache(score, write):
    folder = write(tiny_model())
    logits = score(folder, "--weights=f32")
    assert np.array_equal(score(folder, "--kv-type=f32"), logits)
    assert np.array_equal(score(folder, "--weights=f32", "--kv-type=f16"), score(folder))
    assert not np.array_equal(score(folder), logits)
