"""Schemas that are wrong or very large, in strict use and as those of tools that are not strict."""

import json
import random
import re

import pytest

from grammars import Refused, tool_fields

STRING, OBJECT = {"type": "string"}, {"type": "object"}
X = "#/properties/x"
REMOTE = {"$ref": "https://example.invalid/a.json"}
CALLS = {
    "hermes": '<tool_call>\n{"name": "f", "arguments": {"x": %s}}\n</tool_call>',
    "qwen-xml": "<tool_call>\n<function=f>\n<parameter=x>\n%s\n</parameter>\n</function>\n"
    "</tool_call>",
}


def holding(schema):
    return {**OBJECT, "properties": {"x": schema}, "required": ["x"]}


def nested(opening, closing, depth):
    return opening * depth + "{}" + closing * depth


def words(n, length):
    r = random.Random(0)
    return ["".join(r.choices("abcdefghijklmnop", k=length)) for _ in range(n)]


def refusal(vocabulary, **fields):
    with pytest.raises(Refused) as caught:
        vocabulary.compile(**fields)
    return str(caught.value)


# A schema, what is said of it in strict use, and a value that it allows in lenient use.
LEFT_OUT = [
    ({"uniqueItems": True}, f"`uniqueItems` at {X} cannot", [1, 1]),
    ({"contains": STRING}, f"`contains` at {X} cannot", [1]),
    ({"if": STRING, "then": False}, f"`if` at {X} cannot", 1),
    ({"dependentRequired": {"a": ["b"]}}, f"`dependentRequired` at {X} cannot", {"a": 1}),
    ({"unevaluatedProperties": False}, f"`unevaluatedProperties` at {X} cannot", {"a": 1}),
    ({"multipleOf": 0.01}, f"`multipleOf` at {X} cannot", 0.07),
    ({"not": {"minimum": 2}}, f"`not` at {X} cannot", 1),
    ({"oneOf": [{"minimum": 2}, {"maximum": 4}]}, f"`oneOf` at {X} cannot", 3),
    ({"minProperties": 1000}, f"`minProperties` at {X} cannot", {}),
    (
        {**OBJECT, "minProperties": 2, "propertyNames": {"pattern": "^[aé]$"}},
        f"`minProperties` at {X} cannot",
        {"a": 1, "é": 2},
    ),
    ({"pattern": r"(a)\1"}, f"`pattern` at {X}: line 1, column 4", 1),
    ({"patternProperties": {"(": {}}, "additionalProperties": False}, "never closed", {"a": 1}),
    (REMOTE, f'`$ref` at {X}: "https://example.invalid/a.json" is outside', 1),
    ({"$ref": "other.json#/a"}, "is outside this schema", 1),
    ({"$ref": "#/$defs/missing"}, f"`$ref` at {X}: the schema has nothing", 1),
    ({"$ref": "#/required"}, f"`$ref` at {X}: it must be", 1),
    ({"$ref": X}, f"`$ref` at {X} cannot be enforced; it leads back", 1),
    ({"type": "boolean", "not": {"$ref": X}}, "leads back to itself", True),
    # What is left out within a `not` must rule out nothing.
    ({"type": "boolean", "not": REMOTE}, f"`$ref` at {X}/not:", True),
    ({"enum": [1], "not": {"if": True, "then": False}}, f"`if` at {X}/not cannot", 1),
    ({"enum": [1], "not": {"minimum": "2"}}, f"`minimum` at {X}/not: it must be", 1),
    ({"not": {"allOf": [3]}}, f"{X}/not/allOf/0 must be a schema", 1),
    # Malformed.
    ({"type": "int"}, f"`type` at {X}: it must be", 1),
    ({"enum": "a"}, f"`enum` at {X}: it must be", 1),
    ({"required": True}, f"`required` at {X}: it must be", {}),
    ({"minItems": -1}, f"`minItems` at {X}: it must be", []),
    ({"maxLength": 1.5}, f"`maxLength` at {X}: it must be", 1),
    ({"multipleOf": 0}, f"`multipleOf` at {X}: it must be", 1),
    ({"anyOf": []}, f"`anyOf` at {X}: it must be", 1),
    ({"items": "string"}, f"`items` at {X}: it must be", [1]),
    ({"properties": ["a"]}, f"`properties` at {X}: it must be", {"a": 1}),
    ({"properties": {"a/~": "string"}}, f"{X}/properties/a~1~0 must be a schema", {"a/~": 1}),
    ({"properties": {"€" * 99: 3}}, "€€ must be a schema", {}),
    # One keyword that is too large.
    ({"pattern": "a.{40}b"}, f"`pattern` at {X}: too large", 1),
    ({"pattern": "((a{1000}){1000}){1000}"}, f"`pattern` at {X}: too large", 1),
    ({"propertyNames": {"maxLength": 10**6}}, f"`maxLength` at {X}/propertyNames: too large", {}),
    ({"minimum": 10**1000}, f"`minimum` at {X}: too large", 1),
    (
        {"minimum": 1, "maximum": 10**9, "allOf": [{"multipleOf": 1021}, {"multipleOf": 1019}]},
        f"`multipleOf` at {X}: too large",
        1021 * 1019,
    ),
    (json.loads(nested('{"allOf":[', "]}", 250)), "/allOf/0: too large", 1),
]


