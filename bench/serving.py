"""Measures throughput and latency through HTTP.

All streams arrive at once, each with a prompt of its own. Throughput and the gaps between tokens
count the time in which all of them are generating. Each figure is the median of the turns.
"""

import asyncio
import statistics
import time

from client import Server, serve, shared_gaps, token_instants
from programs import make_parser
from shapes import SHAPES, model_file

N_PROMPT = 32
N_REPLY = 64


async def measure(server: Server, n_streams: int, n_reply: int) -> list[float]:
    """Tokens a second; and in seconds, the median first token and the median and 99% gaps."""
    start = time.perf_counter()
    request = {"max_tokens": n_reply}
    replies = (token_instants(server, N_PROMPT, request) for _ in range(n_streams))
    streams = await asyncio.gather(*replies)
    gaps = sorted(shared_gaps(streams))
    return [
        n_streams / statistics.mean(gaps),
        statistics.median(times[0] - start for times in streams),
        gaps[len(gaps) // 2],
        gaps[len(gaps) * 99 // 100],
    ]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="135M")
    parser.add_argument("--weights", default="Q8_0")
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32, 64])
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    isotile, file = args.build / "isotile", model_file(args.models, args.shape, args.weights)

    print("| Streams | Tokens/s | First token, ms | Gap, ms | 99% of gaps, ms |")
    print("|---:|---:|---:|---:|---:|")
    with serve(isotile, file, "--no-prefix-cache") as server:
        for n_streams in args.streams:
            turns = [asyncio.run(measure(server, n_streams, N_REPLY)) for _ in range(args.turns)]
            speed, *seconds = (statistics.median(values) for values in zip(*turns, strict=True))
            times = " | ".join(f"{1000 * value:.0f}" for value in seconds)
            print(f"| {n_streams} | {speed:.0f} | {times} |", flush=True)


if __name__ == "__main__":
    main()
