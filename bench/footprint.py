"""Measures `isotile run` from its start: the time to the first token, and its peak memory.

The memory bound is 1.15 times the weights, plus the KV cache in use, plus 100 MB.
"""

import os
import statistics
import subprocess
import sys
import time

from programs import make_parser, process_status, run_json
from shapes import SHAPES, model_file


def measure(command: list[str]) -> tuple[float, int]:
    """The seconds until the first byte of output, and the peak resident bytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        process.stdout.read(1)
        seconds = time.perf_counter() - start
        # The kernel's own figure for a child would include this interpreter, from before the exec.
        peak_kb = 0
        os.set_blocking(process.stdout.fileno(), False)
        while process.poll() is None:
            peak_kb = max(peak_kb, process_status(process.pid, "VmHWM"))
            process.stdout.read()
            time.sleep(0.005)
    if process.returncode != 0:
        sys.exit(f"{' '.join(command[:3])} failed")
    return seconds, 1024 * peak_kb


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["135M", "0.6B"])
    parser.add_argument("--weights", nargs="+", default=["Q8_0", "Q4_0", "Q4_K_M", "BF16"])
    args = parser.parse_args()
    isotile = args.build / "isotile"

    print("| Shape | Weights | First token, s | Peak at 1,000 tokens, MB | Bound, MB |")
    print("|---|---|---:|---:|---:|")
    for shape in args.shapes:
        for weights in args.weights:
            file = model_file(args.models, shape, weights)
            run = [str(isotile), "run", str(file), "--ignore-eos", "--seed=1"]
            # The vocabulary spells each digit as a token. The first run fills the file cache.
            _, peak = measure([*run, "--max-tokens=64", "7" * 936])
            first = [measure([*run, "--max-tokens=1", "7" * 32])[0] for _ in range(5)]
            info = run_json(isotile, "info", file, "--json")
            bound = 1.15 * info["weight_bytes"] + 1000 * info["kv_bytes_per_token"] + 100e6
            cells = f"{statistics.median(first):.2f} | {peak / 1e6:.0f} | {bound / 1e6:.0f}"
            print(f"| {shape} | {weights} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
