"""The limits of a model's files."""

import json
import shutil
import struct

import pytest

from capped import names


def edit(name, change):
    """`change` gives the members to set in a JSON file, for a size."""

    def write(folder, n):
        old = json.loads((folder / name).read_text()) if (folder / name).exists() else {}
        (folder / name).write_text(json.dumps(old | change(n, old)))

    return write


def config(key, **others):
    return edit("config.json", lambda n, _: {key: n, **others})


def vocabulary(entry):
    def change(n, old):
        return {"model": old["model"] | {"vocab": old["model"]["vocab"] | entry(n)}}

    return edit("tokenizer.json", change)


def split_by(pattern):
    step = {"type": "Split", "behavior": "Isolated", "invert": False}
    return edit(
        "tokenizer.json", lambda n, _: {"pre_tokenizer": step | {"pattern": {"Regex": pattern(n)}}}
    )


def steps(n, _):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}] * n}}


def raw(name, content):
    def write(folder, n):
        (folder / name).write_bytes(content(n))
        return folder / name if name.endswith(".gguf") else None

    return write


def safetensors_of_rank(n):
    text = json.dumps({"t": {"dtype": "F32", "shape": [1] * n, "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(text)) + text + bytes(4)


def gguf(n_tensors, n_entries, rest):
    return b"GGUF" + struct.pack("<IQQQ", 3, n_tensors, n_entries, 1) + b"k" + rest + bytes(64)


def gguf_of_depth(n):
    return gguf(0, 1, struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * n + bytes(12))


HUGE, LONG = 1 << 62, 1 << 17

# The limit, a size far past it, and what changes the folder for a size.
LIMITS = {
    "layers": (1024, HUGE, config("num_hidden_layers")),
    "heads": (1024, HUGE, config("num_attention_heads")),
    "head_size": (4096, HUGE, config("head_dim")),
    "width": (1 << 20, HUGE, config("hidden_size")),
    "mlp_width": (1 << 20, HUGE, config("intermediate_size")),
    "vocabulary": (1 << 24, HUGE, config("vocab_size")),
    "experts": (4096, HUGE, config("num_experts", model_type="qwen3_moe")),
    "end_tokens": (64, LONG, edit("config.json", lambda n, _: {"eos_token_id": [1] * n})),
    "suppressed": (
        1024,
        LONG,
        edit("generation_config.json", lambda n, _: {"suppress_tokens": [1] * n}),
    ),
    "json_depth": (2048, LONG, raw("config.json", lambda n: b'{"a":' * n + b"1" + b"}" * n)),
    "token_id": ((1 << 22) - 1, HUGE, vocabulary(lambda n: {"odd": n})),
    "token_bytes": (65535, 1 << 21, vocabulary(lambda n: {"a" * n: 300})),
    "pattern_bytes": (65536, 1 << 21, split_by(lambda n: "a" * n)),
    "pattern_depth": (32, 30000, split_by(lambda n: "(" * n + "a" + ")" * n)),
    "pre_tokenizers": (32, 10000, edit("tokenizer.json", steps)),
    "safetensors_header": (
        10**8,
        HUGE,
        raw("model.safetensors", lambda n: struct.pack("<Q", n) + b"{}"),
    ),
    "safetensors_rank": (8, LONG, raw("model.safetensors", safetensors_of_rank)),
    "gguf_header": (256 << 20, HUGE, raw("m.gguf", lambda n: gguf(0, 1, struct.pack("<IQ", 8, n)))),
    "gguf_rank": (8, 1 << 31, raw("m.gguf", lambda n: gguf(1, 0, struct.pack("<I", n)))),
    "gguf_depth": (8, LONG, raw("m.gguf", gguf_of_depth)),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_file_past_a_limit_is_refused_with_that_limit(refusal, model, tmp_path, name):
    limit, far, change = LIMITS[name]
    folder = shutil.copytree(model, tmp_path / "model")
    for n in (limit + 1, far):
        message = refusal("run", change(folder, n) or folder, "a", "-n1", "--threads=1")
        assert names(message, limit), message
