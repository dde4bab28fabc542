"""Every member of a request, with wrong types, and at and past its extremes."""

import json
import re
from pathlib import Path

import pytest

from serving import CHAT, TEXT
from tiny_tokenizer import N_TOKENS

TOKENIZE, DETOKENIZE, EMBED = "/tokenize", "/detokenize", "/v1/embeddings"
MESSAGES = [{"role": "user", "content": "Hi"}]
BASES = {
    CHAT: {"messages": MESSAGES, "max_tokens": 2, "logprobs": True, "seed": 1},
    TEXT: {"prompt": "Hi", "max_tokens": 2, "seed": 1},
    TOKENIZE: {"prompt": "Hi"},
    DETOKENIZE: {"tokens": [1]},
    EMBED: {"input": "Hi", "pooling": "last"},
}
BOTH = [CHAT, TEXT]
TOOL = {"type": "function", "function": {"name": "ring"}}

# A value of each type, and numbers that fit no 64 bits. A row gets those that it does not allow.
SAMPLES = {
    bool: [True, False],
    int: [1],
    float: [0.5],
    str: ["1"],
    list: [[1], [None], [[]]],
    dict: [{"a": []}],
    None: [2**64, -(2**63) - 1, 10**400],
}


def switch(*paths):
    return paths, [bool], [True, False], []


def string(*paths):
    return paths, [str], ["", "é" * 5000], ["a\0b"]


def whole(least, most, *paths):
    good, bad = [least, float(least), most or 2**63 - 1], [least - 1, -(2**63), -1e308]
    return paths, [int], good, bad + ([most + 1, 2**32 + least, 1e308] if most else [])


def number(least, most, *more):
    return BOTH, [int, float], [least, most, *more], [least - 1e-6, most + 1e-6, 1e308, -1e308]


def mapping(*paths):
    return paths, [dict], [{}, {"a": {"b": None}}], []


def one_message(**members):
    return [{"role": "user", "content": "Hi", **members}]


