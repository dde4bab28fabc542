"""Times a long prompt's first token on a cold server, and on a restarted one with a KV store."""

import argparse
import asyncio
import contextlib
import os
import random
import socket
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from client import serve, token_times
from programs import make_parser
from shapes import SHAPES, model_file


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["135M", "0.6B"])
    parser.add_argument("--tokens", type=int, default=2000)
    parser.add_argument("--turns", type=int, default=3)
    return parser.parse_args()


@contextlib.contextmanager
def redis() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            next(line for line in process.stdout or [] if b"Ready to accept" in line)
            yield f"redis://127.0.0.1:{port}"
        finally:
            process.terminate()


def leave_page_cache(folder: str) -> None:
    os.sync()
    for path in Path(folder).glob("*/*"):
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    args = parse_arguments()

    def first_token(model: Path, prompt: list[int], *flags: str) -> float:
        """In a new process."""
        with serve(args.build / "isotile", model, "--weights=q8_0", *flags) as server:
            return asyncio.run(token_times(server, prompt))[0]

    print("| Shape | Store | Cold, s | Cold and storing | Restarted | Times sooner |")
    print("|---|---|---:|---:|---:|---:|")
    for shape in args.shapes:
        model = model_file(args.models, shape, "BF16")
        for kind in ["folder", "folder, from disk", "Redis"]:
            turns = []
            for turn in range(args.turns):
                prompt = random.Random(turn).choices(range(1, 500), k=args.tokens)
                with redis() if kind == "Redis" else tempfile.TemporaryDirectory() as store:
                    cold = first_token(model, prompt)
                    storing = first_token(model, prompt, f"--kv-store={store}")
                    if kind == "folder, from disk":
                        leave_page_cache(store)
                    turns.append([cold, storing, first_token(model, prompt, f"--kv-store={store}")])
            times = [statistics.median(column) for column in zip(*turns, strict=True)]
            cells = [shape, kind, *(f"{x:.3f}" for x in times), f"{times[0] / times[2]:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
