"""Tool calls, in each format, with the real chat templates."""

import json
import re

import jsonschema
import pytest

from serving import CHAT
from tiny_models import tiny_model
from tiny_tokenizer import EOS
from varied_schemas import BOOLEAN, INTEGER, NULL, NUMBER, SCHEMAS, array, record, text

HELLO = {"messages": [{"role": "user", "content": "Tides at Brest?"}], "seed": 1}
TEMPLATES = {
    "hermes": "Qwen-Qwen2.5-7B-Instruct",
    "qwen-xml": "Qwen3-Coder",
    "llama3": "meta-llama-Llama-3.1-8B-Instruct",
    "mistral": "mistralai-Mistral-Nemo-Instruct-2407",
    "mistral-v11": "Mistral-Small-3.2-24B-Instruct-2506",
    "gemma4": "google-gemma-4-31B-it",
    "harmony": "openai-gpt-oss-120b",
}


def tool(name, parameters=None, **members):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **members}}


TIDES = record({"port": {"type": "string"}, "days": array(INTEGER)}, ["days"])
TOOLS = [tool("tides", TIDES), tool("tides.now")]
PREAMBLE = ["<|channel|>commentary<|message|>Let me ", "look.<|end|><|start|>assistant"]
CALLS = [("tides", {"port": 'Br"}est', "days": [1, 2]}), ("tides.now", {})]
ARGUMENTS = ['{"port": "Br\\"}', 'est", "days"', ": [1, 2]}"]

# What a model writes for CALLS, cut at awkward places; and which pieces are control tokens.
SCRIPTS = {
    "hermes": (
        ["<tool", '_call>\n{"name": "ti', 'des", "arguments": ', *ARGUMENTS, "}\n", "</tool_call>"]
        + ['\n<tool_call>{"name":"tides.now","arguments":{}}</tool_call>\n'],
        ["</tool_call>"],
    ),
    "qwen-xml": (
        ["<tool_call>", "\n<function=tides>\n<parameter=po", 'rt>\nBr"}', "est\n</para"]
        + ["meter>\n<parameter=days>\n[1,", " 2]\n</parameter>\n</function>\n</tool_call>"]
        + ["\n<tool_call>\n<function=tides.now>\n</function>\n</tool_call>"],
        ["<tool_call>"],
    ),
    "llama3": (
        ["<|python_tag|>", '{"name": "tides", "parameters": ', *ARGUMENTS]
        + ['}; {"name": "tides.now", "parameters": {}}'],
        ["<|python_tag|>"],
    ),
    "mistral": (
        ["[TOOL_CALLS]", '[{"name": "tides", "arguments": ', *ARGUMENTS]
        + [', "id": "a1B2c3D4e"}, {"name": "tides.now", "arguments": {}}]'],
        ["[TOOL_CALLS]"],
    ),
    "mistral-v11": (
        [
            "[TOOL_CALLS]",
            "tides",
            "[ARGS]",
            *ARGUMENTS,
            "[TOOL_CALLS]tides.now[CALL_ID]a1B2c3D4e[ARGS]{}",
        ],
        ["[TOOL_CALLS]", "[ARGS]"],
    ),
    "gemma4": (
        ["<|tool_call>", "call:ti", "des{days:[1,2],po", "rt:", '<|"|>', 'Br"}', 'est<|"', "|>}"]
        + ["<tool_call|>", "<|tool_call>call:tides.now{}<tool_call|>"],
        ["<|tool_call>", '<|"|>', "<tool_call|>"],
    ),
    "harmony": (
        [
            "<|channel|>",
            "commentary to=func",
            "tions.tides ",
            "<|constrain|>",
            "json",
            "<|message|>",
        ]
        + [*ARGUMENTS, "<|end|><|start|>assistant to=functions.tides.now<|channel|>commentary json"]
        + ["<|message|>{}"],
        ["<|channel|>", "<|constrain|>", "<|message|>"],
    ),
}


def calls_of(choice):
    functions = [call["function"] for call in choice["message"].get("tool_calls", [])]
    return [(each["name"], json.loads(each["arguments"])) for each in functions]


@pytest.fixture
def template(test_data):
    return lambda name: (
        test_data / f"chat-templates/{TEMPLATES.get(name, name)}.jinja"
    ).read_text()


@pytest.fixture
def hermes(recite):
    """Starts a server that recites texts in that format."""
    return lambda *script: recite([*script, EOS], flags=["--tool-format=hermes"])


