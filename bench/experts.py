"""Times a mixture of experts beside llama.cpp on the same GGUF files, and prints a table.

The model is a qwen3_moe of about 1B random weights. The two take turns, as turns.py describes.
The last column counts only the weights that a decode step has to read.
"""

import argparse
from pathlib import Path

import gguf

from programs import make_parser
from shapes import EXPERT_SHAPES, Shape, model_file
from turns import add_timing_options, time_in_turns, workload


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=EXPERT_SHAPES, default=["1B-A0.1B"])
    parser.add_argument("--weights", nargs="+", default=["Q8_0", "Q4_0", "Q4_K_M"])
    add_timing_options(parser, ("prefill", "decode"))
    return parser.parse_args()


def step_bytes(shape: Shape, file: Path, n_streams: int) -> float:
    """What a decode step reads on average, if each stream picks its experts at random."""
    used_share = 1 - (1 - shape.used_experts / shape.experts) ** n_streams
    return sum(
        int(tensor.n_bytes) * (used_share if "_exps" in tensor.name else 1)
        for tensor in gguf.GGUFReader(file).tensors
        if tensor.name != "token_embd.weight"
    )


def main() -> None:
    args = parse_arguments()
    files = {(s, w): model_file(args.models, s, w) for s in args.shapes for w in args.weights}
    print("| Shape | Weights | Phase | isotile | llama.cpp | Ratio | Share of the read limit |")
    print("|---|---|---|---:|---:|---:|---:|")
    for phase in args.phases:
        for (shape, weights), file in files.items():
            work = workload(args, phase)
            timing = time_in_turns(args, file, work)
            n_bytes = step_bytes(EXPERT_SHAPES[shape], file, work.streams) / work.streams
            limits = [turn["bytes"] / n_bytes for turn in timing.limits]
            share = f"{timing.against(limits):.0%}" if work.decode else ""
            cells = [shape, weights, phase, *timing.cells()]
            print(f"| {' | '.join(cells)} | {share} |", flush=True)


if __name__ == "__main__":
    main()
