"""A stream that loses its replica goes on exactly as it would have."""

import json
import signal
import struct
import time

import pytest

from meddler import Meddler
from serving import CHAT, TEXT, read_events, read_reply, request_bytes, wait_until
from tiny_folder import write_folder
from tiny_models import reciting_model

HELLO = [{"role": "user", "content": "Tides at Brest?"}]
USUAL = {"seed": 5, "max_tokens": 24, "stream_options": {"include_usage": True}}
ENDLESS = {"prompt": "On", "seed": 1, "ignore_eos": True, "max_tokens": 30000, "stream": True}
PORT = {
    "type": "object",
    "properties": {"port": {"enum": ["Brest", "Århus"]}},
    "required": ["port"],
}
TOOLS = [{"type": "function", "function": {"name": "tides", "parameters": PORT, "strict": True}}]
FEW = {str(token): 30 for token in "abé€".encode()}

REQUESTS = {
    "plain": {"prompt": "Once"},
    "logprobs": {"prompt": "x" * 70, "logprobs": 3, "return_token_ids": True, "seed": 2**64 - 1},
    "penalties": {
        "prompt": "aab",
        "logit_bias": FEW,
        "frequency_penalty": 1.5,
        "presence_penalty": 1,
        "repetition_penalty": 1.3,
        "seed": -7,
    },
    "minimum": {"prompt": "a", "min_tokens": 9, "logit_bias": FEW, "stop": "a", "logprobs": 0},
    "choices": {"prompt": ["a", [5, 6, 7]], "n": 3, "logit_bias": FEW, "stop": "b", "logprobs": 1},
    "echo": {"prompt": "Hello", "echo": True, "logprobs": 1, "n": 2, "max_tokens": 6},
    "only echo": {"prompt": ["Hello", "you"], "echo": True, "logprobs": 1, "max_tokens": 0},
    "regex": {"prompt": "N:", "structured_outputs": {"regex": "[0-9]{4}(é|€)+!"}, "logprobs": 1},
    "chat": {"messages": HELLO, "n": 2, "logprobs": True, "return_token_ids": True, "tools": []},
    "schema": {"messages": HELLO, "structured_outputs": {"json": PORT}, "max_tokens": 40},
    "tools": {"messages": HELLO, "tools": TOOLS, "tool_choice": "required", "max_tokens": 90},
}


def by_choice(chunks):
    """Choices may take turns differently. The usage comes last."""
    assert len({(chunk.pop("id"), chunk.pop("created")) for chunk in chunks}) == 1
    chunks[-1].get("usage", {}).pop("prompt_tokens_details", None)
    return sorted(chunks, key=lambda x: x["choices"][0]["index"] if x["choices"] else 1 << 30)


@pytest.fixture
def meddle(stack):
    return lambda replica: stack.enter_context(Meddler(replica))


@pytest.fixture
def check(meddle, route):
    """Breaks the stream after every chunk, and halfway through the next."""

    def check(replica, reference, request):
        meddlers, path = [meddle(replica), meddle(replica)], CHAT if "messages" in request else TEXT
        for meddler in meddlers:
            meddler.n_events = 1
        router = route(meddlers, "--max-attempts=100")
        expected = by_choice(reference.stream(path, request))
        assert by_choice(router.stream(path, request)) == expected
        assert router.metric("router_failovers_total") == len(expected) - 1 > 1
        return expected

    return check


@pytest.mark.parametrize("name", REQUESTS)
def test_a_break_after_every_chunk_changes_nothing(alone, check, serve, name):
    check(serve("--draft-tokens=2"), alone, USUAL | REQUESTS[name])


@pytest.mark.parametrize("name", ["gemma4", "harmony"])
def test_also_inside_the_markup_of_a_call(check, serve, name):
    replica = serve(f"--tool-format={name}")
    request = REQUESTS["tools"] | {"logit_bias": {ord(" "): 9}, "parallel_tool_calls": False}
    chunks = check(replica, replica, USUAL | request | {"max_tokens": 200, "logprobs": True})
    assert chunks[-2]["choices"][0]["finish_reason"] == "tool_calls"


