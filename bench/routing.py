"""Replays Mooncake's conversation trace through the router, and times what the router adds.

Each of the trace's blocks of 512 tokens becomes one of 32, and its replies shrink alike. Requests
arrive at the trace's times, sped up. The replicas run a tiny model, and their caches hold it all.
"""

import argparse
import asyncio
import contextlib
import json
import random
import statistics
import time
from pathlib import Path
from typing import Any

from client import Server, events, route, serve, token_times
from programs import make_parser
from shapes import model_file

BLOCK, SHRINK = 32, 16
POLICIES = ["cache-aware", "least-loaded", "round-robin"]
Trace = list[dict[str, Any]]


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("trace", type=Path, nargs="?", help="conversation_trace.jsonl")
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=POLICIES)
    parser.add_argument("--replicas", type=int, default=4)
    parser.add_argument("--speed", type=float, default=50, help="times the trace's own")
    parser.add_argument("--most-open", type=int, default=256, help="requests at once")
    parser.add_argument("--cache-weight", help="the router's")
    return parser.parse_args()


def ideal_hits(trace: Trace) -> int:
    """Of one cache that forgets nothing. Equal ids mean equal prefixes."""
    ids = [block for request in trace for block in request["hash_ids"]]
    return len(ids) - len(set(ids))


def body_of(request: dict[str, Any]) -> dict[str, Any]:
    """One more token follows the blocks, since the last is always computed."""
    blocks = (random.Random(block).randbytes(BLOCK) for block in request["hash_ids"])
    n_tokens = max(1, request["output_length"] // SHRINK)
    return {"prompt": [*b"".join(blocks), 1], "max_tokens": n_tokens, "ignore_eos": True}


async def replay(router: Server, trace: Trace, speed: float, most_open: int) -> None:
    places, start = asyncio.Semaphore(most_open), time.perf_counter()

    async def ask(request: dict[str, Any]) -> None:
        async for _ in events(router, body_of(request)):
            pass
        places.release()

    async with asyncio.TaskGroup() as group:
        for request in trace:
            await asyncio.sleep(start + request["timestamp"] / 1000 / speed - time.perf_counter())
            await places.acquire()
            group.create_task(ask(request))


def measure_policy(args: argparse.Namespace, model: Path, trace: Trace, policy: str) -> None:
    isotile = args.build / "isotile"
    flags = [f"--cache-weight={args.cache_weight}"] if args.cache_weight else []
    with contextlib.ExitStack() as stack:
        replicas = [
            stack.enter_context(serve(isotile, model, "--threads=1", "--kv-memory=1G"))
            for _ in range(args.replicas)
        ]
        router = stack.enter_context(route(isotile, replicas, f"--policy={policy}", *flags))
        start = time.perf_counter()
        asyncio.run(replay(router, trace, args.speed, args.most_open))
        seconds = time.perf_counter() - start
        names = ["request_success_total", "prompt_tokens_total", "prefix_cache_hits_total"]
        requests, tokens, hits = ([x.metric(f"vllm:{name}") for x in replicas] for name in names)
    n_blocks, n_hits = sum(len(request["hash_ids"]) for request in trace), sum(hits) / BLOCK
    computed = [n - n_cached for n, n_cached in zip(tokens, hits, strict=True)]
    skews = [f"{max(load) / statistics.mean(load):.2f}" for load in [requests, tokens, computed]]
    cells = [policy, f"{n_hits / n_blocks:.2%}", f"{n_hits / ideal_hits(trace):.1%}", *skews]
    print(f"| {' | '.join(cells)} | {seconds:.0f} |", flush=True)


async def first_tokens(servers: list[Server], n_tokens: int) -> list[list[float]]:
    """The servers take turns with one prompt, which is cached, so that little else is timed."""
    prompt = "".join(random.Random(n_tokens).choices("0123456789", k=n_tokens))
    times: list[list[float]] = [[] for _ in servers]
    for _ in range(300):
        for server, own in zip(servers, times, strict=True):
            own += await token_times(server, prompt)
    return times


def measure_overhead(isotile: Path, model: Path) -> None:
    print("| Prompt tokens | Direct, ms | Routed, ms | Added: median | 99th percentile |")
    print("|---:|---:|---:|---:|---:|")
    with serve(isotile, model, "--threads=1") as replica, route(isotile, [replica]) as router:
        for n_tokens in [32, 512, 2000, 8000]:
            direct, routed = asyncio.run(first_tokens([replica, router], n_tokens))
            added = [b - a for a, b in zip(direct, routed, strict=True)]
            figures = [*map(statistics.median, [direct, routed, added])]
            figures.append(statistics.quantiles(added, n=100)[-1])
            print(f"| {n_tokens} | {' | '.join(f'{1000 * x:.2f}' for x in figures)} |", flush=True)


def main() -> None:
    args = parse_arguments()
    model = model_file(args.models, "tiny", "BF16")
    measure_overhead(args.build / "isotile", model)
    if not args.trace:
        return
    trace = [json.loads(line) for line in args.trace.read_text().splitlines()]
    print("\n| Policy | Blocks hit | Of the ideal | Requests | Tokens | Computed | Seconds |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for policy in args.policies:
        measure_policy(args, model, trace, policy)


if __name__ == "__main__":
    main()
