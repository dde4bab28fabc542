"""Measures how much of `isotile bench`'s decoding speed is left through HTTP.

A few percent would drown in a shared machine's noise. So a server and a bench run the same load at
once, each frozen in turn for a fraction of a second, and their traces give the time of each step.
A client that shares the cores counts against the server. To stand for one on another machine, the
client also takes turns in which it reads only while both are frozen.
"""

import asyncio
import itertools
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from client import Server, serve, token_instants
from programs import make_parser, report_shares
from serving import N_PROMPT
from shapes import SHAPES, model_file

N_STEPS = 160
SLICE_SECONDS = 0.4
READING_SECONDS = 0.05


def step_seconds(trace: Path, n_streams: int) -> float:
    """The mean over the first steps of full decoding, without those that were frozen."""
    events = [event for event in json.loads(trace.read_text()) if event["name"] == "forward"]
    starts = [event["ts"] / 1e6 for event in events if event["args"]["rows"] == n_streams]
    times = [b - a for a, b in itertools.pairwise(starts[:N_STEPS])]
    return float(statistics.mean(each for each in times if each < SLICE_SECONDS))


async def run_slice(pid: int, is_client_apart: bool) -> None:
    os.kill(pid, signal.SIGCONT)
    if is_client_apart:
        time.sleep(SLICE_SECONDS)  # noqa: ASYNC251, for the client is to stand still
    else:
        await asyncio.sleep(SLICE_SECONDS)
    os.kill(pid, signal.SIGSTOP)
    await asyncio.sleep(READING_SECONDS)


async def alternate(server: Server, bench_pid: int, n_streams: int, is_client_apart: bool) -> None:
    request = {"max_tokens": N_STEPS + 20}
    streams = asyncio.gather(*(token_instants(server, N_PROMPT, request) for _ in range(n_streams)))
    try:
        os.kill(bench_pid, signal.SIGSTOP)
        while not streams.done():
            for pid in (server.pid, bench_pid):
                await run_slice(pid, is_client_apart)
    finally:
        os.kill(server.pid, signal.SIGCONT)
        os.kill(bench_pid, signal.SIGCONT)
    await streams


def take_turn(isotile: Path, file: Path, n_streams: int, is_client_apart: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        direct, served = Path(folder, "bench.json"), Path(folder, "server.json")
        sizes = [f"--streams={n_streams}", f"--depth={N_PROMPT}", f"--decode={N_STEPS}"]
        command = [str(isotile), "bench", str(file), *sizes, "--prefill=0", "--repeat=1"]
        quiet = subprocess.DEVNULL
        with (
            serve(isotile, file, "--no-prefix-cache", f"--trace={served}") as server,
            subprocess.Popen([*command, f"--trace={direct}"], stdout=quiet, stderr=quiet) as bench,
        ):
            asyncio.run(alternate(server, bench.pid, n_streams, is_client_apart))
        return step_seconds(direct, n_streams) / step_seconds(served, n_streams)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="135M")
    parser.add_argument("--weights", default="Q8_0")
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--turns", type=int, default=20)
    args = parser.parse_args()
    file = model_file(args.models, args.shape, args.weights)
    isotile = args.build / "isotile"
    for n, is_apart in itertools.product(args.streams, (False, True)):
        shares = [take_turn(isotile, file, n, is_apart) for _ in range(args.turns)]
        where = "apart" if is_apart else "on the same cores"
        report_shares(f"{n} streams with the client {where}, of bench", shares)


if __name__ == "__main__":
    main()
