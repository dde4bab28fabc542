"""Structured output through the server."""

import concurrent.futures
import datetime
import enum
import json
import math
import re
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest

from serving import CHAT, TEXT, Server
from tiny_models import tiny_model
from tiny_tokenizer import EOS, N_TOKENS, TEMPLATE
from varied_schemas import SCHEMAS, record

HELLO = {"messages": [{"role": "user", "content": "Good morning"}], "seed": 1}
OPENING_TEMPLATE = TEMPLATE.replace("<|assistant|>{% endif %}", "<|assistant|><think>\n{% endif %}")
YES_OR_NO = {"structured_outputs": {"choice": ["yes", "no"]}}


def following(schema):
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    }


def contents(choices, reason="stop"):
    return [each["message"]["content"] for each in choices if each["finish_reason"] == reason]


@pytest.fixture(scope="module")
def real_server(build, smollm):
    with Server(build, smollm, "--weights=q8_0", "--context=2048") as running:
        yield running


def test_a_thousand_replies_of_random_weights_are_valid(server):
    assert len(SCHEMAS) == 50
    for schema in SCHEMAS:
        request = {**HELLO, **following(schema), "temperature": 1.5, "n": 24, "max_tokens": 900}
        finished = contents(server.post(CHAT, request)["choices"])
        validator = jsonschema.Draft202012Validator(
            schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER
        )
        assert len(finished) >= 20, schema
        for text in finished:
            validator.validate(json.loads(text))


def test_an_object_ends_at_its_brace_however_much_the_model_likes_white_space(server):
    bias = {ord(c): value for c, value in zip('\n \t}"', [100, 90, 80, 70, 60], strict=True)}
    request = {**HELLO, "logit_bias": bias}
    reply = server.post(CHAT, {**request, **following(record({"a": {"type": "null"}}))})
    (text,) = contents(reply["choices"])
    assert text == "{\n" + " " * 20 + '"a": null\n' + " " * 20 + "}"
    assert reply["usage"]["completion_tokens"] == len(text)
    free = {
        **HELLO,
        "response_format": {"type": "json_object"},
        "logit_bias": {ord('"'): 4, ord("}"): 4},
        "n": 20,
    }
    assert contents(server.choices(CHAT, free | {"max_tokens": 1}), "length") == ["{"] * 20
    texts = contents(server.choices(CHAT, free))
    assert len(texts) > 10 and all(
        text[-1] == "}" and isinstance(json.loads(text), dict) for text in texts
    )


def test_a_listed_value_is_written_as_itself(server):
    definitions = {"a": {"$ref": "#/$defs/b"}, "b": {"enum": ["süß", 'a"b']}}
    schema = record({"v": {"$ref": "#/$defs/a"}}) | {"$defs": definitions}
    texts = contents(server.choices(CHAT, {**HELLO, **following(schema), "n": 16}))
    assert {"".join(text.split()) for text in texts} == {'{"v":"süß"}', '{"v":"a\\"b"}'}


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ({"regex": r"[0-9]{3}-(é|語)+\."}, r"[0-9]{3}-(é|語)+\."),
        ({"choice": ["a", "ab", " süß\n"]}, "a|ab| süß\n"),
        ({"grammar": 'root ::= x ("+" x)*  # a sum\nx ::= [0-9] | "(" root ")"'}, r"[0-9+()]+"),
        ({"json": '{"type": "boolean"}'}, "true|false"),
    ],
)
def test_each_notation_holds_on_both_routes(server, form, pattern):
    request = {"structured_outputs": form, "seed": 2, "n": 8, "max_tokens": 500}
    texts = contents(server.choices(CHAT, {**HELLO, **request}))
    texts += [each["text"] for each in server.choices(TEXT, {"prompt": ["a", "b"], **request})]
    assert len(texts) == 24 and all(re.fullmatch(pattern, text) for text in texts)


def test_logprobs_stay_finite_where_one_token_is_left(server):
    request = {
        **HELLO,
        "structured_outputs": {"choice": ["🦉"]},
        "logprobs": True,
        "top_logprobs": 5,
    }
    entries = server.choices(CHAT, request)[0]["logprobs"]["content"]
    assert [entry["bytes"] for entry in entries] == [[byte] for byte in "🦉".encode()]
    assert all(math.isfinite(top["logprob"]) for e in entries for top in [e, *e["top_logprobs"]])


def test_rows_without_a_token_are_masked(serve):
    server = serve(tiny=tiny_model(vocab_size=N_TOKENS + 64))
    bias = dict.fromkeys(range(256, N_TOKENS + 64), 100) | {EOS: -100}
    request = {
        "prompt": "a",
        "guided_regex": "(?s).*",
        "logit_bias": bias,
        "return_token_ids": True,
    }
    assert max(server.post(TEXT, request)["choices"][0]["token_ids"]) < 256


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (
            following({"items": {"uniqueItems": True}}),
            "`uniqueItems` at #/items cannot be enforced",
        ),
        (
            following(record({"n": {"type": "integer", "minimum": 2, "maximum": 1}})),
            "#/properties/n",
        ),
        (following({"$ref": "https://example.invalid/a.json"}), "nothing is fetched"),
        (following(record({"again": {"$ref": "#"}})), "without end"),
        (following({"pattern": "(a|b)*a(a|b){30}$"}), "`pattern` at #: too large"),
        (following({"description": "x" * (2 << 20)}), "too large"),
        ({"structured_outputs": {"regex": "ab(c"}}, "column 3"),
        ({"structured_outputs": {"grammar": 'root ::= "a"\n  missing'}}, "line 2, column 3"),
    ],
)
def test_a_bad_form_is_refused_before_the_stream_begins(server, members, words):
    error = server.post(CHAT, {**HELLO, **members, "stream": True}, 400)["error"]
    assert error["param"] in members and words in error["message"]


