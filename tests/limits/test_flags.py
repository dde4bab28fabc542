"""The ranges of the command's flags."""

import socket

import pytest

from capped import names

TOKENS, DAY = 1 << 30, 86400

MOST = {
    "run": {
        "seed": 2**64 - 1,
        "top-k": 2**31 - 1,
        "top-p": 1,
        "min-p": 1,
        "presence-penalty": 2,
        "frequency-penalty": 2,
        "repetition-penalty": 100,
        "temperature": 10**6,
        "threads": 1024,
        "context": TOKENS,
        "prefill-chunk": TOKENS,
        "max-streams": 4096,
        "max-draft-tokens": 16,
        "draft-tokens": 16,
        "kv-store-timeout": 3600,
        "redundant-experts": 1 << 20,
        "rank-timeout": 10**6,
    },
    "bench": {
        "prefill": TOKENS,
        "decode": TOKENS,
        "depth": TOKENS,
        "streams": 4096,
        "repeat": 10**5,
    },
    "serve": {"port": 65535, "max-queue": TOKENS, "idle-timeout": DAY, "drain-timeout": DAY},
    "route": {"max-attempts": 100, "health-interval": 3600, "stall-timeout": DAY},
    "simulate": {"slots": 4, "groups": 65535},
}

# Values that a flag takes, and the model or the memory does not.
BEYOND_THE_MODEL = [
    (["run", "a", f"--context={TOKENS}"], "at most 1024"),
    (["bench", f"--prefill={TOKENS}"], "1024"),
    (["bench", f"--depth={TOKENS}", f"--decode={TOKENS}", "--streams=4096"], "1024"),
    (["run", "a", "--kv-memory=99999999999999999999G"], "--kv-memory"),
    (["run", "a" * 1023, "--raw"], "holds 1024"),
    (["run", "a" * 100_000], "holds 1024"),
]


@pytest.mark.parametrize(("command", "flag"), [(c, flag) for c in MOST for flag in MOST[c]])
def test_a_flag_past_its_range_is_refused_with_the_range(refusal, model, command, flag):
    most = MOST[command][flag]
    for value in (most + 1, 10**30):
        message = refusal(command, *[model] * (command != "route"), f"--{flag}={value}")
        assert f"--{flag}" in message and names(message, most), message


@pytest.mark.parametrize(("words", "cause"), BEYOND_THE_MODEL, ids=lambda x: f"{x!s:.40}")
def test_a_size_past_the_model_is_refused_before_it_is_allocated(refusal, model, words, cause):
    assert cause in refusal(words[0], model, *words[1:], "--threads=1")


@pytest.mark.parametrize("n", [1025, 100_000])
def test_a_router_takes_1024_servers(refusal, tmp_path, n):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        lines = (f"http://127.0.0.1:{ours.getsockname()[1]}/{i}\n" for i in range(n))
        (tmp_path / "replicas").write_text("".join(lines))
        assert names(refusal("route", "--replicas=replicas", "--port=0"), 1024)
