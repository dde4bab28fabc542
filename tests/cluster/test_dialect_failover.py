"""/v1/responses and /v1/messages through a router."""

import itertools
import json
import re

import pytest

from dialects import (
    MESSAGES,
    MESSAGES_TOOL,
    QUESTION,
    RESPONSES,
    RESPONSES_TOOL,
    anthropic_client,
    anthropic_round_trip,
    events_of,
    openai_round_trip,
)
from meddler import Meddler

FEW = {"seed": 5, "logit_bias": {str(token): 30 for token in "abcé".encode()}}
ASKED = {RESPONSES: {"input": [QUESTION]}, MESSAGES: {"messages": [QUESTION], "max_tokens": 90}}
REQUESTS = [
    (RESPONSES, FEW | {"max_output_tokens": 9, "top_logprobs": 1, "return_token_ids": True}),
    (
        RESPONSES,
        {"seed": 5, "tools": [RESPONSES_TOOL], "tool_choice": "required", "max_output_tokens": 70},
    ),
    (MESSAGES, FEW | {"stop_sequences": ["ab", "ca"], "min_tokens": 6}),
    (MESSAGES, {"seed": 5, "tools": [MESSAGES_TOOL], "tool_choice": {"type": "any"}}),
]


def without_identity(events):
    """A stream has one id, which its items' ids begin with, and one time."""
    text, pattern = json.dumps(events), r'(?<=_)[0-9a-f]{24}|(?<="created_at": )\d+'
    assert len(set(re.findall(pattern, text))) <= 2
    return json.loads(re.sub(pattern, "0", text))


@pytest.fixture
def meddler(alone, stack):
    return stack.enter_context(Meddler(alone))


def test_a_break_after_every_event_changes_nothing(alone, meddler, route):
    router, n_failovers = route([meddler], "--max-attempts=100"), 0
    meddler.n_events = 1
    for path, members in REQUESTS:
        request = ASKED[path] | members
        expected = without_identity(events_of(alone, path, request))
        assert without_identity(events_of(router, path, request)) == expected
        n_failovers += len(expected) - 1
        assert router.metric("router_failovers_total") == n_failovers

    meddler.n_events = 7
    assert openai_round_trip(router)[1].output_text == openai_round_trip(alone)[1].output_text
    assert anthropic_round_trip(router)[1].content == anthropic_round_trip(alone)[1].content


def test_a_replica_is_killed_under_each_client(alone, route, serve):
    replicas = [serve("--draft=none") for _ in range(3)]
    router = route(replicas)
    endless = {"model": "tiny", "extra_body": FEW}

    def read_and_kill(pieces):
        """The first pieces come from a replica that has far more to write."""
        taken = list(itertools.islice(pieces, 3))
        n_failovers = router.metric("router_failovers_total")
        [busy] = [x for x in replicas if not x.is_killed and x.metric("num_requests_running")]
        busy.kill()
        while router.metric("router_failovers_total") == n_failovers:
            taken += itertools.islice(pieces, 50)
        taken += itertools.islice(pieces, 1000)
        return "".join(taken), len(taken)

    with router.client().responses.stream(input=[QUESTION], **endless) as stream:
        first = read_and_kill(x.delta for x in stream if x.type == "response.output_text.delta")
    for replica in replicas:
        if not replica.is_killed:
            replica.wait_for_load(0, 0)
    messages = anthropic_client(router).messages
    with messages.stream(messages=[QUESTION], max_tokens=1 << 20, **endless) as stream:
        second = read_and_kill(stream.text_stream)
    n_tokens = 2 * max(first[1], second[1])
    whole = alone.post(MESSAGES, ASKED[MESSAGES] | FEW | {"max_tokens": n_tokens})["content"][0]
    assert whole["text"].startswith(first[0]) and whole["text"].startswith(second[0])


def test_errors_and_errands_are_in_each_dialect(alone, meddler, route):
    router = route([meddler])
    client = anthropic_client(router)
    assert [model.display_name for model in client.models.list()] == ["tiny"]
    n_tokens = client.messages.count_tokens(model="tiny", messages=[QUESTION]).input_tokens
    assert router.client().responses.input_tokens.count(input=[QUESTION]).input_tokens == n_tokens
    for path, request in ASKED.items():
        bad = request | {"temperature": 9}
        assert router.post(path, bad, 400) == alone.post(path, bad, 400)
    request = ASKED[MESSAGES] | FEW
    assert router.post(MESSAGES, request)["content"] == alone.post(MESSAGES, request)["content"]

    meddler.n_events = 2
    *before, error = events_of(router, RESPONSES, ASKED[RESPONSES] | FEW)
    assert (error["code"], error["sequence_number"]) == ("replica_failed", len(before))
    assert events_of(router, MESSAGES, request)[-1]["error"]["type"] == "api_error"
    meddler.status = 429
    assert router.post(MESSAGES, request, 429)["error"]["type"] == "rate_limit_error"
