"""Drafts through the server."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from serving import CHAT, TEXT, Server, join_choices
from varied_schemas import BOOLEAN, record

FLAGS = ["--threads=1", "--tool-format=hermes"]
TIDE = record({"harbour": {"enum": ["Brest", "Vigo"]}, "is_rising": BOOLEAN})
HELLO = {"messages": [{"role": "user", "content": "Tides?"}], "logprobs": True, "top_logprobs": 2}
FEW_TOKENS = {"logit_bias": {ord("a"): 100, ord("b"): 100}, "temperature": 2}
FORM = {"type": "json_schema", "json_schema": {"name": "tide", "schema": TIDE}}
TOOL = {"type": "function", "function": {"name": "report_tide", "parameters": TIDE}}
REQUESTS = [
    (TEXT, {"prompt": "The harbour was", "temperature": 0, "logprobs": 3, "echo": True}),
    (TEXT, {"prompt": "abab", **FEW_TOKENS, "stop": ["abba", "baab"], "n": 4, "logprobs": 1}),
    (CHAT, {**HELLO, "temperature": 1, "n": 3, "presence_penalty": 0.5}),
    (CHAT, {**HELLO, "response_format": FORM, "max_tokens": 200}),
    (CHAT, {**HELLO, "tools": [TOOL], "tool_choice": TOOL, "max_tokens": 200}),
]
COUNTERS = {
    "steps": "vllm:spec_decode_num_drafts_total",
    "drafted": "isotile_drafted_tokens_total",
    "verified": "vllm:spec_decode_num_draft_tokens_total",
    "accepted": "vllm:spec_decode_num_accepted_tokens_total",
}


def ask_all(server):
    """Whole and streamed, and all at once."""

    def ask(request):
        path, body = request[0], {"seed": 5, "max_tokens": 40, **request[1]}
        return server.post(path, body)["choices"], join_choices(server.stream(path, body))

    with ThreadPoolExecutor(len(REQUESTS)) as pool:
        return list(pool.map(ask, REQUESTS))


def read_counters(server):
    page = server.fetch("GET", "/metrics").text
    return {
        key: float(re.search(rf"^{name}{{.*}} (\S+)$", page, re.MULTILINE)[1])
        for key, name in COUNTERS.items()
    }


@pytest.fixture(scope="module")
def plain(build, target):
    with Server(build, target, *FLAGS, "--draft=none") as server:
        replies = ask_all(server)
        assert set(read_counters(server).values()) == {0}
    assert "stop" in {choice["finish_reason"] for choice in replies[1][0]}
    assert replies[-1][0][0]["message"]["tool_calls"]
    return replies


@pytest.mark.parametrize("count", ["--draft-tokens=4", "--max-draft-tokens=4"])
@pytest.mark.parametrize("kind", ["ngram", "smaller", "itself", "deepspec", "speculators"])
def test_replies_are_those_of_plain_decoding(plain, build, target, drafter, kind, count):
    with Server(build, target, *FLAGS, "--draft", drafter(kind), count) as server:
        assert ask_all(server) == plain
        counters = read_counters(server)
    assert counters["accepted"] <= counters["verified"] <= counters["drafted"]
    assert counters["accepted"] > 0 or count.startswith("--max")


def test_the_counters_are_the_commands_figures(build, isotile, target, drafter):
    flags = ["-t1", "--draft", drafter("smaller"), "--draft-tokens=3", "--seed=2", "-n40"]
    done = isotile("run", target, "Hi", "--raw", "--json", *flags)
    with Server(build, target, *flags) as server:
        server.post(TEXT, {"prompt": "Hi", "max_tokens": 40})
        assert read_counters(server) == json.loads(done.stdout)["speculation"]
