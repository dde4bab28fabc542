"""Measures how much of free decoding's speed is left under a JSON Schema, through HTTP.

A few percent would drown in a shared machine's noise, so one server takes many short turns at each,
and neighbouring turns are compared. The schema's strings have a length limit, so that the random
weights move on through it, and so that each token leads to a state whose mask is not cached.
"""

import asyncio
import statistics
from typing import Any

import qwen
from client import Server, serve, shared_gaps, token_instants
from programs import make_parser, report_shares
from schemas import PERSON, many

N_PROMPT = 4
CONSTRAINT = {"structured_outputs": {"json": many(PERSON, minItems=100)}}
HARD = {"structured_outputs": {"grammar": "root ::= root root | root [a-m] root root | [ -~]"}}


async def step_seconds(server: Server, n_streams: int, request: dict[str, Any]) -> float:
    """The mean time of a step while all streams are decoding."""
    replies = (token_instants(server, N_PROMPT, request) for _ in range(n_streams))
    return statistics.mean(shared_gaps(await asyncio.gather(*replies)))


async def share(server: Server, n_streams: int, n_tokens: int, is_free_first: bool) -> float:
    free: dict[str, Any] = {"max_tokens": n_tokens}
    order = [free, free | CONSTRAINT][:: 1 if is_free_first else -1]
    first, second = [await step_seconds(server, n_streams, request) for request in order]
    return first / second if is_free_first else second / first


async def step_seconds_beside(server: Server, n_tokens: int, other: dict[str, Any]) -> float:
    """Of one free stream, once another request has had time to become hard."""
    neighbour = asyncio.create_task(token_instants(server, N_PROMPT, {"max_tokens": 8000, **other}))
    await asyncio.sleep(3)
    seconds = await step_seconds(server, 1, {"max_tokens": n_tokens})
    if neighbour.done():
        raise RuntimeError("the other request has ended too soon")
    neighbour.cancel()
    return seconds


async def share_beside_hard(server: Server, n_tokens: int) -> float:
    usual, hard = [await step_seconds_beside(server, n_tokens, other) for other in [{}, HARD]]
    return usual / hard


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--weights", default="q8_0")
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--turns", type=int, default=60)
    args = parser.parse_args()
    with serve(
        args.build / "isotile", qwen.model_file(args.models), f"--weights={args.weights}"
    ) as server:
        for n in args.streams:
            shares = [
                asyncio.run(share(server, n, args.tokens, i % 2 == 0)) for i in range(args.turns)
            ]
            report_shares(f"{n} streams under the schema, of their free speed", shares)
        shares = [
            asyncio.run(share_beside_hard(server, args.tokens)) for _ in range(args.turns // 2)
        ]
        report_shares("a stream beside a hard grammar, of its speed beside a free request", shares)


if __name__ == "__main__":
    main()
