"""Damaged files end a run with one line, and never give text."""

import json

import numpy as np
import pytest

from tiny_folder import write_safetensors
from tiny_gguf import WEIGHT_TYPES, convert
from tiny_models import K_QUANT_SIZES, tiny_model

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"


@pytest.fixture(params=["folder", "gguf"])
def stored(request, write):
    """The path to run, and the file of weights behind it."""
    path = write(tiny_model() if request.param == "folder" else convert(tiny_model()))
    return path, path / "model.safetensors" if path.is_dir() else path


def test_a_cut_file_is_refused_with_both_sizes(refused, stored):
    path, file = stored
    data = file.read_bytes()
    file.write_bytes(data[:-100])
    refused(path, file, len(data), len(data) - 100, "download")


def test_an_lfs_pointer_in_place_of_weights_is_named(refused, stored):
    path, file = stored
    file.write_text(LFS_POINTER)
    refused(path, file, "LFS")


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "tokenizer.json"])
@pytest.mark.parametrize("content", [LFS_POINTER, "", '{"model_type": "lla', "[]"])
def test_a_broken_json_file_is_named(refused, write, name, content):
    folder = write(tiny_model())
    (folder / name).write_text(content)
    refused(folder, folder / name)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_file_is_named(refused, write, name):
    folder = write(tiny_model())
    (folder / name).unlink()
    refused(folder, folder, name)


def test_a_missing_shard_is_named(refused, write):
    for path in (write(tiny_model(), n_shards=3), write(convert(tiny_model()), tensors_per_part=8)):
        (shard,) = (path if path.is_dir() else path.parent).glob("*-00002-of-00003.*")
        shard.unlink()
        refused(path, shard.name)


def test_a_stray_file_beside_the_shards_is_not_read(score, write):
    model = tiny_model()
    folder = write(model, n_shards=3)
    zeros = {name: values * 0 for name, values in model.tensors.items()}
    write_safetensors(zeros, folder / "consolidated.safetensors")
    assert np.array_equal(score(folder), score(write(model)))


def test_a_tokenizer_with_more_tokens_than_the_model_is_refused_when_it_matters(refused, write):
    refused(write(tiny_model(vocab_size=200)), "token id 257", "tokenizer that belongs")


@pytest.mark.parametrize("weights", ["f32", "f16", "bf16", "q8_0", "q4_0"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("model_type", "name"),
    [
        ("llama", "model.layers.0.self_attn.q_proj.weight"),
        ("llama", "model.layers.1.self_attn.k_proj.weight"),
        ("llama", "model.layers.1.self_attn.v_proj.weight"),
        ("llama", "model.layers.1.mlp.gate_proj.weight"),
        ("llama", "model.layers.0.input_layernorm.weight"),
        ("llama", "lm_head.weight"),
        ("gpt2", "transformer.h.0.mlp.c_fc.weight"),
    ],
)
def test_one_weight_that_is_not_finite_fails_the_run(
    refused, write, model_type, name, value, weights
):
    model = tiny_model(model_type, activation_function="relu")
    model.tensors[name].flat[37] = value
    refused(write(model), "NaN", "download", flags=["--weights", weights])


@pytest.mark.parametrize("kind", WEIGHT_TYPES)
def test_a_row_of_set_bits_fails_on_every_instruction_set(info, refused, write, kind):
    model = convert(tiny_model(**K_QUANT_SIZES)).encode(kind, random=True)
    model.tensors["blk.1.attn_k.weight"].data.view(np.uint8)[5] = 0xFF
    path = write(model)
    for isa in info()["isas"]:
        refused(path, "NaN", flags=["--isa", isa])


def test_a_failed_score_prints_no_perplexity_and_saves_no_logits(isotile, write, tmp_path):
    model = tiny_model()
    model.tensors["model.embed_tokens.weight"][ord("z")] = np.nan
    folder, rows = write(model), tmp_path / "rows.npy"
    assert json.loads(isotile("score", folder, "-", "--json", stdin="abc").stdout)["perplexity"] > 1
    done = isotile("score", folder, "-", "--logits", rows, stdin="abczd", status=1)
    assert "position 4" in done.stderr and done.stdout == "" and not rows.exists()
