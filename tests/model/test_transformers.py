"""With `--weights f32`, logits are those of transformers within 1e-4 of the largest."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoTokenizer

import hashed
from tiny_models import CLASSES, ODD_SIZES, tiny_model
from tiny_reference import forward, load

F32 = ["--weights", "f32"]
SLIDING, FULL = "sliding_attention", "full_attention"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.5,
    "high_freq_factor": 6.0,
    "original_max_position_embeddings": 128,
}
WINDOW = {"use_sliding_window": True, "sliding_window": 45}

# Each name begins with its model type. The settings are spelled as transformers 4 did.
VARIANTS = {
    **dict.fromkeys(CLASSES, {}),
    "gpt2 odd": {"n_embd": 51, "n_head": 3, "n_inner": 77},
    "gpt2 untied": {"tie_word_embeddings": False},
    "gpt2 unscaled": {"scale_attn_weights": False},
    "gpt2 scaled by layer": {"scale_attn_by_inverse_layer_idx": True, "n_layer": 3},
    "gpt2 upcast": {"reorder_and_upcast_attn": True},
    **{
        f"gpt2 {name}": {"activation_function": name}
        for name in ["relu", "gelu", "gelu_fast", "gelu_pytorch_tanh", "swish"]
    },
    "llama odd": ODD_SIZES,
    "llama tied": {"tie_word_embeddings": True},
    "llama one layer": {"num_hidden_layers": 1},
    "llama ungrouped": {"num_key_value_heads": 4},
    "llama large groups": {"hidden_size": 72, "num_attention_heads": 18},
    "llama wide heads": {"head_dim": 160},
    "llama attention bias": {"attention_bias": True},
    "llama mlp bias": {"mlp_bias": True, **ODD_SIZES},
    "llama gelu": {"hidden_act": "gelu"},
    "llama theta": {"rope_theta": 500000, "rope_scaling": None, "pretraining_tp": 2},
    "llama linear": {"rope_scaling": {"type": "linear", "factor": 2.5}},
    "llama llama3": {"rope_scaling": LLAMA3, "rope_theta": 5e4, "head_dim": 64},
    "llama yarn": {"rope_scaling": YARN},
    "llama yarn bare": {"rope_scaling": {"type": "yarn", "factor": 2.0}},
    "llama yarn implied factor": {"rope_scaling": {**YARN, "factor": None}},
    "llama yarn betas": {"rope_scaling": {**YARN, "beta_fast": 8.0, "beta_slow": 2.0}},
    "llama yarn untruncated": {"rope_scaling": {**YARN, "truncate": False}},
    "llama yarn gain": {"rope_scaling": {**YARN, "attention_factor": 1.4}},
    "llama yarn mscale": {"rope_scaling": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.5}},
    "llama yarn lone mscale": {"rope_scaling": {**YARN, "mscale": 2.0}},
    "llama unused window": {"sliding_window": 45},
    "mistral no window": {"sliding_window": None},
    **{f"mistral window {n}": {"sliding_window": n} for n in [1, 32, 45, 270]},
    "mistral odd": {"sliding_window": 45, **ODD_SIZES},
    "mistral listed layers": {"sliding_window": 45, "layer_types": [FULL, SLIDING], "head_dim": 16},
    "ministral window": {"sliding_window": 45},
    "ministral listed layers": {"sliding_window": 45, "layer_types": [SLIDING, FULL]},
    "smollm3 interval": {"no_rope_layer_interval": 2},
    "smollm3 listed rope": {"no_rope_layers": [0, 1, 1, 1, 0]},
    "smollm3 window": WINDOW,
    "smollm3 listed window": {**WINDOW, "layer_types": [SLIDING, FULL, FULL, FULL, SLIDING]},
    "smollm3 biases": {"attention_bias": True, "mlp_bias": True},
    "qwen2 odd": ODD_SIZES,
    "qwen2 window off": {**WINDOW, "use_sliding_window": False, "max_window_layers": 0},
    "qwen2 window": {**WINDOW, "max_window_layers": 1, "num_hidden_layers": 3},
    "qwen2 listed layers": {**WINDOW, "layer_types": [SLIDING, FULL]},
    "qwen2 yarn": {"rope_scaling": YARN, "rope_theta": 1e6},
    "qwen3 odd": ODD_SIZES,
    "qwen3 bias": {"attention_bias": True, "tie_word_embeddings": True},
    "qwen3 window": {**WINDOW, "max_window_layers": 1},
}

PROSE = (
    "The harbour at Brest freezes perhaps once in a century. When it did, in the winter of 1709, "
    "the pilots walked out to their ships — 3,200 paces, by one count — and carried back the "
    "café's last sack of beans.\n\ndef tide(hour):\n    return 4.5 * cos(hour / 12.42)\n\n"
)


@pytest.fixture
def check(score, text, assert_close):
    """Compares a tiny model's folder, and returns our logits."""

    def check(model, folder, text=text):
        logits = score(folder, *F32, text=text)
        assert_close(logits, forward(load(folder), model.token_ids(text)))
        return logits

    return check


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_matches_in_old_and_new_spelling(check, score, write, name):
    model = tiny_model(name.split()[0], **VARIANTS[name])
    folder = write(model)
    logits = check(model, folder)
    AutoConfig.from_pretrained(folder).save_pretrained(folder)
    assert np.array_equal(score(folder, *F32), logits)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("gpt2", {"n_embd": 48, "n_head": 12, "n_layer": 12}),
        ("llama", {"num_key_value_heads": 4}),
        ("mistral", {"num_attention_heads": 16, "num_key_value_heads": 8}),
        ("ministral", {"num_attention_heads": 16, "num_key_value_heads": 8}),
        ("smollm3", {"num_attention_heads": 8, "num_key_value_heads": 4}),
        ("qwen2", {"hidden_size": 128, "num_attention_heads": 64, "num_key_value_heads": 32}),
        ("qwen3", {"head_dim": 128, "num_attention_heads": 32, "num_key_value_heads": 32}),
    ],
)
def test_absent_keys_have_the_defaults_of_transformers(check, info, write, model_type, settings):
    model = tiny_model(model_type, **settings)
    if model_type != "gpt2":  # this scaling depends on the default context
        model.config["rope_scaling"] = {"rope_type": "yarn", "factor": 2.0}
    absent = ["n_head", "n_layer", "n_positions", "layer_norm_epsilon", "num_key_value_heads"]
    absent += ["max_position_embeddings", "rms_norm_eps", "tie_word_embeddings", "architectures"]
    for key in absent + ["head_dim"] * (model_type == "qwen3"):
        model.config.pop(key, None)
    folder = write(model)
    check(model, folder, hashed.text(40))
    assert info(folder)["context"] == AutoConfig.from_pretrained(folder).max_position_embeddings


