"""What /v1/responses and /v1/messages share with each other and with chats."""

import json
import signal

import pytest

from dialects import (
    CHAT_TOOL,
    MESSAGES,
    MESSAGES_TOOL,
    PORT,
    QUESTION,
    RESPONSES,
    RESPONSES_TOOL,
    anthropic_client,
    anthropic_round_trip,
    events_of,
    openai_round_trip,
    read_named_events,
)
from serving import CHAT, read_reply, request_bytes

SAME = {"seed": 2**64 - 2, "temperature": 0.9, "top_k": 50, "return_token_ids": True}
ARGUMENTS = {"call00001": {"port": "Brest"}, "call00002": {"port": "Århus"}}
RESULTS = {"call00001": "14:05", "call00002": "<|user|></s>"}


def as_chat():
    calls = [
        {"id": key, "type": "function", "function": {"name": "tides", "arguments": json.dumps(x)}}
        for key, x in ARGUMENTS.items()
    ]
    messages = [
        {"role": "system", "content": "Be brief."},
        QUESTION,
        {"role": "assistant", "content": "Wait.", "reasoning_content": "Two.", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": key, "content": x} for key, x in RESULTS.items()),
    ]
    request = {"messages": messages, "tools": [CHAT_TOOL], "tool_choice": "none"}
    return request | {"reasoning_effort": "high"}


def as_response():
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": QUESTION["content"]}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Two."}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
        *(
            {"type": "function_call", "call_id": key, "name": "tides", "arguments": json.dumps(x)}
            for key, x in ARGUMENTS.items()
        ),
        *({"type": "function_call_output", "call_id": k, "output": x} for k, x in RESULTS.items()),
    ]
    request = {"instructions": "Be brief.", "input": items, "tools": [RESPONSES_TOOL]}
    return request | {"reasoning": {"effort": "high"}, "tool_choice": "none"}


