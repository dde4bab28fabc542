#!/usr/bin/env python3
"""Starts a KV store, a prefiller, two decoders and a router on this machine, until Ctrl-C.

Each decoder's process id is shown: kill one while it streams, and see that the reply goes on.
"""

import argparse
import contextlib
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

BUILT = Path(__file__).resolve().parent.parent / "build/isotile"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--port", type=int, default=8000, help="the router's")
    parser.add_argument("--redis", action="store_true", help="in place of a temporary folder")
    parser.add_argument("--isotile", default=BUILT if BUILT.exists() else shutil.which("isotile"))
    return parser.parse_args()


def start(stack: contextlib.ExitStack, name: str, command: list[object], ready: str) -> str:
    """Runs a program until the stack ends. Returns what `ready` first finds in its output."""
    process = stack.enter_context(
        subprocess.Popen(
            [str(word) for word in command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,  # so that Ctrl-C reaches only us, and they end in order
        )
    )
    found: list[str] = []
    has_news = threading.Event()

    def show() -> None:
        for line in process.stdout or []:
            sys.stderr.write(f"{name} [{process.pid}]: {line}")
            if match := re.search(ready, line):
                found.append(match[0])
                has_news.set()
        has_news.set()

    reader = threading.Thread(target=show)
    reader.start()
    stack.callback(reader.join)
    stack.callback(process.terminate)
    has_news.wait()
    return found[0] if found else sys.exit(f"The {name} did not start.")


def start_redis(stack: contextlib.ExitStack, folder: str) -> str:
    program = shutil.which("valkey-server") or shutil.which("redis-server")
    if not program:
        sys.exit("--redis needs redis-server or valkey-server; install one, or leave it out.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    password = os.environ["ISOTILE_KV_STORE_PASSWORD"] = secrets.token_hex()
    settings = Path(folder, "redis.conf")
    settings.write_text(
        f'bind 127.0.0.1\nport {port}\nrequirepass {password}\ndir "{folder}"\nsave ""\n'
        "maxmemory 2gb\nmaxmemory-policy allkeys-lru\n"
    )
    start(stack, "store", [program, settings], "Ready to accept")
    return f"redis://127.0.0.1:{port}"


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def main() -> None:
    args = parse_arguments()
    if not args.isotile:
        sys.exit("isotile was not found; run `make` first, or give --isotile.")
    for number in [signal.SIGTERM, signal.SIGHUP]:
        signal.signal(number, signal.default_int_handler)
    url = r"(?<= at )http://\S+"
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="isotile-"))
        store = start_redis(stack, folder) if args.redis else folder
        n_threads = max(1, count_cores() // 3)
        serve = [args.isotile, "serve", args.model, "--port=0", f"--kv-store={store}"]
        route = [args.isotile, "route", f"--port={args.port}"]
        for name, flag in [("prefiller", "--prefill"), *[("decoder", "--replica")] * 2]:
            route += [flag, start(stack, name, [*serve, f"--threads={n_threads}"], url)]
        print(f"The cluster is at {start(stack, 'router', route, url)}", file=sys.stderr)
        signal.pause()


if __name__ == "__main__":
    main()
