"""What can be checked of a page without running it, also in the blocks that cannot be run."""

import ast
import configparser
import functools
import json
import re
import subprocess

import pytest
import tomllib

from . import pages
from .pages import PAGES, ROOT
from .plans import EXCUSES, PLANS, excuse

SOURCES = ["CMakeLists.txt", "bench", "cmake", "emulator", "include", "python", "src", "tests"]
IN_THE_TREE = r"(?<![\w./-])(?:bench|docs|emulator|examples|python|scripts|src|tests)/[\w./-]*\w"
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"
NAME = r"\b(?:isotile|ISOTILE)_\w*[^\W_]\b"
STAND_INS = ("--flag", "tests/fuzz/found/TARGET-CAUSE")
TILELANG_S = ("src/ascend", "src/target/", "src/tl_templates/")


def parse_json(text):
    """A document, the lines of a JSON Lines file, or members of an object."""
    is_lines = all(re.fullmatch(r"{.*}", line) for line in text.splitlines())
    for each in text.splitlines() if is_lines else [f"{{{text}}}" if text[0] == '"' else text]:
        json.loads(each)


def parse_shell(text):
    subprocess.run(["bash", "-n"], input=text, text=True, check=True)


PARSERS = {
    "sh": parse_shell,
    "python": ast.parse,
    "json": parse_json,
    "toml": tomllib.loads,
    "ini": lambda text: configparser.ConfigParser().read_string("[file]\n" + text),
}


@pytest.fixture(scope="module")
def flags_of(isotile):
    """Of each command, and under "" of all."""
    names = re.findall(r"^  (?!isotile)([a-z]+) ", isotile("--help").stdout, re.MULTILINE)
    helps = {name: isotile(name, "--help").stdout for name in names}
    helps[""] = "".join(helps.values())
    return {x: {"--help", *re.findall(rf"{FLAG}|(?<= )-[a-z]\b", y)} for x, y in helps.items()}


@functools.cache
def text_of(*folders):
    paths = [x for name in folders for x in [ROOT / name, *ROOT.glob(f"{name}/**/*")]]
    kept = [x for x in paths if x.is_file() and x.suffix != ".pyc"]
    return b"".join(path.read_bytes() for path in kept).decode(errors="replace")


@functools.cache
def names_in_the_sources():
    return set(re.findall(r"(?i)isotile_\w+", text_of(*SOURCES)))


def unknown_in(command, flags_of):
    """The flags, targets, scripts and extras of a command line that do not exist."""
    if found := re.search(r"(?:^|[ /])isotile ([a-z]+)(.*)", command):
        flags = re.findall(rf"{FLAG}|(?<= )-[a-z]\b", found[2].partition("|")[0])
        yield from {found[1], *flags} - {*flags_of, *flags_of.get(found[1], [])}
    if found := re.match(r"(?:sudo )?make ([a-z][\w-]*)(?!\S)", command):
        yield from [] if f"\n{found[1]}:" in text_of("Makefile") else [found[1]]
    if re.match(r"make bench\b|BENCH=\w", command):
        script = ROOT / "bench" / f"{[*re.findall('BENCH=([a-z_]+)', command), 'compare'][0]}.py"
        source = script.read_text() + text_of("bench/programs.py", "bench/turns.py")
        yield from (flag for flag in re.findall(FLAG, command) if f'"{flag}"' not in source)
    extras = tomllib.loads(text_of("pyproject.toml"))["project"]["optional-dependencies"]
    for named in re.findall(r"(?:'\.|isotile)\[([\w,]+)\]", command):
        yield from set(named.split(",")) - set(extras)
    yield from (path for path in re.findall(IN_THE_TREE, command) if not (ROOT / path).exists())


@pytest.mark.parametrize("page", PAGES)
def test_each_block_is_well_formed_and_run_or_excused(page):
    assert "```" not in pages.prose(page)
    for block in pages.blocks(page):
        if block.language in PARSERS:
            PARSERS[block.language](block.text)
        elif block.language not in ["", "c", "cmake"]:
            assert excuse(f"```{block.language}"), f"{block} is neither run nor in EXCUSES"


@pytest.mark.parametrize("page", PAGES)
def test_what_a_page_names_exists(page, flags_of):
    spans = pages.code_spans(page)
    unknown = {x for text in pages.commands_of(page) + spans for x in unknown_in(text, flags_of)}
    for flag in {x for span in spans for x in re.findall(f"^{FLAG}", span)} - flags_of[""]:
        scripts = text_of("bench", "examples", "python/isotile/train_drafter", "tests/support")
        if flag not in scripts and f"{flag[2:].replace('-', '_')}:" not in scripts:
            unknown.add(flag)
    for name in set(re.findall(NAME, PAGES[page].read_text())) - names_in_the_sources():
        # Metrics and settings get their prefix at run time.
        if f'"{name[8:].lower()}"' not in text_of("src/serve", "src/route", "python"):
            unknown.add(name)
    assert [x for x in unknown if not x.startswith(STAND_INS + TILELANG_S)] == []


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_somewhere(page):
    for link in (x for x in pages.links(page) if not x.startswith("https://")):
        path, _, anchor = link.partition("#")
        target = (PAGES[page].parent / path).resolve() if path else PAGES[page]
        assert target.exists(), link
        assert not anchor or anchor in pages.anchors(target.name), link


def test_each_page_is_linked_from_another():
    linked = {link.partition("#")[0].split("/")[-1] for x in PAGES for link in pages.links(x)}
    assert set(PAGES) - linked == {"README.md"}


def test_no_excuse_or_plan_is_left_over():
    texts = [f"```{block.language}" for page in PAGES for block in pages.blocks(page)]
    texts += [command for page in PAGES for command in pages.commands_of(page)]
    assert [x for x in EXCUSES if not any(re.search(x, text) for text in texts)] == []
    assert set(PLANS) <= set(PAGES)


def test_each_example_is_run_by_a_test():
    """A program by its path, and a kernel by its host function, which has its file's name."""
    tests = text_of("tests")
    tests += "".join(x for page in PAGES for x in pages.commands_of(page) if not excuse(x))
    programs = [x for x in ROOT.glob("examples/*.*") if x.suffix != ".service"]  # see start_units
    assert [x for x in programs if f"examples/{x.name}" not in tests] == []
    for folder, test, call in [
        ("triton_kernels", "tests/support/kernel_cases.py", r"kernels\.{}\b"),
        ("tilelang_kernels", "tests/tilelang/test_examples.py", r"everywhere\({0}\b| {0}\("),
    ]:
        names = [path.stem for path in ROOT.glob(f"examples/{folder}/[a-z]*.py")]
        assert names and [x for x in names if not re.search(call.format(x), text_of(test))] == []
