"""Shows how time and memory grow with the context and with the queue.

The model is so small that all else shows. Times are those of the processor, so other programs
disturb them little. A figure that is the same in each column grows no faster than the job.
"""

import contextlib
import json
import os
import resource
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from client import Server, listen, route, serve
from programs import make_parser, process_status
from quick_files import quick_file
from shapes import SHAPES

Request = dict[str, Any]
Figures = dict[str, float]

FLAGS = ("--threads=1", "--max-queue=4096")
ALL_SETTINGS = {
    "repetition_penalty": 1.1,
    "frequency_penalty": 0.1,
    "top_p": 0.9,
    "logprobs": 2,
    "stop": ["a" * 40, "never ever"],
    "structured_outputs": {"regex": "([a-z]{1,30} )*"},
}
N_BLOCKERS, N_TIMED_STEPS, IDLE_SECONDS = 40, 2000, 2
PATIENCE_SECONDS = 120
KEY = "scaling"

# ---- Looking at a process ----


def process_seconds(server: Server) -> float:
    """With the threads that have ended. This is how Linux numbers another process's clock."""
    return time.clock_gettime(~server.pid << 3 | 2)


def thread_seconds(server: Server, name: str) -> float:
    """Of a thread that is older than those of the connections."""
    threads = sorted(Path(f"/proc/{server.pid}/task").iterdir(), key=lambda path: int(path.name))
    for thread in threads:
        with contextlib.suppress(OSError):
            if (thread / "comm").read_text().strip() == name:
                return int((thread / "schedstat").read_text().split()[0]) / 1e9
    raise LookupError(f"the server has no thread called {name}")


def resident_kb(server: Server) -> int:
    return process_status(server.pid, "VmRSS")


def count_files(server: Server) -> int:
    return len(os.listdir(f"/proc/{server.pid}/fd"))


def idle_load(server: Server) -> float:
    """In percent of a core."""
    before, start = process_seconds(server), time.monotonic()
    time.sleep(IDLE_SECONDS)
    return 100 * (process_seconds(server) - before) / (time.monotonic() - start)


