"""/v1/responses and /v1/messages, as their clients see them."""

import json

from serving import read_reply, request_bytes

RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
PORT = {
    "type": "object",
    "properties": {"port": {"enum": ["Brest", "Århus"]}},
    "required": ["port"],
}
TIDES = {"name": "tides", "description": "High water"}
CHAT_TOOL = {"type": "function", "function": {**TIDES, "parameters": PORT}}
RESPONSES_TOOL = {"type": "function", **TIDES, "parameters": PORT}
MESSAGES_TOOL = {**TIDES, "input_schema": PORT}
QUESTION = {"role": "user", "content": "Tides at Brest?"}


def read_named_events(reply):
    """The events of a stream, each as it comes."""
    for line in reply:
        if line.startswith((b":", b"\n")):
            continue
        data = reply.readline()
        assert data.startswith(b"data: ") and reply.readline() == b"\n", (line, data)
        event = json.loads(data[6:])
        assert line.decode() == f"event: {event['type']}\n"
        yield event


def events_of(server, path, body):
    with server.send(request_bytes(path, {**body, "stream": True})) as connection:
        reply = read_reply(connection)
        assert reply.status == 200, reply.read()
        return list(read_named_events(reply))


def anthropic_client(server, **keys):
    import anthropic

    direct = anthropic.DefaultHttpxClient(trust_env=False)  # not through a proxy
    keys = keys or {"api_key": "unused"}
    return anthropic.Anthropic(base_url=server.url, max_retries=0, http_client=direct, **keys)


def openai_round_trip(server, **extras):
    """A streamed call and the streamed answer to its result. Gives both responses."""
    client, history = server.client(), [QUESTION]
    request = {"model": "tiny", "tools": [RESPONSES_TOOL], "extra_body": {"seed": 1, **extras}}
    choice = {"type": "function", "name": "tides"}
    with client.responses.stream(input=history, tool_choice=choice, **request) as stream:
        deltas = [x.delta for x in stream if x.type == "response.function_call_arguments.delta"]
        first = stream.get_final_response()
    call = first.output[-1]
    assert (call.type, call.name, call.arguments) == ("function_call", "tides", "".join(deltas))
    assert json.loads(call.arguments)["port"] in PORT["properties"]["port"]["enum"]
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "14:05"}
    history += [*first.output, result]
    form = {"structured_outputs": {"regex": "At [0-9]{4}"}}
    request["extra_body"] |= form
    with client.responses.stream(input=history, tool_choice="none", **request) as stream:
        deltas = [x.delta for x in stream if x.type == "response.output_text.delta"]
        second = stream.get_final_response()
    assert second.output_text == "".join(deltas) and second.output_text.startswith("At ")
    return first, second


def anthropic_round_trip(server, **extras):
    """The same in Anthropic's terms."""
    client, history = anthropic_client(server), [QUESTION]
    request = {"model": "tiny", "max_tokens": 200, "tools": [MESSAGES_TOOL]}
    request["extra_body"] = {"seed": 1, **extras}
    choice = {"type": "tool", "name": "tides"}
    with client.messages.stream(messages=history, tool_choice=choice, **request) as stream:
        first = stream.get_final_message()
    call = first.content[-1]
    assert (first.stop_reason, call.type, call.name) == ("tool_use", "tool_use", "tides")
    assert call.input["port"] in PORT["properties"]["port"]["enum"]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "14:05"}
    history += [{"role": "assistant", "content": first.content}]
    history += [{"role": "user", "content": [result]}]
    request["extra_body"] |= {"structured_outputs": {"regex": "At [0-9]{4}"}}
    with client.messages.stream(
        messages=history, tool_choice={"type": "none"}, **request
    ) as stream:
        text = "".join(stream.text_stream)
        second = stream.get_final_message()
    assert second.content[-1].text == text and text.startswith("At ")
    assert second.stop_reason == "end_turn"
    return first, second
