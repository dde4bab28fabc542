"""Logits and tokens do not depend on the instruction set, the threads or the prefill chunks."""

import itertools

import pytest

from extent import share
from tiny_gguf import WEIGHT_TYPES, convert
from tiny_models import K_QUANT_SIZES, ODD_SIZES, tiny_model

CHUNKS = [1, 2, 3, 7, 32, 33, 512]
THREADS = [1, 2, 3, 4, 5]
SAMPLING = ["--seed=7", "--temperature=0.9", "--top-k=60", "--top-p=0.95", "--min-p=0.01"]

# These models know only the ASCII tokens, so their replies can be fed back as text.
ASCII = {"vocab_size": 127}

ODD_MODELS = {
    "gpt2": {"n_embd": 51, "n_head": 3, "n_inner": 77},
    "qwen3": {**ODD_SIZES, "attention_bias": True},
    "ministral": {
        **ODD_SIZES,
        "sliding_window": 21,
        "layer_types": ["sliding_attention", "full_attention"],
    },
}


@pytest.fixture
def check(info, score, run, text):
    def check(path, *options):
        """Decodes across a segment's end, then takes every other way to the same logits."""
        isas, n_prompt = info()["isas"], 245
        request = [text[:n_prompt], "--raw", "-n30", "--repetition-penalty=1.1", *SAMPLING]
        defined = run(path, *request, *options, "--isa=scalar", "-t1")
        assert len(set(defined["token_ids"])) > 10

        whole = text[:n_prompt] + bytes(defined["token_ids"][:-1]).decode()
        expected = score(path, *options, "--isa=scalar", "-t2", "--prefill-chunk=33", text=whole)
        assert expected[n_prompt - 1 :].tobytes() == defined["logits"].tobytes()

        for turn, isa in enumerate(isas[1:] or isas):
            for chunk, n_threads in share(zip(CHUNKS, itertools.cycle(THREADS)), 2, turn):
                flags = [*options, "--isa", isa, "-t", n_threads, "--prefill-chunk", chunk]
                assert score(path, *flags, text=whole).tobytes() == expected.tobytes(), flags
            for chunk, n_threads in [(512, 5), (7, 2)]:
                flags = [*options, "--isa", isa, "-t", n_threads, "--prefill-chunk", chunk]
                result = run(path, *request, *flags)
                assert result["logits"].tobytes() == defined["logits"].tobytes(), flags
                for key in ["token_ids", "logprobs", "fingerprint"]:
                    assert result[key] == defined[key], flags

    return check


@pytest.mark.thinned
@pytest.mark.parametrize("kv_type", ["f16", "f32"])
@pytest.mark.parametrize("kind", WEIGHT_TYPES)
def test_each_weight_type_has_one_result(check, write, kind, kv_type):
    model = tiny_model(**(K_QUANT_SIZES if kind.endswith(("_K", "_XS")) else {}), **ASCII)
    model.adds_bos = False
    check(write(convert(model).encode(kind, random=True)), "--kv-type", kv_type)


@pytest.mark.thinned
@pytest.mark.parametrize("weights", ["f32", "bf16", "q8_0", "q4_0"])
@pytest.mark.parametrize("model_type", ODD_MODELS)
def test_odd_sizes_have_one_result(check, write, model_type, weights):
    model = tiny_model(model_type, **ODD_MODELS[model_type], **ASCII)
    model.adds_bos = False
    check(write(model), "--weights", weights)


def test_a_real_model_has_one_result(info, run, smollm):
    request = [smollm, "Name three rivers.", "-n12", "--weights=q8_0", *SAMPLING]
    expected = run(*request, "-t1")["logits"].tobytes()
    for isa in info()["isas"][1:]:
        result = run(*request, "--isa", isa, "-t3", "--prefill-chunk=7")
        assert result["logits"].tobytes() == expected