@pytest.mark.parametrize(
    ("script", "controls", "template"),
    [
        (["<think>", "Hm, {", " well.", "</think>", "\n\n"], [], TEMPLATE),
        (["[THINK]", "Hm, {", " well.", "[/THINK]"], ["[THINK]", "[/THINK]"], TEMPLATE),
        (["Hm, {", " well.", "</think", ">\n\n"], [], OPENING_TEMPLATE),
    ],
)
def test_a_reasoning_model_thinks_freely_and_is_then_held(recite, script, controls, template):
    server = recite([*script, "Perhaps.", EOS], controls, template)
    for choice in server.choices(CHAT, {**HELLO, **YES_OR_NO, "n": 3, "stop": ".!"}):
        assert choice["message"]["reasoning_content"] == "Hm, { well."
        assert choice["message"]["content"] in ["yes", "no"]
    assert server.choices(TEXT, {"prompt": "Hi", **YES_OR_NO})[0]["text"] in ["yes", "no"]


def test_an_answer_keeps_what_only_looks_like_the_markup_of_a_thought(recite):
    server = recite(["<think>", "Hm", "</think>", "\n\n", EOS])
    for answer in [" yes", "\nyes", "[THINK]"]:
        (choice,) = server.choices(CHAT, {**HELLO, "guided_choice": [answer]})
        assert (choice["message"]["reasoning"], choice["message"]["content"]) == ("Hm", answer)


def test_a_wide_integer_of_a_schema_stays_exact(server):
    value = {"seed": 2**63 + 5, "n": -(10**30)}
    reply = server.post(CHAT, {**HELLO, "seed": 2**64 - 1, "guided_json": {"const": value}})
    assert (json.loads(contents(reply["choices"])[0]), reply["seed"]) == (value, 2**64 - 1)


def test_there_is_no_thinking_if_the_model_has_none_or_the_template_has_ended_it(recite):
    closing = OPENING_TEMPLATE.replace("<think>\n", "<think></think>\n\n")
    for server in [
        recite(["<th", "ink>", EOS]),
        recite(["<think>", "x", "</think>", EOS], [], closing),
    ]:
        message = server.choices(CHAT, {**HELLO, **YES_OR_NO})[0]["message"]
        assert message["content"] in ["yes", "no"] and "reasoning_content" not in message


def test_a_reply_has_the_same_bits_under_load(serve):
    server = serve("--max-streams=6", "--context=256", "--kv-memory=160K")
    hard = {"guided_grammar": "root ::= root root | root root root | .", "n": 3, "ignore_eos": True}
    forms = [following(schema) for schema in SCHEMAS[::3]] + [hard, {}, YES_OR_NO]
    requests = [{**HELLO, "logprobs": True, "max_tokens": 70, **form} for form in forms]
    alone = [server.post(CHAT, request)["choices"] for request in requests]
    with concurrent.futures.ThreadPoolExecutor(len(requests)) as pool:
        assert list(pool.map(lambda each: server.choices(CHAT, each), requests)) == alone


def test_a_batch_file_gets_the_servers_replies(isotile, server, model, tmp_path):
    tool = {"type": "function", "function": {"name": "ring"}}
    forms = [following(SCHEMAS[9]), YES_OR_NO, {"tools": [tool], "tool_choice": tool}]
    lines = [{"url": CHAT, "body": HELLO | form} for form in [*forms, following(False)]]
    (tmp_path / "in").write_text("\n".join(map(json.dumps, lines)))
    isotile("batch", model, "-i", tmp_path / "in", "-o", tmp_path / "out")
    *records, refused = map(json.loads, (tmp_path / "out").read_text().splitlines())
    for form, each in zip(forms, records, strict=True):
        assert each["response"]["body"]["choices"] == server.post(CHAT, HELLO | form)["choices"]
    assert refused["error"]["message"].startswith("line 4: JSON Schema: unsatisfiable")


class Mood(enum.Enum):
    CALM = "calm"
    ROUGH = "rough"


class Stop(pydantic.BaseModel):
    port: str = pydantic.Field(max_length=20)
    arrival: datetime.datetime
    berth: int | None = pydantic.Field(ge=1, le=40)


class Voyage(pydantic.BaseModel):
    sea: Mood
    vessel: Literal["ferry", "yacht"]
    stops: list[Stop] = pydantic.Field(min_length=1, max_length=2)


def test_the_client_parses_a_model(server):
    with server.client() as client:
        request = {**HELLO, "model": "tiny", "response_format": Voyage, "n": 10}
        parsed = [each.message.parsed for each in client.chat.completions.parse(**request).choices]
        with client.chat.completions.stream(**request) as stream:
            assert [each.message.parsed for each in stream.get_final_completion().choices] == parsed
    assert all(isinstance(each, Voyage) for each in parsed)


def test_a_real_model_fills_in_a_form_and_calls_a_tool(real_server):
    class Person(pydantic.BaseModel):
        name: str
        age: int

    messages = [{"role": "user", "content": "Convert to JSON: name Alice, age 30"}]
    request = {"model": "", "messages": messages, "temperature": 0, "max_tokens": 100}
    with real_server.client() as client:
        answer = client.chat.completions.parse(**request, response_format=Person).choices[0]
        assert answer.message.parsed == Person(name="Alice", age=30)
        tool = openai.pydantic_function_tool(Person)
        call = client.chat.completions.parse(
            **request, tools=[tool], tool_choice="required", parallel_tool_calls=False
        )
        assert (
            call.choices[0].message.tool_calls[0].function.parsed_arguments == answer.message.parsed
        )