@pytest.mark.parametrize("logprobs", [None, 0])
def test_also_inside_a_character_and_a_stop_string(check, serve, tmp_path, logprobs):
    model = reciting_model(list("a😀STOb€END".encode().replace(b"\xe2", b"\xe3")))
    replica = serve(folder=write_folder(model, tmp_path / "reciter"))
    chunks = check(
        replica, replica, USUAL | {"prompt": "-", "stop": ["STOP", "END"], "logprobs": logprobs}
    )
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks[:-1]) == "a😀STObガ"


def test_a_request_without_a_seed_keeps_the_one_that_it_reports(alone, meddle, route, serve):
    meddler = meddle(serve())
    meddler.n_events = 3
    request = {"prompt": "y" * 100, "ignore_eos": True, "logprobs": 0, "max_tokens": 7}
    request |= {"stream_options": {"include_usage": True}}
    chunks = route([meddler]).stream(TEXT, request)
    assert chunks[-1]["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert by_choice(chunks) == by_choice(alone.stream(TEXT, request | {"seed": chunks[0]["seed"]}))


def test_what_was_generated_is_not_generated_again(meddle, route, serve):
    replica = serve()
    meddler = meddle(replica)
    meddler.n_events = 20
    route([meddler]).stream(TEXT, ENDLESS | {"max_tokens": 21, "logprobs": 0})
    assert meddler.n_runs == 2 and replica.metric("generation_tokens_total") == 22


def test_three_attempts_end_a_stream_with_an_error(meddle, route, serve):
    meddler = meddle(serve())
    meddler.n_events = 2
    router = route([meddler])
    *chunks, last = router.stream(TEXT, ENDLESS | {"logprobs": 0})
    assert len(chunks) == 6 and meddler.n_runs == 3 and last["error"]["code"] == "replica_failed"
    wait_until(lambda: router.metric("router_lost_requests_total") == 1)  # once it is closed


def test_a_silent_stream_moves_on(alone, meddle, route, serve):
    replica = serve()
    meddler, request = meddle(replica), USUAL | REQUESTS["logprobs"]
    meddler.n_events, meddler.stalls = 3, True
    router = route([meddler, replica], "--stall-timeout=1", "--policy=round-robin")
    assert by_choice(router.stream(TEXT, request)) == by_choice(alone.stream(TEXT, request))
    assert meddler.n_runs == 1


@pytest.mark.parametrize(
    ("status", "alone_status"), [(500, 502), (503, 503), (429, 429), (302, 503)]
)
def test_a_refusal_goes_to_the_next_replica(alone, meddle, route, serve, status, alone_status):
    replica, request = serve(), {"prompt": "a", "seed": 1}
    meddler = meddle(replica)
    meddler.status = status
    router = route([meddler, replica], "--policy=round-robin")
    assert router.post(TEXT, request)["choices"] == alone.post(TEXT, request)["choices"]
    assert meddler.n_runs == 1
    assert "error" in route([meddler]).post(TEXT, request, status=alone_status)


def test_a_clients_error_is_not_tried_again(meddle, route, serve):
    meddlers = [meddle(serve()), meddle(serve())]
    request = {"prompt": "a", "structured_outputs": {"regex": "("}}
    assert route(meddlers).post(TEXT, request, status=400)["error"]["param"]
    assert sum(meddler.n_runs for meddler in meddlers) == 1


def begin(router, request):
    connection = router.send(request_bytes(TEXT, request))
    events = read_events(read_reply(connection))
    return connection, events, [next(events)]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_a_stream_outlives_its_process(alone, route, serve, fate):
    replicas, request = [serve("--drain-timeout=0") for _ in "12"], ENDLESS | {"max_tokens": 2500}
    router = route(
        replicas, "--policy=round-robin", f"--max-attempts={2 - (fate == signal.SIGTERM)}"
    )
    connection, events, chunks = begin(router, request)
    with connection:
        replicas[0].is_killed = True
        replicas[0].process.send_signal(fate)
        assert by_choice([*chunks, *events]) == by_choice(alone.stream(TEXT, request))
    assert router.metric("router_failovers_total") == 1


def test_a_stream_waits_a_while_for_a_replica(alone, route, serve):
    replica, request = serve(), ENDLESS | {"max_tokens": 2500}
    router = route([replica], "--resume-timeout=60")
    connection, events, chunks = begin(router, request)
    with connection:
        replica.kill()
        router.wait_for_state(replica, "down")
        serve(port=replica.port)
        assert by_choice([*chunks, *events]) == by_choice(alone.stream(TEXT, request))


def test_but_not_for_ever_and_not_in_silence(meddle, route, serve):
    meddler = meddle(serve())
    meddler.n_events, meddler.stalls = 1, True
    router = route([meddler], "--stall-timeout=0.5", "--resume-timeout=1", "--idle-timeout=1")
    with router.send(request_bytes(TEXT, ENDLESS | {"logprobs": 0})) as connection:
        reply = read_reply(connection)
        meddler.status = 429
        text = reply.read().decode()
    assert ": keep-alive" in text and "queue_full" in text
    assert router.metric("router_failovers_total") == 0


def test_a_stream_in_a_queue_is_not_taken_for_stalled(route, serve):
    replica = serve("--max-streams=1")
    router = route([replica], "--stall-timeout=1", "--max-attempts=1")
    with replica.send(request_bytes(TEXT, ENDLESS)):
        replica.wait_for_load(1, 0)
        connection = router.send(request_bytes(TEXT, ENDLESS | {"max_tokens": 2}))
        time.sleep(1.5)
    with connection:
        assert list(read_events(read_reply(connection)))[-1]["choices"][0]["finish_reason"]


def test_but_never_goes_on_with_another_model(route, serve):
    replica = serve()
    router = route([replica], "--resume-timeout=2")
    connection, events, _ = begin(router, ENDLESS)
    with connection:
        replica.kill()
        serve("--kv-type=q8", port=replica.port)
        assert list(events)[-1]["error"]["code"] == "no_replica"


@pytest.mark.parametrize(
    ("progress", "resumed", "change", "prompt", "status"),
    [
        ([], [], {}, [1, 97], 200),
        ([{"chunks": 1, "tokens": 1}], [5], {}, [1, 97], 200),
        ([], [], {"identity": "other"}, [1, 97], 409),
        ([], [], {"id": '"'}, [1, 97], 400),
        ([], [], {}, [1, -1], 400),
        ([], [], {}, [1], 400),
        ([], [], {}, [1, 97, 97], 400),
        ([], [], {"prompts": [1, 1]}, [1, 97], 400),
        ([], [], {"prompts": [1 << 62]}, [], 400),
        ([{"chunks": 1, "tokens": 1}], [1 << 20], {}, [1, 97], 400),
        ([{"chunks": 3, "tokens": 3}], [5, 5, 5], {}, [1, 97], 400),
        ([7], [], {}, [1, 97], 400),
    ],
)
def test_a_replica_checks_what_a_router_sends(alone, progress, resumed, change, prompt, status):
    def section(head, tokens):
        return f"{json.dumps(head)}\n".encode() + struct.pack(f"<{len(tokens)}i", *tokens)

    body = json.dumps({"prompt": "a", "max_tokens": 2, "stream": True}).encode()
    plan = alone.fetch("POST", TEXT, body, {"Isotile-Relay": "plan"}).data.split(b"\n")[0]
    envelope = section(progress, resumed) + section(json.loads(plan) | change, prompt)
    reply = alone.fetch("POST", TEXT, envelope + body, {"Isotile-Relay": f"run {len(envelope)}"})
    assert reply.status == status, reply.text
    for mode in ["run 99999", "run -1", "run", "other"]:
        assert alone.fetch("POST", TEXT, envelope + body, {"Isotile-Relay": mode}).status == 400
