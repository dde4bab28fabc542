"""Counts the pieces of a step's jobs on many threads, and projects a bound on their speed-up.

The kernels cut their work for --threads, and one core times each piece. A job then takes as long as
its busiest thread, if each piece goes to the first that is free. Memory that cannot feed all
threads is left out, so the figures bound what the cutting allows and are no prediction.
"""

import heapq
import subprocess
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from programs import make_parser
from quick_files import quick_file
from shapes import EXPERT_SHAPES, SHAPES, Shape

MODELS = {
    **{name: SHAPES[name] for name in ("135M", "0.6B", "0.8B", "1B")},
    "8B": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256),  # Llama-3.1-8B, with a tied head
    "1B-A0.1B": EXPERT_SHAPES["1B-A0.1B"],
}

# Streams, depth and tokens of prefill, without which it is a step of decoding.
STEPS = {
    "1 stream": (1, 128, 0),
    "1 at 8k": (1, 8000, 0),
    "16 streams": (16, 128, 0),
    "16 at 8k": (16, 8000, 0),
    "prefill": (1, 0, 512),
}

N_ROUNDS = 5
HANDOVER_NANOSECONDS = 2000  # assumed, to give a job to the threads and to see it end


@dataclass
class Job:
    operator: str
    is_serial: bool  # code around the pool's jobs
    pieces: list[int]  # in nanoseconds
    count: int = 1  # in a step of the whole model

    @property
    def work(self) -> int:
        return self.count * sum(self.pieces)

    def span(self, n_threads: int) -> int:
        ends = [0] * n_threads
        for piece in self.pieces:
            heapq.heapreplace(ends, ends[0] + piece)
        return self.count * max(ends)


def period(shape: Shape) -> int:
    """After so many layers their kinds repeat."""
    return 4 if shape.delta_heads else 1


def time_jobs(program: Path, file: Path, n_threads: int, step: tuple[int, ...]) -> list[Job]:
    """Each piece has its shortest time in any round, which leaves out other programs' turns."""
    command = [str(part) for part in (program, file, n_threads, N_ROUNDS, *step)]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rounds = [each.strip().splitlines() for each in text.strip().split("\n\n")]
    jobs = []
    for lines in zip(*rounds, strict=True):
        operator, kind, *_ = lines[0].split()
        times = zip(*(map(int, line.split()[2:]) for line in lines), strict=True)
        jobs.append(Job(operator, kind == "serial", [min(piece) for piece in times]))
    return jobs


def count_layers(jobs: list[Job], shape: Shape) -> None:
    """From one write to the KV cache to the next is a period, which stands for the missing ones."""
    first, second = (
        i
        for i, job in enumerate(jobs)
        if job.operator == "kv_append" and jobs[i - 1].operator != job.operator
    )
    for job in jobs[first:second]:
        job.count = shape.layers // period(shape) - 1


def summarise(jobs: list[Job], n_threads: int) -> str:
    work, span = sum(job.work for job in jobs), sum(job.span(n_threads) for job in jobs)
    serial = sum(job.work for job in jobs if len(job.pieces) == 1)
    coarse = sum(job.work for job in jobs if 1 < len(job.pieces) < n_threads)
    n_shared = sum(job.count for job in jobs if len(job.pieces) > 1)
    return (
        f"{work / 1e6:.1f} | {n_shared} | {serial / work:.1%} | {coarse / work:.1%} | "
        f"{work / span:.0f} | {work / (span + n_shared * HANDOVER_NANOSECONDS):.0f}"
    )


def print_details(jobs: list[Job], n_threads: int) -> None:
    kinds = defaultdict(list)
    for job in jobs:
        kinds[job.operator, "serial" if job.is_serial else f"{len(job.pieces)} pieces"].append(job)
    whole_work, whole_span = sum(j.work for j in jobs), sum(j.span(n_threads) for j in jobs)
    for (operator, pieces), alike in kinds.items():
        work = sum(job.work for job in alike) / whole_work
        span = sum(job.span(n_threads) for job in alike) / whole_span
        if max(work, span) >= 0.005:
            print(f"    {operator:15}{pieces:>13}: {work:6.1%} of work, {span:6.1%} of the time")


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--threads", type=int, default=64)
    parser.add_argument("--shapes", choices=MODELS, nargs="+", default=list(MODELS))
    parser.add_argument("--steps", choices=STEPS, nargs="+", default=list(STEPS))
    parser.add_argument("--details", action="store_true", help="list each kind of job")
    args = parser.parse_args()
    print("| Shape | Step | Work, ms | Jobs | Serial | Too few pieces | Bound | With handover |")
    print("|---|---|---|---|---|---|---|---|")
    for name in args.shapes:
        shape = MODELS[name]
        file = quick_file(args.models, name, replace(shape, layers=2 * period(shape)))
        for step in args.steps:
            jobs = time_jobs(args.build / "bench_pieces", file, args.threads, STEPS[step])
            count_layers(jobs, shape)
            print(f"| {name} | {step} | {summarise(jobs, args.threads)} |", flush=True)
            if args.details:
                print_details(jobs, args.threads)


if __name__ == "__main__":
    main()
