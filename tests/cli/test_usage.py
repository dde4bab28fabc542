"""The command line itself: help, flags and wrong usage. No test here needs a model."""

import json
import re
from pathlib import Path

import pytest

COMMANDS = ["run", "chat", "serve", "batch", "score", "tokenize", "bench", "verify", "pull", "info"]
MANUAL = Path(__file__).parents[2] / "docs"


def test_the_overview_lists_the_commands(isotile):
    overview = isotile("--help").stdout
    assert re.findall(r"^  (\w+) \[?MODEL", overview, re.MULTILINE) == COMMANDS
    assert isotile(status=2).stderr == overview
    assert isotile("--version").stdout.split() == [
        "isotile",
        json.loads(isotile("info", "--json").stdout)["version"],
    ]


@pytest.mark.parametrize("command", [*COMMANDS, "route", "compile", "simulate"])
def test_help_has_examples_and_its_flags_are_in_the_manual(isotile, command):
    text = isotile(command, "--help").stdout
    before = "--port=1" if command == "route" else "./m"
    assert text == isotile("help", command).stdout == isotile(command, before, "-h").stdout
    assert f"Examples:\n  isotile {command}" in text
    manual = "".join(page.read_text() for page in MANUAL.glob("*.md"))
    assert set(re.findall(r"--[a-z-]+", text)) <= set(re.findall(r"--[a-z-]+", manual))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("rnu", "did you mean run?"),
        ("tokenise", "did you mean tokenize?"),
        ("frobnicate", "no command"),
        ("--json info", "a command must come before"),
        ("run", "needs a MODEL"),
        ("score ./m", "needs a FILE"),
        ("simulate", "needs a PROGRAM"),
        ("run ./m two words", "put quotes"),
        ("pull ./m ./n", "too many"),
        ("run ./m --temprature 1", "did you mean --temperature?"),
        ("run ./m --temp=1", "did you mean --template or --temperature?"),
        ("run ./m --max_tokens 1", "did you mean --max-tokens?"),
        ("run ./m -top-k 1", "did you mean --top-k?"),
        ("pull ./m --seed 1", "pull has no flag --seed"),
        ("run ./m -n", "needs a value"),
        ("run ./m --raw=no", "takes no value"),
        ("run ./m -n0", "from 1"),
        ("run ./m -n 5x", 'not "5x"'),
        ("run ./m -n=", 'not ""'),
        ("run ./m --seed -1", "from 0 to 2^64 - 1"),
        (f"run ./m --seed {2**64}", "from 0 to 2^64 - 1"),
        (f"run ./m --top-k {2**31}", "to 2147483647"),
        ("run ./m --temperature nan", "at least 0"),
        ("run ./m --temperature 1e99", "at least 0"),
        ("run ./m --temperature 0,7", "at least 0"),
        ("run ./m --top-p 1.5", "above 0 and at most 1"),
        ("run ./m --repetition-penalty 0", "at least 0.01"),
        ("run ./m --stop=", "not empty"),
        ("run ./m --kv-memory 2X", "512M"),
        ("run ./m --kv-memory -1G", "512M"),
        ("run ./m --kv-memory 99999999T", "512M"),
        ("run ./m --weights q3", "f32, f16, bf16, fp8, q8_0 or q4_0"),
        ("run ./m --raw --system x", "does not go with --raw"),
        ("run ./m --regex a --json-schema f", "--json-schema does not go with --regex"),
        ("run ./m --choice a --choice b --grammar f", "--grammar does not go with --choice"),
        ("run ./m --choice=", "not empty"),
        ("run ./m --json-schema {}", "not the text itself"),
        ('run ./m --grammar root::="a"', "not the text itself"),
        ("run ./m --json-schema -", "only once"),
        ("run ./m - --grammar -", "only once"),
        ("run ./m Hi --grammar - --template -", "only once"),
        ("tokenize ./m --show-text", "needs --messages"),
        ("tokenize ./m text --messages f", "either"),
        ("run ./m --date junk", "YYYY-MM-DD"),
        ("batch ./m -i in.jsonl", "-o OUT"),
        ("serve ./m --port 65536", "to 65535"),
        ("serve ./m --cors-origin example.org", "https://example.org"),
        ("bench ./m --prefill 0 --decode 0", "cannot both be 0"),
    ],
)
def test_wrong_usage_gets_one_line_and_status_2(isotile, line, words):
    done = isotile(*line.split(), status=2)
    assert done.stdout == "" and done.stderr.count("\n") == 1
    assert words in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "run -n5 -t=1 --seed=18446744073709551615 ./m --presence-penalty -1.5 -5",
        "run --weights Q8_0 --stop a --stop --raw -- ./m --help",
        "bench ./m --kv-memory 1.5g --kv-memory=512MiB --kv-memory 2GB --kv-memory 4096",
        "chat ./m",
        "tokenize ./m -",
        "pull ./m",
        "info ./m",
    ],
)
def test_right_usage_gets_as_far_as_the_missing_model(isotile, line):
    done = isotile(*line.split(), status=1)
    assert done.stdout == "" and done.stderr.count("\n") == 1
    assert done.stderr.startswith('isotile: there is no file or folder "./m"')


@pytest.mark.parametrize("content", [b"", b"Hello", b"{{ x }}\0", b'{"chat_template": "{{ x }}"}'])
def test_a_file_that_is_no_template_is_refused(isotile, tmp_path, content):
    (tmp_path / "t").write_bytes(content)
    done = isotile("run", "./m", "Hi", "--template", tmp_path / "t", status=1)
    assert "a file of Jinja text" in done.stderr


def test_no_output_overwrites_its_input(isotile, tmp_path):
    text, link = tmp_path / "text", tmp_path / "link"
    text.write_text("{}")
    link.symlink_to(text)
    assert "overwrite" in isotile("score", "./m", text, "--logits", link, status=2).stderr
    for flag in "--json-schema", "--template":
        assert "overwrite" in isotile("run", "./m", flag, text, "--logits", link, status=2).stderr
    assert "is the input" in isotile("batch", "./m", "-i", text, "-o", link, status=2).stderr


def test_an_argument_cannot_drive_the_terminal_through_an_error(isotile):
    for args in ["\x1b[2J\n"], ["run", "./m", "-n", "\x1b[2J\n"]:
        assert isotile(*args, status=2).stderr[:-1].isprintable()


def test_info_describes_the_machine(isotile):
    facts = json.loads(isotile("info", "--json").stdout)
    assert "scalar" in facts["isas"] and facts["devices"]
    assert re.search(r"^isas +.*scalar", isotile("info").stdout, re.MULTILINE)
