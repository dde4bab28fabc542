"""Gemma 4's and Harmony's grammars and readers, with markers as control tokens and spelled out."""

import ctypes
import json
import random
import re

import pytest
from jsonschema import Draft202012Validator

import tiny_tokenizer
from grammars import PARTIAL, Matcher, Refused, Vocabulary, call, token_array, tool_fields
from isotile import _abi

from ..grammar.test_random_schemas import opened, random_schema, some_values

QUOTE = '<|"|>'
MARKERS = [QUOTE, "<|tool_call>", "<tool_call|>", "<|channel>", "<channel|>"]
MARKERS += ["<|channel|>", "<|message|>", "<|end|>", "<|start|>", "<|constrain|>"]
IDS = {text: tiny_tokenizer.N_TOKENS + i for i, text in enumerate(MARKERS)}
THOUGHT, ANSWER, CALL, ARGUMENTS = range(4)
STOP = 1


class Piece(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_size_t),
        ("kind", ctypes.c_int),
        ("text", ctypes.c_void_p),
        ("n_bytes", ctypes.c_size_t),
        ("call_id", ctypes.c_char_p),
    ]


@pytest.fixture(scope="module")
def vocabulary(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("markers")
    files = tiny_tokenizer.folder_files(None, False)
    added = files["tokenizer.json"]["added_tokens"]
    added += [{**added[0], "id": token, "content": text} for text, token in IDS.items()]
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return Vocabulary(build, folder, tiny_tokenizer.N_TOKENS + len(IDS))


def tokens_of(text):
    """With each marker as its control token."""
    parts = re.split(f"({'|'.join(map(re.escape, MARKERS))})", text)
    return [token for part in parts for token in ([IDS[part]] if part in IDS else part.encode())]


def read(vocabulary, grammar, tokens, prompt=""):
    """The thought, the answer and the calls."""
    library, reader = vocabulary.library, ctypes.c_void_p()
    library.isotile_reader_next.restype = ctypes.c_bool
    sampling = _abi.Sampling(grammar=grammar and grammar.handle)
    arguments = *token_array(tokens_of(prompt)), ctypes.byref(sampling), ctypes.byref(reader)
    call(library.isotile_reader_open, vocabulary.handle, *arguments)
    parts, calls, piece, held = {THOUGHT: b"", ANSWER: b""}, [], Piece(ctypes.sizeof(Piece)), b""
    for token in [*tokens, tiny_tokenizer.EOS]:
        held += vocabulary.bytes_of(token) if token < tiny_tokenizer.BOS else b""
        text = b"" if held.decode(errors="ignore").encode() != held else held
        held = held[len(text) :]
        output = _abi.Output(token=token, text=ctypes.create_string_buffer(text), n_bytes=len(text))
        output.finish = STOP if token == tiny_tokenizer.EOS else 0
        call(library.isotile_reader_add, reader, ctypes.byref(output))
        while library.isotile_reader_next(reader, ctypes.byref(piece)):
            text = ctypes.string_at(piece.text, piece.n_bytes)
            if piece.kind == CALL:
                calls.append([text.decode(), b""])
            elif piece.kind == ARGUMENTS:
                calls[-1][1] += text
            elif piece.kind in parts:
                parts[piece.kind] += text
    library.isotile_reader_close(reader)
    calls = [(name, json.loads(text)) for name, text in calls]
    return parts[THOUGHT].decode(), parts[ANSWER].decode(), calls


def accepts(grammar, tokens, prompt=""):
    matcher = Matcher(grammar, tokens_of(prompt))
    return matcher.accept(tokens) and matcher.state != PARTIAL


# ---- Gemma 4's arguments ----


def bare(value):
    """As Gemma 4's template writes it."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{bare(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(bare, value)) + "]"
    return QUOTE + value + QUOTE if isinstance(value, str) else json.dumps(value)


def compile_tool(vocabulary, schema, name="gemma4", **fields):
    options = tool_fields(schema, name)
    options["tools"][0]["function"]["strict"] = True
    return vocabulary.compile(**options | fields)


def wander(grammar, r):
    """The tokens of a random reply, or None if it did not end in time."""
    matcher, tokens = Matcher(grammar), []
    likely = [*IDS.values(), *b'<|"|>]},:']
    while matcher.state == PARTIAL and len(tokens) < 200:
        allowed = matcher.allowed().tolist()
        assert allowed, f"stuck after {tokens}"
        closing = [token for token in likely if token in allowed]
        tokens.append(r.choice(closing if closing and r.random() < 0.6 else allowed))
        assert matcher.accept(tokens[-1:])
    return None if matcher.state == PARTIAL else tokens


def test_random_schemas_allow_just_their_values(vocabulary):
    values = some_values(0)[::3]
    n_read = 0
    for seed in range(150):
        r = random.Random(seed)
        schema = opened(
            {"type": "object", "properties": {"x": random_schema(r)}, "required": ["x"]}
        )
        is_valid = Draft202012Validator(schema).is_valid
        try:
            grammar = compile_tool(vocabulary, schema)
        except Refused as refusal:
            assert re.search("unsatisfiable|`oneOf`|`not`", str(refusal)), schema
            continue
        for value, texts in values:
            replies = (f"<|tool_call>call:f{{x:{bare(json.loads(t))}}}<tool_call|>" for t in texts)
            found = next((each for each in map(tokens_of, replies) if accepts(grammar, each)), None)
            assert bool(found) == is_valid({"x": value}), (schema, value)
        for tokens in filter(None, (wander(grammar, r) for _ in range(3))):
            ((_, arguments),) = read(vocabulary, grammar, tokens)[2]
            assert is_valid(arguments), (schema, arguments)
            n_read += 1
    assert n_read > 150


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('{b:<|"|>a\\n"\n\t{é},:<|"<|"|>,A:[]}', {"b": 'a\\n"\n\t{é},:<|"', "A": []}),
        ('{A:[{k l:null},[-1.5e3,{}]],b:<|"|><|"|>}', {"A": [{"k l": None}, [-1500, {}]], "b": ""}),
        ('{ A: [], b: <|"|> <|"|>, <|"|>x:y<|"|>:true}', {"A": [], "b": " ", "x:y": True}),
        ('{A:[],b:"x"}', None),
        ('{"A":[],"b":<|"|>x<|"|>}', None),
        ('{A:[],b:<|"|>x<|"|>y<|"|>}', None),
        ("{A:[]}", None),
    ],
)
def test_bare_arguments_become_json(vocabulary, text, arguments):
    properties = {"b": {"type": "string"}, "A": {"type": "array"}, "x:y": {"type": "boolean"}}
    grammar = compile_tool(vocabulary, {"properties": properties, "required": ["A", "b"]})
    reply = f"<|tool_call>call:f{text}<tool_call|>"
    for tokens in [tokens_of(reply), list(reply.encode())]:
        assert accepts(grammar, tokens) == bool(arguments)
        assert not arguments or read(vocabulary, grammar, tokens) == ("", "", [("f", arguments)])


# ---- Whole replies ----

NEXT = "<|end|><|start|>assistant"
ANALYSIS, COMMENTARY, FINAL = (
    f"<|channel|>{each}<|message|>" for each in ["analysis", "commentary", "final"]
)
GEMMA_CALL = "<|tool_call>call:f{n:1}<tool_call|>"
CALLED = [("f", {"n": 1})]
SCHEMA = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
PROMPTS = {"gemma4": "<|turn>model\n", "harmony": "<|start|>assistant"}
HEADERS = [
    " to=functions.f<|channel|>commentary json",
    " to=functions.f<|channel|>commentary <|constrain|>json",
    "<|channel|>commentary to=functions.f <|constrain|>json",
    "<|channel|>commentary to=functions.f<|constrain|>json",
    "<|channel|>commentary to=functions.f json",
    "<|channel|>commentary to=functions.f",
    "<|channel|>analysis to=functions.f code",
]
HARMONY_CALL = HEADERS[2] + '<|message|>{"n": 1}'


@pytest.mark.parametrize(
    ("name", "reply", "parts"),
    [
        ("gemma4", "<|channel>thought\nHm.\n<channel|>Yes.", ("Hm.", "Yes.", [])),
        (
            "gemma4",
            "<|channel>thought\n<channel|>Look: " + GEMMA_CALL * 2,
            ("", "Look:", CALLED * 2),
        ),
        ("harmony", f"{ANALYSIS}a <|en{NEXT}{ANALYSIS}b{NEXT}{FINAL} c", ("a <|en\n\nb", " c", [])),
        ("harmony", f"{COMMENTARY}a{NEXT}{FINAL}to=functions.f", ("", "a\n\nto=functions.f", [])),
        ("harmony", f"{ANALYSIS}a{NEXT}{COMMENTARY}b{NEXT}{HARMONY_CALL}", ("a", "b", CALLED)),
        ("harmony", HARMONY_CALL + NEXT + HARMONY_CALL, ("", "", CALLED * 2)),
        *(("harmony", each + '<|message|>{"n": 1}', ("", "", CALLED)) for each in HEADERS),
    ],
)
def test_a_reply_is_parted_alike_however_its_markers_come(vocabulary, name, reply, parts):
    grammar = compile_tool(vocabulary, SCHEMA, name, must_call=False, may_think=True)
    for tokens in [tokens_of(reply), list(reply.encode())]:
        assert accepts(grammar, tokens, PROMPTS[name])
        assert read(vocabulary, grammar, tokens, PROMPTS[name]) == parts
        assert parts[2] or read(vocabulary, None, tokens, PROMPTS[name]) == parts


@pytest.mark.parametrize(
    ("name", "fields", "good", "bad"),
    [
        ("harmony", {"must_call": True}, f"{ANALYSIS}a{NEXT}{HARMONY_CALL}", FINAL + "a"),
        ("harmony", {"must_call": True}, HARMONY_CALL, f"{COMMENTARY}a{NEXT}{HARMONY_CALL}"),
        ("harmony", {"single_call": True}, HARMONY_CALL, HARMONY_CALL + NEXT + HARMONY_CALL),
        ("harmony", {"regex": "a+"}, f"{ANALYSIS}b{NEXT}{FINAL}a", f"{ANALYSIS}a{NEXT}{FINAL}b"),
        ("harmony", {"regex": "a+"}, HARMONY_CALL, f"{COMMENTARY}a{NEXT}{FINAL}a"),
        ("harmony", {"tools": []}, FINAL + "a", HARMONY_CALL),
        ("harmony", {}, FINAL, HARMONY_CALL.replace(".f ", ".g ")),
        ("harmony", {}, HARMONY_CALL, HARMONY_CALL.replace("1", '"1"')),
        ("gemma4", {"must_call": True}, "<|channel>thought\na<channel|>" + GEMMA_CALL, "a"),
        ("gemma4", {"single_call": True}, GEMMA_CALL, GEMMA_CALL * 2),
        ("gemma4", {"regex": "a+"}, "<|channel>thought\nb<channel|>a", "a" + GEMMA_CALL),
        ("gemma4", {"tools": []}, "a", GEMMA_CALL),
    ],
)
def test_the_options_decide_what_a_reply_may_be(vocabulary, name, fields, good, bad):
    fields = {"must_call": False, "may_think": True} | fields
    grammar = compile_tool(vocabulary, SCHEMA, name, **fields)
    assert accepts(grammar, tokens_of(good), PROMPTS[name])
    assert not accepts(grammar, tokens_of(bad), PROMPTS[name])


@pytest.mark.parametrize(
    ("name", "prompt", "reply", "parts"),
    [
        ("gemma4", "<|channel>thought\n", "Hm.<channel|>" + GEMMA_CALL, ("Hm.", "", CALLED)),
        ("gemma4", "<|channel>thought\n", "Hm.\n" + GEMMA_CALL, ("Hm.", "", CALLED)),
        ("gemma4", "<|channel>thought\n<channel|>", "thought", ("", "thought", [])),
        ("harmony", ANALYSIS, f"Hm.{NEXT}{HARMONY_CALL}", ("Hm.", "", CALLED)),
        ("harmony", FINAL, "Yes.", ("", "Yes.", [])),
        ("harmony", FINAL + "It is high. " * 9, "Yes.", ("", "Yes.", [])),
    ],
)
def test_a_reply_begins_where_the_prompt_has_left_off(vocabulary, name, prompt, reply, parts):
    grammar = compile_tool(vocabulary, SCHEMA, name, must_call=False, may_think=True)
    assert accepts(grammar, tokens_of(reply), prompt)
    assert read(vocabulary, grammar, tokens_of(reply), prompt) == parts


@pytest.mark.parametrize(
    ("name", "reply", "parts"),
    [
        ("gemma4", "Yes.<|channel>thought\nHm.<channel|><channel|>", ("Hm.", "Yes.")),
        ("harmony", "No header.", ("", "No header.")),
        ("harmony", f"{ANALYSIS}a{FINAL}b{NEXT}{FINAL}c", ("a", "b\n\nc")),
        ("harmony", f"<|channel|>commentary to=assistant{ANALYSIS}a{NEXT}{FINAL}b", ("a", "b")),
        ("harmony", "<|channel|>analysis to=python code<|message|>1 + 1", ("1 + 1", "")),
        ("harmony", "<|channel|>" + "a" * 600, ("", "a" * 600)),
    ],
)
def test_without_a_grammar_stray_markup_stays_out_of_the_answer(vocabulary, name, reply, parts):
    assert read(vocabulary, None, tokens_of(reply), PROMPTS[name]) == (*parts, [])


def test_an_answer_may_quote_the_markers(vocabulary):
    quoted = f"It is {NEXT}{FINAL}."
    tokens = [*tokens_of(FINAL), *quoted.encode()]
    assert read(vocabulary, None, tokens, PROMPTS["harmony"]) == ("", quoted, [])