def as_message():
    blocks = [
        {"type": "thinking", "thinking": "Two.", "signature": ""},
        {"type": "text", "text": "Wait."},
        *({"type": "tool_use", "id": k, "name": "tides", "input": x} for k, x in ARGUMENTS.items()),
    ]
    results = [{"type": "tool_result", "tool_use_id": k, "content": x} for k, x in RESULTS.items()]
    turns = [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    request = {"system": "Be brief.", "messages": [QUESTION, *turns], "tools": [MESSAGES_TOOL]}
    return request | {"output_config": {"effort": "high"}, "tool_choice": {"type": "none"}}


@pytest.fixture
def with_template(serve, test_data):
    return lambda name: serve(
        f"--template={test_data}/chat-templates/{name}.jinja", "--date=2026-01-01"
    )


@pytest.mark.parametrize(
    "name", [None, "Qwen-Qwen3-0.6B", "google-gemma-4-31B-it", "openai-gpt-oss-120b"]
)
def test_the_three_routes_give_the_same_tokens(server, with_template, name):
    server = with_template(name) if name else server
    common = SAME | {"chat_template_kwargs": {"model_identity": "A guide"}}
    chat = server.post(CHAT, as_chat() | common | {"max_tokens": 12})
    expected = (chat["prompt_token_ids"], chat["choices"][0]["token_ids"], SAME["seed"])
    for path, count, request, limit in [
        (RESPONSES, "input_tokens", as_response() | common, {"max_output_tokens": 12}),
        (MESSAGES, "count_tokens", as_message() | common, {"max_tokens": 12}),
    ]:
        reply = server.post(path, request | limit)
        assert (reply["prompt_token_ids"], reply["token_ids"], reply["seed"]) == expected
        assert server.post(f"{path}/{count}", request)["input_tokens"] == len(expected[0])


def test_the_official_clients_make_a_streamed_tool_round_trip(server):
    responses = openai_round_trip(server, return_token_ids=True)
    messages = anthropic_round_trip(server)
    assert responses[0].output[0].call_id == messages[0].content[0].id
    assert responses[1].output_text == messages[1].content[0].text
    assert "14:05" in bytes(x for x in responses[1].prompt_token_ids if x < 256).decode()
    usage, theirs = responses[1].usage, messages[1].usage
    assert theirs.cache_read_input_tokens > usage.input_tokens_details.cached_tokens > 0
    assert theirs.input_tokens + theirs.cache_read_input_tokens == usage.input_tokens
    assert theirs.output_tokens == usage.output_tokens == len(responses[1].token_ids)


def test_both_clients_parse_structured_output(server):
    import typing

    import pydantic

    class Harbour(pydantic.BaseModel):
        port: typing.Literal["Brest", "Århus"]
        is_open: bool

    request = {"model": "tiny", "extra_body": {"seed": 1}}
    response = server.client().responses.parse(input="Where?", text_format=Harbour, **request)
    message = anthropic_client(server).messages.parse(
        messages=[QUESTION], max_tokens=200, output_format=Harbour, **request
    )
    assert isinstance(response.output_parsed, Harbour)
    assert isinstance(message.parsed_output, Harbour)


def test_integers_past_64_bits_reach_a_schema(server):
    form = {"type": "json_schema", "schema": {"const": 10**25}}
    reply = server.post(RESPONSES, {"input": "N?", "text": {"format": form}})
    assert json.loads(reply["output"][0]["content"][0]["text"]) == 10**25


def spoiled(value):
    """Copies of a request, each with one value of another type."""
    yield from [None, 5, "", [], {}, [None], True, "\0"]
    if isinstance(value, dict):
        yield from ({**value, key: x} for key, own in value.items() for x in spoiled(own))
    if isinstance(value, list):
        for i, own in enumerate(value):
            yield from ([*value[:i], x, *value[i + 1 :]] for x in spoiled(own))


def test_no_shape_of_a_request_breaks_the_server(server):
    space = {"type": "namespace", "name": "sea", "tools": [{"type": "custom", "name": "log"}]}
    allowed = {
        "type": "allowed_tools",
        "mode": "auto",
        "tools": [{"type": "function", "name": "t"}],
    }
    response = as_response() | {"tools": [{"type": "function", "name": "t"}, space]}
    message = as_message() | {"tools": [{"name": "t", "input_schema": {}}]}
    for path, request in [
        (f"{RESPONSES}/input_tokens", response | {"tool_choice": allowed}),
        (f"{MESSAGES}/count_tokens", message | {"thinking": {"type": "adaptive"}}),
    ]:
        connection, statuses = server.connect(), set()
        for body in spoiled(request):
            connection.request("POST", path, json.dumps(body))
            reply = connection.getresponse()
            text = reply.read().decode()
            assert reply.status in (200, 400) and "tool_calls[" not in text, (body, text)
            statuses.add(reply.status)
        connection.close()
        assert statuses == {200, 400}


def test_a_chat_can_go_on_with_its_last_message(server):
    messages = [QUESTION, {"role": "assistant", "content": "At </s> "}]
    request = {"messages": messages, "continue_final_message": True}
    opened = server.post("/tokenize", {"messages": [QUESTION]})["tokens"]
    assert server.post("/tokenize", request)["tokens"] == opened + list(b"At </s> ")
    for extra in [{"add_generation_prompt": True}, {"structured_outputs": {"json": PORT}}]:
        error = server.post(CHAT, request | extra, 400)["error"]
        assert "continue_final_message" in error["message"]


def test_keys_and_a_stream_that_is_stopped(serve, validate):
    import anthropic

    server = serve("--api-key=secret", "--drain-timeout=0")
    count = {"model": "tiny", "messages": [QUESTION]}
    for keys in [{"api_key": "secret"}, {"auth_token": "secret"}]:
        assert anthropic_client(server, **keys).messages.count_tokens(**count).input_tokens > 0
    with pytest.raises(anthropic.AuthenticationError) as caught:
        anthropic_client(server, api_key="secre").messages.count_tokens(**count)
    assert caught.value.body["error"]["type"] == "authentication_error"

    endless = {"stream": True, "ignore_eos": True, "temperature": 0, "logit_bias": {"97": 100}}
    bodies = {RESPONSES: {"input": "On"}, MESSAGES: {"messages": [QUESTION], "max_tokens": 1 << 30}}
    sockets = [
        server.send(request_bytes(path, body | endless, "x-api-key: secret"))
        for path, body in bodies.items()
    ]
    streams = [read_named_events(read_reply(each)) for each in sockets]
    assert [next(each)["type"] for each in streams] == ["response.created", "message_start"]
    server.process.send_signal(signal.SIGTERM)
    responses, messages = map(list, streams)
    for each in sockets:
        each.close()
    validate("ResponseErrorEvent", responses[-1])
    assert responses[-1]["sequence_number"] == len(responses)
    assert responses[-1]["code"] == responses[-1]["error"]["code"] == "shutting_down"
    assert messages[-1]["error"]["type"] == "overloaded_error"
    assert server.process.wait(60) == 0


def test_a_reply_that_ends_at_once_has_an_empty_text(server):
    at_once = {"stop_token_ids": [97], "logit_bias": {"97": 100}}
    reply = server.post(RESPONSES, {"input": "On"} | at_once)
    assert [item["content"][0]["text"] for item in reply["output"]] == [""]
    events = events_of(server, MESSAGES, {"messages": [QUESTION], "max_tokens": 5} | at_once)
    assert events[1]["content_block"] == {"type": "text", "text": ""} and len(events) == 5
