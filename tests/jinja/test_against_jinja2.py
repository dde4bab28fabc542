"""Our engine gives Jinja2's text, and fails where Jinja2 fails."""

import random
import re
import struct
from pathlib import Path

import pytest

from . import reference

VARIABLES = {
    "t": True,
    "f": False,
    "n": 3,
    "s": "Größe eel 🦉",
    "xs": [3, 1, 2],
    "grid": [[1, 2], [3, 4]],
    "d": {"b": 2, "a": 1},
    "schema": {"type": "array", "items": {"enum": ["é", 1.5, None, True]}, "pop": 0},
    "people": [
        {"name": "Odile", "age": 30, "home": {"town": "Brest"}},
        {"name": "bo", "age": 7, "home": {"town": "brest"}},
        {"name": "Ann", "age": 30, "home": {}},
    ],
    "prose": "A well-known  tide--twice a day--fills the x-ray-like harbour.\n\n  It is "
    "extraordinarily-slow, and the forty-two boats of the bay wait for it without a sound ",
}


def read_cases():
    """The lines of cases.txt under each heading."""
    text = Path(__file__).with_name("cases.txt").read_text(encoding="utf-8")
    sections = [block.strip("\n").split("\n") for block in text.split("\n\n")[1:]]
    return {lines[0].removeprefix("## "): lines[1:] for lines in sections}


CASES = read_cases()


@pytest.fixture(scope="module")
def differences(build):
    def compare(sources, expected, variables=VARIABLES):
        tasks = [[source, variables] for source in sources]
        results = reference.drive([build / "tests/jinja_drive_render"], tasks)
        return "\n".join(
            f"{source!r}\n  ours   {ours.get('text', ours)!r}\n  Jinja2 {theirs!r}"
            for source, ours, theirs in zip(sources, results, expected, strict=True)
            if not reference.agrees(ours, theirs)
        )

    return compare


@pytest.mark.parametrize("section", CASES)
def test_language_case_matches(differences, section):
    lines = CASES[section]
    sources = [line.removeprefix("! ").translate(str.maketrans("⏎␍⇥", "\n\r\t")) for line in lines]
    expected = [reference.render(source, VARIABLES) for source in sources]
    for line, result in zip(lines, expected, strict=True):
        assert isinstance(result, Exception) == line.startswith("! "), (line, result)
    assert not (found := differences(sources, expected)), found


ATOMS = {
    "N": ["0", "1", "2", "-1", "7", "n", "t", "0.5", "-2.25", "1e3", "d.a"],
    "I": ["0", "1", "2", "-1", "-3", "n", "9"],
    "S": ["''", "'e'", "' a b '", "'ß,É'", "'<\\n\"'", "'12'", "s", "'x-y z'"],
    "L": ["[]", "xs", "grid", "['b', 'A', 'a']", "(1, 'e')", "d", "range(n)"],
    "V": ["u", "none", "f", "people"],
}
# In a form, @N stands for a number, @I a small integer, @S a string, @L a list and @V anything.
FORMS = {
    "N": "@N + @N; @N - @N; @N * @N; @N / @N; @N // @N; @N % @N; -@N; @N | abs; @N | round(@I);"
    "@V | int; @V | float; @V | length; @S.find(@S, @I); @S.rfind(@S, @I, @I); @L | sum;"
    "@S.count(@S, @I, @I); @S | wordcount",
    "I": "@I + @I; @I % 3; @L | length",
    "S": "@S + @S; @V ~ @V; @S * @I; @S[@I:@I]; @S[@I::@I]; @S[@I]; @V | trim; @S.strip(@S);"
    "@V | upper; @V | title; @S.title(); @V | string; @V | tojson; @V | e; @S | safe;"
    "@S.replace(@S, @S); @V | replace(@V, @V, @I); @L | join(@S); @S | center(@I);"
    "@S | indent(@I); '%s|%5r' % (@V, @V); '{}{!r:>6}'.format(@V, @V); '{:+08,.2f}'.format(@N);"
    "@S.zfill(@I); @V | tojson(indent=@I); @V | pprint; @S | capitalize; @S | reverse",
    "L": "[@V, @V]; (@V,); {@S: @V}; @L + @L; @L | list; @S | list; @S.split(); @S.split(@S, @I);"
    "@S.rsplit(none, @I); @S.partition(@S); @S.splitlines(); @L | sort; (@L | list)[@I:@I:@I];"
    "@L | unique | list; @L | select | list; @L | map('string') | list; @L | reverse | list",
    "V": "@N; @S; @L; @V == @V; @V < @V; @N <= @N < @N; @V in @V; @V and @V; @V or @V; not @V;"
    "@V if @V else @V; @V if @V; @V | default(@V, @V); @V | first; @L | last; @L | max; @V[@I];"
    "@V.a; @V is sequence; @V is number; @S is lower; @S.startswith(@S, @I); @S.endswith(@S)",
}


