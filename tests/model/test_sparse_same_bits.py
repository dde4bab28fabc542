"""Experts, latent and sparse attention, windows and the 8-bit cache keep the same bits."""

import json

import numpy as np
import pytest

import hashed
from environments import use_library
from isotile import LLM, SamplingParams
from tiny_models import SPARSE_CLASSES, odd_model, tiny_model
from tiny_quantised import block_fp8, mxfp4

# A model and its flags.
CASES = {
    "gemma3_text": (lambda: odd_model("gemma3_text"), []),
    "deepseek_v4": (lambda: odd_model("deepseek_v4"), []),
    "qwen3_moe q4_0": (lambda: odd_model("qwen3_moe"), ["--weights=q4_0", "--kv-type=q8"]),
    "deepseek_v3 bf16": (lambda: odd_model("deepseek_v3"), ["--weights=bf16", "--kv-type=f32"]),
    "deepseek_v32 fp8": (lambda: block_fp8(tiny_model("deepseek_v32"))[0], ["--kv-type=q8"]),
    "deepseek_v4 fp4": (
        lambda: block_fp8(tiny_model("deepseek_v4"), scale_type="F8_E8M0", fp4_experts=True)[0],
        ["--kv-type=q8", "--fp8-scales=separate"],
    ),
    "gpt_oss mxfp4": (lambda: mxfp4(tiny_model("gpt_oss"))[0], ["--kv-type=q8"]),
}


@pytest.mark.parametrize("name", CASES)
def test_verify_finds_one_result_on_every_axis(isotile, write, name):
    make, flags = CASES[name]
    verdict = json.loads(isotile("verify", write(make()), "--json", "-t1", *flags).stdout)
    assert verdict["same"]
    rows = {row["axis"]: row for row in verdict["axes"]}
    drafts = rows["speculation"]["speculation"]
    assert rows["prefix cache"]["cached_tokens"] > 0 and 0 < drafts["accepted"] < drafts["verified"]


@pytest.mark.parametrize("name", CASES)
def test_a_long_text_has_the_bits_of_the_scalar_definitions(info, score, write, name):
    """Verify gives the scalar code too few tokens to fill a window or to choose among keys."""
    make, flags = CASES[name]
    folder = write(make())
    expected = score(folder, *flags, "--isa=scalar", "--prefill-chunk=33").tobytes()
    for isa, chunk, n_threads in zip(info()["isas"][::-1], [512, 7], [3, 2], strict=False):
        ways = ["--isa", isa, "--prefill-chunk", chunk, "-t", n_threads]
        assert score(folder, *flags, *ways).tobytes() == expected, ways


@pytest.fixture
def open_llm(build, monkeypatch, tmp_path):
    use_library(monkeypatch, build, tmp_path)
    return lambda folder, **options: LLM(folder, threads=1, **options)


def replies(outputs):
    return [(x.token_ids, x.logprobs) for output in outputs for x in output.outputs]


@pytest.mark.parametrize("model_type", SPARSE_CLASSES)
def test_branches_drafts_and_batches_far_beyond_the_window(open_llm, write, model_type):
    """Replies keep to three tokens, so that drafts from the text before are right now and then."""
    folder, trunk = write(tiny_model(model_type)), hashed.octets("trunk", (420,)).tolist()
    prompts = [trunk[:n] + [0, 1, 2, 0, 0, 2] for n in [420, 353, 256, 131, 33, 420]]
    bias = {0: 100, 1: 85, 2: 80}
    sampling = SamplingParams(
        n=2, seed=3, max_tokens=40, temperature=10, top_k=3, logit_bias=bias, logprobs=2
    )
    with open_llm(folder, no_prefix_cache=True, draft="none") as llm:
        expected = replies(llm.generate(prompt, sampling)[0] for prompt in prompts)
    with open_llm(folder, draft="ngram", draft_tokens=5, prefill_chunk=50) as llm:
        outputs = [llm.generate(prompt, sampling)[0] for prompt in prompts]
        assert replies(outputs) == expected
        assert all(output.num_cached_tokens > 0 for output in outputs[1:3])
        stats = llm.stats()
        assert 0 < stats["n_accepted"] < stats["n_verified"]
        assert replies(llm.generate(prompts, sampling)) == expected


@pytest.mark.parametrize("kv_type", ["f32", "f16", "q8"])
def test_sparse_attention_is_dense_while_all_keys_are_chosen(score, write, kv_type):
    sparse = score(write(tiny_model("deepseek_v32", index_topk=270)), "--kv-type", kv_type)
    dense = score(write(tiny_model("deepseek_v3")), "--kv-type", kv_type)
    assert (sparse == dense).all(axis=1).tolist() == [True] * 270 + [False] * (len(dense) - 270)


@pytest.mark.parametrize("model_type", ["gpt2", "llama", *SPARSE_CLASSES])
def test_the_8_bit_cache_is_smaller_and_close(info, score, write, assert_mostly_close, model_type):
    """Indexers choose all keys here, since rounding could change their choice."""
    folder = write(tiny_model(model_type, index_topk=512))
    logits, expected = score(folder, "--kv-type=q8"), score(folder)
    assert not np.array_equal(logits, expected)
    assert_mostly_close(logits, expected, 0.03)
    assert info(folder, "--kv-type=q8")["kv_bytes_per_token"] < info(folder)["kv_bytes_per_token"]
