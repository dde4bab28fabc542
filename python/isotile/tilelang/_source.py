"""The user's lines behind TIR's statements."""

import linecache
import os
from typing import Any, NamedTuple

import tilelang
from tilelang.ir import get_stmt_span
from tilelang.language.eager.builder import Builder

from .._errors import UnsupportedError

_LIBRARY = os.path.dirname(tilelang.__file__) + os.sep


class Place(NamedTuple):
    file: str
    line: int

    @property
    def column(self) -> int:
        """TileLang keeps only lines, so this is where the line's text begins."""
        text = linecache.getline(self.file, self.line)
        return len(text) - len(text.lstrip(" \t")) + 1

    def refusal(self, what: str) -> UnsupportedError:
        if not self.line:
            return UnsupportedError(
                f"{what} (TileLang kept no line; unset TILELANG_ENABLE_IR_SPAN)"
            )
        text = linecache.getline(self.file, self.line).strip()
        return UnsupportedError(f"{self.file}:{self.line}: {what}\n    {text}".rstrip())


NOWHERE = Place("", 0)


def place_of_span(span: Any, otherwise: Place) -> Place:
    if span is None or span.source_name is None or span.source_name.name.startswith(_LIBRARY):
        return otherwise
    return Place(str(span.source_name.name), span.line)


def place_of(statement: Any, otherwise: Place) -> Place:
    return place_of_span(get_stmt_span(statement), otherwise)


def keep_callers_lines() -> None:
    """T.reduce_max and others are macros, whose statements would get lines of TileLang's own."""
    note_line = Builder.set_fileline

    def note_users_line(builder: Any, file: str, line: int, name: str) -> None:
        if file.startswith(_LIBRARY):
            file, line = builder.current_file, builder.current_line
        note_line(builder, file, line, name)

    Builder.set_fileline = note_users_line