@pytest.mark.parametrize(("schema", "message", "value"), LEFT_OUT, ids=range(len(LEFT_OUT)))
def test_what_refuses_a_strict_schema_is_left_out_of_a_lenient_one(
    byte_vocabulary, schema, message, value
):
    assert message in refusal(byte_vocabulary, json_schema=holding(schema))
    for name, call in CALLS.items():
        grammar = byte_vocabulary.compile(**tool_fields(holding(schema), name))
        assert grammar.accepts(call % json.dumps(value, ensure_ascii=False))


UNSATISFIABLE = [
    (False, '#: "x" is `required`'),
    ({"not": {}}, f"{X}: its `not` leaves no value"),
    ({"type": "boolean", "not": {"enum": [True, False]}}, f"{X}: its `not` leaves no value"),
    ({"type": []}, f"{X}: its `type` is an empty list"),
    ({**STRING, "allOf": [OBJECT]}, f"{X}: its `type` clashes with that at {X}/allOf/0"),
    (
        {"anyOf": [False, {"enum": []}, False]},
        f"{X}/anyOf/1: its `enum` has no value that fits the rest of it, and no other branch has a "
        f"value at {X}",
    ),
    ({**STRING, "const": 1}, f"{X}: its `const`"),
    ({"type": "integer", "minimum": 0.1, "maximum": 0.9}, f"{X}: no number"),
    ({"type": "integer", "minimum": 1, "maximum": 6, "multipleOf": 7}, f"{X}: no number"),
    ({"type": "number", "exclusiveMinimum": 1, "exclusiveMaximum": 1 + 2**-52}, f"{X}: no number"),
    ({**STRING, "minLength": 2, "maxLength": 1}, f"{X}: its `minLength` is above"),
    ({**STRING, "pattern": "^a{3}$", "maxLength": 2}, f"{X}: no string"),
    ({**STRING, "format": "email", "minLength": 300}, f"{X}: no string"),
    ({"type": "array", "minItems": 1, "items": False}, f"{X}/items: it is `false`"),
    ({**OBJECT, "required": ["a"], "additionalProperties": False}, f'{X}: "a" is `required`'),
    ({**OBJECT, "required": ["a", "b"], "maxProperties": 1}, f"{X}: it has more `required`"),
    ({**OBJECT, "minProperties": 1, "propertyNames": False}, f"{X}: its `minProperties`"),
    ({**OBJECT, "minProperties": 1, "additionalProperties": {"not": {}}}, "its `minProperties`"),
    ({**OBJECT, "minProperties": 3, "propertyNames": {"pattern": "^[ab]$"}}, "`minProperties`"),
    ({"$ref": "#"}, "#: through `$ref`, each value has to hold another"),
    ({"anyOf": [{"$ref": X}]}, f"{X}: through `$ref`, it leads only back"),
]


