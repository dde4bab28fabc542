"""Random schemas, checked both ways against the jsonschema library."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from grammars import Refused, spellings, tool_fields

# These hash to different buckets, as keys that count for `minProperties` must: see distinct.h.
KEYS = ["a", "b", "ab", "aé"]
STRINGS = [*KEYS, "", "ba", "abc", 'a"', "😀\\"]
NUMBERS = [0, 1, -1, 2, 3, 6, 10, -12, 0.5, -2.5, 1.25, 2.0]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["a", "^a", "^b", "^[ab]+\\Z", "^.b", "é", "^(?!a)", "^\\Z"]


def random_value(r, depth=2):
    kind = r.randrange(6 if depth else 3)
    if kind < 3:
        return r.choice([[None, True, False], NUMBERS, STRINGS][kind])
    if kind == 3:
        return [random_value(r, depth - 1) for _ in range(r.randrange(4))]
    return {key: random_value(r, depth - 1) for key in r.sample(KEYS, r.randrange(4))}


def random_schema(r, depth=3, may_refer=False):
    """`may_refer` is set within a member or item, where a reference makes no loop."""
    if r.random() < 0.08:
        return r.random() < 0.6

    def inner():
        return random_schema(r, depth - 1, True)

    def beside():
        return random_schema(r, depth - 1, may_refer)

    def some(make, most=3):
        return [make() for _ in range(r.randint(1, most))]

    def counts(noun):
        return {f"min{noun}": lambda: r.randrange(4), f"max{noun}": lambda: r.randrange(4)}

    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    numeric = dict.fromkeys(bounds, lambda: r.choice(NUMBERS))
    numeric["multipleOf"] = lambda: r.choice([1, 2, 3, 0.5, 0.25, 1.5])
    textual = {**counts("Length"), "pattern": lambda: r.choice(PATTERNS)}
    keywords = {
        "integer": numeric,
        "number": numeric,
        "string": textual,
        "array": counts("Items"),
        "object": {**counts("Properties"), "required": lambda: r.sample(KEYS, r.randint(1, 2))},
    }
    general = {
        "enum": lambda: some(lambda: random_value(r, 1), 6),
        "const": lambda: random_value(r, 1),
        "type": lambda: r.sample(TYPES, r.randint(1, 4)),
    }
    if may_refer:
        general["$ref"] = lambda: "#"
    if depth:
        keywords["array"] |= {"items": inner, "prefixItems": lambda: some(inner)}
        keywords["object"] |= {
            "properties": lambda: {key: inner() for key in r.sample(KEYS, r.randint(1, 3))},
            "patternProperties": lambda: {p: inner() for p in r.sample(PATTERNS, r.randint(1, 2))},
            "additionalProperties": lambda: r.random() < 0.5 and inner(),
            "propertyNames": lambda: r.choice(
                [{"enum": r.sample(KEYS, 2)}, inner(), *({k: v()} for k, v in textual.items())]
            ),
        }
        general |= dict.fromkeys(["anyOf", "oneOf", "allOf"], lambda: some(beside))
        general["not"] = beside
    kind = r.choice([*TYPES, "array", "object", "object", "object"])
    schema = {"type": kind} if r.random() < 0.6 else {}
    schema |= {k: make() for k, make in keywords.get(kind, {}).items() if r.random() < 0.35}
    return schema | {k: make() for k, make in general.items() if r.random() < 0.1}


def check_schema(vocabulary, seed, values):
    """Returns whether it compiled."""
    schema = random_schema(random.Random(seed))
    is_valid = Draft202012Validator(schema).is_valid
    verdicts = [(value, texts, is_valid(value)) for value, texts in values]
    try:
        grammar = vocabulary.compile(json_schema=schema)
    except Refused as refusal:
        if "unsatisfiable at #" in str(refusal):
            assert not [value for value, _, valid in verdicts if valid], (schema, refusal)
        else:
            assert "`oneOf` at #" in str(refusal) or "`not` at #" in str(refusal), (schema, refusal)
        return False
    for value, texts, valid in verdicts:
        assert any(map(grammar.accepts, texts)) == valid, (schema, value)
    for text in filter(None, (grammar.sample(i, 120) for i in range(3))):
        assert is_valid(json.loads(text)), (schema, text)
    return True


def opened(node):
    """A tool gets members that it does not name only if its schema says so."""
    if isinstance(node, list):
        return [opened(item) for item in node]
    if not isinstance(node, dict):
        return node
    open_end = {"additionalProperties": True} if "properties" in node else {}
    return open_end | {key: opened(value) for key, value in node.items()}


def check_lenient_schema(vocabulary, seed, values):
    """What a tool that is not strict cannot enforce must not cost it a valid value."""
    r = random.Random(seed)
    inner = random_schema(r)
    schema = {"properties": {"x": inner}, "required": ["x"]}
    is_valid = Draft202012Validator(schema).is_valid
    valid = [texts for value, texts in values if is_valid({"x": value})]
    try:
        grammar = vocabulary.compile(**tool_fields(opened(schema)))
    except Refused as refusal:
        assert "unsatisfiable at #" in str(refusal) and not valid, (schema, refusal)
        return
    call = '<tool_call>\n{"name": "f", "arguments": {"x": %s}}\n</tool_call>'
    for texts in valid:
        assert any(grammar.accepts(call % text) for text in texts), (schema, texts[0])


@pytest.fixture(scope="module")
def values():
    return some_values(0)


def some_values(seed):
    r = random.Random(seed)
    chosen = [None, True, False, *NUMBERS, *STRINGS, *(random_value(r) for _ in range(50))]
    spelled = {repr(value): (value, spellings(value)) for value in chosen}
    return [(value, texts) for value, texts in spelled.values() if len(texts) < 50]


def test_a_schema_allows_just_its_valid_values(byte_vocabulary, values):
    assert sum(check_schema(byte_vocabulary, seed, values) for seed in range(1000)) > 500


def test_a_lenient_schema_allows_all_its_valid_values(byte_vocabulary, values):
    for seed in range(1000, 1500):
        check_lenient_schema(byte_vocabulary, seed, values)
