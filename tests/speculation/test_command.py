"""Drafts through the command: the same output, and figures that add up."""

import json
import re

import pytest

from cuda_harness import GPU, use_harness
from environments import use_emulator
from tiny_folder import write_folder
from tiny_gguf import write_gguf
from tiny_models import reciting_model, tiny_model

KINDS = ["ngram", "smaller", "itself", "deepspec", "speculators"]
# The reply passes position 128, where attention on Ascend changes its length.
PROMPT = ["The harbour was still. " * 4, "--raw", "--seed=3", "--temperature=1.5", "-t1"]
PROMPT += ["--ignore-eos", "-n60"]
FEW_TOKENS = "--regex=[ab ]*"  # so that n-grams recur
SUMMARY = r"(\d\.\d\d) tokens a step, (\d+)% of (\d+) drafts accepted"


@pytest.fixture
def run(isotile, tmp_path):
    """All that a draft must not change, and the figures."""

    def run(model, *flags):
        logits = tmp_path / "logits.npy"
        done = isotile("run", model, *PROMPT, "--json", "--logits", logits, *flags)
        assert "isotile-npu" not in done.stderr
        result = json.loads(done.stdout)
        keys = ["text", "token_ids", "logprobs", "finish_reason", "fingerprint"]
        return [*map(result.get, keys), logits.read_bytes()], result.get("speculation")

    return run


def assert_summarises(text, figures):
    tokens, share, verified = re.search(SUMMARY, text).groups()
    assert float(tokens) == pytest.approx(1 + figures["accepted"] / figures["steps"], abs=0.0051)
    assert int(share) == pytest.approx(100 * figures["accepted"] / figures["verified"], abs=0.51)
    assert int(verified) == figures["verified"]


@pytest.mark.parametrize("kind", KINDS)
def test_run_gives_what_it_gives_without_drafts(run, target, drafter, kind):
    for flags in [[], [FEW_TOKENS], ["--temperature=0"], ["--weights=q8_0"]]:
        plain, figures = run(target, "--draft=none", *flags)
        assert figures is None
        for count in ["--draft-tokens=3", "--max-draft-tokens=4"]:
            drafted, figures = run(target, "--draft", drafter(kind), count, *flags)
            assert drafted == plain
            assert 1 + figures["steps"] + figures["accepted"] == len(plain[1])
            assert figures["accepted"] <= figures["verified"] <= figures["drafted"]


def test_a_model_accepts_all_of_its_own_drafts(run, target):
    _, figures = run(target, "--draft", target, "--draft-tokens=4", "-n51")
    assert figures == {"steps": 10, "drafted": 40, "verified": 40, "accepted": 40}


@pytest.mark.parametrize("kind", [*KINDS, "sliding", "draft_vocabulary"])
def test_the_ascend_device_takes_each_drafter(run, target, drafter, kind, build, monkeypatch):
    use_emulator(monkeypatch, build, sum_order="shape")
    flags = ["--weights=f32", "--kv-type=f16", "--context=192", "--max-streams=2", "-n40"]
    flags += [FEW_TOKENS] * (kind == "ngram")
    drafts = ["--draft", drafter(kind), "--draft-tokens=3"]
    drafted, figures = run(target, "--device=ascend", *flags, *drafts)
    assert drafted == run(target, "--device=ascend", *flags, "--draft=none")[0]
    assert figures["accepted"] > 0
    # The two devices differ by too little to change a pick here, so they make the same drafts.
    assert figures == run(target, *flags, *drafts)[1]


@pytest.mark.parametrize("kind", [*KINDS, "sliding", "draft_vocabulary"])
def test_a_gpu_makes_the_cpus_drafts(run, target, drafter, kind, build, monkeypatch):
    use_harness(build, monkeypatch)
    flags = ["--weights=q8_0", "-n20", "--draft", drafter(kind), "--draft-tokens=3"]
    flags += [FEW_TOKENS] * (kind == "ngram")
    assert run(target, GPU, *flags) == run(target, *flags)


@pytest.mark.parametrize("kind", ["itself", "speculators", "draft_vocabulary"])
def test_a_gguf_target_takes_a_folder(run, drafter, kind, tmp_path):
    path = write_gguf(tiny_model(num_hidden_layers=3), tmp_path / "target.gguf", "Q8_0")
    drafted, figures = run(path, "--draft", drafter(kind), "--draft-tokens=3")
    assert drafted == run(path, "--draft=none")[0] and figures["accepted"] > 0