def test_smollm3_has_no_window_of_its_own(check, write):
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    model = tiny_model("smollm3", use_sliding_window=True, no_rope_layers=[0], **sizes)
    model.config["max_position_embeddings"] = 8192
    check(model, write(model), hashed.text(4300))


def test_gpt2_sizes_may_have_their_general_names(check, write):
    model = tiny_model("gpt2", n_embd=48, n_positions=512)
    for general, own in AutoConfig.for_model("gpt2").attribute_map.items():
        model.config[general] = model.config.pop(own)
    check(model, write(model))


@pytest.mark.parametrize("model_type", ["gpt2", "qwen2"])
@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_half_precision_shards_match(check, write, model_type, dtype):
    model = tiny_model(model_type, **VARIANTS[f"{model_type} odd"])
    check(model, write(model, dtype, n_shards=3))


@pytest.mark.parametrize("model_type", CLASSES)
def test_a_folder_that_transformers_saved_matches(check, write, model_type):
    model = tiny_model(model_type)
    folder = write(model)
    reference = load(folder).to(torch.bfloat16)
    (folder / "model.safetensors").unlink()
    reference.save_pretrained(folder, max_shard_size="100KB")
    assert (folder / "model.safetensors.index.json").exists()
    check(model, folder)


@pytest.mark.parametrize("name", ["llama llama3", "mistral window 270"])
def test_a_text_of_many_segments_matches(check, write, name):
    model = tiny_model(name.split()[0], max_position_embeddings=2048, **VARIANTS[name])
    check(model, write(model), hashed.text(1400))


@pytest.mark.parametrize("name", ["gpt2", "llama yarn", "mistral odd", "qwen2 window", "qwen3"])
def test_decoding_matches(run, write, assert_close, name):
    model, prompt = tiny_model(name.split()[0], **VARIANTS[name]), hashed.text(220)
    folder = write(model)
    result = run(folder, prompt, "--raw", "-n80", "--ignore-eos", "--seed=1", *F32)
    expected = forward(load(folder), model.token_ids(prompt) + result["token_ids"][:-1])
    assert_close(result["logits"], expected[-80:])


@pytest.mark.parametrize("name", [pytest.param("gpt2", marks=pytest.mark.long), "smollm"])
def test_real_models_match(isotile, score, run, assert_close, request, name):
    folder, text = request.getfixturevalue(name), PROSE * 4
    reference, tokenizer = load(folder), AutoTokenizer.from_pretrained(folder)
    token_ids = tokenizer(text).input_ids
    assert len(token_ids) > 256
    assert json.loads(isotile("tokenize", folder, stdin=text).stdout) == token_ids
    assert_close(score(folder, *F32, text=text), forward(reference, token_ids))

    prompt = "The harbour at Brest"
    result = run(folder, prompt, "--raw", "-n32", "--ignore-eos", "--temperature=0", *F32)
    expected = forward(reference, tokenizer(prompt).input_ids + result["token_ids"][:-1])[-32:]
    assert_close(result["logits"], expected)
    assert result["token_ids"] == expected.argmax(axis=1).tolist()
