"""Gemma 4, in each published shape: its logits, its files, its memory and its refusals."""

import numpy as np
import pytest
from transformers import AutoConfig

import hashed
from tiny_gemma4 import SHAPES, as_published, convert_gemma4, layer_types, tiny_gemma4
from tiny_models import ABSENT
from tiny_reference import reference_logits
from tiny_tokenizer import N_TOKENS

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