def wait_until(has_happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not has_happened():
        if time.monotonic() > deadline:
            raise TimeoutError("the server has not come to the state that is to be measured")
        time.sleep(0.05)


# ---- Asking ----


def send(server: Server, request: Request, path: str = "/v1/completions") -> socket.socket:
    body = json.dumps(request)
    head = f"POST {path} HTTP/1.0\r\nx-api-key: {KEY}\r\nContent-Length: {len(body)}\r\n\r\n"
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall((head + body).encode())
    return connection


def finish(connection: socket.socket, sign: bytes = b'"finish_reason":"length"') -> None:
    with connection, connection.makefile("rb") as stream:
        reply = stream.read()
    if reply.split()[1] != b"200" or sign not in reply:
        raise ConnectionError(reply[-500:].decode())


def generation(n_tokens: int, seed: int = 0) -> Request:
    return {"prompt": f"{seed}", "seed": seed, "max_tokens": n_tokens, "min_tokens": n_tokens}


# ---- Context ----


def cost(server: Server, request: Request, n_tokens: int) -> tuple[float, float]:
    """Microseconds for each token: of the model, and of all else."""
    before, model_before = process_seconds(server), thread_seconds(server, "device")
    finish(send(server, request))
    model = thread_seconds(server, "device") - model_before
    return 1e6 * model / n_tokens, 1e6 * (process_seconds(server) - before - model) / n_tokens


def measure_context(isotile: Path, file: Path, n: int) -> Figures:
    reply = generation(n) | {"stream": True}
    prompt = {"prompt": [1 + i * i % 499 for i in range(n)], "max_tokens": 1}
    figures = {}
    with serve(isotile, file, *FLAGS) as server:
        finish(send(server, generation(100)))
        resident = process_status(server.pid, "VmHWM")
        model, rest = cost(server, reply, n)
        figures["A reply: the model, with attention, µs a token"] = model
        figures["All else"] = rest
        figures["With penalties, stop strings, logprobs and a grammar"] = cost(
            server, reply | ALL_SETTINGS, n
        )[1]
        figures["A prompt: all but the model, µs a token"] = cost(server, prompt, n)[1]
        figures["From the prefix cache"] = cost(server, prompt, n)[1]
        figures["Peak memory, kB a token"] = (process_status(server.pid, "VmHWM") - resident) / n
        with route(isotile, [server]) as router:
            wait_until(lambda: router.metric("isotile_router_replica_up") > 0)
            before = process_seconds(router)
            finish(send(router, reply))
            figures["The router, µs a token"] = 1e6 * (process_seconds(router) - before) / n
    with serve(isotile, file, *FLAGS, "--draft=ngram") as server:
        figures["With n-gram drafts: everything, µs a token"] = sum(cost(server, reply, n))
    return figures


# ---- Queue ----


@contextlib.contextmanager
def queue(server: Server, front: Server, n: int) -> Iterator[None]:
    """Has `n` requests wait behind long ones, and on leaving lets them run."""
    blockers = [send(server, generation(32000, seed)) for seed in range(N_BLOCKERS)]
    wait_until(lambda: server.metric("vllm:num_requests_waiting") >= N_BLOCKERS - 2)
    waiting = [send(front, generation(8, seed) | {"stream": True}) for seed in range(n)]
    wait_until(lambda: server.metric("vllm:num_requests_waiting") >= n)
    yield
    for connection in blockers:
        connection.close()
    for connection in waiting:
        finish(connection)


def step_cost(server: Server) -> float:
    def count() -> float:
        return server.metric("vllm:generation_tokens_total")

    first, before = count(), thread_seconds(server, "engine")
    wait_until(lambda: count() >= first + N_TIMED_STEPS)
    return 1e6 * (thread_seconds(server, "engine") - before) / (count() - first)


def measure_server(server: Server, n: int) -> Figures:
    def http_seconds() -> float:
        others = thread_seconds(server, "engine") + thread_seconds(server, "device")
        return process_seconds(server) - others

    resident, before = resident_kb(server), http_seconds()
    with queue(server, server, n):
        figures = {
            "The engine's thread, µs a step": step_cost(server),
            "Memory, kB a request": (resident_kb(server) - resident) / (n + N_BLOCKERS),
            "Threads": process_status(server.pid, "Threads"),
            "Open files": count_files(server),
        }
    return figures | {"HTTP, µs a request": 1e6 * (http_seconds() - before) / (n + N_BLOCKERS)}


def measure_pause(server: Server, n: int) -> Figures:
    finish(send(server, {}, "/pause"), b"paused")
    waiting = [send(server, generation(8, seed)) for seed in range(n)]
    wait_until(lambda: count_files(server) >= 2 * n)
    figures = {"A paused server, % of a core": idle_load(server)}
    finish(send(server, {}, "/resume"), b"paused")
    for connection in waiting:
        finish(connection)
    return figures


def measure_router(server: Server, router: Server, n: int) -> Figures:
    wait_until(lambda: router.metric("isotile_router_replica_up") > 0)
    resident = process_status(router.pid, "VmRSS")
    with queue(server, router, n):
        return {
            "The router while they wait, % of a core": idle_load(router),
            "Its memory, kB a request": (process_status(router.pid, "VmRSS") - resident) / n,
            "Its open files": count_files(router),
        }


def measure_few_files(isotile: Path, file: Path, n: int) -> Figures:
    with listen("prlimit", "--nofile=1024", isotile, "serve", file, *FLAGS) as server:
        connections = [send(server, generation(8, seed)) for seed in range(n)]
        for connection in connections:
            finish(connection)
    return {"Answered under a hard limit of 1,024 files": len(connections)}


def measure_batch(isotile: Path, file: Path, n: int) -> Figures:
    with tempfile.NamedTemporaryFile("w") as lines:
        lines.writelines(json.dumps(generation(32, seed)) + "\n" for seed in range(n))
        lines.flush()
        command = [
            str(isotile),
            "batch",
            str(file),
            f"--input={lines.name}",
            "--output=-",
            "--threads=1",
        ]
        before = os.times()
        subprocess.run(command, capture_output=True, check=True)
        seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return {"`isotile batch`, µs a line of 32 tokens": 1e6 * seconds / n}


def measure_queue(isotile: Path, file: Path, n: int) -> Figures:
    with serve(isotile, file, *FLAGS, "--max-streams=1") as server:
        figures = measure_server(server, n)
        with route(isotile, [server]) as router:
            figures |= measure_router(server, router, n)
    with serve(isotile, file, *FLAGS, f"--api-key={KEY}") as server:
        figures |= measure_pause(server, n)
    return figures | measure_few_files(isotile, file, n) | measure_batch(isotile, file, n)


def print_table(title: str, sizes: Sequence[int], columns: Sequence[Figures]) -> None:
    print(f"| {title} | {' | '.join(f'{size:,}' for size in sizes)} |")
    print("|---" * (1 + len(sizes)) + "|")
    for name in columns[0]:
        values = [column[name] for column in columns]
        cells = (f"{value:,.0f}" if value >= 10 else f"{value:.2g}" for value in values)
        print(f"| {name} | {' | '.join(cells)} |")
    print(flush=True)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--tokens", type=int, nargs="*", default=[2000, 8000, 32000])
    parser.add_argument("--requests", type=int, nargs="*", default=[100, 300, 1000, 3000])
    args = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    isotile, file = args.build / "isotile", quick_file(args.models, "tiny", SHAPES["tiny"])
    for title, sizes, measure in (
        ("Tokens", args.tokens, measure_context),
        ("Waiting requests", args.requests, measure_queue),
    ):
        if sizes:
            print_table(title, sizes, [measure(isotile, file, size) for size in sizes])


if __name__ == "__main__":
    main()
