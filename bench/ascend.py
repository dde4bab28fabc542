"""Measures decoding through the Ascend emulator beside the CPU back end.

Both run on this machine's CPU, so the figures say what the emulator costs and nothing about an NPU.
The sides take turns, and each ratio is of one turn.
"""

import os
import statistics

from programs import make_parser, run_json
from shapes import SHAPES, model_file

ROW_TILE = 16
SIDES = {"cpu": ("cpu", "off"), "checker off": ("ascend", "off"), "checker on": ("ascend", "on")}


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["135M", "0.6B"])
    parser.add_argument("--weights", nargs="+", default=["bf16", "f16", "q8_0", "q4_0"])
    parser.add_argument("--tokens", type=int, default=16)
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    os.environ["ASCEND_TOOLKIT_HOME"] = str(args.build.resolve() / "emulator")
    flags = [f"--streams={ROW_TILE}", "--prefill=0", f"--decode={args.tokens}", "--repeat=1"]

    print(
        "| Shape | Weights | CPU, tokens/s | Checker off | Checker on |\n|---|---|---:|---:|---:|"
    )
    for shape in args.shapes:
        bench = [args.build / "isotile", "bench", model_file(args.models, shape, "BF16"), *flags]
        for weights in args.weights:
            speeds: dict[str, list[float]] = {side: [] for side in SIDES}
            for side, (device, check) in list(SIDES.items()) * args.turns:
                os.environ["ISOTILE_NPU_CHECK"] = check
                result = run_json(*bench, f"--weights={weights}", f"--device={device}", "--json")
                speeds[side].append(result["decode_tokens_per_second"])
            cpu = speeds.pop("cpu")
            off, on = (
                statistics.median(a / b for a, b in zip(emulated, cpu, strict=True))
                for emulated in speeds.values()
            )
            row = [shape, weights, f"{statistics.median(cpu):.0f}", f"{off:.2f}", f"{on:.2f}"]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