@pytest.mark.parametrize("name", SCRIPTS)
def test_two_calls_come_out_whole_streamed_or_not(recite, template, validate, name):
    script, controls = SCRIPTS[name]
    lead = {"llama3": [], "harmony": PREAMBLE}.get(name, ["Let me look.", "\n\n"])
    content = "Let me look." if lead else ""
    server = recite([*lead, *script, EOS], controls, template(name))
    request = {**HELLO, "tools": TOOLS, "parallel_tool_calls": True, "n": 2}
    for members in [{}, {"skip_special_tokens": False}, {"stop": "\n\n\n"}]:
        choices = server.choices(CHAT, request | members)
        assert len({call["id"] for each in choices for call in each["message"]["tool_calls"]}) == 4
        for choice in choices:
            assert (calls_of(choice), choice["finish_reason"]) == (CALLS, "tool_calls")
            assert choice["message"]["content"] == (content or None)
    validate("CreateChatCompletionResponse", server.post(CHAT, request))
    for chunk in server.stream(CHAT, request):
        validate("CreateChatCompletionStreamResponse", chunk)
    for n_tokens in range(len(lead) + 2, len(lead + script)):
        (cut,) = server.choices(CHAT, request | {"n": 1, "max_tokens": n_tokens})
        assert cut["finish_reason"] == "length"
        assert (cut["message"]["content"] or "") == content


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_client_goes_the_whole_round_with_random_weights(serve, template, name):
    tiny = tiny_model(max_position_embeddings=8192)
    tiny.template = template(name)
    server = serve(tiny=tiny)
    parameters = record({"port": text(), "days": array(INTEGER, maxItems=2)})
    tools = [tool("tides", parameters, strict=True, description="When the water is high")]
    bias = {EOS: 2, ord("]"): 1} | ({ord(" "): 9} if name == "harmony" else {})  # not to think
    request = {**HELLO, "model": "tiny", "tools": tools, "logit_bias": bias}
    with server.client() as client:
        with client.chat.completions.stream(**request, tool_choice="required") as stream:
            message = stream.get_final_completion().choices[0].message
        messages = [*HELLO["messages"], message]
        for i, call in enumerate(message.tool_calls):
            jsonschema.validate(call.function.parsed_arguments, parameters)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": f"At {i} o'clock"})
        reply = client.chat.completions.create(
            **request | {"messages": messages}, max_tokens=5, extra_body={"return_token_ids": True}
        )
    assert reply.choices[0].message.tool_calls is None
    prompt = server.post("/detokenize", {"tokens": reply.prompt_token_ids})["prompt"]
    assert f"At {len(message.tool_calls) - 1} o'clock" in prompt and prompt.count("days") > 1


@pytest.mark.parametrize("name", list(TEMPLATES)[:5])  # tests/message has the others
def test_the_calls_of_random_weights_fit_their_tools(serve, name):
    tiny = tiny_model()
    tiny.template += "{# It keeps its tools to itself. #}"
    server = serve(f"--tool-format={name}", tiny=tiny)
    mixed = [
        {"anyOf": [text(pattern="^[nul0-9\\[{]{1,4}$"), other]}
        for other in [NULL, NUMBER, array(BOOLEAN)]
    ]
    schemas = [record({"v": each}) for each in SCHEMAS + mixed if '"#' not in json.dumps(each)]
    schemas += [SCHEMAS[i] for i in [35, 36, 37, 38, 39, 40, 41, 45, 46]]
    tools = [tool(f"t{i}", schema, strict=True) for i, schema in enumerate(schemas)]
    request = {**HELLO, "tools": tools, "tool_choice": "required", "temperature": 1.5, "n": 100}
    choices = server.post(CHAT, request | {"logit_bias": {EOS: 1}})["choices"]
    finished = [each for each in choices if each["finish_reason"] == "tool_calls"]
    calls = [call for each in finished for call in calls_of(each)]
    assert len(finished) > 60 and len(calls) > len(finished)
    assert all(each["message"]["content"] is None for each in choices if each in finished)
    for called, arguments in calls:
        jsonschema.validate(arguments, schemas[int(called[1:])])


THOUGHTS = {
    "gemma4": (["<|channel>", "thought", "\nHm,", " well.\n", "<channel|>"], 4),
    "harmony": (
        ["<|channel|>", "analysis", "<|message|>", "Hm,", " well.", "<|end|>", "<|start|>"]
        + ["assistant<|channel|>final <|constrain|>json<|message|>"],
        5,
    ),
}


