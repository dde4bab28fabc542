"""Real templates give the prompts that Jinja2 gives, from folders and from GGUF files."""

import json
import os
import re

import pytest

from ..jinja import reference
from . import conversations

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
HELLO = [{"role": "user", "content": "Hello"}]
GEMMA, GPT_OSS, QWEN = "google-gemma-4-31B-it", "openai-gpt-oss-120b", "Qwen-Qwen3-0.6B"


@pytest.fixture(scope="module")
def render(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "tokenizer_config.json").write_text(json.dumps(TOKENS))
    env = {**os.environ, "ISOTILE_DATE": reference.NOW.isoformat()}

    def run(source, requests, model=folder):
        tasks = [[source, request] for request in requests]
        return reference.drive([build / "tests/chat_drive_chat", model], tasks, env)

    return run


@pytest.fixture(scope="module")
def templates(test_data):
    paths = sorted((test_data / "chat-templates").glob("*.jinja"))
    assert paths
    return {path.stem: path.read_bytes().decode() for path in paths}


def with_turn_reopened(text, variables):
    awaits_reply = variables["add_generation_prompt"] and text.endswith("<turn|>\n")
    return text + "<|turn>model\n" * awaits_reply


def test_real_templates_match_jinja2(render, templates):
    requests, variables = zip(*conversations.generate(80), strict=True)
    for name, source in templates.items():
        fit = conversations.FITS.get(name, lambda messages: messages)
        fitted = [{**TOKENS, **each, "messages": fit(each["messages"])} for each in variables]
        expected = [reference.render(source, each) for each in fitted]
        if name == GEMMA:
            expected = list(map(with_turn_reopened, expected, variables))
        assert sum(isinstance(text, str) for text in expected) >= 20, name
        for request, ours, theirs in zip(requests, render(source, requests), expected, strict=True):
            assert reference.agrees(ours, theirs), (name, request, ours, theirs)


@pytest.mark.parametrize(
    ("name", "variable", "values"),
    [
        (GPT_OSS, "reasoning_effort", ["low"] * 3 + ["medium"] + ["high"] * 3),
        (GEMMA, "enable_thinking", [False] + [True] * 6),
        (QWEN, "enable_thinking", [False] + [True] * 6),
        ("deepseek-ai-DeepSeek-V3.1", "thinking", [False] + [True] * 6),
    ],
)
def test_an_effort_becomes_what_the_template_knows(render, templates, name, variable, values):
    efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
    requests = [{"messages": HELLO, "reasoning_effort": each} for each in efforts]
    requests.append(requests[0] | {"chat_template_kwargs": {variable: values[-1]}})
    shared = {**TOKENS, "messages": HELLO, "add_generation_prompt": True}
    expected = [reference.render(templates[name], shared | {variable: each}) for each in values]
    assert expected[0] != expected[-1]
    assert [each["text"] for each in render(templates[name], requests)] == [*expected, expected[-1]]


def test_an_unusual_effort_reaches_a_template_that_names_it(render):
    source = "{% set known = ['none', 'max'] %}{{ reasoning_effort }} {{ thinking_budget }}"
    efforts = ["none", "minimal", "xhigh", "Low", 3]
    results = render(source, [{"messages": HELLO, "reasoning_effort": each} for each in efforts])
    assert [each["text"] for each in results[:3]] == ["none 0", "low ", "max "]
    assert all(each["error"].startswith("reasoning_effort must be none") for each in results[3:])


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("name", [GEMMA, GPT_OSS, QWEN])
def test_a_turn_of_calls_comes_back_whole(render, templates, name, key):
    calls = [
        {"id": each, "function": {"name": each, "arguments": "{}"}} for each in ["ebb", "flow"]
    ]
    turn = {"role": "assistant", "content": "Looking.", key: "Hm, tides.", "tool_calls": calls}
    results = [
        {"role": "tool", "tool_call_id": each, "content": each.upper()} for each in ["flow", "ebb"]
    ]
    instructions = [
        {"role": each, "content": f"Obey the {each}."} for each in ["system", "developer"]
    ]
    depth = {"type": "integer", "enum": [1, 2], "default": 1}
    tools = [{"function": {"name": "ebb", "parameters": {"properties": {"depth": depth}}}}]
    request = {"messages": [*instructions, *HELLO, turn, *results], "tools": tools}
    text = render(templates[name], [request])[0]["text"]
    for part in ["the system.", "the developer.", "Looking.", "Hm, tides.", "flow", "FLOW", "EBB"]:
        assert part in text
    if name == GPT_OSS:
        answers = re.findall(r'functions\.(\w+) to=assistant[^"]*"(\w+)', text)
        assert answers == [("ebb", "EBB"), ("flow", "FLOW")]


