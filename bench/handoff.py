"""Measures the gaps between the tokens of running streams while long prompts arrive.

Every arrangement has the same cores: one server with all of them, or two with half each.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import random
import statistics
import tempfile
import time

from client import Server, events, route, serve, token_times
from programs import make_parser
from shapes import model_file

ARRANGEMENTS = ["one server", "two replicas", "prefiller and decoder"]


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=1024, help="of a long prompt")
    parser.add_argument("--prompts", type=int, default=8)
    parser.add_argument("--interval", type=float, default=4, help="seconds between two of them")
    return parser.parse_args()


async def measure(args: argparse.Namespace, server: Server) -> tuple[list[float], list[float]]:
    """The streams' gaps, and the long prompts' times to their first tokens."""
    gaps: list[float] = []

    async def stream(number: int) -> None:
        request = {"prompt": [1 + number], "max_tokens": 256, "ignore_eos": True, "logprobs": 0}
        while True:
            times = []
            async with contextlib.aclosing(events(server, request)) as chunks:
                async for _ in chunks:
                    times.append(time.perf_counter())
                    gaps.extend(b - a for a, b in itertools.pairwise(times[-2:]))

    async def arrive(number: int) -> float:
        await asyncio.sleep(1 + number * args.interval)
        prompt = random.Random(number).choices(range(1, 500), k=args.tokens)
        return (await token_times(server, prompt))[0]

    streams = [asyncio.create_task(stream(number)) for number in range(args.streams)]
    waits = await asyncio.gather(*map(arrive, range(args.prompts)))
    for task in streams:
        task.cancel()
    return gaps, waits


def start(args: argparse.Namespace, arrangement: str, stack: contextlib.ExitStack) -> Server:
    isotile, model = args.build / "isotile", model_file(args.models, "135M", "BF16")
    if arrangement == "one server":
        return stack.enter_context(serve(isotile, model, "--weights=q8_0"))
    flags = ["--weights=q8_0", f"--threads={max(1, len(os.sched_getaffinity(0)) // 2)}"]
    if arrangement == "prefiller and decoder":
        flags.append(f"--kv-store={stack.enter_context(tempfile.TemporaryDirectory())}")
    first, second = (stack.enter_context(serve(isotile, model, *flags)) for _ in range(2))
    role = "replica" if arrangement == "two replicas" else "prefill"
    return stack.enter_context(route(isotile, [first], f"--{role}={second.url}"))


def main() -> None:
    args = parse_arguments()
    print("| Arrangement | Gap, ms: median | 99% | Longest | Tokens streamed | First token, s |")
    print("|---|---:|---:|---:|---:|---:|")
    for arrangement in ARRANGEMENTS:
        with contextlib.ExitStack() as stack:
            gaps, waits = asyncio.run(measure(args, start(args, arrangement, stack)))
        figures = [statistics.median(gaps), statistics.quantiles(gaps, n=100)[-1], max(gaps)]
        cells = [arrangement, *(f"{1000 * x:.0f}" for x in figures), str(len(gaps))]
        print(f"| {' | '.join(cells)} | {statistics.median(waits):.2f} |", flush=True)


if __name__ == "__main__":
    main()