@pytest.mark.parametrize("name", THOUGHTS)
def test_a_thought_in_a_channel_is_parted_and_counted(recite, template, isotile, tmp_path, name):
    thought, n_tokens = THOUGHTS[name]
    controls = [each for each in thought if each.startswith("<")]
    server = recite([*thought, '{"a":', " 1}", EOS], controls, template(name))
    request = {**HELLO, "reasoning_effort": "high"}
    for members in [
        {},
        {"response_format": {"type": "json_object"}},
        {"tools": TOOLS},
        {"tools": TOOLS, "tool_choice": "none"},
        {"tools": TOOLS, "guided_json": record({"a": INTEGER}), "skip_special_tokens": False},
    ]:
        (choice,) = server.choices(CHAT, request | members)
        message = choice["message"]
        assert (message["reasoning_content"], message["content"]) == ("Hm, well.", '{"a": 1}')
    usage = server.post(CHAT, request)["usage"]
    assert usage["completion_tokens_details"] == {"reasoning_tokens": n_tokens}
    for limit in range(1, len(thought) + 1):
        (cut,) = server.choices(CHAT, request | {"max_tokens": limit})
        assert cut["message"]["content"] == ""
        assert cut["message"].get("reasoning") in [None, "Hm,", "Hm, well."]
    printed = isotile("run", tmp_path / "reciter0", "Tides?", "--reasoning-effort=high").stdout
    assert printed == '<think>\nHm, well.\n</think>\n\n{"a": 1}\n'


def test_a_bare_value_becomes_the_type_that_its_member_has(recite):
    members = {"a": ("string", "007"), "b": ("string", "null"), "c": (["string", "null"], "null")}
    members |= {"d": (["string", "integer"], "12"), "e": (["string", "number"], "1.2.3")}
    members |= {
        "f": (["string", "array"], '["x"]'),
        "g": ("string", '\n <b>\\"\t\n'),
        "h": ("string", ""),
    }
    tags = [f"<parameter={key}>\n{value}\n</parameter>\n" for key, (_, value) in members.items()]
    script = [
        "Hm. <function=f>\n",
        *tags,
        "<parameter=z>\ntrue\n</parameter>",
        "</function>\n</tool_call>",
        EOS,
    ]
    schema = {"properties": {key: {"type": kind} for key, (kind, _) in members.items()}}
    schema["additionalProperties"] = True
    (choice,) = recite(script, flags=["--tool-format=qwen-xml"]).choices(
        CHAT, {**HELLO, "tools": [tool("f", schema)]}
    )
    expected = {key: value for key, (_, value) in members.items()}
    assert calls_of(choice) == [("f", expected | {"c": None, "d": 12, "f": ["x"], "z": True})]


def test_a_string_may_end_without_its_line_break(recite):
    tags = ["<parameter=a>\nBrest</para", "meter>\n<parameter=b>\n</parameter>\n"]
    script = ["<tool_call>\n<function=f>\n", *tags, "</function>\n</tool_call>", EOS]
    tools = [tool("f", record({"a": text(), "b": {"type": ["string", "null"]}}))]
    server = recite(script, flags=["--tool-format=qwen-xml"])
    (choice,) = server.choices(CHAT, {**HELLO, "tools": tools})
    assert calls_of(choice) == [("f", {"a": "Brest", "b": ""})]


def test_arguments_that_were_passed_over_can_still_come_but_unnamed_ones_cannot(hermes):
    schema = {"properties": dict.fromkeys("abcd", INTEGER), "required": ["b"]}
    members = ['{"b": 1', ', "d": 2', ', "a": 3', ', "c": 4', ', "e": 5}}</tool_call>']
    server = hermes('<tool_call>{"name": "f", "arguments": ', *members)
    request = {**HELLO, "tools": [tool("f", schema)], "parallel_tool_calls": False}
    (choice,) = server.choices(CHAT, request | {"logit_bias": {ord("}"): 20}})
    assert list(calls_of(choice)[0][1].items()) == [("b", 1), ("d", 2), ("a", 3), ("c", 4)]


