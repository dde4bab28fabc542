"""Progress on standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_REDRAW_SECONDS = 0.1
_PLAIN_SECONDS = 10


def is_terminal() -> bool:
    with suppress(AttributeError, ValueError):
        return sys.stderr.isatty()
    return False


def _columns() -> int:
    with suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return 80


def _write(text: str) -> None:
    # A missing or closed standard error is no reason to fail.
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


class StatusLine:
    """A line that a terminal redraws in place. A log gets it now and then."""

    def __init__(self) -> None:
        self._last_shown = time.monotonic()
        self._is_on_screen = False

    def update(self, text: str) -> None:
        now, redraws = time.monotonic(), is_terminal()
        if now - self._last_shown < (_REDRAW_SECONDS if redraws else _PLAIN_SECONDS):
            return
        self._last_shown, self._is_on_screen = now, redraws
        _write(f"\r{text[: _columns() - 1]}\x1b[K" if redraws else f"{text}\n")

    def clear(self) -> None:
        if self._is_on_screen:
            _write("\r\x1b[K")
        self._is_on_screen = False


def _size(n_bytes: int) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if n_bytes >= scale:
            return f"{n_bytes / scale:.1f} {unit}"
    return f"{n_bytes} bytes"


class Downloads:
    """Shows on the waiting thread what the library reports on the downloading one."""

    def __init__(self) -> None:
        self._line = StatusLine()
        self._amounts: dict[bytes, tuple[int, int]] = {}
        self._finished: set[bytes] = set()
        self._is_wanted = True

    def report(self, _user: object, file: bytes, done_bytes: int, total_bytes: int) -> bool:
        self._amounts[file] = done_bytes, total_bytes
        return self._is_wanted

    def show(self) -> None:
        for file in list(self._amounts):
            done, total = self._amounts.pop(file)
            if file in self._finished:
                continue
            # A server chose the name.
            name = "".join(c if c.isprintable() else "?" for c in file.decode(errors="replace"))
            if total and done >= total:
                self._finished.add(file)
                self._line.clear()
                _write(f"{name}: {_size(done)}\n")
            else:
                self._line.update(f"{name}: {_size(done)}" + (f" of {_size(total)}" * (total > 0)))

    def end(self) -> None:
        """Cancels a download that is still under way."""
        self._is_wanted = False
        self._line.clear()


@contextmanager
def counter(n_prompts: int, shows: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that tells a terminal how many of several prompts are done."""
    line, shows = StatusLine(), shows and n_prompts > 1 and is_terminal()

    def report(n_done: int) -> None:
        if shows:
            line.update(f"{n_done} of {n_prompts} prompts")

    try:
        yield report
    finally:
        line.clear()
