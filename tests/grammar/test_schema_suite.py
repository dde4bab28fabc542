"""The JSON-Schema-Test-Suite, as cases for a grammar."""

import json
import re
from collections import Counter

import pytest

from grammars import Refused, spellings

# With one of these, a schema may be refused by that keyword's name.
UNENFORCED = {
    *("not", "if", "multipleOf", "uniqueItems", "contains", "$dynamicRef", "dependencies"),
    *("dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties"),
}
OVERLAPPING = {
    "oneOf",
    "oneOf with base schema",
    "oneOf complex types",
    "oneOf with required",
    "oneOf with missing optional property",
}

# The valid instances that are left out on purpose: a file, what marks them, and why.
LEFT_OUT = [
    ("format.json", "is only an annotation", "formats are enforced"),
    ("vocabulary.json", "no validation: invalid number", "the meta-schema is not fetched"),
    ("optional/float-overflow.json", "optional overflow", "digits are limited"),
    ("optional/format/duration.json", "many digits", "digits are limited"),
    ("optional/format/date-time.json", "leap second", "leap second"),
    ("optional/format/time.json", "leap second", "leap second"),
    ("optional/format/email.json", "quoted string|address-literal", "unusual mailbox"),
    ("optional/format/hostname.json", "xn--", "international name"),
    ("optional/format/idn-hostname.json", r"xn--|[^\0-\x7f]", "international name"),
    ("optional/format/idn-email.json", r"[^\0-\x7f]", "international name"),
    ("optional/format/regex.json", r"\(\[abc]\)", "only simple regexes"),
    ("optional/format/ecmascript-regex.json", "ECMA 262|ES2018", "only simple regexes"),
]

# The manual quotes these.
SCHEMAS = {
    "required": {
        "compiled": 213,
        "unsatisfiable": 11,
        "remote $ref": 22,
        "unevaluatedProperties": 40,
        "unevaluatedItems": 23,
        "contains": 20,
        "$dynamicRef": 15,
        "if": 15,
        "dependentSchemas": 5,
        "oneOf": 5,
        "dependentRequired": 4,
        "not": 4,
        "multipleOf": 3,
        "uniqueItems": 3,
    },
    "optional": {"compiled": 69, "remote $ref": 1, "dependencies": 7, "$dynamicRef": 1},
}
INSTANCES = {
    "required": {
        "invalid, rejected": 269,
        "valid, accepted": 498,
        "formats are enforced": 19,
        "the meta-schema is not fetched": 1,
    },
    "optional": {
        "invalid, rejected": 448,
        "valid, accepted": 371,
        "international name": 46,
        "leap second": 8,
        "only simple regexes": 7,
        "unusual mailbox": 5,
        "digits are limited": 2,
    },
}


@pytest.fixture(scope="module")
def outcomes(byte_vocabulary, test_data):
    """For each group: its file, itself, and its grammar or refusal."""
    folder = test_data / "json-schema" / "draft2020-12"
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing")
    found = []
    for path in sorted(folder.rglob("*.json")):
        for group in json.loads(path.read_text(encoding="utf-8")):
            try:
                outcome = byte_vocabulary.compile(json_schema=json.dumps(group["schema"]))
            except Refused as refusal:
                outcome = str(refusal)
            found.append((path.relative_to(folder).as_posix(), group, outcome))
    return found


def cause_of(group, refusal):
    if "unsatisfiable at #" in refusal:
        assert not any(case["valid"] for case in group["tests"]), refusal
        return "unsatisfiable"
    if re.search(r"`\$ref` at #.* is outside this schema", refusal):
        return "remote $ref"
    named = re.search(r"`(\S+)` at #\S* cannot be enforced", refusal)
    assert named, refusal
    assert named[1] in UNENFORCED or (named[1] == "oneOf" and group["description"] in OVERLAPPING)
    assert f'"{named[1]}"' in json.dumps(group["schema"])
    return named[1]


def part_of(file):
    return "optional" if file.startswith("optional/") else "required"


def test_each_refusal_has_a_known_cause(outcomes):
    counts = {"required": Counter(), "optional": Counter()}
    for file, group, outcome in outcomes:
        cause = cause_of(group, outcome) if isinstance(outcome, str) else "compiled"
        counts[part_of(file)][cause] += 1
    assert counts == SCHEMAS


def verdict_on(file, grammar, case):
    texts = spellings(case["data"], most=1000)
    if not case["valid"]:
        texts += [json.dumps(case["data"]), json.dumps(case["data"], indent=2)]
        assert not any(map(grammar.accepts, texts)), (file, case)
        return "invalid, rejected"
    if any(map(grammar.accepts, texts)):
        return "valid, accepted"
    label = f"{case['description']} {case['data']}"
    reasons = [why for name, mark, why in LEFT_OUT if name == file and re.search(mark, label)]
    assert reasons, (file, case)
    return reasons[0]


def test_just_the_valid_instances_are_accepted(outcomes):
    counts = {"required": Counter(), "optional": Counter()}
    for file, group, outcome in outcomes:
        if not isinstance(outcome, str):
            counts[part_of(file)].update(verdict_on(file, outcome, case) for case in group["tests"])
    assert counts == INSTANCES
