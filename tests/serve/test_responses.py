"""/v1/responses."""

import json
import re
import subprocess

import pytest

from dialects import PORT, QUESTION, RESPONSES, RESPONSES_TOOL, events_of
from serving import CHAT
from tiny_tokenizer import EOS

HELLO = {"input": "Tides at Brest?", "seed": 1, "max_output_tokens": 8}
THOUGHTS = (
    "{% for m in messages %}{{ m.role }}({{ m.reasoning_content }}){{ m.content }};{% endfor %}"
)
SCRIPT = ["<think>", "Look ", "it up.", "</think>", "One ", "moment.", "<tool_call>"]
SCRIPT += ['{"name": "tides", "arguments": {"port": ', '"Brest"}}</tool_call>\n<tool_call>']
SCRIPT += [
    '{"name": "sea.log", "arguments": {"input": "a\\n\\"b\\',
    "u0001é",
    '"}}</tool_call>',
    EOS,
]
LOG = {"type": "custom", "name": "log", "description": "Writes the log"}
SEA = {"type": "namespace", "name": "sea", "description": "At sea", "tools": [LOG]}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
CALL = {"type": "function_call", "call_id": "c", "name": "tides", "arguments": "{}"}


def prompt_of(server, request):
    tokens = server.post(RESPONSES, HELLO | request | {"return_token_ids": True})
    return server.post("/detokenize", {"tokens": tokens["prompt_token_ids"]})["prompt"]


@pytest.fixture
def respond(validate):
    """Gives a response, which must be the same streamed or not, and which its events add up to."""

    def respond(server, request):
        whole, events = server.post(RESPONSES, request), events_of(server, RESPONSES, request)
        validate("Response", whole)
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        for event in events:
            name = re.sub(r"[._]", "", event["type"].title()).replace("OutputText", "Text")
            validate(f"{name}Event", event)
        assert [x["type"] for x in events[:2]] == ["response.created", "response.in_progress"]
        assert events[-1]["type"] == f"response.{whole['status']}"
        final = events[-1]["response"]
        for index, item in enumerate(final["output"]):
            own = [event for event in events if event.get("output_index") == index]
            assert own[0]["type"] == "response.output_item.added" and own[-1]["item"] == item
            assert {event["item_id"] for event in own[1:-1]} <= {item["id"]}
            text = item["content"][0]["text"] if "content" in item else item.get("input")
            if item["type"] != "tool_search_call":
                deltas = "".join(event.get("delta", "") for event in own)
                assert deltas == item.get("arguments", text)
        assert len({item["id"] for item in final["output"]}) == len(final["output"])
        for reply in whole, final:
            del reply["id"], reply["created_at"], reply["usage"]["input_tokens_details"]
            for item in reply["output"]:
                del item["id"]
        assert whole == final
        return whole

    return respond


