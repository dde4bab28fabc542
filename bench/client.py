"""A server on this machine, and a streaming client light enough to share its cores."""

import asyncio
import contextlib
import http.client
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import launcher


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def metrics(self) -> str:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()

    def metric(self, name: str) -> float:
        """The sum of a series over its labels."""
        return sum(map(float, re.findall(rf"^{name}{{.*}} (\S+)$", self.metrics(), re.MULTILINE)))


def serve(
    isotile: Path, model: object, *flags: str, n_ranks: int = 1
) -> contextlib.AbstractContextManager[Server]:
    """With several ranks, the `pid` is mpirun's."""
    return listen(*launcher(n_ranks), isotile, "serve", model, "--draft=none", *flags)


def route(
    isotile: Path, replicas: list[Server], *flags: str
) -> contextlib.AbstractContextManager[Server]:
    return listen(isotile, "route", *(f"--replica={each.url}" for each in replicas), *flags)


@contextlib.contextmanager
def listen(*command: object) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*map(str, command), "--port=0"], stderr=log)
        try:
            while not (found := re.search(r"127\.0\.0\.1:(\d+) \(", Path(log.name).read_text())):
                if process.poll() is not None:
                    sys.exit(Path(log.name).read_text())
                time.sleep(0.05)
            yield Server(process.pid, int(found[1]))
        finally:
            process.terminate()
            process.wait()


async def events(server: Server, request: dict[str, Any]) -> AsyncGenerator[bytes, None]:
    """The JSON text of each event of a streamed completion. Closing the generator hangs up."""
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port, limit=1 << 20)
    try:
        body = json.dumps({**request, "stream": True}).encode()
        # HTTP/1.0 has no chunked encoding to undo.
        writer.write(b"POST /v1/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body))
        writer.write(body)
        head = await reader.readuntil(b"\r\n\r\n")
        if head.split()[1] != b"200":
            raise ConnectionError((head + await reader.read()).decode())
        while (event := await reader.readuntil(b"\n\n")) != b"data: [DONE]\n\n":
            if event.startswith(b'data: {"error"'):
                raise ConnectionError(event.decode())
            if event.startswith(b"data: "):
                yield event[6:]
    finally:
        writer.close()


async def token_times(server: Server, prompt: object, n_tokens: int = 1) -> list[float]:
    """The seconds from sending a request until each of its tokens."""
    request = {"prompt": prompt, "max_tokens": n_tokens, "ignore_eos": True, "logprobs": 0}
    start = time.perf_counter()
    return [time.perf_counter() - start async for _ in events(server, request)]


async def token_instants(server: Server, n_prompt: int, request: dict[str, Any]) -> list[float]:
    """The clock at each token of a reply to a random prompt."""
    prompt = [random.randrange(1, 1000) for _ in range(n_prompt)]
    request = {"prompt": prompt, "ignore_eos": True, "return_token_ids": True, **request}
    return [time.perf_counter() async for _ in events(server, request)]


def shared_gaps(streams: list[list[float]]) -> list[float]:
    """The gaps between a stream's tokens, from the time in which all streams were decoding."""
    first, last = max(times[0] for times in streams), min(times[-1] for times in streams)
    pairs = (pair for times in streams for pair in itertools.pairwise(times))
    return [b - a for a, b in pairs if first <= a and b <= last]