# The name, the routes, the types that it may have, sound values, and unsound values of those types.
ROWS = [
    ("model", list(BASES), [str], ["tiny", ""], ["tiny\0"]),
    (
        "prompt",
        [TEXT],
        [str, list],
        ["", "\0", [0, N_TOKENS - 1, 3.0], ["a", [1]], [[1]] * 4096],
        [[], [[]], [-1], [N_TOKENS], [2**32], [0.5], [1, "a"], ["a", 1], [None], [[[1]]], [{}]]
        + [[True], ["a", None], [[1]] * 4097, "x" * 1023],
    ),
    ("prompt", [TOKENIZE], [str], ["", "x" * 5000], []),
    (
        "messages",
        [CHAT],
        [],
        [one_message(content=""), one_message(content="\0", name=None), MESSAGES * 200],
        [[], [{}], one_message(role=5), one_message(role=""), one_message(content=None)]
        + [one_message(content=5), one_message(content=[5]), one_message(content=[{}])]
        + [one_message(name=[]), one_message(tool_calls=5), one_message(tool_calls=[5])],
    ),
    ("tokens", [DETOKENIZE], [list], [[], [N_TOKENS - 1]], [[-1], [N_TOKENS], ["a"], [[1]]]),
    (
        "input",
        [EMBED],
        [str, list],
        ["\0", [0, N_TOKENS - 1, 3.0], ["a", [1]], [[1]] * 2048, [1] * 1024],
        ["", [], [[]], [-1], [N_TOKENS], [1, "a"], ["a", 1], ["a", ""], [None], [[[1]]], [{}]]
        + [[[1]] * 2049, [1] * 1025],
    ),
    ("dimensions", *whole(1, 64, EMBED)),
    ("encoding_format", [EMBED], [], ["float", "base64"], ["", "int8"]),
    ("normalize", *switch(EMBED)),
    ("pooling", [EMBED], [], ["last", "mean"], ["", "cls"]),
    ("add_special_tokens", *switch(TEXT, TOKENIZE, EMBED)),
    ("add_generation_prompt", *switch(CHAT, TOKENIZE)),
    ("continue_final_message", *switch(CHAT, TOKENIZE)),
    ("chat_template_kwargs", [CHAT], [dict], [{}, {"a": 1}], [{"messages": MESSAGES}]),
    ("reasoning_effort", [CHAT], [], ["none", "minimal", "xhigh", "max"], ["", "Low"]),
    ("documents", [CHAT], [], [[], [{"text": "a"}]], []),
    ("tools", [CHAT], [], [[], [TOOL]], [[TOOL, TOOL]]),
    ("tool_choice", [CHAT], [], ["none", "auto"], ["required", TOOL, {"allowed_tools": {}}]),
    (
        "response_format",
        BOTH,
        [],
        [{"type": "text"}, {"type": "json_object"}, {"type": "json_object", "schema": {}}]
        + [{"type": "json_schema", "json_schema": {"name": "a", "schema": {}, "strict": True}}],
        [{"type": "json"}, {"type": "json_schema"}, {"type": "text", "json_schema": {}}]
        + [{"type": "json_schema", "json_schema": {"type": "object"}}],
    ),
    (
        "structured_outputs",
        BOTH,
        [],
        [{"json": {}}, {"json": "{}"}, {"json_object": True}, {"grammar": 'root ::= "a"'}]
        + [{"regex": "a", "json": None, "disable_any_whitespace": False}, {"choice": [""]}],
        [{}, {"json": "{"}, {"json": False}, {"regex": "a", "choice": ["a"]}, {"choice": []}]
        + [{"regex": "\0"}, {"grammar": ""}, {"regex": "a", "whitespace_pattern": " "}],
    ),
    ("guided_json", BOTH, [bool, dict], [True, "{}"], [False]),
    ("json_schema", BOTH, [bool, dict], [{"maximum": 2**64}], [False, {"type": 1}]),
    ("guided_regex", BOTH, [str], [""], ["("]),
    ("guided_grammar", BOTH, [], ["root ::= [a]"], [""]),
    ("grammar", BOTH, [], ["", "root ::= [a]"], ["a ::= [a]"]),
    ("guided_choice", BOTH, [], [["a", "b"]], [[], ["a", 1], ["\0"]]),
    ("return_token_strs", *switch(TOKENIZE)),
    ("max_tokens", *whole(1, None, CHAT)),
    ("max_tokens", *whole(0, None, TEXT)),
    ("max_completion_tokens", *whole(1, None, *BOTH)),
    ("min_tokens", BOTH, [int], [0, 2], [-1, 3, 2**32, 2**63 - 1]),
    ("n", *whole(1, 128, *BOTH)),
    ("best_of", BOTH, [int], [1], [0, 2, 129]),
    ("seed", BOTH, [int], [-(2**63), 2**64 - 1, 2.0**53], [2.0**54, 1e308]),
    ("temperature", *number(0, 2, 1e-38, 1e-45, 5e-324, -0.0)),
    ("top_k", *whole(-1, None, *BOTH)),
    ("top_p", *number(0, 1, 1e-45, 1 - 1e-12)),
    ("min_p", *number(0, 1, 1e-45)),
    ("presence_penalty", *number(-2, 2)),
    ("frequency_penalty", *number(-2, 2)),
    ("repetition_penalty", *number(0.01, 100)),
    (
        "logit_bias",
        BOTH,
        [],
        [{}, {"0": 100, "00": 100}, dict.fromkeys(range(N_TOKENS), -100)],
        [{key: 1} for key in ["", "-1", " 1", "1.5", "a", N_TOKENS, 2**32, 2**64]]
        + [{"1": value} for value in [100.5, -101, "1", None, True, []]]
        + [dict.fromkeys(range(8193), 1)],
    ),
    (
        "stop",
        BOTH,
        [str],
        ["", [], "x" * 1024, ["é" * 512] * 64],
        ["\0", "x" * 1025, ["x"] * 65, ["x", 1]],
    ),
    (
        "stop_token_ids",
        BOTH,
        [list],
        [[], [N_TOKENS - 1] * 512],
        [[1] * 513, [-1], [N_TOKENS], [0.5], ["1"], [None]],
    ),
    ("ignore_eos", *switch(*BOTH)),
    ("include_stop_str_in_output", *switch(*BOTH)),
    ("skip_special_tokens", *switch(*BOTH)),
    ("cache_salt", *string(*BOTH, EMBED)),
    ("stream", *switch(*BOTH)),
    (
        "stream_options",
        BOTH,
        [dict],
        [{}, {"include_usage": None}],
        [{"include_usage": 1}, {"continuous_usage_stats": "yes"}],
    ),
    ("logprobs", *switch(CHAT)),
    ("logprobs", *whole(0, 20, TEXT)),
    ("top_logprobs", *whole(0, 20, CHAT)),
    ("prompt_logprobs", *whole(0, 20, TEXT)),
    ("echo", *switch(TEXT)),
    ("return_token_ids", *switch(*BOTH)),
    ("user", *string(*BASES)),
    ("safety_identifier", *string(*BOTH)),
    ("prompt_cache_key", *string(*BOTH)),
    ("prompt_cache_retention", *string(*BOTH)),
    ("prompt_cache_options", *mapping(*BOTH)),
    ("service_tier", *string(*BOTH)),
    ("request_id", *string(*BOTH)),
    ("metadata", *mapping(*BOTH)),
    ("prediction", *mapping(*BOTH)),
    ("store", *switch(*BOTH)),
    ("parallel_tool_calls", *switch(*BOTH)),
    ("cache_prompt", *switch(*BOTH)),
    ("priority", BOTH, [int], [-(2**63), 1e308], []),
]


