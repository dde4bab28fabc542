"""`isotile score`, `bench` and `info` on real models."""

import json
import re

import numpy as np
import pytest

TEXT = "The tide went out at noon, and the boats lay on the mud until the evening came."


@pytest.fixture(scope="module")
def gpt2_with_bos(gpt2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2-with-bos")
    for name in "config.json", "model.safetensors":
        (folder / name).symlink_to(gpt2 / name)
    tokenizer, bos = json.loads((gpt2 / "tokenizer.json").read_bytes()), "<|endoftext|>"
    parts = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": parts,
        "pair": parts,
        "special_tokens": {bos: {"id": bos, "ids": [50256], "tokens": [bos]}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.fixture
def score(isotile, tmp_path):
    """Gives the result, the logprobs that follow each token, and the notes."""

    def score(model, text, *flags):
        path = tmp_path / "rows.npy"
        done = isotile("score", model, "-", "--json", "--logits", path, *flags, stdin=text)
        rows = np.load(path).astype(float)
        rows -= np.log(np.exp(rows).sum(axis=1, keepdims=True))
        return json.loads(done.stdout), rows, done.stderr

    return score


@pytest.mark.parametrize("context", [8, 64])
def test_perplexity_covers_all_but_the_first_token_of_each_window(isotile, score, gpt2, context):
    ids = json.loads(isotile("tokenize", gpt2, TEXT).stdout)
    result, rows, notes = score(gpt2, TEXT, "--context", context)
    assert result["tokens"] == len(ids) == len(rows)
    logprobs = [rows[i - 1, ids[i]] for i in range(len(ids)) if i % context]
    assert result["perplexity"] == pytest.approx(np.exp(-np.mean(logprobs)), rel=1e-4)
    assert ("3 windows" in notes) == (context == 8)


def test_each_window_begins_with_bos(score, gpt2_with_bos):
    first, second = "one two three", " red green blue"
    whole, rows, _ = score(gpt2_with_bos, first + second, "--context", 4)
    (a, rows_a, _), (b, rows_b, _) = (score(gpt2_with_bos, text) for text in (first, second))
    assert whole["tokens"] == 7
    assert np.array_equal(rows, np.concatenate([rows_a, rows_b[1:]]))
    assert whole["perplexity"] == pytest.approx((a["perplexity"] * b["perplexity"]) ** 0.5)


def test_one_token_has_no_perplexity(isotile, gpt2, tmp_path):
    (tmp_path / "word.txt").write_text("one")
    assert "fewer than two" in isotile("score", gpt2, tmp_path / "word.txt", status=1).stderr


@pytest.mark.parametrize(("n_prefill", "n_decode"), [(2, 0), (0, 2)])
def test_bench_times_the_phases_that_it_is_given(isotile, smollm, n_prefill, n_decode):
    flags = ["--prefill", n_prefill, "--decode", n_decode, "--depth=1", "--repeat=2", "-t1"]
    done = isotile("bench", smollm, *flags, "--streams=3", "--max-streams=1", "--json")
    result = json.loads(done.stdout)
    assert (result["prefill_tokens_per_second"] > 0) == (n_prefill > 0)
    assert (result["decode_tokens_per_second"] > 0) == (n_decode > 0)
    assert result["threads"] == 1 and result["isa"] in isotile("info").stdout
    assert done.stderr.count("round") == 2


def test_info_follows_the_engine_flags(isotile, smollm):
    stored = json.loads(isotile("info", smollm, "--json").stdout)
    smaller = json.loads(isotile("info", smollm, "--json", "--weights", "q4_0").stdout)
    assert stored["architecture"] == "llama" and "isas" in stored
    assert smaller["weight_bytes"] < stored["weight_bytes"] / 2
    assert re.search(r"^weight bytes +[\d.]+ MB$", isotile("info", smollm).stdout, re.MULTILINE)
