"""Times isotile beside llama.cpp on the same GGUF files, prints a table and draws a chart.

The two take turns, so that a noisy machine hurts both alike. Each figure is the median of the
turns. Shares of a limit count only the weights' bytes (decode) or multiply-adds (prefill).
"""

import argparse
import json
import math
import os
import statistics
import sys
from pathlib import Path

from chart import Result, draw_chart
from programs import ROOT, make_parser, run_json
from shapes import SHAPES, model_file, tensor_shapes, weight_bytes

PHASES = ("prefill", "decode")


def add_timing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=PHASES)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--depth", type=int, default=0, help="tokens cached before the clock")
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--isa", help="ours only: build the peer for the same set to be fair")


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["135M", "0.6B"])
    parser.add_argument("--weights", nargs="+", default=["Q8_0", "Q4_0", "Q4_K_M", "BF16"])
    add_timing_options(parser)
    parser.add_argument("--chart", type=Path, help="an SVG or PNG file to draw")
    return parser.parse_args()


def time_both(args: argparse.Namespace, file: Path, phase: str) -> tuple[float, float]:
    """Tokens a second: ours and the peer's."""
    sizes = {"prefill": 512, "decode": 0} if phase == "prefill" else {"prefill": 0, "decode": 64}
    sizes |= {"threads": args.threads, "depth": args.depth, "streams": args.streams, "repeat": 1}
    flags = [f"--{name}={value}" for name, value in sizes.items()]
    isa = [f"--isa={args.isa}"] if args.isa else []
    key = f"{phase}_tokens_per_second"
    ours, theirs = [], []
    for _ in range(args.turns):
        ours.append(run_json(args.build / "isotile", "bench", file, "--json", *flags, *isa)[key])
        theirs.append(run_json(sys.executable, ROOT / "bench/peer.py", file, *flags)[key])
    return statistics.median(ours), statistics.median(theirs)


def limit_speed(
    limits: dict[str, float], shape: str, weights: str, file: Path, phase: str, streams: int
) -> float:
    """The tokens a second at which the machine's memory or arithmetic would be fully used."""
    rate = limits["bf16_multiply_adds" if weights == "BF16" else "int8_multiply_adds"]
    if phase == "decode":
        n_weights = sum(math.prod(size) for size in tensor_shapes(SHAPES[shape]).values())
        return min(streams * limits["bytes"] / weight_bytes(file), rate / n_weights)
    # The last layer has to compute only its keys and values for all but the last row.
    last = f"blk.{SHAPES[shape].layers - 1}."
    per_token = sum(
        math.prod(size)
        for name, size in tensor_shapes(SHAPES[shape]).items()
        if name.startswith("blk.") and len(size) == 2
        if not name.startswith(last) or name.endswith(("attn_k", "attn_v"))
    )
    return rate / per_token


def main() -> None:
    args = parse_arguments()
    files = {(s, w): model_file(args.models, s, w) for s in args.shapes for w in args.weights}
    limits = run_json(args.build / "bench_limits", args.threads, *filter(None, [args.isa]))
    print(f"Limits a second, {args.threads} threads: {json.dumps(limits)}\n")
    print("| Shape | Weights | Phase | isotile | llama.cpp | Ratio | Share of the limit |")
    print("|---|---|---|---:|---:|---:|---:|")
    results = []
    for phase in args.phases:
        for (shape, weights), file in files.items():
            ours, theirs = time_both(args, file, phase)
            share = ours / limit_speed(limits, shape, weights, file, phase, args.streams)
            cells = [shape, weights, phase, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
            print(f"| {' | '.join(cells)} | {share:.0%} |", flush=True)
            results.append(Result(shape, weights, phase, ours, theirs))
    if args.chart:
        draw_chart(results, args.threads, args.chart)


if __name__ == "__main__":
    main()
