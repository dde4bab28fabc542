"""The tiny models of the sweeps."""

import contextlib
import json

import pytest

from starved_inputs import TEMPLATE
from starving import Driver
from tiny_adapter import write_adapter
from tiny_folder import write_folder
from tiny_gguf import write_gguf
from tiny_models import tiny_model
from tiny_qwen3_5 import as_gguf, tiny_qwen3_5


def elaborate_tokenizer(path):
    tokenizer = json.loads(path.read_text())
    split = {"type": "Split", "behavior": "Isolated", "invert": False}
    words = split | {"pattern": {"Regex": r"(?i:'s)|[\p{L}&&[^x]]+|\s+(?!\S)"}}
    steps = [words, {"type": "Digits"}, {"type": "Punctuation"}, tokenizer["pre_tokenizer"]]
    spaces = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
    normalizers = [{"type": "NFKC"}, spaces, {"type": "Lowercase"}]
    tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    tokenizer["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    tokenizer["added_tokens"][-1] |= {"normalized": True, "lstrip": True}
    path.write_text(json.dumps(tokenizer))


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder of them."""
    root = tmp_path_factory.mktemp("starved")
    dense = tiny_model(num_hidden_layers=1, rope_scaling={"rope_type": "linear", "factor": 2.0})
    dense.template, dense.generation = TEMPLATE, {"do_sample": True, "temperature": 0.75}
    write_folder(dense, root / "dense", n_shards=2)
    write_gguf(dense, root / "dense.gguf", "Q8_0")
    experts = tiny_model("qwen3_moe", num_hidden_layers=1, num_experts=4)
    write_folder(experts, root / "experts", "BF16")
    write_gguf(experts, root / "experts.gguf")
    write_folder(tiny_qwen3_5(), root / "recurrent")
    as_gguf(tiny_qwen3_5()).write(root / "recurrent.gguf")
    write_folder(tiny_model("gemma3_text"), root / "windowed")
    write_folder(tiny_model("deepseek_v32"), root / "latent")
    elaborate_tokenizer(root / "latent/tokenizer.json")
    write_adapter(dense, root / "adapter", rank_pattern={"q_proj": 2})
    return root


@pytest.fixture(scope="session")
def driver(build, tmp_path_factory):
    with contextlib.closing(Driver(build, tmp_path_factory.mktemp("driver"))) as running:
        yield running