def refusal(server, path, members):
    error = server.post(path, {**BASES[path], **members}, 400)["error"]
    assert error["type"] == "invalid_request_error"
    return error


def test_the_rows_cover_the_servers_table():
    source = (Path(__file__).parents[2] / "src/serve/params.c").read_text()
    assert {row[0] for row in ROWS} == set(re.findall(r'^    \{"(\w+)", ', source, re.MULTILINE))


@pytest.mark.parametrize(("name", "paths", "types", "good", "bad"), ROWS, ids=[r[0] for r in ROWS])
def test_a_member_is_checked(server, name, paths, types, good, bad):
    wrong = [value for kind, values in SAMPLES.items() if kind not in types for value in values]
    for path in paths:
        for value in good:
            reply = server.fetch("POST", path, json.dumps({**BASES[path], name: value}))
            assert reply.status == 200 and '"error"' not in reply.text, (path, value, reply.text)
            assert "Isotile-Ignored-Parameters" not in reply.headers
        for value in wrong + bad:
            reply = server.fetch("POST", path, json.dumps({**BASES[path], name: value}))
            assert reply.status == 400, (path, value)
            assert json.loads(reply.text)["error"]["param"] == name, (path, value, reply.text)


@pytest.mark.parametrize("path", BOTH)
def test_null_means_absent(server, path):
    nulls = dict.fromkeys([row[0] for row in ROWS] + ["suffix", "temprature"])
    expected = server.post(path, BASES[path])["choices"]
    assert server.post(path, {**nulls, **BASES[path]})["choices"] == expected
    assert server.post(path, {**BASES[path], "seed": None, "max_tokens": None})


