"""Times isotile, llama.cpp and the machine's limits in short turns, with all of them kept loaded.

On a shared machine the memory's rate can halve from one minute to the next. Figures from one turn
have met much the same machine, so a ratio is the median of the turns' ratios.
"""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from peer import Workload, open_contexts
from programs import answering

PHASES = ("prefill", "decode", "streams", "deep")


@dataclass(frozen=True)
class Timing:
    """For each turn: tokens a second, and what `bench/limits.c` printed."""

    ours: list[float]
    theirs: list[float]
    limits: list[dict[str, float]]

    def against(self, speeds: Sequence[float]) -> float:
        return median(ours / other for ours, other in zip(self.ours, speeds, strict=True))

    def cells(self) -> list[str]:
        speeds = (f"{median(turns):.1f}" for turns in (self.ours, self.theirs))
        return [*speeds, f"{self.against(self.theirs):.2f}"]


def add_timing_options(parser: argparse.ArgumentParser, phases: tuple[str, ...]) -> None:
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=phases)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--streams", type=int, default=4, help="of the phase of that name")
    parser.add_argument("--depth", type=int, default=2048, help="tokens cached in the deep phase")
    parser.add_argument("--turns", type=int, help="default: 3 for prefill, else 7")
    parser.add_argument("--isa", help="ours only: build the peer for the same set to be fair")


def workload(args: argparse.Namespace, phase: str) -> Workload:
    return {
        "prefill": Workload(prefill=512),
        "decode": Workload(decode=16),
        "streams": Workload(decode=16, streams=args.streams),
        "deep": Workload(decode=16, depth=args.depth),
    }[phase]


def time_in_turns(args: argparse.Namespace, file: Path, work: Workload) -> Timing:
    """The peer is credited with the better of its two ways to attend."""
    isa = [args.isa] if args.isa else []
    sizes = work.prefill, work.decode, work.depth, work.streams
    ours, theirs, limits = [], [], []
    with (
        answering(args.build / "bench_rounds", file, args.threads, *sizes, *isa) as time_ours,
        answering(args.build / "bench_limits", args.threads, *isa) as measure_limits,
        open_contexts(file, work, args.threads) as contexts,
    ):
        time_ours()  # warms up
        for _ in range(args.turns or (3 if work.prefill else 7)):
            limits.append(measure_limits())
            ours.append(time_ours())
            theirs.append([context.time_round() for context in contexts])
    return Timing(ours, list(max(zip(*theirs, strict=True), key=median)), limits)
