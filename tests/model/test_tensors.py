"""Which tensors a model must have, may have and must not have."""

import numpy as np
import pytest

import hashed
from tiny_gguf import Encoded, convert
from tiny_models import K_QUANT_SIZES, tiny_model

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


@pytest.mark.parametrize("form", [lambda model: model, convert], ids=["folder", "gguf"])
def test_a_tied_head_may_be_absent_or_a_copy(score, write, form):
    model = tiny_model(tie_word_embeddings=True)
    expected = score(write(form(model)))
    model.tensors[HEAD] = model.tensors[EMBEDDING]
    assert np.array_equal(score(write(form(model))), expected)


def test_either_of_two_tied_tensors_is_enough_and_counts_once(score, info, write):
    model = tiny_model(tie_word_embeddings=True)
    first = write(model)
    model.tensors[HEAD] = model.tensors[EMBEDDING]
    both = write(model)
    del model.tensors[EMBEDDING]
    second = write(model)
    assert np.array_equal(score(second), score(first))
    assert len({info(folder)["parameters"] for folder in (first, both, second)}) == 1


def test_a_tied_head_with_one_row_of_its_own_is_used(score, write):
    model = tiny_model(tie_word_embeddings=True, vocab_size=40000)
    model.tensors[HEAD] = model.tensors[EMBEDDING].copy()
    model.tensors[HEAD][39900] *= 2
    logits = score(write(model), text="Hi")
    model.config["tie_word_embeddings"] = False
    assert np.array_equal(logits, score(write(model), text="Hi"))


@pytest.mark.parametrize("model_type", ["gpt2", "qwen2"])
def test_names_may_lack_their_root(score, write, model_type):
    model = tiny_model(model_type, tie_word_embeddings=True)
    expected = score(write(model))
    model.tensors = {name.split(".", 1)[1]: values for name, values in model.tensors.items()}
    assert np.array_equal(score(write(model)), expected)


@pytest.mark.parametrize(
    ("model_type", "name"),
    [
        ("llama", "model.layers.0.self_attn.rotary_emb.inv_freq"),
        ("llama", "model.rotary_emb.inv_freq"),
        ("llama", "v_head.summary.weight"),
        ("llama", "rope_freqs.weight"),
        ("gpt2", "transformer.h.0.attn.bias"),
        ("gpt2", "transformer.h.0.attn.masked_bias"),
    ],
)
def test_buffers_and_heads_for_other_tasks_are_ignored(score, write, model_type, name):
    model = tiny_model(model_type)
    expected = score(write(model))
    model.tensors[name] = 2 + hashed.uniform(name, (8,))
    assert np.array_equal(score(write(model)), expected)


@pytest.mark.parametrize(
    ("model_type", "name"),
    [
        ("llama", EMBEDDING),
        ("llama", HEAD),
        ("llama", "model.norm.weight"),
        ("llama", "model.layers.1.mlp.up_proj.weight"),
        ("qwen2", "model.layers.0.self_attn.k_proj.bias"),
        ("qwen3", "model.layers.1.self_attn.q_norm.weight"),
        ("gpt2", "transformer.wpe.weight"),
        ("gpt2", "transformer.h.1.ln_2.bias"),
    ],
)
def test_a_missing_tensor_is_named(refused, write, model_type, name):
    model = tiny_model(model_type)
    before = convert(model).tensors.keys()
    del model.tensors[name]
    refused(write(model), f"lacks the tensor {name}", "download")
    if name != HEAD:
        (gguf_name,) = before - convert(model).tensors.keys()
        refused(write(convert(model)), f"lacks the tensor {gguf_name}", "download")


@pytest.mark.parametrize(
    "name",
    [
        "model.layers.0.self_attn.q_proj.bias",
        "model.layers.0.self_attn.q_norm.weight",
        "model.layers.0.mlp.up_proj.weight_scale",
        "model.layers.2.input_layernorm.weight",
        "model.norm.bias",
        "model.embed_tokens.weight_scale",
        "lm_head.bias",
    ],
)
def test_a_weight_that_would_be_ignored_is_refused(refused, write, name):
    model = tiny_model()
    model.tensors[name] = hashed.uniform(name, (64,))
    refused(write(model), name, "does not use")


@pytest.mark.parametrize("name", ["blk.2.attn_norm.weight", "blk.0.attn_q_norm.weight", "cls.bias"])
def test_every_tensor_of_a_gguf_file_must_be_used(refused, write, name):
    model = convert(tiny_model())
    model.tensors[name] = hashed.uniform(name, (64,))
    refused(write(model), name, "does not use")


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        (EMBEDDING, (261, 64), [262, 64]),
        (HEAD, (64, 262), [262, 64]),
        ("model.layers.1.mlp.down_proj.weight", (96, 64), [64, 96]),
        ("model.layers.1.mlp.down_proj.weight", (6144,), [64, 96]),
        ("model.layers.0.self_attn.k_proj.weight", (0, 64), [32, 64]),
        ("model.norm.weight", (1, 64), [64]),
        ("model.norm.weight", (), [64]),
    ],
)
def test_a_wrong_shape_is_given_with_the_right_one(refused, write, name, shape, expected):
    model = tiny_model()
    model.tensors[name] = np.ones(shape, np.float32)
    refused(write(model), name, list(shape), expected)


@pytest.mark.parametrize("dtype", ["F64", "I8"])
def test_other_safetensors_types_are_refused_by_name(refused, write, dtype):
    refused(write(tiny_model(), dtype), EMBEDDING, dtype, "use a model in")


def test_fp8_without_scales_is_refused(refused, write):
    refused(write(tiny_model(), "F8_E4M3"), f"lacks the tensor {EMBEDDING}_scale_inv")


@pytest.mark.parametrize(("kind", "row_bytes"), [("IQ2_XS", 74), ("IQ3_S", 110), ("TQ2_0", 66)])
def test_other_gguf_types_are_refused_by_name(refused, write, kind, row_bytes):
    model = convert(tiny_model(**K_QUANT_SIZES))
    model.tensors["blk.1.ffn_up.weight"] = Encoded(kind, np.zeros((256, row_bytes), np.uint8))
    refused(write(model), "blk.1.ffn_up.weight", kind, "Q4_K_M")


@pytest.mark.parametrize(
    ("divisors", "cause"), [([1] * 7, "[7]"), ([0] * 8, "RoPE"), ([np.nan] * 8, "RoPE")]
)
def test_impossible_frequency_divisors_are_refused(refused, write, divisors, cause):
    model = convert(tiny_model())
    model.tensors["rope_freqs.weight"] = np.float32(divisors)
    refused(write(model), cause)
