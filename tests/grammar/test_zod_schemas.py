"""Schemas in the shapes that Zod 4 and, for Zod 3, zod-to-json-schema emit."""

import json

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

STRING, NUMBER, NEVER = {"type": "string"}, {"type": "number"}, {"not": {}}
SAFE = 2**53 - 1
LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"


def text(name, pattern=None):
    return {**STRING, "format": name, **({"pattern": pattern} if pattern else {})}


def closed(required, **members):
    keywords = {"properties": members, "required": required.split(), "additionalProperties": False}
    return {"type": "object", **keywords}


TAGGED = [
    closed("t x", t={**STRING, "const": "a"}, x=STRING),
    closed("t", t={**STRING, "const": "b"}),
]
LAZY = closed("v k", v=NUMBER, k={"type": "array", "items": {"$ref": "#"}})
RECORD = {"type": "object", "additionalProperties": NUMBER}

# A schema, a value that it allows, and one that it does not.
ZOD_3 = {
    "email": (text("email"), "a.b+c@example.com", "a@b"),
    "datetime": (text("date-time"), "2024-02-29T10:00:00.000Z", "2023-02-29T10:00:00Z"),
    "record": ({**RECORD, "propertyNames": {"enum": ["a", "b"]}}, {"b": 1}, {"c": 1}),
    "record_of_uuids": ({**RECORD, "propertyNames": {"format": "uuid"}}, {}, {"c": 1}),
    "tuple": (
        {"type": "array", "minItems": 1, "items": [STRING], "additionalItems": NUMBER},
        ["a", 1, 2],
        ["a", "b"],
    ),
    "union": ({"anyOf": TAGGED}, {"t": "a", "x": ""}, {"t": "b", "x": ""}),
    "optional": ({"anyOf": [NEVER, STRING]}, "a", None),
    "shared": (
        closed("b", a=STRING, b={"$ref": "#/properties/a", "default": "x"}, c=NEVER),
        {"b": ""},
        {"b": "", "c": 1},
    ),
    "affixes": (
        {**STRING, "allOf": [{"pattern": r"^a\."}, {"pattern": r"\-"}], "minLength": 4},
        "a.-z",
        "a.-",
    ),
    "lazy": (LAZY, {"v": 1, "k": [{"v": 2, "k": []}]}, {"v": 1, "k": [{}]}),
}
ZOD_4 = {
    "email": (
        text("email", r"^(?!\.)(?!.*\.\.)[\w'+\-\.]*[\w+-]@([A-Za-z\d][A-Za-z\d\-]*\.)+[a-z]{2,}$"),
        "o'b@example.com",
        "a..b@example.com",
    ),
    "uuid": (
        text("uuid", r"^([\da-f]{8}-[\da-f]{4}-[1-8][\da-f-]{21}|0{8}(-0{4}){3}-0{12})$"),
        "123e4567-e89b-42d3-a456-426614174000",
        "123e4567-e89b-02d3-a456-426614174000",
    ),
    "datetime": (
        text("date-time", rf"^\d{{4}}-\d\d-\d\dT{CLOCK}Z$"),
        "2024-02-29T10:00:00Z",
        "2024-02-29T10:00:00+01:00",
    ),
    "time_without_zone": (text("time", f"^{CLOCK}$"), "10:30", "10:30:00Z"),
    "duration": (
        text("duration", r"^P(?:\d+W|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+D)?(T(?=\d)(\d+H)?(\d+S)?)?)$"),
        "P3DT4H",
        "P3DT",
    ),
    "hostname": (
        text("hostname", rf"^(?=.{{1,253}}\.?$){LABEL}(?:\.{LABEL})*\.?$"),
        "a-b.example",
        "a-.example",
    ),
    "base64": (text("base64", r"^$|^(?:[\w+/]{4})*(?:[\w+/]{2}==|[\w+/]{3}=)?$"), "YQ==", "YQ="),
    "record": (
        {**RECORD, "propertyNames": {**STRING, "enum": ["a", "b"]}, "required": ["a", "b"]},
        {"a": 1, "b": 2},
        {"a": 1},
    ),
    "tuple": (
        {"type": "array", "prefixItems": [STRING, NUMBER], "items": False, "minItems": 2},
        ["a", 1],
        ["a", 1, 2],
    ),
    "union": ({"oneOf": TAGGED}, {"t": "b"}, {"t": "a"}),
    "int": ({"type": "integer", "minimum": -SAFE, "maximum": SAFE}, -SAFE, SAFE + 1),
    "float64": (
        {**NUMBER, "minimum": -1.7976931348623157e308, "maximum": 1.7976931348623157e308},
        1e300,
        "1",
    ),
    "lazy": ZOD_3["lazy"],
}
CASES = {
    **{f"3-{name}": (Draft7Validator, *case) for name, case in ZOD_3.items()},
    **{f"4-{name}": (Draft202012Validator, *case) for name, case in ZOD_4.items()},
}


@pytest.mark.parametrize("name", CASES)
def test_a_zod_schema_is_enforced(byte_vocabulary, name):
    validator, schema, good, bad = CASES[name]
    grammar = byte_vocabulary.compile(json_schema=schema)
    assert grammar.accepts(json.dumps(good)) and not grammar.accepts(json.dumps(bad))
    for sample in filter(None, (grammar.sample(seed, 300) for seed in range(6))):
        assert validator(schema).is_valid(json.loads(sample)), sample


def test_emoji_are_told_by_their_properties(byte_vocabulary):
    schema = text("emoji", r"^(\p{Extended_Pictographic}|\p{Emoji_Component})+$")
    grammar = byte_vocabulary.compile(json_schema=schema)
    assert grammar.accepts('"😀👩\u200d🚀"') and not grammar.accepts('"😀a"')
