"""`isotile run` with --json-schema, --regex, --grammar and --choice."""

import json
import re

import jsonschema
import pytest

from tiny_folder import write_folder
from tiny_models import tiny_model

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 12},
        "size": {"enum": ["small", "très grand"]},
        "rivers": {"type": "integer", "minimum": 0, "maximum": 20},
    },
    "required": ["city", "size", "rivers"],
    "additionalProperties": False,
}
SCHEMA_TEXT = json.dumps(SCHEMA, indent=2, ensure_ascii=False)
GBNF = '# A sum\nroot ::= term (\n  "±" term\n){1,3}\nterm ::= [0-9]\n'


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_folder(tiny_model(), tmp_path_factory.mktemp("structured"))


@pytest.fixture(scope="module")
def reply(isotile, model):
    def reply(*args, seed=1, **options):
        done = isotile("run", model, "Hi", "-t1", "--json", "--seed", seed, *args, **options)
        result = json.loads(done.stdout)
        assert result["finish_reason"] == "stop"
        return result["text"]

    return reply


@pytest.mark.parametrize("flags", [[], ["--raw"]])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_model_keeps_to_each_form(reply, flags, seed):
    text = reply("--json-schema", "-", *flags, seed=seed, stdin=SCHEMA_TEXT)
    jsonschema.validate(json.loads(text), SCHEMA)
    assert re.fullmatch("[0-9](±[0-9]){1,3}", reply("--grammar=-", *flags, seed=seed, stdin=GBNF))
    assert re.fullmatch("-[a-f]{3}é", reply("--regex", "-[a-f]{3}é", *flags, seed=seed))
    assert reply("--choice", "a|b", "--choice", "--no", *flags, seed=seed) in ("a|b", "--no")


def test_a_real_model_fills_in_a_schema(isotile, smollm):
    args = smollm, "Describe the capital of France as JSON.", "--temperature=0", "--json-schema=-"
    city = json.loads(isotile("run", *args, stdin=SCHEMA_TEXT).stdout)
    jsonschema.validate(city, SCHEMA)
    assert city["city"] == "Paris"


@pytest.mark.parametrize(("flag", "text"), [("--json-schema", SCHEMA_TEXT), ("--grammar", GBNF)])
def test_a_file_may_come_from_windows(reply, tmp_path, flag, text):
    (tmp_path / "form").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert reply(flag, tmp_path / "form") == reply(flag, "-", stdin=text)


def test_only_a_chat_may_think_first(isotile, model, tmp_path):
    """With one token to choose from, the seeds soon find out whether a thought may begin."""
    template = tmp_path / "t.jinja"
    template.write_text("{{ messages[0].content }}{# <think></think> #}")

    def openings(*flags):
        args = model, "Hi", "-t1", "-n1", "--temperature=1000", "--choice=a", *flags
        return {isotile("run", *args, "--seed", seed).stdout for seed in range(8)}

    assert openings("--template", template) == {"a\n", "<\n"}
    assert openings() == {"a\n"}
    assert isotile("run", model, "<think>", "--raw", "--choice=a").stdout == "a\n"


def test_a_cut_reply_is_noted(isotile, model):
    assert "may be incomplete" in isotile("run", model, "Hi", "--regex=a{9}", "-n3").stderr
    assert "incomplete" not in isotile("run", model, "Hi", "--regex=a{3}", "-n3").stderr


@pytest.fixture(scope="module")
def weightless(tmp_path_factory):
    folder = write_folder(tiny_model(), tmp_path_factory.mktemp("weightless"))
    (folder / "model.safetensors").write_bytes(b"")
    return folder


@pytest.mark.parametrize(
    ("flag", "content", "words"),
    [
        ("--json-schema", None, "No such file"),
        ("--json-schema", b"", "is empty"),
        ("--json-schema", b'{\n"type": }', "line 2"),
        ("--json-schema", b'{"type": "array", "uniqueItems": true}', "uniqueItems"),
        ("--json-schema", "{}".encode("utf-16"), "UTF-16"),
        ("--json-schema", b'{"const": "\xe9"}', "not valid UTF-8"),
        ("--grammar", b'root ::= "a"\0 "b"', "NUL byte"),
        ("--grammar", b"root ::= absent", "absent"),
    ],
)
def test_a_bad_file_is_named_before_the_weights_are_read(
    isotile, weightless, tmp_path, flag, content, words
):
    path = tmp_path / "form"
    if content is not None:
        path.write_bytes(content)
    done = isotile("run", weightless, "Hi", flag, path, status=1)
    assert done.stdout == "" and done.stderr.count("\n") == 1
    assert str(path) in done.stderr and words in done.stderr


def test_a_bad_regex_is_refused_before_the_weights_are_read(isotile, weightless):
    error = isotile("run", weightless, "Hi", "--regex=(a", status=1).stderr
    assert error.startswith("isotile: regex") and error.count("\n") == 1
