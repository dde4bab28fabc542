"""`isotile verify`."""

import json
import re

import pytest

from tiny_folder import write_folder
from tiny_models import tiny_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_folder(tiny_model(), tmp_path_factory.mktemp("verify") / "tiny")


@pytest.fixture(scope="module")
def verify(isotile):
    return lambda *args: json.loads(isotile("verify", "--json", *args).stdout)


@pytest.fixture(scope="module")
def verdict(verify, model):
    return verify(model, "--threads=1")


def assert_exercises_the_cache(verdict):
    rows = {row["axis"]: row for row in verdict["axes"]}
    assert rows["reference"]["preemptions"] == rows["reference"]["cached_tokens"] == 0
    assert rows["preemption"]["preemptions"] > 0 and rows["prefix cache"]["cached_tokens"] > 0
    drafts = rows["speculation"]["speculation"]  # of the last such row, which has no scheduler
    assert 0 < drafts["accepted"] < drafts["verified"] and "speculation" not in rows["reference"]


def test_every_axis_of_this_machine_gives_one_digest(isotile, model, verdict):
    assert verdict["same"] is True and re.fullmatch("[0-9a-f]{32}", verdict["digest"])
    assert {(row["same"], row["digest"]) for row in verdict["axes"]} == {(True, verdict["digest"])}
    axes = {"reference", "isa", "threads", "prefill chunk", "batch", "prefix cache", "preemption"}
    axes.add("speculation")
    assert {row["axis"] for row in verdict["axes"]} == axes
    isas = [row["setting"].split(",")[0] for row in verdict["axes"] if row["axis"] == "isa"]
    assert sorted(isas) == sorted(json.loads(isotile("info", "--json").stdout)["isas"])
    run = json.loads(isotile("run", model, "Hi", "-n1", "--json").stdout)
    assert verdict["fingerprint"] == run["fingerprint"]
    assert_exercises_the_cache(verdict)


def test_the_table_shows_the_same(isotile, model, verdict):
    table, summary = isotile("verify", model, "--threads=1").stdout.split("\n\n")
    rows = [line.split()[-2:] for line in table.splitlines()]
    assert rows == [[verdict["digest"][:16], "same"]] * len(verdict["axes"])
    assert summary.split() == ["fingerprint", verdict["fingerprint"], "digest", verdict["digest"]]


@pytest.mark.parametrize(
    "flags",
    [
        ["--threads=2", "--context=264"],
        ["--threads=1", "--max-streams=1", "--prefill-chunk=1", "--no-prefix-cache"],
    ],
)
def test_the_digest_does_not_depend_on_the_machine(verify, model, verdict, flags):
    other = verify(model, *flags)
    assert (other["same"], other["digest"]) == (True, verdict["digest"])
    assert_exercises_the_cache(other)


def test_other_weights_give_another_digest(verify, model, verdict, tmp_path):
    changed = tiny_model()
    changed.tensors["lm_head.weight"][5, 5] += 1e-3
    for args in [[write_folder(changed, tmp_path)], [model, "--weights=q8_0"]]:
        other = verify(*args, "--threads=1")
        assert other["same"] and other["digest"] != verdict["digest"]
        assert other["fingerprint"] != verdict["fingerprint"]


@pytest.mark.parametrize("span", ["{", "A-Z"])
def test_the_digest_covers_a_schema_and_a_regex(verify, verdict, tmp_path, span):
    """The requests are token ids, so what a token spells matters only to a grammar."""
    path = write_folder(tiny_model(), tmp_path) / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    vocab = tokenizer["model"]["vocab"]
    for code in range(ord(span[0]), ord(span[-1]) + 1):
        vocab[chr(code)], vocab[chr(code + 128)] = vocab[chr(code + 128)], vocab[chr(code)]
    path.write_text(json.dumps(tokenizer))
    other = verify(tmp_path, "--threads=1")
    assert other["same"] and other["digest"] != verdict["digest"]


@pytest.mark.parametrize("context", [2, 40, 128])
def test_a_model_may_have_a_short_context(verify, tmp_path, context):
    verdict = verify(write_folder(tiny_model("gpt2", n_positions=context), tmp_path), "--threads=1")
    assert verdict["same"]
    if context > 64:
        assert_exercises_the_cache(verdict)


@pytest.mark.parametrize("flag", ["--context=100", "--kv-memory=32K"])
def test_a_context_that_would_change_the_digest_is_refused(isotile, model, flag):
    done = isotile("verify", model, flag, status=1)
    assert "needs a context of 264 tokens" in done.stderr and not done.stdout
