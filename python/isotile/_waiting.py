"""Waiting that Ctrl-C can end. Python runs signal handlers only between calls into C."""

import atexit
import threading
from collections.abc import Callable
from typing import TypeVar

# The longest that any one wait lasts.
SLICE_SECONDS = 0.05

_T = TypeVar("_T")


def run_aside(work: Callable[[], _T], meanwhile: Callable[[], None] = lambda: None) -> _T:
    """Waits for `work` on another thread. After an interrupt it runs on, and its result is lost."""
    results: list[_T] = []
    failures: list[BaseException] = []
    is_wanted = True
    has_ended = threading.Event()  # an interrupted Thread.join can take a live thread for dead

    def run() -> None:
        try:
            results.append(work())
        except BaseException as failure:
            failures.append(failure)
        if not is_wanted:
            results.clear()
        has_ended.set()

    try:
        threading.Thread(target=run, name="isotile", daemon=True).start()
        while not has_ended.wait(SLICE_SECONDS):
            meanwhile()
        meanwhile()
    except BaseException:
        # A notebook keeps the traceback, and would keep a whole model with it.
        is_wanted = False
        results.clear()
        # A stalled download calls back once a second, which it may not do once Python has ended.
        atexit.register(has_ended.wait, 1.5)
        raise
    if failures:
        raise failures.pop()
    return results.pop()
