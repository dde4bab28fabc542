"""The time that Triton's benchmarks see: modelled where the simulator ran, and else the host's."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from ._settings import current
from ._simulation import Simulation


class _Reading(NamedTuple):
    host_ns: int = 0
    modelled_us: Fraction = Fraction()  # exact, so that equal launches take equal times
    n_launches: int = 0
    n_flushes: int = 0


class _Clock(threading.local):
    is_watched = False  # until then, launches are spared working out their figures
    modelled_us = Fraction()
    n_launches = 0
    n_flushes = 0

    def read(self) -> _Reading:
        self.is_watched = True
        return _Reading(time.perf_counter_ns(), self.modelled_us, self.n_launches, self.n_flushes)


_clock = _Clock()


def note_launch(simulation: Simulation) -> None:
    if _clock.is_watched:
        _clock.modelled_us += Fraction(simulation.microseconds)
        _clock.n_launches += 1


def note_flush() -> None:
    _clock.n_flushes += 1


def wait_for_npu() -> None:
    """If this process has launched a kernel on one."""
    if module := sys.modules.get("isotile.triton._npu"):
        module.wait()


class Event:
    def __init__(self, enable_timing: bool = False) -> None:
        self._reading = _Reading()

    def record(self, stream: object = None) -> None:
        wait_for_npu()
        self._reading = _clock.read()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "Event") -> float:
        """In milliseconds."""
        first, last = self._reading, end._reading
        # Only do_bench's estimate of how many runs fit its budget includes a flush of the cache.
        # By the modelled time it would ask for thousands of simulations.
        if first.n_launches == last.n_launches or first.n_flushes != last.n_flushes:
            return (last.host_ns - first.host_ns) / 1e6
        return float((last.modelled_us - first.modelled_us) / 1000)


def benchmark(
    fn: Callable[[], object], *, quantiles: Sequence[float] | None = None, **options: Any
) -> Any:
    """The autotuner's do_bench. The model has no noise, so one run tells all."""
    from triton.testing import do_bench

    if options or not current().is_for_chip:
        return do_bench(fn, quantiles=quantiles, **options)
    start, end = Event(), Event()
    start.record()
    fn()
    end.record()
    milliseconds = start.elapsed_time(end)
    return [milliseconds] * len(quantiles) if quantiles and len(quantiles) > 1 else milliseconds
