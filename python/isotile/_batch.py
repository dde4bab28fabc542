"""Runs any number of requests through a window of open ones."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ._outputs import Delta, RequestOutput
from ._request import Request


@dataclass(slots=True)
class Job:
    request: Request
    request_id: str
    seed: int | None
    deltas: list[Delta] = field(default_factory=list)


def run_batch(jobs: list[Job], n_places: int, report: Callable[[int], None]) -> list[RequestOutput]:
    """Keeps `n_places` sequences open, reports how many jobs are done, and keeps their order."""
    outputs: dict[int, RequestOutput] = {}
    window: dict[int, Job] = {}
    n_opened = 0
    try:
        while len(outputs) < len(jobs):
            while n_opened < len(jobs) and n_places > 0:
                job = window[n_opened] = jobs[n_opened]
                job.request.open(job.seed)
                n_places -= job.request.params.n
                n_opened += 1
            # The engine serves the oldest request first, so this wakes us about once a step.
            next(iter(window.values())).request.wait()
            for index, job in list(window.items()):
                job.deltas.extend(iter(job.request.read, None))
                if job.request.is_done:
                    outputs[index] = job.request.to_output(job.request_id, job.deltas)
                    job.deltas.clear()
                    job.request.close()
                    del window[index]
                    n_places += job.request.params.n
            report(len(outputs))
    finally:
        for job in window.values():
            job.request.close()
    return [outputs[index] for index in range(len(jobs))]
