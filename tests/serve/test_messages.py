"""Anthropic's /v1/messages."""

import json

import pytest

from dialects import MESSAGES, MESSAGES_TOOL, QUESTION, anthropic_client, events_of
from tiny_tokenizer import EOS

HELLO = {"model": "tiny", "messages": [QUESTION], "max_tokens": 8, "seed": 1}
THOUGHTS = (
    "{% for m in messages %}{{ m.role }}({{ m.reasoning_content }}){{ m.content }};{% endfor %}"
)
SWITCHES = "{{ enable_thinking }} {{ reasoning_effort }} "
SCRIPT = ["<think>", "Look ", "it up.", "</think>", "One ", "moment.", "<tool_call>"]
SCRIPT += ['{"name": "tides", "arguments": {"port": ', '"Brest"}}</tool_call>', EOS]
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
USE = {"type": "tool_use", "id": "c", "name": "tides", "input": {}}


def text(words, **members):
    return {"type": "text", "text": words, **members}


def result(content, **members):
    block = {"type": "tool_result", "tool_use_id": "c", "content": content, **members}
    turns = [{"role": "assistant", "content": [USE]}, {"role": "user", "content": [block]}]
    return {"messages": [QUESTION, *turns]}


def tokens_of(server, request):
    return server.post(MESSAGES, HELLO | request | {"return_token_ids": True})["prompt_token_ids"]


def prompt_of(server, request):
    return server.post("/detokenize", {"tokens": tokens_of(server, request)})["prompt"]


def message_of(server, **request):
    """A message, which must be the same streamed or not, and have the client's own types."""
    import anthropic

    request = {"model": "tiny", "messages": [QUESTION], "max_tokens": 50} | request
    whole = anthropic.types.Message.model_validate(server.post(MESSAGES, request))
    with anthropic_client(server).messages.stream(**request) as stream:
        final = stream.get_final_message()
    for key in ["content", "stop_reason", "stop_sequence"]:
        ours, theirs = (each.model_dump(exclude_none=True).get(key) for each in (whole, final))
        assert ours == theirs
    assert whole.usage.output_tokens == final.usage.output_tokens
    return whole


def test_thoughts_text_and_calls_are_blocks_that_can_be_sent_back(recite):
    import anthropic
    import pydantic

    server = recite(SCRIPT, template=SWITCHES + THOUGHTS, flags=["--tool-format=hermes"])
    tools = {"tools": [MESSAGES_TOOL]}
    for display, shown in [("summarized", "Look it up."), ("omitted", "")]:
        message = message_of(server, thinking={"type": "adaptive", "display": display}, **tools)
        thought, answer, call = message.content
        assert (thought.thinking, answer.text) == (shown, "One moment.")
        assert (call.name, call.input) == ("tides", {"port": "Brest"})
        assert (message.stop_reason, message.usage.output_tokens) == ("tool_use", len(SCRIPT))
        turn = {"role": "assistant", "content": message.model_dump()["content"]}
        prompt = prompt_of(server, {"messages": [QUESTION, turn, QUESTION]})
        assert "assistant(Look it up.)One moment.;" in prompt

    events = events_of(server, MESSAGES, HELLO | tools | {"max_tokens": 50})
    pydantic.TypeAdapter(list[anthropic.types.RawMessageStreamEvent]).validate_python(events)
    steps = "".join(event["type"].split("_")[-1][2] for event in events)  # stArt, deLta, stOp
    assert steps == "a" + "alllo" + "allo" + "allo" + "lo"

    cut = message_of(server, max_tokens=8, **tools)
    assert (cut.stop_reason, cut.content[-1].input) == ("max_tokens", {})
    stopped = message_of(server, stop_sequences=["x", "e mom", "mom"], **tools)
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "e mom")
    assert stopped.content[-1].text == "On"

    for members, start in [
        ({}, "  user"),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}}, "False"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "True low"),
        ({"thinking": {"type": "enabled", "budget_tokens": 31999}}, "True high"),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}, "True low"),
    ]:
        assert prompt_of(server, members).startswith(start)


def test_a_limit_beyond_the_context_is_no_error(server):
    request = {"messages": [{"role": "user", "content": "x" * 1010}], "ignore_eos": True}
    reply = server.post(MESSAGES, HELLO | request | {"max_tokens": 64000})
    assert reply["stop_reason"] == "model_context_window_exceeded"


def test_a_last_turn_of_the_assistant_is_continued(server):
    for start in ["It is ", ""]:
        turn = {"role": "assistant", "content": [text(start)]}
        tokens = tokens_of(server, {"messages": [QUESTION, turn]})
        assert tokens == tokens_of(server, {}) + list(start.encode())


def test_also_in_a_format_whose_messages_have_headers(recite, test_data):
    template = (test_data / "chat-templates/openai-gpt-oss-120b.jinja").read_text()
    marks = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"]
    server = recite(["14:", "05", EOS, *marks], controls=marks, template=template)
    turns = [QUESTION, {"role": "assistant", "content": "It is high water at " * 5}]
    message = message_of(server, messages=turns, tools=[MESSAGES_TOOL])
    assert [block.text for block in message.content] == ["14:05"]


