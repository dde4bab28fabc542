"""Measures expert parallelism on this machine: memory, speed, and balance on a skewed load.

The load's tokens follow Zipf's law, so that a few of them, and their experts, are most of it. The
balance is that of fresh requests, after others of the same kind have let the experts move.
"""

import argparse
import asyncio
import random
import re
import statistics
from collections import defaultdict
from pathlib import Path

from client import Server, events, serve
from programs import launcher, make_parser, process_status, run_json
from shapes import EXPERT_SHAPES, model_file

N_PROMPT, N_REQUESTS = 128, 64
TOKENS = range(300, 1300)
ZIPF = [rank**-1.5 for rank in range(1, len(TOKENS) + 1)]


def rank_loads(server: Server) -> dict[tuple[str, str], int]:
    pattern = r'^isotile_rank_expert_tokens_total{.*layer="(\d+)",rank="(\d+)"} (\d+)$'
    found = re.findall(pattern, server.metrics(), re.MULTILINE)
    return {(layer, rank): int(count) for layer, rank, count in found}


def resident_bytes(server: Server, n_ranks: int) -> int:
    """Of the largest rank."""
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    pids = children if n_ranks > 1 else [str(server.pid)]
    return max(process_status(pid, "VmRSS") for pid in pids) << 10


async def send_load(server: Server, rng: random.Random) -> None:
    async def ask(prompt: list[int]) -> None:
        async for _ in events(server, {"prompt": prompt, "max_tokens": 1, "seed": 1}):
            pass

    prompts = [rng.choices(TOKENS, ZIPF, k=N_PROMPT) for _ in range(N_REQUESTS)]
    await asyncio.gather(*map(ask, prompts))


def imbalances(server: Server) -> list[float]:
    """For each layer, the heaviest rank over the mean."""
    rng = random.Random(1)
    for _ in range(2):
        asyncio.run(send_load(server, rng))
    before = rank_loads(server)
    asyncio.run(send_load(server, rng))
    layers = defaultdict(list)
    for key, count in rank_loads(server).items():
        layers[key[0]].append(count - before[key])
    return [max(counts) / statistics.mean(counts) for counts in layers.values()]


def print_memory(isotile: Path, file: Path, counts: list[int]) -> None:
    print("| Ranks | Experts on each, MB | Resident in the largest, MB |\n|---:|---:|---:|")
    for n_ranks in counts:
        with serve(isotile, file, n_ranks=n_ranks) as server:
            sizes = server.metric("isotile_expert_bytes"), resident_bytes(server, n_ranks)
            print(f"| {n_ranks} | {sizes[0] / 1e6:.0f} | {sizes[1] / 1e6:.0f} |", flush=True)


def print_speed(isotile: Path, file: Path) -> None:
    print("\n| Ranks | Threads each | Streams | Prefill, tokens/s | Decode, tokens/s |")
    print("|---:|---:|---:|---:|---:|")
    for n_streams in [1, 16]:
        for n_ranks, n_threads in [(1, 1), (2, 1), (1, 2)]:
            flags = ["--json", "--prefill=128", "--decode=32", f"--streams={n_streams}"]
            speeds = run_json(*launcher(n_ranks), isotile, "bench", file, *flags, f"-t{n_threads}")
            cells = [
                f"{speeds[f'{phase}_tokens_per_second']:.0f}" for phase in ["prefill", "decode"]
            ]
            print(f"| {n_ranks} | {n_threads} | {n_streams} | {' | '.join(cells)} |", flush=True)


def print_balance(args: argparse.Namespace, isotile: Path, file: Path) -> None:
    print("\n| Ranks | EPLB | Redundant | Heaviest over mean | In the worst layer | Moves |")
    print("|---:|---|---:|---:|---:|---:|")
    for n_ranks in [n for n in args.ranks if n >= 4]:
        for policy, n_redundant in [("off", 0), ("global", 0), ("global", 2 * n_ranks)]:
            flags = [f"--eplb={policy}", f"--redundant-experts={n_redundant}", "--no-prefix-cache"]
            flags += ["--prefill-chunk=64", f"--rebalance-steps={128 // n_ranks}"]
            with serve(isotile, file, *flags, n_ranks=n_ranks) as server:
                ratios, n_moves = imbalances(server), server.metric("isotile_moved_experts_total")
            figures = f"{statistics.mean(ratios):.2f} | {max(ratios):.2f} | {n_moves:.0f}"
            print(f"| {n_ranks} | {policy} | {n_redundant} | {figures} |", flush=True)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--shape", choices=EXPERT_SHAPES, default="1B-A0.1B")
    parser.add_argument("--weights", default="Q8_0")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4, 8])
    args = parser.parse_args()
    isotile, file = args.build / "isotile", model_file(args.models, args.shape, args.weights)
    print_memory(isotile, file, args.ranks)
    print_speed(isotile, file)
    print_balance(args, isotile, file)


if __name__ == "__main__":
    main()
