"""Gemma 4, in each published shape: its logits, its files, its memory and its refusals."""

import json

import numpy as np
import pytest
from transformers import AutoConfig

import hashed
from tiny_drafter import write_drafter
from tiny_gemma4 import SHAPES, as_published, convert_gemma4, layer_types, tiny_gemma4
from tiny_models import ABSENT
from tiny_reference import reference_logits

F32 = ["--weights", "f32"]
SHORT = hashed.text(70)
HALF = {"rope_type": "proportional", "partial_rotary_factor": 0.5, "rope_theta": 500, "factor": 2}
LINEAR = {"rope_type": "linear", "rope_theta": 300, "factor": 4.0}

# Each name begins with its shape.
VARIANTS = {
    **dict.fromkeys([*SHAPES, "odd"], {}),
    "E4B defaults": {"rope_parameters": ABSENT, "final_logit_softcapping": ABSENT},
    "E4B ropes": {"rope_parameters": {"full_attention": HALF, "sliding_attention": LINEAR}},
    "E4B window stores last": {**layer_types("FWWFW"), "num_kv_shared_layers": 2},
    "E4B global heads unused": {"num_global_key_value_heads": 1},
    "E2B untied biased": {
        "tie_word_embeddings": False,
        "attention_bias": True,
        "hidden_activation": "silu",
        "vocab_size_per_layer_input": 300,
    },
    "12B sharing": {"num_kv_shared_layers": 2, "use_double_wide_mlp": True},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_logits_match_transformers(score, write, assert_close, text, name):
    model = tiny_gemma4(name.split()[0], **VARIANTS[name])
    folder, text = write(model), SHORT if " " in name else text
    assert_close(score(folder, *F32, text=text), reference_logits(folder, model.token_ids(text)))


@pytest.mark.parametrize("shape", [*SHAPES, "odd"])
def test_every_kind_of_file_gives_the_same_bits(score, write, shape):
    model = tiny_gemma4(shape)
    folder = write(model)
    expected = score(folder, text=SHORT)
    AutoConfig.from_pretrained(folder).save_pretrained(folder)
    assert "per_layer_config" in (folder / "config.json").read_text()
    for path in [folder, write(as_published(model), n_shards=2), write(convert_gemma4(model))]:
        assert np.array_equal(score(path, text=SHORT), expected), path


def test_experts_may_be_stored_one_by_one(score, write):
    model = tiny_gemma4("26B")
    expected = score(write(model), text=SHORT)
    for name in [name for name in model.tensors if ".experts." in name]:
        stem, kind = name.rsplit(".", 1)
        parts = kind.split("_")[:-1]
        for e, matrix in enumerate(model.tensors.pop(name)):
            for part, rows in zip(parts, np.split(matrix, len(parts)), strict=True):
                model.tensors[f"{stem}.{e}.{part}_proj.weight"] = rows
    assert np.array_equal(score(write(model), text=SHORT), expected)


def test_absent_settings_have_the_defaults_of_transformers(info, write):
    model = as_published(tiny_gemma4("31B", **layer_types("WWWWWFWF"), global_head_dim=512))
    for key in ["layer_types", "global_head_dim", "sliding_window", "max_position_embeddings"]:
        del model.config["text_config"][key]
    found = info(write(model), "--context=131072")
    assert (found["window_tokens"], found["head_size"]) == (512, 512)


@pytest.mark.parametrize(
    ("shape", "flags"), [("E2B", ["--weights=q4_0"]), ("odd", ["--weights=bf16", "--kv-type=q8"])]
)
def test_verify_finds_one_result_on_every_axis(isotile, write, shape, flags):
    done = isotile("verify", write(tiny_gemma4(shape)), "--json", "-t1", *flags)
    verdict = json.loads(done.stdout)
    rows = {row["axis"]: row for row in verdict["axes"]}
    assert verdict["same"] and rows["prefix cache"]["cached_tokens"] > 0


def test_a_prompt_without_logits_leaves_the_same_cache(run, score, write, text):
    """Its rows skip the sharing layers, which scored rows go through."""
    folder = write(tiny_gemma4("odd"))
    [logits] = run(folder, text, "--raw", "-n1", "--prefill-chunk=50")["logits"]
    assert np.array_equal(logits, score(folder, "--isa=scalar")[-1])


def test_sharing_layers_take_no_cache_and_no_replay(info, write):
    alone = info(write(tiny_gemma4("E4B", **layer_types("WWFWF"), num_kv_shared_layers=0)))
    sharing = info(write(tiny_gemma4("E4B")))
    for key in ["kv_bytes_per_token", "window_bytes_per_token", "replay_tokens"]:
        assert sharing[key] == alone[key] > 0


@pytest.mark.parametrize(
    ("stored", "weights", "kept"),
    [("BF16", "f32", "bf16"), ("BF16", "q4_0", "q8_0"), ("Q4_0", "q8_0", "q4_0")],
)
def test_the_per_layer_table_is_never_widened(info, write, stored, weights, kept):
    model = convert_gemma4(tiny_gemma4("E4B"))
    model.encode(lambda name: stored if name.startswith("per_layer_token") else "F32")
    types = info(write(model), "--weights", weights)["weight_types"]
    assert kept in types and (kept == stored.lower() or stored.lower() not in types)


def test_a_dspark_drafter_sees_all_rows_of_the_sharing_layers(run, write, text, tmp_path):
    folder = write(tiny_gemma4("E2B"))
    write_drafter(folder, tmp_path / "drafter", "deepspec", None)
    request = [folder, text, "--raw", "-n12", "--ignore-eos", "--seed=1", "--prefill-chunk=50"]
    drafted = run(*request, "--draft", tmp_path / "drafter", "--draft-tokens=3")
    assert np.array_equal(drafted["logits"], run(*request, "--draft=none")["logits"])


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("use_bidirectional_attention", "all", "not causal"),
        ("use_bidirectional_attention", "audio", "vision or all"),
        ("num_kv_shared_layers", 8, "from 0 to 7"),
        ("num_kv_shared_layers", 6, "no earlier layer of its kind"),
        ("num_kv_shared_layers", 2, "lacks the tensor model.layers.5.self_attn.k_proj.weight"),
        ("attention_k_eq_v", False, "k_proj"),
        ("num_global_key_value_heads", 4, "6 attention heads cannot share 4"),
        ("global_head_dim", 21, "must be even"),
        ("per_layer_config", {"2": {"head_dim": 22}}, "the same in all layers of a kind"),
        ("per_layer_config", {"8": {}}, "from 0 to 7"),
        ("per_layer_config", {"2": {"sliding_window": 4}}, 'not "sliding_window"'),
        ("vocab_size_per_layer_input", 200, "without per-layer embeddings"),
        ("hidden_size_per_layer_input", 0, "does not use"),
        ("enable_moe_block", False, "does not use"),
        ("top_k_experts", 8, "from 1 to 7"),
        ("rope_parameters", {"full_attention": HALF}, 'no "rope_theta" for sliding_attention'),
        ("rope_parameters", {**HALF, "rope_type": "linear"}, "only with proportional"),
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused(refused, write, key, value, words):
    model = tiny_gemma4("odd")
    model.config[key] = value
    refused(write(model), words)


@pytest.mark.parametrize(
    "name",
    ["embed_tokens_per_layer.weight", "layers.3.layer_scalar", "layers.1.router.per_expert_scale"],
)
def test_a_missing_tensor_is_named_as_the_folder_spells_it(refused, write, name):
    model = as_published(tiny_gemma4("odd"))
    del model.tensors[f"model.language_model.{name}"]
    refused(write(model), f"lacks the tensor model.language_model.{name},")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("feed_forward_length", [77, 77, 154], "for each layer"),
        ("attention.head_count_kv", [3, 0] * 4, "for each layer"),
        ("attention.key_length_swa", None, "key_length_swa"),
        ("rope.dimension_count_swa", 8, "a part of the sliding layers' heads"),
    ],
    ids=str,
)
def test_wrong_gguf_metadata_is_refused(refused, write, key, value, words):
    model = convert_gemma4(tiny_gemma4("odd"))
    model.entries["{arch}." + key] = value
    refused(write(model), words)