@pytest.mark.parametrize(
    ("name", "script", "members"),
    [
        ("llama3", ['{"name": "tides", "parameters":', ' {"x": 1}}'], {"guided_json": {}}),
        ("llama3", ["<think>", "a", "</think>", '\n\n{"name": "tides", "parameters":', "5}"], {}),
        ("llama3", ['\n\n{"name": "tides", "parameters":', "{oops}}"], {}),
        (
            "hermes",
            ["<tool_call>", '{"name": "tides", "arguments":', "{x}}"],
            {"guided_regex": ".*"},
        ),
        ("hermes", ["\n\n<think>", "Use <tool_call>?", "</think>", "<tool_call>", "{x}"], {}),
    ],
)
def test_whatever_is_read_as_a_call_was_held_to_its_tool(recite, name, script, members):
    server = recite([*script, EOS], flags=[f"--tool-format={name}"])
    tools = [tool("tides", record({"deep": BOOLEAN}))]
    request = {**HELLO, "tools": tools, "parallel_tool_calls": False, **members}
    (choice,) = server.choices(CHAT, request)
    assert calls_of(choice) in [[("tides", {"deep": deep})] for deep in [True, False]]
    assert choice["message"]["content"] is None


def test_a_template_without_tools_gets_them_as_text(server):
    request = {**HELLO, "tools": TOOLS[1:]}
    calls = [
        {"id": f"c{i}", "type": "function", "function": {"name": "tides.now", "arguments": "{}"}}
        for i in range(2)
    ]
    results = [{"role": "tool", "tool_call_id": f"c{i}", "content": f"{i} m"} for i in range(2)]
    request["messages"] = [*HELLO["messages"], {"role": "assistant", "tool_calls": calls}, *results]
    reply = server.post(CHAT, request | {"max_tokens": 1, "return_token_ids": True})
    prompt = server.post("/detokenize", {"tokens": reply["prompt_token_ids"]})["prompt"]
    call = '<tool_call>\n{"name": "tides.now", "arguments": {}}\n</tool_call>'
    assert prompt.startswith('<s><|user|>You can call these tools:\n{"name": "tides.now"')
    assert prompt.endswith(
        f"Tides at Brest?</s><|assistant|>{call}\n{call}</s><|user|><tool_response>\n0 m\n"
        "</tool_response>\n\n<tool_response>\n1 m\n</tool_response></s><|assistant|>"
    )


def test_the_choice_decides_what_may_be_called(hermes):
    call = '<tool_call>\n{"name": "tides.now", "arguments": {}}\n</tool_call>'
    server = hermes("Wait. ", call, "\n" + call)
    only_tides = {
        "type": "allowed_tools",
        "allowed_tools": {"mode": "auto", "tools": [tool("tides")]},
    }

    def ask(**members):
        request = {
            **HELLO,
            "tools": TOOLS,
            "logit_bias": {ord('"'): 5, ord("}"): 5, EOS: 5},
            **members,
        }
        (choice,) = server.choices(CHAT, request)
        return choice["message"]["content"], [name for name, _ in calls_of(choice)]

    assert ask() == ask(tool_choice="auto") == ("Wait.", ["tides.now"] * 2)
    assert ask(parallel_tool_calls=False) == ("Wait.", ["tides.now"])
    assert ask(tool_choice="none") == ask(tools=[]) == (f"Wait. {call}\n{call}", [])
    assert ask(tool_choice=tool("tides")) == (None, ["tides"])
    assert "tides.now" not in ask(tool_choice=only_tides, max_tokens=20)[1]
    content, names = ask(tool_choice="required")
    assert content is None and names


def test_text_that_only_resembles_a_call_stays_text(hermes, recite):
    pieces = ["a <tool", "box> b \n", "</tool_call>", " <tool_"]
    (choice,) = hermes(*pieces).choices(CHAT, {**HELLO, "tools": TOOLS})
    assert (choice["message"]["content"], choice["finish_reason"]) == ("".join(pieces), "stop")
    pieces = ["As in ", '{"name": "tides", "parameters": {}}']
    (choice,) = recite([*pieces, EOS], flags=["--tool-format=llama3"]).choices(
        CHAT, {**HELLO, "tools": TOOLS}
    )
    assert choice["message"]["content"] == "".join(pieces)


