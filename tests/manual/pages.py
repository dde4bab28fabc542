"""Reads the README and the pages of docs/: their fenced blocks, commands, links and anchors."""

import functools
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str  # empty for output, diagrams and the product's own notations
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@functools.cache
def blocks(page):
    text = PAGES[page].read_text()
    return [
        Block(page, text.count("\n", 0, found.start(2)) + 1, found[1], found[2])
        for found in FENCE.finditer(text)
    ]


def block(page, start):
    """The one block of a page that begins so."""
    found = [each for each in blocks(page) if each.text.startswith(start)]
    assert len(found) == 1, f"{len(found)} blocks of {page} begin with {start!r}"
    return found[0]


def words(command):
    """None while a quote is open."""
    try:
        return shlex.split(command, comments=True)
    except ValueError:
        return None


def commands(script):
    """Each by itself, so that one which cannot run does not keep the others from it."""
    found, begun = [], ""
    for piece in re.split(r"(?<=\n)|(?<= && )", script.replace("\\\n", " ")):
        begun += piece
        if words(begun) is not None:
            found += [re.sub(r"( +&&| +# [^'\"\n]*)?\s*\Z", "", begun)] if words(begun) else []
            begun = ""
    assert not begun, f"a quote is not closed in: {begun}"
    return found


def commands_of(page):
    return [x for each in blocks(page) if each.language == "sh" for x in commands(each.text)]


def prose(page):
    return FENCE.sub("", PAGES[page].read_text())


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page)))


def anchors(page):
    """As GitHub makes them of the headings."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    slugs = [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{x}-{slugs[:i].count(x)}" if x in slugs[:i] else x for i, x in enumerate(slugs)}
