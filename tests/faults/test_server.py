"""The server while its allocations fail. A request gets its usual reply, or a 503 that blames
memory. A stream that has begun ends with such an error."""

import contextlib
import itertools
import json
import re

import pytest

from extent import extent
from serving import Server
from starved_inputs import FUNCTION, HISTORY, PARAMETERS, QUESTION, SCHEMA, TEXT, TOOLS
from starving import Served, blames_memory, same_each_time, sweep

CHAT, COMPLETION = "/v1/chat/completions", "/v1/completions"
FLAGS = ["--threads=1", "--context=1024", "--prefill-chunk=64", "--max-streams=4", "--seed=7"]
FLAGS += ["--draft=ngram", "--draft-tokens=16", "--max-draft-tokens=16", "--kv-memory=4M"]

SAMPLING = {"max_tokens": 4, "stop": ["never", "nor this"], "logit_bias": {"97": 3}, "mirostat": 0}
SAMPLING |= {"seed": 2**64 - 1, "n": 2, "unheard_of": 1, "return_token_ids": True}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
LOGPROBS = {"logprobs": True, "top_logprobs": 2}
FORM = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
CALLING = {
    "max_tokens": 100,
    "tools": TOOLS,
    "tool_choice": {"type": "function", "function": {"name": "tide"}},
}

MESSAGES = {
    "max_tokens": 100,
    "system": [{"type": "text", "text": "Be brief."}],
    "stop_sequences": ["never"],
    "tools": [{"name": "tide", "description": "Tells the tide", "input_schema": PARAMETERS}],
    "tool_choice": {"type": "tool", "name": "tide"},
    "messages": [
        QUESTION,
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Ask.", "signature": ""},
                {"type": "tool_use", "id": "a", "name": "tide", "input": {"port": "Brest"}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "12"}]},
    ],
}

RESPONSE = {
    "max_output_tokens": 100,
    "instructions": "Be brief.",
    "metadata": {"a": "b"},
    "tools": [
        {"type": "function", **FUNCTION},
        {"type": "custom", "name": "patch", "description": "Edits"},
        {"type": "web_search"},
    ],
    "tool_choice": {"type": "function", "name": "tide"},
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "The tide?"}]},
        {
            "type": "reasoning",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "Ask"}],
        },
        {"type": "function_call", "call_id": "a", "name": "tide", "arguments": '{"port": "Br'},
        {"type": "function_call_output", "call_id": "a", "output": "12"},
    ],
}

# A path, a body and the usual status.
REQUESTS = {
    "chat": (CHAT, {"messages": [QUESTION], **SAMPLING, **LOGPROBS}, 200),
    "chat_stream": (CHAT, {"messages": [QUESTION], **SAMPLING, **LOGPROBS, **STREAM}, 200),
    "tools": (CHAT, {"messages": HISTORY, **CALLING}, 200),
    "tools_stream": (CHAT, {"messages": [QUESTION], **CALLING, **STREAM}, 200),
    "schema": (CHAT, {"messages": [QUESTION], "response_format": FORM, "max_tokens": 60}, 200),
    "echo": (COMPLETION, {"prompt": ["Ebb", [1, 2]], **SAMPLING, "echo": True, "logprobs": 1}, 200),
    "scores": (COMPLETION, {"prompt": "Ebb", "max_tokens": 1, "prompt_logprobs": 1}, 200),
    "text_stream": (COMPLETION, {"prompt": TEXT, **SAMPLING, **STREAM, "logprobs": 1}, 200),
    "embeddings": ("/v1/embeddings", {"input": [TEXT, "Ebb"], "pooling": "mean", "odd": 1}, 200),
    "messages": ("/v1/messages", MESSAGES, 200),
    "messages_stream": ("/v1/messages", MESSAGES | {"stream": True}, 200),
    "count_tokens": ("/v1/messages/count_tokens", {"messages": [QUESTION]}, 200),
    "responses": ("/v1/responses", RESPONSE, 200),
    "responses_stream": ("/v1/responses", RESPONSE | {"stream": True}, 200),
    "responses_text": (
        "/v1/responses",
        {"input": "Hi", "max_output_tokens": 4, "stream": True},
        200,
    ),
    "tokenize": ("/tokenize", {"messages": [QUESTION], "return_token_strs": True}, 200),
    "detokenize": ("/detokenize", {"tokens": [1, 2, 258]}, 200),
    "tokenizer_info": ("/tokenizer_info", None, 200),
    "models": ("/v1/models", None, 200),
    "one_model": ("/models/tiny/v1/models", None, 200),
    "bad_value": (CHAT, {"messages": [QUESTION], "temperature": "hot"}, 400),
    "bad_tool": (CHAT, {"messages": [QUESTION], "tools": [{"name": "f"}]}, 400),
}

# What differs between two replies to one request.
PASSING = re.compile(r'"(id|\w+_id|created\w*|completed_at|cache\w+_tokens|input_tokens)":[^,}]*')


