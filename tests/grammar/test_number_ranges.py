"""Ranges of numbers, against Python's exact fractions and its doubles."""

import json
import math
import operator
import random
from decimal import Decimal
from fractions import Fraction

import pytest

from grammars import Refused, number_spellings

TESTS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "multipleOf": lambda number, step: number % step == 0,
}


def random_number(r):
    return r.choice([1, 1, -1]) * r.choice(
        [
            r.randrange(3),
            r.randrange(130),
            round(r.uniform(0, 20), r.randrange(4)),
            10 ** r.randrange(25) - r.randrange(2),
            2 ** r.choice([31, 53, 63, 64]) + r.randint(-1, 1),
            float(f"{r.randrange(1, 99)}e{r.randint(-30, 30)}"),
            r.random(),
        ]
    )


def holds(schema, text, read):
    number = read(text)
    if schema["type"] == "integer" and number % 1:
        return False
    return all(TESTS[key](number, read(repr(schema[key]))) for key in schema if key in TESTS)


def is_valid(schema, text):
    """Both as it is written and as a parser reads it."""
    return holds(schema, text, lambda t: Fraction(Decimal(t))) and holds(schema, text, json.loads)


def is_writable(schema, number):
    """The digits are limited, and a double must tell a number from its bounds: see numbers.h."""
    bounds = [float(schema[key]) for key in schema if key.startswith("exclusive")]
    if schema["type"] == "number" and any(
        abs(number - Fraction(b)) < math.ulp(b) * 2 for b in bounds if abs(b) > 1e15
    ):
        return False
    most = 1e11 if "multipleOf" in schema else 1e15 if number % 1 else 1e60
    return abs(number) < most and len(number_spellings(number)[0].partition(".")[2]) <= 20


def check_range(vocabulary, seed):
    r = random.Random(seed)
    low = random_number(r)
    near = [low, low + 1, low + 0.25, math.nextafter(low, math.inf)]
    low, high = sorted([low, r.choice([random_number(r), r.choice(near)])])
    schema = {"type": r.choice(["integer", "number"])}
    if r.random() < 0.8:
        schema[r.choice(["minimum", "exclusiveMinimum"])] = low
    if r.random() < 0.8:
        schema[r.choice(["maximum", "exclusiveMaximum"])] = high
    if r.random() < 0.2:
        schema["multipleOf"] = r.choice([1, 2, 7, 10, 0.5, 0.125, 2.5])
    numbers = [0, (low + high) / 2, *(random_number(r) for _ in range(6))]
    for bound in low, high:
        numbers += [bound, -bound, *(int(bound) + step for step in (-1, 0, 1))]
        numbers += [math.nextafter(bound, side) for side in (-math.inf, math.inf)]
    wanted = [
        n for n in numbers if is_writable(schema, n) and is_valid(schema, number_spellings(n)[0])
    ]
    try:
        grammar = vocabulary.compile(json_schema=schema)
    except Refused as refusal:
        assert "unsatisfiable at #" in str(refusal) and not wanted, (schema, refusal)
        return
    for number in wanted:
        assert any(map(grammar.accepts, number_spellings(number))), (schema, number)
    accepted = [text for n in numbers for text in number_spellings(n) if grammar.accepts(text)]
    for text in accepted + [grammar.sample(i) for i in range(6)]:
        assert is_valid(schema, text), (schema, text)


def test_a_range_allows_just_its_numbers(byte_vocabulary):
    for seed in range(300):
        check_range(byte_vocabulary, seed)


@pytest.mark.parametrize(
    ("bound", "text"),
    [
        ({"minimum": 10**24 - 2}, "1e24"),
        ({"maximum": 10**25}, "9.99999999999999999e24"),
        ({"maximum": 5.7e23}, "569999999999999999999999"),
    ],
)
def test_rounding_takes_no_number_past_a_bound(byte_vocabulary, bound, text):
    schema = {"type": "number", **bound}
    assert not is_valid(schema, text)
    assert not byte_vocabulary.compile(json_schema=schema).accepts(text)


@pytest.mark.parametrize("number", [10**30, 1e30, 1.2345678901234567e19, 2.0**53, 1e-30, 5e-324])
def test_a_constant_is_read_back_as_it_was(byte_vocabulary, number):
    assert json.loads(byte_vocabulary.compile(json_schema={"const": number}).sample(0)) == number


@pytest.mark.parametrize("step", [2, 3, 0.5, 1.5])
def test_listed_multiples_are_told_exactly(byte_vocabulary, step):
    numbers = [base + i for base in (2**53, 10**30) for i in range(6)]
    grammar = byte_vocabulary.compile(json_schema={"enum": numbers, "multipleOf": step})
    for number in numbers:
        assert grammar.accepts(str(number)) == (number % Fraction(step) == 0), number
