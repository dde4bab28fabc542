"""GBNF as the users of llama.cpp write it."""

import random
from itertools import product

import pytest

import tiny_tokenizer
from grammars import COMPLETE, Matcher, Refused

LIST = """\
# Words in brackets.
root ::=
    "[" ws (   # a comment may hold " and (
        word
        ("," ws word)*
    )? "]"

word ::= [a-z#]+ |
    "#" digit_2
digit_2 ::= [0-9]{2}
ws ::= | " "  # no line break at the end"""

# A grammar, texts that it allows, and texts that it does not.
CASES = {
    "layout": (LIST, ["[]", "[ a,#12, b#]"], ["[  ]", "[a,]", "[#1]"]),
    "crlf": (LIST.replace("\n", "\r\n"), ["[a, b]"], ["[a\r]"]),
    "bom": ('\ufeffroot ::= "a"', ["a"], ["\ufeffa"]),
    "escapes": (r'root ::= "\x41\u00e9\U0001F600\t\r\n\"\\\[\]"', ['Aé😀\t\r\n"\\[]'], ["A"]),
    "byte_escape_is_a_character": (r'root ::= "\xe9" [\x80-\xff]', ["éÿ"], ["éĀ"]),
    "classes": (r'root ::= [^"\\\x00-\x1F] [-+] [a\]-] [ぁ-ゟ]', ["é-]ぁ", "a+-ゟ"], ["\n-aぁ"]),
    "any": ("root ::= . .", ["\n😀"], ["a", "abc"]),
    "counts": (
        'root ::= "a"{2} "b"{1,} "c"{ 0 , 2 } "d"{0} "ef"?',
        ["aab", "aabbbccef"],
        ["ab", "aabccc", "aabd", "aabe"],
    ),
    "large_counts": ('root ::= ("a" | "bc"){300,5000}', ["a" * 300], ["a" * 299, "a" * 5001]),
    "stacked_counts": ('root ::= "a"{2}+?', ["", "aaaa"], ["aaa"]),
    "empty": ('root ::= "" | () | "a" ""', ["", "a"], ["aa"]),
    "left_recursion": (
        'root ::= root "+" term | term\nterm ::= term "*" [0-9] | [0-9] | "(" root ")"',
        ["1", "1+2*3+(4+5)*6"],
        ["1+", "(1", "12"],
    ),
    "hidden_left_recursion": (
        'root ::= gap other "x" | "y"\nother ::= root\ngap ::= " "?',
        ["y", " yxx"],
        ["x", "  yx"],
    ),
    "later_rule_wins": ('root ::= "a"\nroot ::= "b"', ["b"], ["a"]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_grammar_allows_just_its_texts(byte_vocabulary, name):
    source, good, bad = CASES[name]
    grammar = byte_vocabulary.compile(gbnf=source)
    assert list(filter(grammar.accepts, good + bad)) == good
    for text in filter(None, (grammar.sample(seed, 100) for seed in range(3))):
        assert grammar.accepts(text)


def random_rules(r):
    def branch():
        return [
            (r.choice("abRST"), r.choice(["", "", "", "?", "*"])) for _ in range(r.randrange(4))
        ]

    return {name: [branch() for _ in range(r.randint(1, 3))] for name in "RST"}


def short_texts(rules, most):
    """The texts of each rule, grown until no more are found."""
    known = {"a": {"a"}, "b": {"b"}, **{name: set() for name in rules}}

    def join(starts, ends):
        return {a + b for a in starts for b in ends if len(a + b) <= most}

    while True:
        before = sum(map(len, known.values()))
        for name, branches in rules.items():
            for branch in branches:
                texts = {""}
                for symbol, count in branch:
                    for _ in range(most if count == "*" else 1):
                        texts = join(texts, known[symbol] | ({""} if count else set()))
                known[name] |= texts
        if sum(map(len, known.values())) == before:
            return known


def check_rules(vocabulary, seed):
    rules = random_rules(random.Random(seed))
    source = "root ::= R\n"
    for name, branches in rules.items():
        written = (" ".join((s if s in rules else f'"{s}"') + n for s, n in b) for b in branches)
        source += f"{name} ::= {' | '.join(written)}\n"
    wanted = short_texts(rules, 4)["R"]
    try:
        grammar = vocabulary.compile(gbnf=source)
    except Refused as refusal:
        assert "matches no text" in str(refusal) and not wanted, source
        return
    texts = ("".join(chars) for n in range(5) for chars in product("ab", repeat=n))
    assert set(filter(grammar.accepts, texts)) == wanted, source
    grammar.sample(seed, 10)


def test_rules_may_recurse_in_any_way(byte_vocabulary):
    for seed in range(150):
        check_rules(byte_vocabulary, seed)


def test_a_token_that_ends_too_many_rules_at_once_fails_with_its_cause(byte_vocabulary):
    """Each rule that ends looks through the calls of all the others, and little memory is used."""
    names = [f"r{i}" for i in range(25_000)]
    rules = "".join(f'{name} ::= "a" {name}?\n' for name in names)
    matcher = Matcher(byte_vocabulary.compile(gbnf=f'root ::= ({"|".join(names)}) "."\n{rules}'))
    with pytest.raises(Refused, match="one token takes more than 536870912 steps"):
        matcher.allowed()


def test_a_token_is_named_by_its_id_or_its_text(byte_vocabulary):
    user, system = tiny_tokenizer.USER, tiny_tokenizer.SYSTEM
    grammar = byte_vocabulary.compile(gbnf=f'root ::= <[{user}]> !<[97]> <|system|> "!"?')
    matcher = Matcher(grammar)
    assert matcher.allowed().tolist() == [user]
    assert matcher.accept([user])
    assert ord("a") not in matcher.allowed()
    assert matcher.accept([ord("b"), system]) and matcher.state == COMPLETE


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('root ::= "a"\nb ::= "é" "x', 'line 2, column 11.*`"` is never closed'),
        ('root ::= "a"\r\nb ::= [a-', r"line 2, column 7.*`\[` is never closed"),
        ('root ::= ("a"\nb ::= "b"', r"line 1, column 10.*`\(` is never closed"),
        ('root ::= "a")', "line 1, column 13.*closes nothing"),
        ('root = "a"', "line 1, column 1,.*expected a rule"),
        ("root ::= 'a'", "line 1, column 10.*double quotes"),
        ('root ::= "a"\n\n  item', "line 3, column 3.*no rule named `item`"),
        ('start ::= "a"', "no rule named `root`"),
        ("", "no rule named `root`"),
        (r"root ::= [\d]", "line 1, column 11.*no such escape"),
        (r'root ::= "\x4"', "line 1, column 14.*hexadecimal"),
        (r'root ::= "\ud800"', "line 1, column 11.*no character"),
        ('root ::= "a"{3,2}', "line 1, column 13.*first count"),
        ('root ::= "a"{x}', "line 1, column 13.*expected counts"),
        ('root ::= "a"{99999999999}', "line 1, column 14.*too large"),
        ('root ::= "a"' + "?" * 100, "line 1, column 17.*counts follow"),
        ("root ::= * ", "line 1, column 10.*expected"),
        ("root ::= <[99999]>", "line 1, column 10.*no such token"),
        ("root ::= <b>", "line 1, column 10.*no such token"),
        ("root ::= " + "(" * 5000, "line 1, column 211.*nested"),
        (b'root ::= "\xe9"', "line 1, column 11.*not UTF-8"),
        ('root ::= "a" root', "matches no text"),
        ("#" * (3 << 20), "too large"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_fault_is_named_with_its_place(byte_vocabulary, source, message):
    with pytest.raises(Refused, match=message):
        byte_vocabulary.compile(gbnf=source)