@pytest.fixture(scope="module")
def served(build, models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    flags = *FLAGS, "--served-model-name=tiny", f"--kv-store={folder}/store"
    with contextlib.closing(Served(build, folder, models / "dense.gguf", *flags)) as running:
        yield running


def events_of(reply):
    """A reply that is not streamed is one event. Those of two choices come in any order."""
    return sorted(
        x for x in PASSING.sub("", reply.text).split("\n\n") if x not in ("", ": keep-alive")
    )


def outline(reply):
    headers = {
        key: value for key, value in reply.getheaders() if key not in ("Date", "Content-Length")
    }
    return reply.status, headers, events_of(reply)


def has_starved(reply, usual):
    """Checks that a reply which blames memory has said nothing else that the usual one does not."""
    assert reply, "the server hung up"
    blames = [event for event in events_of(reply) if blames_memory(event)]
    if blames and reply.status == 200:
        assert len(blames) == 1 and '"error"' in blames[0], blames
        assert set(events_of(reply)) - set(blames) <= set(events_of(usual)), reply.text
        json.loads(reply.text[reply.text.rindex("data: {") + 6 :].split("\n\n")[0])
    elif blames:
        assert reply.status == 503 and json.loads(reply.text)["error"]["message"], reply.text
    return bool(blames)


@pytest.mark.parametrize("name", extent(["chat", "chat_stream", "embeddings"], REQUESTS))
def test_a_request_fails_for_memory_and_then_gives_the_same_reply(served, name):
    path, body, status = REQUESTS[name]
    check, salts = same_each_time(), itertools.count()
    is_salted = name in ("chat", "text_stream")  # so that each trial fills the cache and the store

    def trial(failing):
        data = body and json.dumps(
            body | {"cache_salt": f"{next(salts):06}"} if is_salted else body
        )
        with failing:
            reply = served.ask(path, data)
        usual = served.ask(path, data)
        assert usual and usual.status == status, usual and usual.text
        check(outline(usual))
        if not has_starved(reply, usual):
            check(outline(reply))

    sweep(served, trial)


def test_a_routers_request_fails_for_memory_and_not_as_malformed(served):
    """A router tries another replica after a 503, but would hand a 400 to its client."""
    body = json.dumps({"prompt": "Ebb", "max_tokens": 1, "cache_salt": "a"})
    envelope = '[{"tokens": 0}]\n' + served.ask(COMPLETION, body, {"Isotile-Relay": "plan"}).text
    request = COMPLETION, envelope + body, {"Isotile-Relay": f"run {len(envelope)}"}

    def trial(failing):
        with failing:
            reply = served.ask(*request)
        usual = served.ask(*request)
        assert usual.status == 200, usual.text
        assert has_starved(reply, usual) or outline(reply) == outline(usual), reply.text

    sweep(served, trial)


@pytest.mark.parametrize("name", extent(["chat_stream"], ["chat_stream", "echo", "messages"]))
def test_the_router_fails_for_memory_or_relays_the_same_reply(build, models, tmp_path, name):
    path, body, _ = REQUESTS[name]
    check, data = same_each_time(), json.dumps(body)

    def trial(failing):
        with failing:
            reply = router.ask(path, data)
        usual = router.ask(path, data)
        assert usual and usual.status == 200, usual and usual.text
        check(outline(usual))
        if not has_starved(reply, usual):
            check(outline(reply))

    with Server(build, models / "dense.gguf", *FLAGS) as replica:
        flags = f"--replica={replica.url}", "--health-interval=3600"
        with contextlib.closing(Served(build, tmp_path, None, *flags)) as router:
            sweep(router, trial)


def test_a_connection_that_cannot_be_taken_is_closed(served):
    def trial(failing):
        served.connection.close()
        with failing:
            reply = served.ask("/v1/models", headers={"anthropic-version": "2023-06-01"})
        usual = served.ask("/v1/models", headers={"anthropic-version": "2023-06-01"})
        assert not reply or has_starved(reply, usual) or outline(reply) == outline(usual)

    sweep(served, trial)


@pytest.mark.long
def test_a_model_that_could_not_be_loaded_is_loaded_by_the_next_request(build, models, tmp_path):
    check, operands = same_each_time(), (f"{x}={models}/dense.gguf" for x in "ab")
    a, b = (json.dumps({"model": x, "prompt": "Ebb", "max_tokens": 1}) for x in "ab")

    def trial(failing):
        with failing:
            reply = served.ask(COMPLETION, a)
        usual = served.ask(COMPLETION, a)
        check(outline(usual))
        assert has_starved(reply, usual) or outline(reply) == outline(usual), reply.text
        assert served.ask(COMPLETION, b).status == 200

    with contextlib.closing(Served(build, tmp_path, *operands, *FLAGS, "--max-models=1")) as served:
        sweep(served, trial)
