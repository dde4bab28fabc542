"""Keeps many clients on one server, some of which hang up, and watches its memory.

It fails if a request fails, if a reply differs from that request's reply on an idle server, or if
the server's memory grows by more than 5% in the second half of the run.
"""

import asyncio
import contextlib
import json
import random
import sys
import time
from collections import Counter
from typing import Any

from client import Server, events, serve
from programs import make_plain_parser, process_status

N_REQUESTS = 48
N_SAMPLES = 10
WORDS = ["harbour", "lantern", "river", "the", "of", "winter", "carried", "slowly", "a", "north"]


def make_request(index: int) -> dict[str, Any]:
    dice = random.Random(index)
    start = "Notes on the weather and the tides of the northern coast. " * 3 * (index % 2)
    return {
        "prompt": start + " ".join(dice.choices(WORDS, k=dice.randint(1, 40))),
        "max_tokens": dice.randint(1, 40),
        "n": dice.choice([1, 1, 1, 2]),
        "temperature": dice.choice([0, 0.9]),
        "frequency_penalty": dice.choice([0, 0.5]),
        "logprobs": 1,
        "seed": index,
    }


async def ask(server: Server, request: dict[str, Any]) -> list[Any]:
    async with contextlib.aclosing(events(server, request)) as stream:
        chunks = [json.loads(event)["choices"][0] async for event in stream]
    return sorted(chunks, key=lambda chunk: chunk["index"])


async def keep_asking(
    server: Server, seed: int, expected: list[Any], end: float, tally: Counter[str]
) -> None:
    dice = random.Random(seed)
    while time.monotonic() < end:
        index = dice.randrange(N_REQUESTS)
        request = make_request(index)
        if dice.random() < 0.5:  # so that the cache never stops taking and forgetting pages
            request["cache_salt"] = str(dice.random())
        patience = dice.uniform(0, 30) if dice.random() < 0.25 else None
        try:
            reply = await asyncio.wait_for(ask(server, request), patience)
            tally["same" if reply == expected[index] else "different"] += 1
        except asyncio.TimeoutError:
            tally["hung up"] += 1
        except (OSError, EOFError) as error:
            print(error, file=sys.stderr)
            tally["failed"] += 1


def resident_mb(server: Server) -> int:
    return process_status(server.pid, "VmRSS") * 1024 // 10**6


async def soak(server: Server, n_clients: int, seconds: float) -> bool:
    expected = [await ask(server, make_request(index)) for index in range(N_REQUESTS)]
    tally: Counter[str] = Counter()
    end = time.monotonic() + seconds
    clients = asyncio.gather(
        *(keep_asking(server, i, expected, end, tally) for i in range(n_clients))
    )
    sizes = []
    for _ in range(N_SAMPLES):
        await asyncio.sleep(seconds / N_SAMPLES)
        sizes.append(resident_mb(server))
        print(f"{sizes[-1]} MB, {dict(tally)}", flush=True)
    await clients
    print(f"In all: {dict(tally)}")
    is_flat = sizes[-1] <= 1.05 * sizes[N_SAMPLES // 2 - 1]
    return is_flat and tally["same"] > 0 and tally["different"] + tally["failed"] == 0


def main() -> None:
    parser = make_plain_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--clients", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=300)
    args = parser.parse_args()
    # A KV cache this small is soon full, so that any later growth is a leak, and it preempts.
    with serve(args.build / "isotile", args.model, "--weights=q4_0", "--kv-memory=128M") as server:
        has_passed = asyncio.run(soak(server, args.clients, args.seconds))
    sys.exit(0 if has_passed else "The soak failed.")


if __name__ == "__main__":
    main()
