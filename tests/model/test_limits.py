"""The limits of the context and of memory."""

import math
import os

import pytest

from tiny_folder import safetensors_header
from tiny_gguf import convert
from tiny_models import tiny_model


@pytest.mark.parametrize(
    "settings", [("gpt2", "n_positions"), ("llama", "max_position_embeddings")]
)
def test_a_prompt_is_never_cut_and_a_reply_ends_with_the_context(refused, run, write, settings):
    model = tiny_model(settings[0], **{settings[1]: 250})
    for path in (write(model), write(convert(model))):
        refused(path, 300, 250, "shorten", flags=["--raw"], prompt="a" * 299)
        refused(path, 251, 250, "lower", flags=["--context=251"])
        result = run(path, "a" * 239, "--raw", "--ignore-eos")
        assert (len(result["token_ids"]), result["finish_reason"]) == (10, "length")


@pytest.mark.parametrize(
    ("scaling", "longest"),
    [
        ({"rope_type": "linear", "factor": 2.0}, 2048),
        ({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}, 4096),
        ({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}, 1024),
        ({"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 256}, 1024),
    ],
)
def test_rope_scaling_stretches_the_context_on_request(info, refused, write, scaling, longest):
    model = tiny_model(rope_scaling=scaling)
    for path in (write(model), write(convert(model))):
        assert info(path)["context"] == 1024
        assert info(path, "--context", longest)["context"] == longest
        refused(path, f"at most {longest}", flags=["--context", longest + 1])


def test_a_small_kv_memory_shortens_only_the_default_context(info, refused, write):
    folder = write(tiny_model())
    flags = ["--kv-memory", 64 * info(folder)["kv_bytes_per_token"]]
    refused(folder, 100, 64, flags=[*flags, "--raw"], prompt="a" * 99)
    refused(folder, "--kv-memory", "lower --context", flags=[*flags, "--context=100"])


def test_the_default_context_shrinks_to_fit_memory(info, refused, run, write):
    sizes = {"hidden_size": 4, "num_key_value_heads": 4, "head_dim": 4096, "num_hidden_layers": 8}
    folder = write(tiny_model(max_position_embeddings=2**24, **sizes))  # 8 TiB of KV cache
    assert len(run(folder, "Hi", "-n2", "--ignore-eos")["token_ids"]) == 2
    refused(folder, "not enough memory", "lower --context", flags=["--context", 2**24])


def test_weights_larger_than_memory_are_refused_before_they_are_read(info, refused, write):
    model = tiny_model(num_hidden_layers=1, head_dim=16)
    width = inner = 2 ** math.ceil(math.log2(info()["available_memory_bytes"]) / 2)
    shapes = {name: list(values.shape) for name, values in model.tensors.items()}
    for name, shape in shapes.items():
        shape[0 if "o_proj" in name else -1] = width
        if "mlp" in name:
            shape[:] = [width, inner]
    model.config |= {"hidden_size": width, "intermediate_size": inner}
    file = write(model) / "model.safetensors"
    header, n_bytes = safetensors_header(shapes, "BF16")
    file.write_bytes(header)
    os.truncate(file, len(header) + n_bytes)  # a hole, which takes no room on the disk
    try:
        assert info(file.parent)["weight_bytes"] >= n_bytes
        refused(file.parent, "not enough memory", "--weights q8_0", "smaller model")
    finally:
        file.unlink()
