"""`isotile tokenize`."""

import json

import pytest


@pytest.fixture
def tokenize(isotile, gpt2):
    return lambda *args, **options: isotile("tokenize", gpt2, *args, **options).stdout


def test_standard_input_is_taken_verbatim(tokenize):
    assert tokenize(stdin="  two\n\n") == tokenize("  two\n\n") == "[220,734,628]\n"
    assert tokenize(stdin="\ufeff") != tokenize("") == "[]\n"


def test_control_tokens_are_parsed_unless_turned_off(tokenize):
    assert json.loads(tokenize("<|endoftext|>", "--json")) == {"tokens": 1, "token_ids": [50256]}
    assert 50256 not in json.loads(tokenize("<|endoftext|>", "--no-special"))


def test_the_rendered_text_is_printed_exactly(tokenize, tmp_path):
    content = 'say "\\\0\x1b\x85ü\r\n'
    (tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": content}]))
    (tmp_path / "t.jinja").write_text("{{ messages[0].content }}{{ strftime_now('%Y') }}")
    flags = ["--messages", tmp_path / "chat.json", "--template", tmp_path / "t.jinja"]
    flags += ["--date", "1999-12-31"]
    assert tokenize(*flags, "--show-text") == content + "1999"
    line = tokenize(*flags, "--json")
    assert json.loads(line)["text"] == content + "1999" and line[:-1].isprintable()
