"""The spellings of a model's settings, and the settings that are refused."""

import json
import math

import numpy as np
import pytest

from tiny_gguf import convert
from tiny_models import CLASSES, SPARSE_CLASSES, tiny_model


@pytest.fixture
def folder_with(write):
    """A folder whose config.json has these settings, whatever its weights."""

    def folder_with(settings, model_type="llama"):
        model = tiny_model(model_type)
        model.config |= settings
        return write(model)

    return folder_with


@pytest.mark.parametrize("kind", ["linear", "llama3", "yarn"])
def test_all_spellings_of_rope_settings_agree(score, folder_with, kind):
    scaling, theta = {"factor": 4.0, "original_max_position_embeddings": 64}, {"rope_theta": 5e5}
    spellings = [
        {"rope_scaling": {"type": kind, **scaling}, **theta},
        {"rope_scaling": {"rope_type": kind, **scaling}, **theta},
        {"rope_scaling": {"rope_type": kind, "type": "dynamic", **scaling}, **theta},
        {"rope_parameters": {"rope_type": kind, **scaling, **theta}},
        {"rope_parameters": {"rope_type": kind, **scaling, **theta}, "rope_theta": None},
        {"rope_parameters": {"rope_type": kind, **scaling, **theta}, "rope_scaling": None},
        {
            "rope_parameters": {"rope_type": "default", **theta},
            "rope_scaling": {"type": kind, **scaling},
        },
    ]
    results = {score(folder_with(settings)).tobytes() for settings in spellings}
    assert len(results) == 1
    for other in (theta, {"rope_scaling": {"type": kind, **scaling}}):
        assert score(folder_with(other)).tobytes() not in results


@pytest.mark.parametrize("model_type", CLASSES | SPARSE_CLASSES)
def test_the_class_stands_in_for_the_model_type(info, write, model_type):
    model = tiny_model(model_type)
    del model.config["model_type"]
    assert info(write(model))["architecture"] == model_type


def test_files_may_have_a_bom_crlf_and_python_numbers(run, write):
    model = tiny_model(hidden_size=64, time_step_limit=[0.0, math.inf], big=10**30)
    model.generation = {"temperature": 0.5}
    expected = run(write(model, n_shards=2), "Hello", "-n8", "--seed=1")
    model.config["hidden_size"] = 64.0
    folder = write(model, n_shards=2)
    for path in folder.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    result = run(folder, "Hello", "-n8", "--seed=1")
    assert np.array_equal(result["logits"], expected["logits"])
    assert result["fingerprint"] == expected["fingerprint"]


def test_a_config_in_utf16_is_refused_by_name(refused, write):
    path = write(tiny_model()) / "config.json"
    path.write_text(path.read_text(), encoding="utf-16")
    refused(path.parent, path, "UTF-16", "save it as UTF-8")


def test_an_unknown_architecture_is_refused_but_still_tokenizes(isotile, refused, write):
    model = tiny_model()
    converted = convert(model)
    model.config["model_type"] = converted.architecture = "mamba"
    for path in (write(model), write(converted)):
        refused(path, path, '"mamba" is not supported', "gpt2, llama", "qwen3")
        assert json.loads(isotile("tokenize", path, "Hi").stdout) == [72, 105]


@pytest.mark.parametrize("method", ["gptq", "awq", "bitsandbytes", "compressed-tensors"])
def test_a_quantised_checkpoint_is_refused_by_its_method(refused, write, method):
    model = tiny_model(quantization_config={"quant_method": method, "bits": 4})
    model.tensors = {
        name.replace("proj.weight", "proj.qweight"): x for name, x in model.tensors.items()
    }
    refused(write(model), method, "--weights", "GGUF")


def test_an_mlx_checkpoint_is_refused_as_quantised(refused, folder_with):
    refused(folder_with({"quantization": {"group_size": 64, "bits": 4}}), "quantised", "GGUF")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model_type", 7),
        ("hidden_size", "64"),
        ("hidden_size", None),
        ("hidden_size", 64.5),
        ("hidden_size", 2**64),
        ("intermediate_size", [96, 96]),
        ("num_hidden_layers", 0),
        ("num_hidden_layers", 10**9),
        ("num_attention_heads", 0),
        ("num_key_value_heads", 0),
        ("num_key_value_heads", True),
        ("head_dim", -16),
        ("vocab_size", 2**40),
        ("max_position_embeddings", 0),
        ("rms_norm_eps", -1e-5),
        ("rms_norm_eps", "1e-5"),
        ("rms_norm_eps", math.nan),
        ("rope_theta", 0),
        ("rope_theta", 1e300),
        ("rope_theta", math.inf),
        ("rope_scaling", "linear"),
        ("hidden_act", ["silu"]),
        ("tie_word_embeddings", "false"),
        ("attention_bias", 1),
        ("eos_token_id", "</s>"),
        ("eos_token_id", [[2]]),
        ("eos_token_id", list(range(100))),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_an_absurd_value_is_refused_by_its_key(refused, folder_with, key, value):
    refused(folder_with({key: value}), "config.json", f'"{key}" must be')


