"""Times isotile, llama.cpp and the machine's limits in turns, so that noise hurts all alike."""

import argparse
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from peer import Workload, open_contexts
from programs import run_json

PHASES = ("prefill", "decode", "streams", "deep")


@dataclass(frozen=True)
class Timing:
    """Medians of the turns: tokens a second, and what `bench/limits.c` printed."""

    ours: float
    theirs: float
    limits: dict[str, float]

    def cells(self) -> list[str]:
        return [f"{self.ours:.1f}", f"{self.theirs:.1f}", f"{self.ours / self.theirs:.2f}"]


def add_timing_options(parser: argparse.ArgumentParser, phases: tuple[str, ...]) -> None:
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=phases)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--streams", type=int, default=4, help="of the phase of that name")
    parser.add_argument("--depth", type=int, default=2048, help="tokens cached in the deep phase")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--isa", help="ours only: build the peer for the same set to be fair")


def workload(args: argparse.Namespace, phase: str) -> Workload:
    return {
        "prefill": Workload(prefill=512),
        "decode": Workload(decode=64),
        "streams": Workload(decode=64, streams=args.streams),
        "deep": Workload(decode=64, depth=args.depth),
    }[phase]


def time_ours(args: argparse.Namespace, file: Path, work: Workload) -> float:
    options = asdict(work) | {"threads": args.threads, "repeat": 1, "isa": args.isa}
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    speeds = run_json(args.build / "isotile", "bench", file, "--json", *flags)
    return float(speeds[f"{'prefill' if work.prefill else 'decode'}_tokens_per_second"])


def time_in_turns(args: argparse.Namespace, file: Path, work: Workload) -> Timing:
    """The peer is credited with the better of its two ways to attend."""
    ours, theirs, limits = [], [], []
    with open_contexts(file, work, args.threads) as contexts:
        for _ in range(args.turns):
            ours.append(time_ours(args, file, work))
            isa = [args.isa] if args.isa else []
            limits.append(run_json(args.build / "bench_limits", args.threads, *isa))
            theirs.append([context.time_round() for context in contexts])
    return Timing(
        median(ours),
        max(median(way) for way in zip(*theirs, strict=True)),
        {name: median(turn[name] for turn in limits) for name in limits[0]},
    )