def test_what_changes_no_output_is_accepted(server):
    cached = {"cache_control": {"type": "ephemeral"}}
    request = HELLO | {
        "system": [text("x-anthropic-billing-header: cch=1;"), text("Be", **cached), text("brief")],
        "messages": [{"role": "user", "content": [text(word, **cached)]} for word in "ab"],
        "tools": [MESSAGES_TOOL | cached | {"type": "custom", "eager_input_streaming": True}],
        "metadata": {"user_id": "u"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "service_tier": "auto",
        "mcp_servers": [],
        "return_token_ids": True,
    }
    reply = server.fetch("POST", f"{MESSAGES}?beta=true", json.dumps(request | cached))
    assert "Isotile-Ignored-Parameters" not in reply.headers
    plain = {"messages": [{"role": "user", "content": "a\nb"}], "tools": [MESSAGES_TOOL]}
    expected = tokens_of(server, plain | {"system": "Be\nbrief"})
    assert json.loads(reply.text)["prompt_token_ids"] == expected


def test_the_model_learns_that_a_tool_has_failed(server):
    failed = tokens_of(server, result([text("No such port")], is_error=True))
    assert failed == tokens_of(server, result("Error: No such port", is_error=False))


def test_tools_are_shown_as_the_conversation_loads_and_withdraws_them(server):
    tools = [MESSAGES_TOOL | {"name": name, "defer_loading": name != "usual"} for name in "AB"]
    tools += [MESSAGES_TOOL | {"name": "usual"}]

    def shown(request):
        prompt = prompt_of(server, request | {"tools": tools})
        return [tool["name"] for tool in tools if f'"{tool["name"]}"' in prompt]

    changes = [
        {"type": kind, "tool": {"type": "tool_reference", "name": name}}
        for kind, name in [("tool_addition", "B"), ("tool_removal", "usual")]
    ]
    assert shown({}) == ["usual"]
    assert shown(result([{"type": "tool_reference", "tool_name": "A"}])) == ["A", "usual"]
    assert shown({"messages": [QUESTION, {"role": "system", "content": changes}]}) == ["B"]


def test_a_system_message_can_be_for_one_turn(server):
    note = {"role": "system", "content": "Hurry", "clear_at": "next_user_message"}
    answer = {"role": "assistant", "content": "Soon"}
    assert "Hurry" in prompt_of(server, {"messages": [QUESTION, note]})
    assert "Hurry" not in prompt_of(server, {"messages": [QUESTION, note, answer, QUESTION]})


def asking(*blocks):
    return {"messages": [{"role": "user", "content": [*blocks]}]}


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (asking(text("See"), IMAGE), '`messages[0].content[1]`, of the type "image"'),
        (asking({"type": "document", "source": {}}), "the model reads only text"),
        (result([IMAGE]), "`messages[2].content[0].content[0]`"),
        (result([IMAGE]), "Could not process image"),
        ({"system": [IMAGE]}, "`system[0]`"),
        ({"messages": [{"role": "user", "content": "a", "images": ["A"]}]}, "`messages[0].images`"),
        (asking(USE), "belongs in a message of the assistant"),
        ({"messages": [QUESTION, {"role": "assistant", "content": [USE]}]}, "tool_result must"),
        ({"messages": [{"role": "tool", "content": ""}]}, "`messages[0].role` must be"),
        ({"messages": []}, "`messages` must be"),
        ({"max_tokens": None}, "`max_tokens` is missing"),
        ({"stop_sequences": [5]}, "`stop_sequences` must be"),
        ({"thinking": {"type": "deep"}}, "`thinking.type` must be"),
        ({"tools": [{"type": "web_search_20250305", "name": "s"}]}, "runs no tools"),
        ({"tools": [{"name": "f"}]}, "`tools[0].input_schema` is missing"),
        ({"tools": [{"name": "f", "input_schema": {"type": "string"}}]}, "tools[0].input_schema"),
        ({"tool_choice": "auto"}, "`tool_choice` must be an object"),
        ({"container": "c"}, "keeps no state"),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, "never shortens"),
        (asking(text("x" * 2000)), "prompt is too long: 2004 tokens > 1023 maximum"),
        (
            {
                "system": "Be brief",
                "messages": [QUESTION, {"role": "assistant", "content": "{"}],
                "output_config": {"format": {"type": "json_schema", "schema": {}}},
            },
            "`messages[1]` has begun the reply, but `output_config.format`",
        ),
    ],
)
def test_a_refusal_names_the_member_as_it_was_written(server, members, words):
    reply = server.post(MESSAGES, HELLO | members | {"stream": True}, 400)
    assert (reply["type"], reply["error"]["type"]) == ("error", "invalid_request_error")
    assert words in reply["error"]["message"]


def test_models_are_listed_in_the_clients_shape(server):
    import anthropic

    client = anthropic_client(server)
    [model] = client.models.list()
    anthropic.types.ModelInfo.model_validate(model.to_dict())
    assert (model.id, model.max_input_tokens) == ("tiny", 1024)
    assert client.models.retrieve("tiny") == model
    with pytest.raises(anthropic.NotFoundError) as caught:
        client.messages.create(model="other", max_tokens=1, messages=[QUESTION])
    assert caught.value.body["error"]["type"] == "not_found_error"