@pytest.mark.parametrize(
    ("model_type", "settings", "cause"),
    [
        ("llama", {"model_type": None, "architectures": None}, "model_type"),
        ("llama", {"num_key_value_heads": 3}, "4 attention heads cannot share 3"),
        ("llama", {"head_dim": 15}, "even for RoPE"),
        ("llama", {"num_attention_heads": 128}, "head size of 0"),
        ("llama", {"num_hidden_layers": 3}, "lacks the tensor model.layers.2"),
        ("llama", {"num_hidden_layers": 1}, "has the tensor model.layers.1"),
        ("llama", {"hidden_size": 2**20, "head_dim": 4096}, "[262, 1048576]"),
        ("llama", {"hidden_act": "mish"}, '"mish" is not supported'),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2}}, "sequence's length"),
        ("llama", {"rope_parameters": {"rope_type": "longrope"}}, '"longrope" is not supported'),
        ("llama", {"rope_scaling": {"type": "linear"}}, 'needs a "factor"'),
        ("llama", {"rope_scaling": {"type": "yarn", "factor": 0}}, '"factor" must be'),
        ("llama", {"rope_parameters": {"full_attention": {}}}, "each kind of layer"),
        ("llama", {"is_causal": False}, "not causal"),
        ("qwen3", {"use_bidirectional_attention": True}, "not causal"),
        ("mistral", {"sliding_window": 0}, '"sliding_window" must be'),
        ("ministral", {"layer_types": ["full_attention"]}, "all 2 layers"),
        ("qwen3", {"layer_types": ["full_attention", "chunked_attention"]}, "layer_types"),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention"]}, "use_sliding_window"),
        ("smollm3", {"no_rope_layers": [1, 1, "1", 0, 1]}, "no_rope_layers"),
        ("smollm3", {"no_rope_layer_interval": 0}, "no_rope_layer_interval"),
        ("gpt2", {"n_head": 5}, "5 heads"),
        ("gpt2", {"n_head": 0}, '"n_head" must be'),
        ("gpt2", {"n_positions": 2048}, "wpe.weight"),
    ],
)
def test_settings_that_cannot_run_are_refused(refused, folder_with, model_type, settings, cause):
    folder = folder_with(settings, model_type)
    refused(folder, folder, cause)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"block_count": None}, '"llama.block_count" must be'),
        ({"block_count": "2"}, '"llama.block_count" must be'),
        ({"block_count": 2**32 - 1}, '"llama.block_count" must be'),
        ({"context_length": 0}, '"llama.context_length" must be'),
        ({"attention.head_count": 0}, '"llama.attention.head_count" must be'),
        ({"attention.head_count_kv": [2, 4]}, "head_count_kv"),
        ({"attention.layer_norm_rms_epsilon": math.nan}, "layer_norm_rms_epsilon"),
        ({"attention.causal": False}, "not causal"),
        ({"attention.rope_pattern": [True]}, "rope_pattern"),
        ({"attention.rope_pattern": ["yes", "no"]}, "rope_pattern"),
        ({"embedding_length": 128, "rope.dimension_count": 32}, "token_embd.weight"),
        ({"expert_count": 8}, "mixture-of-experts"),
        ({"rope.dimension_count": 8}, "RoPE on 8 of a head's 16"),
        ({"rope.freq_base": math.inf}, "freq_base"),
        ({"rope.scaling.type": "longrope"}, '"longrope" is not supported'),
        ({"rope.scaling.factor": 1e-20}, "RoPE"),
    ],
)
def test_gguf_settings_that_cannot_run_are_refused(refused, write, entries, cause):
    model = convert(tiny_model())
    model.entries |= {"{arch}." + key: value for key, value in entries.items()}
    path = write(model)
    refused(path, path, cause)
