"""Times calls that compete in one process."""

import statistics
import time
from collections.abc import Callable, Mapping


def _seconds(call: Callable[[], object], n_calls: int) -> float:
    start = time.perf_counter()
    for _ in range(n_calls):
        call()
    return (time.perf_counter() - start) / n_calls


def race(
    calls: Mapping[str, Callable[[], object]], n_rounds: int = 7, run_seconds: float = 0.03
) -> dict[str, float]:
    """The median seconds of each call. They take turns, each for a run of about `run_seconds`."""
    once = {name: min(_seconds(call, 1), _seconds(call, 1)) for name, call in calls.items()}
    runs: dict[str, list[float]] = {name: [] for name in calls}
    for round_number in range(n_rounds):
        for name, call in calls.items():
            if once[name] > 10 * run_seconds and round_number >= 2:
                continue
            time.sleep(0.02)  # until the last contestant's threads have stopped spinning
            if once[name] < run_seconds:
                call()
            runs[name].append(_seconds(call, max(1, int(run_seconds / once[name]))))
    return {name: statistics.median(seconds) for name, seconds in runs.items()}