@pytest.mark.parametrize(
    ("path", "members", "param"),
    [
        (CHAT, {"messages": None}, "messages"),
        (TEXT, {"prompt": None}, "prompt"),
        (TOKENIZE, {"prompt": None}, "prompt"),
        (DETOKENIZE, {"tokens": None}, "tokens"),
        (CHAT, {"logprobs": False, "top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"tools": [5], "tool_choice": "none"}, "tools"),
        (CHAT, {"tools": [], "tool_choice": 5}, "tool_choice"),
        (CHAT, {"response_format": {"type": "json_object"}, "guided_regex": "a"}, "guided_regex"),
        (TEXT, {"prompt": "", "add_special_tokens": False}, "prompt"),
        (TEXT, {"prompt": ["a"] * 33, "n": 128}, "prompt"),
        (TEXT, {"prompt": ["a" * 999] * 2, "n": 128, "echo": True, "logprobs": 20}, "echo"),
        (TEXT, {"max_tokens": 0, "min_tokens": 1}, "min_tokens"),
        (TEXT, {"stop_token_ids": list(range(N_TOKENS)), "min_tokens": 1}, "stop_token_ids"),
    ],
)
def test_members_must_fit_together(server, path, members, param):
    assert refusal(server, path, members)["param"] == param


@pytest.mark.parametrize(
    ("name", "value", "harmless"),
    [
        ("functions", [{"name": "ring"}], []),
        ("modalities", ["text", "audio"], ["text"]),
        ("suffix", "the end", ""),
        ("structural_tag", "{}", None),
        ("use_beam_search", True, False),
        ("length_penalty", 2, 1.0),
        ("truncate_prompt_tokens", 10, None),
        ("mirostat", 2, 0),
        ("max_new_tokens", 5, None),
        ("extra_body", {"top_k": 1}, {}),
        ("echo", True, False),
        ("prompt", "Hi", None),
    ],
)
def test_an_unsupported_member_is_refused_unless_it_changes_nothing(server, name, value, harmless):
    error = refusal(server, CHAT, {name: value, "stream": True})
    assert (error["param"], error["code"]) == (name, "unsupported_parameter")
    assert server.post(CHAT, {**BASES[CHAT], name: harmless})


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("temprature", "temperature"),
        ("max_token", "max_tokens"),
        ("maxTokens", "max_tokens"),
        ("topP", "top_p"),
        ("TOP-K", "top_k"),
        ("stops", "stop"),
        ("N", "n"),
    ],
)
def test_a_misspelt_member_is_refused(server, name, meant):
    error = refusal(server, TEXT, {name: 1})
    assert error["param"] == name and f"did you mean `{meant}`" in error["message"]


@pytest.mark.parametrize("path", BASES)
def test_an_unknown_member_is_accepted_and_named(server, path):
    body = {**BASES[path], "score": 1, "my\r\ntag": 2, "x" * 9000: 3}
    reply = server.fetch("POST", path, json.dumps(body))
    names = reply.headers["Isotile-Ignored-Parameters"]
    assert reply.status == 200 and re.fullmatch("score,my--tag,x{1,200}", names)
    server.wait_for_log(f"POST {path} 200 .* ignored={names}\n")


@pytest.mark.parametrize("path", BASES)
def test_a_body_must_be_a_json_object(server, path):
    whole = json.dumps(BASES[path]).encode()
    cuts = [whole[:n] for n in range(len(whole))]
    others = [b"[]", b"null", b"5", b'"a"', b"a=1", whole * 2, whole.decode().encode("utf-16")]
    values = [b"NaN", b"-Infinity", b"1e999", b'"\xff"', b'"\\ud800"', b'"\0"', b'{"\\u0000":1}']
    for data in cuts + others + [b'{"user": %s}' % value for value in values] + [b"1e999"]:
        reply = server.fetch("POST", path, data)
        assert reply.status == 400 and json.loads(reply.text)["error"]["message"], data
    assert server.fetch("POST", path, b"\xef\xbb\xbf" + whole + b"\r\n").status == 200


def test_nesting_has_a_limit(server):
    def send(depth):
        nest = "[" * (depth - 2) + '"[{\\"["' + "]" * (depth - 2)
        data = json.dumps(BASES[CHAT])[:-1] + f', "chat_template_kwargs": {{"a": {nest}}}}}'
        return server.fetch("POST", CHAT, data)

    assert send(128).status == 200
    for reply in [send(129), send(1_000_000)]:
        assert reply.status == 400 and "128 deep" in reply.text
