"""What the benchmarks share: where things are, and running a program that prints JSON."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "isotile/bench"


def make_plain_parser(description: str | None) -> argparse.ArgumentParser:
    """With the option that `make bench` gives every benchmark."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    return parser


def make_parser(description: str | None) -> argparse.ArgumentParser:
    """With the options of every benchmark that runs on the generated models."""
    parser = make_plain_parser(description)
    parser.add_argument("--models", type=Path, default=CACHE, help="where the GGUF files are kept")
    return parser


def launcher(n_ranks: int) -> list[str]:
    """What comes before a command to run it on so many ranks of this machine."""
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    return [*mpirun, "-n", str(n_ranks)] if n_ranks > 1 else []


def process_status(pid: int | str, key: str) -> int:
    """A number of /proc/PID/status, where sizes are in KiB. An ended process has sizes of 0."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(f"{key}:")), 0)


def run_json(*command: object) -> Any:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()}")
    return json.loads(done.stdout)


@contextmanager
def answering(*command: object) -> Iterator[Callable[[], Any]]:
    """Keeps a program running that prints a line of JSON for each line that it is given."""
    parts = [str(part) for part in command]
    with subprocess.Popen(parts, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:

        def ask() -> Any:
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError):
                child.stdin.write(b"\n")
            return json.loads(child.stdout.readline() or sys.exit(f"{command[0]} failed"))

        yield ask


def report_shares(what: str, shares: list[float]) -> None:
    low, median, high = statistics.quantiles(shares)
    print(f"{what}: {median:.1%}, quartiles {low:.1%} and {high:.1%}", flush=True)
