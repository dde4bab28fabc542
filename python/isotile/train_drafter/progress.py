"""How far a phase has come, on standard error."""

import sys
import time

from .._progress import StatusLine


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    """Counts from `done` to `total` in any unit, and estimates the wall-clock time that is left."""

    def __init__(self, phase: str, total: float, done: float = 0) -> None:
        self._phase, self._total, self._done_before = phase, total, done
        self._started = time.monotonic()
        self._line = StatusLine()

    def update(self, done: float, detail: str) -> None:
        text = f"{self._phase}: {done / max(done, self._total, 1e-9):.0%}, {detail}"
        if self._done_before < done < self._total:
            pace = (time.monotonic() - self._started) / (done - self._done_before)
            text += f", {pace * (self._total - done) / 60:.1f} min left"
        self._line.update(text)

    def finish(self, cpu_seconds: float, detail: str) -> None:
        self._line.clear()
        say(f"{self._phase}: {detail}, in {cpu_seconds / 60:.1f} CPU minutes")
