"""What one launch on the simulator leaves behind."""

import functools
import json
import os
import weakref
from ctypes import c_void_p
from dataclasses import dataclass
from typing import Any

from .. import _checks
from .._errors import InvalidArgumentError, StorageError
from . import _abi

_FORMATS_BY_SUFFIX = {".json": "trace", ".html": "html", ".txt": "text"}


def format_of(blamed: str, path: str) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in _FORMATS_BY_SUFFIX:
        raise InvalidArgumentError(
            f"{blamed} must end in .json for a Perfetto trace, .html for a report or .txt for a "
            f"summary, but is {path!r}"
        )
    return _FORMATS_BY_SUFFIX[suffix]


@dataclass(frozen=True)
class Finding:
    """A fault in a pipe program, such as "race". Each place has a "file" and a "line" in the
    kernel's source, and a "program_line"."""

    fault: str
    message: str
    places: list[dict[str, Any]]


class Simulation:
    """The findings and the modelled figures of one launch."""

    def __init__(self, pointer: c_void_p) -> None:
        self._pointer = pointer
        weakref.finalize(self, _abi.functions().simulation_close, pointer).atexit = False

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError('a Simulation cannot be copied or pickled; keep its render("json")')

    def __repr__(self) -> str:
        return f"<Simulation: {self.microseconds:.2f} us modelled, {len(self.findings)} findings>"

    def render(self, format: str = "text") -> str:
        """As "text" or "json", or if it has a timeline as a Perfetto "trace" or as "html"."""
        name = _checks.c_string("render: format", format)
        return _abi.call_for_text(_abi.functions().simulation_render, self._pointer, name)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """By default a name that ends in .json gets the trace, .html the report, .txt the text."""
        name = os.fsdecode(_checks.path("save: path", path))
        text = self.render(format_of("save: path", name) if format is None else format)
        try:
            with open(name, "w", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise StorageError(f"cannot write {name}: {error.strerror}") from None

    @functools.cached_property
    def _figures(self) -> dict[str, Any]:
        return dict(json.loads(self.render("json")))

    @property
    def microseconds(self) -> float:
        """With the overhead of a launch."""
        return float(self._figures["microseconds"])

    @property
    def cycles(self) -> float:
        """Until the last pipe ended, without that overhead."""
        return float(self._figures["cycles"])

    @property
    def utilisation(self) -> dict[str, float]:
        """The part of the time in which each pipe worked, by names like "cube.M" and "vector.V"."""
        return dict(self._figures["utilisation"])

    @property
    def bottleneck(self) -> dict[str, Any]:
        """What bounds the time: its "kind", its "pipe" if it is one, and a sentence as "text"."""
        return dict(self._figures["bottleneck"])

    @property
    def gm_bytes(self) -> int:
        """Copied from or to global memory, having missed L2."""
        return int(self._figures["gm_bytes"])

    @property
    def l2_bytes(self) -> int:
        """The same for those that hit."""
        return int(self._figures["l2_bytes"])

    @property
    def findings(self) -> list[Finding]:
        return [Finding(f["fault"], f["message"], f["places"]) for f in self._figures["findings"]]
