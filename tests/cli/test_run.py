"""`isotile run` on real models."""

import json
import os
import resource
import signal
import subprocess

import numpy as np
import pytest

QUESTION = "What is the capital of France? Answer in one word."


@pytest.fixture(scope="module")
def run(isotile):
    return lambda *args, **options: json.loads(isotile("run", *args, "--json", **options).stdout)


def test_json_and_logits_have_an_entry_for_each_token(isotile, run, smollm, tmp_path):
    result = run(smollm, QUESTION, "--temperature=0", "--logits", tmp_path / "rows.npy")
    assert "Paris" in result["text"] and result["finish_reason"] == "stop"
    assert result["token_ids"][-1:] == json.loads(isotile("tokenize", smollm, "<|im_end|>").stdout)
    assert result["fingerprint"] and result["cached_tokens"] == 0
    assert result["prefill_tokens_per_second"] > 0 and result["decode_tokens_per_second"] > 0

    request = json.dumps({"messages": [{"role": "user", "content": QUESTION}]})
    prompt = json.loads(isotile("tokenize", smollm, "--messages", "-", stdin=request).stdout)
    assert result["prompt_tokens"] == len(prompt)

    rows = np.load(tmp_path / "rows.npy")
    assert rows.dtype == np.float32 and os.listdir(tmp_path) == ["rows.npy"]
    assert rows.argmax(axis=1).tolist() == result["token_ids"]
    logprobs = rows.max(axis=1) - np.log(np.exp(rows.astype(float)).sum(axis=1))
    assert result["logprobs"] == pytest.approx(logprobs, abs=1e-4)
    assert result["logprobs"] == np.float32(result["logprobs"]).tolist()


def test_the_reported_seed_repeats_the_text(isotile, run, gpt2):
    flags = ["-n8", "--temperature", 1, "--ignore-eos"]
    done = isotile("run", gpt2, *flags, stdin="\ufeffThe harbour was")
    seed = int(done.stderr.split("seed ")[1].rstrip("]\n"))
    result = run(gpt2, "The harbour was", *flags, "--seed", seed)
    assert done.stdout == result["text"].removesuffix("\n") + "\n"
    assert (result["seed"], result["finish_reason"], len(result["token_ids"])) == (
        seed,
        "length",
        8,
    )


def test_sampling_flags_reach_the_sampler(run, gpt2):
    flags = ["--seed", 2**64 - 1, "--temperature=5", "--top-k=1", "--stop=never", "--stop", " 7"]
    result = run(gpt2, "1, 2, 3, 4,", "-n20", *flags)
    assert (result["text"], result["finish_reason"], result["seed"]) == (
        " 5, 6,",
        "stop",
        2**64 - 1,
    )


def test_a_raw_prompt_parses_control_tokens(run, smollm):
    assert run(smollm, "<|im_start|>user", "--raw", "-n1")["prompt_tokens"] == 2


def test_a_system_message_needs_a_template(isotile, run, gpt2, tmp_path):
    args = [gpt2, " two", "--system", "one", "-n1"]
    assert "no chat template" in isotile("run", *args, status=1).stderr
    (tmp_path / "t.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    assert run(*args, "--template", tmp_path / "t.jinja")["prompt_tokens"] == 2


def test_the_context_refuses_a_prompt_and_cuts_a_reply(isotile, gpt2):
    error = isotile("run", gpt2, " a" * 40, "--context", 32, status=1).stderr
    assert "40" in error and "32" in error and error.count("\n") == 1
    done = isotile("run", gpt2, " a" * 30, "--context", 32, "--ignore-eos")
    assert "context of 32 tokens is full" in done.stderr


@pytest.mark.parametrize(
    ("stdin", "words"), [(b"", "no prompt"), ("hi".encode("utf-16"), "UTF-16")]
)
def test_a_bad_prompt_is_refused_before_the_model_is_opened(isotile, stdin, words):
    assert words in isotile("run", "./m", stdin=stdin, status=1).stderr


@pytest.mark.parametrize("path", ["absent/rows.npy", "."])
def test_a_bad_logits_path_is_refused_before_the_model_is_opened(isotile, tmp_path, path):
    error = isotile("run", "./m", "hi", "--logits", tmp_path / path, status=1).stderr
    assert str(tmp_path / path) in error


@pytest.fixture
def start(build, gpt2, tmp_path):
    """Starts a long reply that saves its logits over an older file, which must survive."""
    rows = tmp_path / "rows.npy"
    rows.write_text("older")

    def start(stdout=subprocess.PIPE, **options):
        command = [build / "isotile", "run", gpt2, "Hello", "--ignore-eos", "--logits", rows]
        return subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, **options)

    yield start
    assert os.listdir(tmp_path) == ["rows.npy"] and rows.read_text() == "older"


def test_a_closed_pipe_ends_the_run_silently(start):
    with start() as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_a_full_disk_under_standard_output_is_an_error(start):
    with open("/dev/full", "wb") as full, start(full) as process:
        assert b"the disk is full" in process.stderr.read() and process.wait() == 1


def test_logits_that_cannot_be_written_are_an_error(start):
    process = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)))
    assert b"cannot write" in process.communicate()[1] and process.returncode == 1


def test_a_signal_leaves_no_logits_behind(start):
    with start() as process:
        process.stdout.read(1)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
