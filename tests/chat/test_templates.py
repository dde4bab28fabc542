"""Real templates give the prompts that Jinja2 gives, from folders and from GGUF files."""

import json
import os
import re

import pytest

from ..jinja import reference
from . import conversations

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
HELLO = [{"role": "user", "content": "Hello"}]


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


def test_real_templates_match_jinja2(render, templates):
    requests, variables = zip(*conversations.generate(80), strict=True)
    for name, source in templates.items():
        expected = [reference.render(source, {**TOKENS, **each}) for each in variables]
        assert sum(isinstance(text, str) for text in expected) >= 20, name
        for request, ours, theirs in zip(requests, render(source, requests), expected, strict=True):
            assert reference.agrees(ours, theirs), (name, request, ours, theirs)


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
