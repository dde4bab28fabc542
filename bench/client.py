"""A server on this machine, and a streaming client light enough to share its cores."""

import asyncio
import contextlib
import json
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


@contextlib.contextmanager
def serve(isotile: Path, model: object, *flags: str, n_ranks: int = 1) -> Iterator[Server]:
    """With several ranks, the `pid` is mpirun's."""
    command = [*launcher(n_ranks), str(isotile), "serve", str(model), "--port=0", "--draft=none"]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*command, *flags], stderr=log)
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