def test_thoughts_text_and_calls_are_items_that_can_be_sent_back(recite, respond):
    server = recite(SCRIPT, template=THOUGHTS, flags=["--tool-format=hermes"])
    request = {"input": [QUESTION], "tools": [RESPONSES_TOOL, SEA]}
    reply = respond(server, request | {"include": ["reasoning.encrypted_content"]})
    thought, message, call, custom = reply["output"]
    assert thought["content"] == [{"type": "reasoning_text", "text": "Look it up."}]
    assert message["content"][0]["text"] == "One moment."
    assert (call["name"], call["arguments"]) == ("tides", '{"port": "Brest"}')
    assert (custom["namespace"], custom["name"], custom["input"]) == ("sea", "log", 'a\n"b\x01é')
    assert reply["usage"]["output_tokens"] == len(SCRIPT)
    assert reply["usage"]["output_tokens_details"] == {"reasoning_tokens": 3}

    result = {"type": "custom_tool_call_output", "call_id": custom["call_id"], "output": "Done"}
    summary = [{"type": "summary_text", "text": "Look it up."}]
    foreign = {"type": "reasoning", "summary": summary, "encrypted_content": "isotile1:/w=="}
    of_first_version = {"type": "reasoning", "encrypted_content": "isotile1:TG9vayBpdCB1cC4="}
    of_later_version = foreign | {"encrypted_content": "isotile2:T3RoZXI="}
    for kept in [thought, thought | {"content": None}, foreign, of_first_version, of_later_version]:
        prompt = prompt_of(server, request | {"input": [QUESTION, kept, message, custom, result]})
        assert "assistant(Look it up.)One moment.\n<tool_call>" in prompt
        assert (
            '"sea.log", "arguments": {"input": "a\\n\\"b\\u0001é"}' in prompt and "Done" in prompt
        )
        assert "At sea\\n\\nWrites the log" in prompt

    for limit, key, text in [(8, "arguments", '{"port":'), (10, "input", 'a\n"b')]:
        reply = respond(server, request | {"max_output_tokens": limit})
        cut = reply["output"][-1]
        assert reply["incomplete_details"] == {"reason": "max_output_tokens"}
        assert (cut["status"], cut[key].strip()) == ("incomplete", text)
        again = {"input": [QUESTION, cut | {"status": None}, result]}
        assert json.dumps(text)[:-1] in prompt_of(server, request | again)


def test_logprobs_are_those_of_a_chat(server, respond):
    plain = {"logit_bias": {"97": 30, "98": 30}, "top_logprobs": 2, "seed": 1}
    chat = server.post(CHAT, {"messages": [QUESTION], "max_tokens": 4, "logprobs": True} | plain)
    request = HELLO | plain | {"max_output_tokens": 4, "include": ["message.output_text.logprobs"]}
    part = respond(server, request)["output"][0]["content"][0]
    assert part["logprobs"] == chat["choices"][0]["logprobs"]["content"]


def test_a_custom_tool_keeps_to_its_regular_expression(server, respond):
    tool = LOG | {"format": {"type": "grammar", "syntax": "regex", "definition": "N[0-9]{2}|S"}}
    choice = {"type": "custom", "name": "log"}
    request = {"input": "Log", "seed": 1, "tools": [RESPONSES_TOOL, tool], "tool_choice": choice}
    [call] = server.post(RESPONSES, request)["output"]
    assert call["type"] == "custom_tool_call" and re.fullmatch("N[0-9]{2}|S", call["input"])


def test_a_search_for_tools_adds_what_the_client_finds(server):
    search = {"type": "tool_search", "execution": "client", "parameters": PORT}
    request = {"input": "Log", "seed": 1, "tools": [search], "tool_choice": "required"}
    [call] = server.post(RESPONSES, request | {"parallel_tool_calls": False})["output"]
    assert (call["type"], list(call["arguments"])) == ("tool_search_call", ["port"])
    found = {"type": "tool_search_output", "call_id": call["call_id"], "tools": [SEA]}
    prompt = prompt_of(server, request | {"input": [QUESTION, call, found, call, found]})
    assert prompt.count('"sea.log"') == 1


def test_what_changes_no_output_is_accepted(server):
    lark = LOG | {"format": {"type": "grammar", "syntax": "lark", "definition": 'start: "x"'}}
    extras = {
        "store": True,
        "background": False,
        "previous_response_id": None,
        "include": ["reasoning.encrypted_content", "web_search_call.results"],
        "prompt_cache_key": "k",
        "client_metadata": {"turn": "1"},
        "metadata": {"a": "b"},
        "reasoning": {"summary": "auto"},
        "stream_options": {"include_obfuscation": False},
        "truncation": "auto",
        "text": {"verbosity": "low"},
        "tools": [lark, {"type": "web_search"}],
        "flavour": "salt",
    }
    reply = server.fetch("POST", RESPONSES, json.dumps(HELLO | extras))
    ignored = "flavour,tools[0].format,tools[1],text.verbosity"
    assert reply.headers["Isotile-Ignored-Parameters"] == ignored
    assert json.loads(reply.text)["metadata"] == {"a": "b"} and not json.loads(reply.text)["store"]
    prompt = prompt_of(server, extras)
    assert prompt == prompt_of(server, {"tools": [lark]}) and 'start: \\"x\\"' in prompt