def test_gemma_4_takes_results_without_ids_and_as_objects(render, templates):
    calls = [{"id": each, "function": {"name": each}} for each in ["ebb", "flow"]]
    results = [{"role": "tool", "content": each} for each in ["Low", {"metres": 7}]]
    messages = [*HELLO, {"role": "assistant", "tool_calls": calls}, *results]
    text = render(templates[GEMMA], [{"messages": messages}])[0]["text"]
    answers = re.findall(r'response:(\w+){value:<\|"\|>(.*?)<\|"\|>', text)
    assert answers == [("ebb", "Low"), ("flow", '{"metres": 7}')]


def marks_of(result, pattern):
    found = re.finditer(pattern, result["text"].encode())
    return {mark for match in found for mark in result["marks"][match.start() : match.end()]}


def test_only_the_request_is_data_in_real_templates(render, templates):
    word = "<PLANTED>"
    call = {"id": "call00001", "function": {"name": "f", "arguments": {word: [word]}}}
    plain = [
        {"role": "user", "content": f" {word} "},
        {"role": "assistant", "content": f"<think>{word}</think>{word}"},
        {"role": "user", "content": word},
    ]
    with_tools = {
        "messages": [
            {"role": "system", "content": word},
            {"role": "user", "content": word},
            {"role": "assistant", "tool_calls": [{"type": "function", **call}]},
            {"role": "tool", "tool_call_id": "call00001", "content": word},
        ],
        "tools": [conversations.tool("f", word, {word: {"type": "string"}}, [word])],
    }
    control = rb"</?s>|<\|\w+\|>|\[/?INST\]|<(start|end)_of_turn>|<\|turn>|<\xef\xbd\x9c.+?>"
    for name, source in templates.items():
        results = render(source, [plain, with_tools])
        assert "text" in results[0], name
        for result in filter(lambda result: "text" in result, results):
            assert marks_of(result, word.encode()) == {"d"}, name
            assert marks_of(result, control) == {"."}, name


def test_long_chat_fits_the_limits_of_real_templates(render, templates):
    roles = ["user", "assistant"]
    messages = [{"role": roles[i % 2], "content": f"{i} " + "é ab" * 200} for i in range(1001)]
    for name, source in templates.items():
        (result,) = render(source, [messages])
        assert result.get("text", "").count("é ab" * 200) == len(messages), (name, result)


def write_gguf(path, templates, bos_id=1):
    gguf = pytest.importorskip("gguf", reason="the gguf package writes this test's model file")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(["<unk>", "<s>", "</s>"])
    writer.add_bos_token_id(bos_id)
    writer.add_eos_token_id(2)
    for suffix, source in templates.items():
        writer.add_string("tokenizer.chat_template" + suffix, source)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_gguf_gives_templates_and_tokens(render, tmp_path):
    sources = {"": "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}", ".tool_use": "tools"}
    model = write_gguf(tmp_path / "model.gguf", sources)
    plain, with_tools = render(None, [HELLO, {"messages": HELLO, "tools": []}], model)
    assert plain == {"text": "<s>Hello</s>", "marks": "...ddddd...."}
    assert with_tools["text"] == "tools"


def test_gguf_without_template_or_bos_still_loads(render, tmp_path):
    model = write_gguf(tmp_path / "model.gguf", {}, bos_id=2**32 - 1)
    assert "no chat template" in render(None, [HELLO], model)[0]["error"]
    assert render("{{ bos_token is defined }}", [HELLO], model)[0]["text"] == "False"