def test_a_folder_takes_a_gguf_drafter(run, target, tmp_path):
    path = write_gguf(tiny_model(num_hidden_layers=3), tmp_path / "drafter.gguf", "Q8_0")
    drafted, figures = run(target, "--draft", path, "--draft-tokens=3")
    assert drafted == run(target, "--draft=none")[0] and figures["accepted"] > figures["steps"]


def test_the_closing_lines_of_run_and_chat_have_the_figures(isotile, target, drafter):
    flags = ["--draft", drafter("smaller"), "--draft-tokens=3", "--seed=1", "-n30", "-t1"]
    done = isotile("run", target, "Hi", *flags, "--json")
    figures = json.loads(done.stdout)["speculation"]
    assert_summarises(done.stderr, figures)
    assert_summarises(isotile("chat", target, *flags, stdin="Hi\n").stderr, figures)
    assert "; no drafts verified; " in isotile("run", target, "Hi", *flags, "-n1").stderr
    assert "draft" not in isotile("run", target, "Hi", "-n9", "--draft=none").stderr


def test_batch_gives_the_same_choices_and_sums_the_figures(isotile, target, tmp_path):
    lines = "".join(json.dumps({"prompt": "Hi " * n}) + "\n" for n in range(1, 5))

    def batch(output, *flags):
        flags = ["--seed=1", "-n21", "--ignore-eos", "-t1", "--json", *flags]
        done = isotile("batch", target, "-i-", "-o", output, *flags, stdin=lines)
        records = map(json.loads, output.read_bytes().splitlines())
        return done, [record["response"]["body"]["choices"] for record in records]

    done, plain = batch(tmp_path / "plain", "--draft=none")
    assert "speculation" not in json.loads(done.stdout)
    done, drafted = batch(tmp_path / "drafted", "--draft", target, "--draft-tokens=3")
    figures = json.loads(done.stdout)["speculation"]
    assert drafted == plain and figures["steps"] + figures["accepted"] == 4 * 20
    assert_summarises(done.stderr, figures)


def test_bench_drafts_only_if_asked_and_counts_the_timed_rounds(isotile, tmp_path):
    model = write_folder(reciting_model(list(b"tide")), tmp_path)
    bench = ["bench", model, "--prefill=8", "--decode=30", "--streams=2", "--repeat=3", "-t1"]
    assert "speculation" not in json.loads(isotile(*bench, "--json").stdout)
    assert "drafts" not in isotile(*bench).stdout
    bench += ["--draft=ngram", "--draft-tokens=4"]
    figures = json.loads(isotile(*bench, "--json").stdout)["speculation"]
    assert figures["steps"] + figures["accepted"] == 3 * 2 * 30
    assert figures["accepted"] > figures["steps"]
    assert_summarises(isotile(*bench).stdout, figures)


def test_info_counts_the_drafter(isotile, target, drafter):
    def info(*args):
        return json.loads(isotile("info", *args, "--json").stdout)

    plain, smaller = info(target, "--draft=none"), info(drafter("smaller"), "--draft=none")
    both = info(target, "--draft", drafter("smaller"), "--max-draft-tokens=2")
    assert "drafter" not in plain
    assert both["drafter"] == {
        "kind": "model",
        "tokens": 2,
        "weight_bytes": smaller["weight_bytes"],
    }
    for key in ["weight_bytes", "kv_bytes_per_token"]:
        assert both[key] == plain[key] + smaller[key]
    assert both["memory_bytes"] > plain["memory_bytes"] + smaller["weight_bytes"]
    dspark = info(target, "--draft", drafter("deepspec"))
    assert dspark["drafter"]["kind"] == "dspark"
    assert dspark["weight_bytes"] - plain["weight_bytes"] == dspark["drafter"]["weight_bytes"] > 0
    assert "kind ngram, tokens 5" in isotile("info", target, "--draft=ngram").stdout


def test_verify_tries_the_given_drafter_and_keeps_its_digest(isotile, target, drafter):
    def verify(*flags):
        return json.loads(isotile("verify", target, "-t1", "--json", *flags).stdout)

    plain, given = verify(), verify("--draft", drafter("speculators"), "--max-draft-tokens=3")
    assert given["same"] and given["digest"] == plain["digest"]
    assert len(given["axes"]) == len(plain["axes"]) + 2
    for row in given["axes"]:
        assert ("speculation" in row) == (row["axis"] == "speculation")
        if "fixed" in row["setting"]:
            assert 10 < row["speculation"]["accepted"] < row["speculation"]["verified"] - 10
    done = isotile("verify", target, "--draft", drafter("deepspec"), "--draft-tokens=16", status=1)
    assert "makes at most" in done.stderr and not done.stdout