def test_a_call_within_a_thought_is_only_a_thought(hermes):
    call = '<tool_call>\n{"name": "tides.now", "arguments": {}}\n</tool_call>'
    server = hermes("<think>", "Perhaps <tool_call>?", "</think>", "\n\n", call)
    for choice in ["auto", "required"]:
        (found,) = server.choices(CHAT, {**HELLO, "tools": TOOLS, "tool_choice": choice})
        assert found["message"]["reasoning_content"] == "Perhaps <tool_call>?"
        assert (found["message"]["content"], calls_of(found)) == (None, [("tides.now", {})])


@pytest.mark.parametrize(
    ("name", "reply", "calls"),
    [
        ("hermes", '{"name": "<tool_call>"}', []),
        ("hermes", '<tool_call>{"name": "tides.now", "arguments": {}}</tool_call>', CALLS[1:]),
        ("llama3", '{"name": "tides"}', []),
        ("llama3", '{"name": "Alice"}', []),
        ("llama3", '{"name": "tides.now", "parameters": {}}', CALLS[1:]),
    ],
)
def test_a_reply_is_either_calls_or_an_answer_of_the_given_form(recite, name, reply, calls):
    server = recite([reply[:12], reply[12:], EOS], flags=[f"--tool-format={name}"])
    request = {**HELLO, "tools": TOOLS, "guided_json": record({"name": {"type": "string"}})}
    (choice,) = server.choices(CHAT, request)
    assert (choice["message"]["content"], calls_of(choice)) == (None if calls else reply, calls)


def test_a_call_that_a_stop_string_cuts_is_not_reported_as_whole(hermes):
    server = hermes('<tool_call>\n{"name": "tides", "arguments": {"port": "Brest"}}\n</tool_call>')
    (choice,) = server.choices(CHAT, {**HELLO, "tools": TOOLS, "stop": "est"})
    assert choice["finish_reason"] == "stop"
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == '{"port": "Br'


@pytest.mark.parametrize(
    ("member", "keyword"),
    [
        (array(INTEGER, uniqueItems=True, maxItems=3), "uniqueItems"),
        (text(pattern="(a)\\1"), "pattern"),
        ({"oneOf": [INTEGER, NUMBER]}, "oneOf"),
        ({**INTEGER, "$ref": "https://example.invalid/a.json"}, "$ref"),
        ({**INTEGER, "minimum": "0"}, "minimum"),
    ],
)
def test_what_cannot_be_enforced_refuses_only_a_strict_tool(server, member, keyword):
    def request(**members):
        tools = [tool("a"), tool("b", record({"v": member}), **members)]
        return {**HELLO, "tools": tools, "tool_choice": tool("b") if not members else "required"}

    error = server.post(CHAT, request(strict=True), 400)["error"]
    assert error["param"] == "tools"
    assert error["message"].startswith(
        f'tools[1].function.parameters, of "b": `{keyword}` at #/properties/v'
    )
    ((_, arguments),) = calls_of(server.post(CHAT, request())["choices"][0])
    jsonschema.validate(arguments, record({"v": {"type": member.get("type", "number")}}))


@pytest.mark.parametrize(
    ("members", "param", "words"),
    [
        ({"tools": [tool("a"), tool("a")]}, "tools", "second tool named"),
        ({"tools": [tool('a"b')]}, "tools", "tools[0].function.name"),
        ({"tools": [tool("a", strict="yes")]}, "tools", "strict"),
        ({"tools": [tool("a", {"type": "string"})]}, "tools", "unsatisfiable"),
        ({"tools": [{"type": "custom", "custom": {"name": "a"}}]}, "tools", "no other kind"),
        ({"tools": TOOLS, "tool_choice": tool("waves")}, "tool_choice", "waves"),
        ({"tools": None}, "tool_choice", "no tools"),
    ],
)
def test_bad_tools_are_refused(server, members, param, words):
    error = server.post(CHAT, {**HELLO, "tool_choice": "required", **members}, 400)["error"]
    assert error["param"] == param and words in error["message"]


def test_a_template_of_another_format_is_not_taken_for_a_known_one(serve, isotile, model, template):
    for name in [
        "GLM-4.6",
        "deepseek-ai-DeepSeek-V3.1",
    ]:
        tiny = tiny_model(max_position_embeddings=8192)
        tiny.template = template(name)
        tools = [tool("tides", TIDES, description="High water")]
        assert (
            "no known way"
            in serve(tiny=tiny).post(CHAT, {**HELLO, "tools": tools}, 400)["error"]["message"]
        )
    assert re.search(
        "hermes.*llama3", isotile("serve", model, "--port=0", "--tool-format=x", status=1).stderr
    )
