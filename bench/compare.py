"""Times isotile beside llama.cpp on the same GGUF files, prints a table and draws a chart.

A share of the limit counts only what no engine can leave out: one read of the weights and of the
KV cache for each step of decoding, and the multiply-adds of the matrices.
"""

import argparse
import math
from pathlib import Path
from statistics import median

from chart import TITLES, Result, draw_chart
from peer import Workload
from programs import make_parser
from shapes import SHAPES, Shape, model_file, tensor_shapes, weight_bytes
from turns import PHASES, add_timing_options, time_in_turns, workload


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["135M", "0.6B", "1B"])
    parser.add_argument("--weights", nargs="+", default=["Q8_0", "Q4_0", "Q4_K_M", "BF16"])
    add_timing_options(parser, PHASES)
    parser.add_argument("--chart", type=Path, help="an SVG or PNG file to draw")
    args = parser.parse_args()
    if args.chart and not set(TITLES) <= set(args.phases):
        parser.error(f"--chart needs the phases {' and '.join(TITLES)}")
    return args


def prefill_multiply_adds(shape: Shape) -> int:
    """For each token. For all but the last, the last layer needs only its keys and values."""
    last = f"blk.{shape.layers - 1}."
    return sum(
        math.prod(size)
        for name, size in tensor_shapes(shape).items()
        if name.startswith("blk.") and len(size) == 2
        if not name.startswith(last) or name.endswith(("attn_k", "attn_v"))
    )


def step_bytes(shape: Shape, file: Path, work: Workload) -> float:
    """What a step of decoding reads on average, with a cache in F16."""
    sizes = tensor_shapes(shape).items()
    per_token = sum(2 * size[0] for name, size in sizes if name.endswith(("attn_k", "attn_v")))
    return weight_bytes(file) + work.streams * (work.depth + work.decode / 2) * per_token


def limit_speeds(
    limits: list[dict[str, float]], shape: Shape, weights: str, file: Path, work: Workload
) -> list[float]:
    """For each turn, the tokens a second that would use all of the memory's or arithmetic rate."""
    kind = "bf16_multiply_adds" if weights == "BF16" else "int8_multiply_adds"
    if work.prefill:
        return [turn[kind] / prefill_multiply_adds(shape) for turn in limits]
    n_weights = sum(math.prod(size) for size in tensor_shapes(shape).values())
    n_bytes = step_bytes(shape, file, work) / work.streams
    return [min(turn["bytes"] / n_bytes, turn[kind] / n_weights) for turn in limits]


def main() -> None:
    args = parse_arguments()
    files = {(s, w): model_file(args.models, s, w) for s in args.shapes for w in args.weights}
    print("| Phase | Shape | Weights | isotile | llama.cpp | Ratio | Limit | Share of the limit |")
    print("|---|---|---|---:|---:|---:|---:|---:|")
    results = []
    for phase in args.phases:
        for (shape, weights), file in files.items():
            if phase == "deep" and shape != args.shapes[0]:  # filling the caches takes minutes
                continue
            work = workload(args, phase)
            timing = time_in_turns(args, file, work)
            limits = limit_speeds(timing.limits, SHAPES[shape], weights, file, work)
            cells = [phase, shape, weights, *timing.cells(), f"{median(limits):.1f}"]
            print(f"| {' | '.join(cells)} | {timing.against(limits):.0%} |", flush=True)
            speeds = median(timing.ours), median(timing.theirs)
            results.append(Result(shape, weights, phase, *speeds, timing.against(timing.theirs)))
    if args.chart:
        draw_chart(results, args.threads, args.chart)


if __name__ == "__main__":
    main()