@pytest.mark.parametrize(("schema", "message"), UNSATISFIABLE, ids=range(len(UNSATISFIABLE)))
def test_an_unsatisfiable_schema_is_refused_with_its_cause(byte_vocabulary, schema, message):
    whole = holding(schema)
    for fields in [{"json_schema": whole}, *(tool_fields(whole, name) for name in CALLS)]:
        said = refusal(byte_vocabulary, **fields)
        assert "unsatisfiable at #" in said and message in said


def test_equal_branches_of_one_of_are_unsatisfiable_only_in_strict_use(byte_vocabulary):
    schema = holding({"oneOf": [STRING, STRING]})
    assert f"at {X}: each value" in refusal(byte_vocabulary, json_schema=schema)
    assert byte_vocabulary.compile(**tool_fields(schema)).accepts(CALLS["hermes"] % '"a"')
    negated = holding({"not": {"oneOf": [{}, {}]}})
    assert byte_vocabulary.compile(**tool_fields(negated)).accepts(CALLS["hermes"] % "null")


def test_the_arguments_of_a_tool_are_an_object(byte_vocabulary):
    assert "at #: its `type` must allow an object" in refusal(
        byte_vocabulary, **tool_fields(STRING)
    )


def tagged(i):
    return {**OBJECT, "properties": {"t": {"const": i}, f"a{i}": STRING}, "required": ["t"]}


# Makers of a large schema, a value that it allows, and one that it does not.
LARGE = {
    "enum": lambda: ({"enum": words(50_000, 10)}, words(1, 10)[0], "a"),
    "two_enums": lambda: (
        {"allOf": [{"enum": words(9000, 8)}, {"enum": [7, *words(9000, 8)[1:]]}]},
        words(2, 8)[1],
        words(1, 8)[0],
    ),
    "enums_of_numbers": lambda: (
        {"enum": list(range(90)), "not": {"enum": [1.0, *range(2, 80)]}},
        0,
        1,
    ),
    "properties": lambda: (
        {"properties": dict.fromkeys(words(2000, 40), STRING)},
        {words(1, 40)[0]: "", "other": 1},
        {words(1, 40)[0]: 1},
    ),
    "one_of": lambda: ({"oneOf": [tagged(i) for i in range(300)]}, {"t": 299}, {"t": 300}),
    "counts": lambda: ({"maxItems": 10**30, "minLength": 10**9}, [1], "a"),
    "deep_items": lambda: (nested('{"type":"array","items":', "}", 1000), [[[]]], [[1]]),
    "deep_any_of": lambda: (nested('{"type":"null","anyOf":[', "]}", 500), None, 1),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_schema_compiles(byte_vocabulary, name):
    schema, good, bad = LARGE[name]()
    grammar = byte_vocabulary.compile(json_schema=schema)
    assert grammar.accepts(json.dumps(good)) and not grammar.accepts(json.dumps(bad))


TOO_LARGE = {
    "choices": {
        "allOf": [{"anyOf": [{"required": [k]}, {"required": [k * 2]}]} for k in words(30, 3)]
    },
    "patterns": {
        "patternProperties": {key: {"minLength": ord(key)} for key in "abcdefghijklmnopqrst"}
    },
    "constant": {"const": json.loads(nested("[", "]", 300))},
    # Each of these is small, but pairs all of one list with all of another.
    "required_of_each_value": {"required": ["a"] * 6000, "enum": [{"a": 1}] * 6000},
    "parts_of_each_value": {"allOf": [{"minLength": 0}] * 7000, "enum": [None] * 7000},
    "parts_of_each_item": {"allOf": [{"minItems": 0}] * 7000, "const": [0] * 7000},
    "long_base": {"$id": "a:" + "b" * 10**6, "anyOf": [{"$id": "#c"}] * 1000},
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_schema_past_the_limits_is_refused_with_its_place(byte_vocabulary, name):
    said = refusal(byte_vocabulary, json_schema=holding(TOO_LARGE[name]))
    assert re.search(f"at {X}\\S*: too large", said)


@pytest.mark.parametrize("text", ["", "{", "{'type': 1}", nested('{"not":', "}", 100_000)], ids=len)
def test_text_that_is_no_json_is_refused_with_its_place(byte_vocabulary, text):
    assert re.search(r"not valid JSON.*line 1", refusal(byte_vocabulary, json_schema=text))