def random_expression(rng, sort, depth):
    if rng.random() < 0.03:
        sort = "V"  # the wrong types must fail alike, too
    if depth == 0:
        return f"({rng.choice(ATOMS[rng.choice(list(ATOMS)) if sort == 'V' else sort])})"
    form = rng.choice(FORMS[sort].split(";")).strip()
    filled = re.sub(
        "@(.)", lambda slot: random_expression(rng, slot[1], rng.randrange(depth)), form
    )
    return f"({filled})"


def test_random_expressions_match(differences):
    rng = random.Random(1)
    # The variable keeps Jinja2 from folding a whole expression, which would hide some errors.
    sources = [
        "{{ n, " + random_expression(rng, rng.choice("NSLV"), 3) + " }}" for _ in range(2000)
    ]
    expected = [reference.render(source, VARIABLES) for source in sources]
    assert sum(isinstance(result, str) for result in expected) > len(sources) / 2
    assert not (found := differences(sources, expected)), found


def random_block(rng, depth):
    """Tags with every kind of white space control, which set and read a few names."""

    def space():
        return rng.choice(["", "", " ", "\n", "\n  ", " \n", "\t", "x", "\r\n"])

    def tag(inside, opener="{%", closer="%}"):
        before, after = (rng.choice(["", "", "-", "+"]) for _ in range(2))
        after = after.strip("+") if closer == "}}" else after
        return f"{space()}{opener}{before} {inside} {after}{closer}{space()}"

    name, other = rng.choice("nab"), rng.choice("nab")
    simple = [tag(name, "{{", "}}"), tag(f"set {name} = {other} ~ 1"), tag("note", "{#", "#}")]
    if depth == 0:
        return rng.choice(simple)
    opener, closer, then = rng.choice(
        [
            (f"if {name}", "endif", ""),
            (f"for {name} in 'pq'", "endfor", ""),
            (f"for i in 'pq' if {name}", "endfor", ""),
            (f"with {name} = {other}", "endwith", ""),
            (f"set {name}", "endset", ""),
            ("filter upper", "endfilter", ""),
            ("generation", "endgeneration", ""),
            (f"macro m{depth}({name}=0)", "endmacro", f"{{{{ m{depth}() }}}}"),
        ]
    )
    body = "".join(random_block(rng, rng.randrange(depth)) for _ in range(rng.randrange(4)))
    return tag(opener) + body + tag(closer) + then + rng.choice(simple)


def test_random_statements_match(differences):
    rng = random.Random(2)
    sources = [random_block(rng, 3) + random_block(rng, 2) for _ in range(500)]
    expected = [reference.render(source, {"n": 3}) for source in sources]
    assert all(isinstance(result, str) for result in expected)
    assert not (found := differences(sources, expected, {"n": 3})), found


def test_floats_are_spelled_as_python_spells_them(differences):
    rng = random.Random(3)
    floats = [struct.unpack("d", struct.pack("Q", rng.getrandbits(62)))[0] for _ in range(1000)]
    floats += [2.0**power for power in range(-1074, 1024)]
    floats += [round(rng.uniform(-1, 1), 4) * 10.0**power for power in range(-20, 20)]
    assert not differences(["{{ floats }}"], [repr(floats)], {"floats": floats})
