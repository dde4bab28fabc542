"""Regular expressions, alone and as a schema's `pattern`, against Python's."""

import json
import random
import re
from itertools import product

import pytest

from grammars import Refused

TEXTS = ["".join(chars) for n in range(4) for chars in product("aB \n", repeat=n)]
ESCAPES = [r"\d", r"\w", r"\W", r"\D", r"\n", r"\x61", r"\."]
ATOMS = [*"aaBbA .€1", *ESCAPES, "[ab]", "[^a]", "[A-Z]", r"[^\W_]", r"[\d€-]", r"[^\n]"]
COUNTS = ["*", "+", "?", "{2}", "{0,2}", "{1,}", "{2,3}", "{0}", "*?", "{,2}"]
GROUPS = ["(", "(?:", "(?:", "(?=", "(?!", "(?i:", "(?s:", "(?-i:"]


def random_regex(r, depth=2):
    def item():
        if r.random() < 0.15:
            return r.choice(["^", "$", r"\b", r"\B"])
        nests = depth and r.random() < 0.35
        atom = f"{r.choice(GROUPS)}{random_regex(r, depth - 1)})" if nests else r.choice(ATOMS)
        return atom + (r.choice(COUNTS) if r.random() < 0.4 else "")

    n_branches = r.choice([1, 1, 1, 2, 3])
    return "|".join("".join(item() for _ in range(r.randrange(4))) for _ in range(n_branches))


def as_python(pattern):
    """Python differs from ECMA-262 on $ before a last line break, and on \\B in an empty text."""
    return re.compile(pattern.replace("$", r"\Z").replace(r"\B", r"(?!\b)"), re.ASCII)


def check_regex(vocabulary, seed):
    r = random.Random(seed)
    pattern = r.choice(["", "", "", "(?i)", "(?s)"]) + random_regex(r)
    reference = as_python(pattern)
    texts = r.sample(TEXTS, 25) + ["".join(r.choices("aabAB1€ \n.", k=n % 7)) for n in range(15)]
    uses = [
        ({"regex": pattern}, reference.fullmatch, str, str),
        (
            {"json_schema": {"type": "string", "pattern": pattern}},
            reference.search,
            lambda text: json.dumps(text, ensure_ascii=False),
            json.loads,
        ),
    ]
    for fields, matches, write, read in uses:
        try:
            grammar = vocabulary.compile(**fields)
        except Refused as refusal:
            assert re.search("matches no text|unsatisfiable", str(refusal)), (fields, refusal)
            assert not any(map(matches, texts)), fields
            continue
        for text in texts:
            assert grammar.accepts(write(text)) == bool(matches(text)), (fields, text)
        for text in map(read, filter(None, (grammar.sample(i, 16) for i in range(3)))):
            assert matches(text) or re.search("[\r\u2028\u2029]", text), (fields, text)


def test_a_regex_allows_just_what_python_matches(byte_vocabulary):
    for seed in range(400):
        check_regex(byte_vocabulary, seed)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"\p{Lu}\p{Script=Greek}\P{L}", "Éβ1", "éβ1"),
        (r"(?i)é[α-γ]", "ÉΒ", "EΒ"),
        (r"(?i)[^k]", "\u212a", "K"),
        (r"\ud83d\ude00\u{1f600}\cJ\0", "😀😀\n\0", "😀"),
        (r"(?P<a>x)(?<b>y)", "xy", "x"),
        (r"[]a]+[^]", "]a\n", "b\n"),
        (r"[[:alpha:]][\w-.]", "a-", "1-"),
        (r"\s\S", "\u00a0a", "  "),
        (r".", "\t", "\r"),
        (r"a$", "a", "a\n"),
        (r"a{b}{", "a{b}{", "a"),
        (r"^a{1000,100000}$", "a" * 1000, "a" * 999),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_spellings_of_other_dialects_are_read(byte_vocabulary, pattern, good, bad):
    grammar = byte_vocabulary.compile(regex=pattern)
    assert grammar.accepts(good) and not grammar.accepts(bad)


@pytest.mark.parametrize(
    ("pattern", "column", "words"),
    [
        ("é(b", 2, "never closed"),
        ("a[b", 2, "never closed"),
        ("ab)", 3, "closes nothing"),
        ("a**", 3, "nothing to repeat"),
        ("a{3,2}", 2, "first count"),
        ("a{99999999999}", 3, "too large"),
        ("[b-a]", 2, "backwards"),
        (r"(a)\1", 4, "backreference"),
        ("(?<=a)b", 1, "lookbehind"),
        ("a++", 3, "possessive"),
        ("(?m)a", 1, "flags"),
        (r"\p{Nope}", 1, "property"),
        (r"a\q", 2, "no such escape"),
        ("a\\", 2, "no such escape"),
        (r"\u12", 5, "hexadecimal"),
        ("(?<a(b)c>d)", 1, "name"),
        ("(" * 5000, 202, "nested"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_fault_is_named_with_its_place(byte_vocabulary, pattern, column, words):
    with pytest.raises(Refused, match=f"line 1, column {column}\\b.*{words}"):
        byte_vocabulary.compile(regex=pattern)