def output(*parts):
    return {"input": [CALL, {"type": "function_call_output", "call_id": "c", "output": [*parts]}]}


def second_tool(**members):
    return {"tools": [{"type": "web_search"}, RESPONSES_TOOL | members]}


@pytest.mark.parametrize(
    ("members", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "keeps no state"),
        ({"conversation": {"id": "conv_1"}}, "conversation", "keeps no state"),
        ({"background": True}, "background", "keeps no state"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt", "keeps no prompts"),
        ({"input": [{"type": "item_reference", "id": "m"}]}, "input[0]", "keeps no state"),
        ({"input": [{"role": "user", "content": [IMAGE]}]}, "input[0].content[0]", "images"),
        ({"input": [{"role": "user", "content": "a", "images": [0]}]}, "input[0].images", "text"),
        (output({"type": "input_file", "file_id": "f"}), "input[1].output[0]", "only text"),
        ({"input": None}, "input", "missing"),
        ({"input": []}, "input", "at least one"),
        ({"input": "x" * 2000}, "input", "context length is 1024"),
        ({"input": [{"role": "robot", "content": ""}]}, "input[0].role", "one of user"),
        (
            {"instructions": "Hi", "input": [QUESTION, CALL | {"arguments": "[1]"}]},
            "input[1].arguments",
            "input[1].arguments must be a JSON object",
        ),
        ({"max_output_tokens": 0}, "max_output_tokens", "`max_output_tokens` must be"),
        ({"max_output_token": 5}, "max_output_token", "did you mean `max_output_tokens`"),
        ({"max_tokens": 5}, "max_tokens", "does not belong"),
        ({"n": 2}, "n", "does not belong"),
        ({"temperature": 3}, "temperature", "from 0 to 2"),
        ({"reasoning": {"effort": "wild"}}, "reasoning.effort", "reasoning.effort must be"),
        ({"tools": [{"type": "web_search"}]}, "tools[0]", "runs no tools"),
        ({"tools": [RESPONSES_TOOL, {"type": "file_search"}]}, "tools[1]", "file_search"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].name", "the tool itself"),
        (second_tool(name="a b"), "tools[1]", "tools[1].name must be"),
        (
            second_tool(strict=True, parameters={"type": "object", "required": 5}),
            "tools[1].parameters",
            "tools[1].parameters",
        ),
        (second_tool() | {"tool_choice": {"type": "function", "name": "f"}}, "tool_choice", '"f"'),
        (
            {"text": {"format": {"type": "json_schema", "schema": {"$ref": "#/none"}}}},
            "text.format",
            "#/none",
        ),
    ],
)
def test_a_refusal_names_the_member_as_it_was_written(server, validate, members, param, words):
    reply = server.post(RESPONSES, HELLO | members | {"stream": True}, 400)
    validate("ErrorResponse", reply)
    assert reply["error"]["param"] == param and words in reply["error"]["message"], reply


def test_a_batch_file_can_have_such_lines(build, model, server):
    lines = [{"url": RESPONSES, "body": HELLO | more} for more in [{"stream": True}, {"n": 2}]]
    command = [build / "isotile", "batch", model, "--threads=1", "-i", "-", "-o", "-"]
    text = "\n".join(map(json.dumps, lines))
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    good, bad = map(json.loads, done.stdout.splitlines())
    expected = server.post(RESPONSES, HELLO)["output"][0]["content"]
    assert good["response"]["body"]["output"][0]["content"] == expected
    assert bad["error"]["param"] == "n"
