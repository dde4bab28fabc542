"""A real Redis on this machine, and a client for a few commands."""

import contextlib
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from urllib.parse import quote

import pytest

from serving import wait_until

PASSWORD = "p@ss/w:rd #1"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def read_value(replies):
    line = replies.readline()
    kind, rest = line[:1], line[1:-2]
    if kind == b"*":
        return [read_value(replies) for _ in range(int(rest))]
    if kind == b"$":
        return None if rest == b"-1" else replies.read(int(rest) + 2)[:-2]
    if kind not in [b"+", b":"]:
        raise ConnectionError(line)
    return int(rest) if kind == b":" else rest


class Redis:
    """A context manager. It keeps nothing across a restart."""

    def __init__(self, *settings, host="127.0.0.1", launcher=()):
        self.program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not self.program:
            pytest.skip("redis-server is not installed")
        self.host, self.port = host, free_port()
        self.settings, self.launcher = settings, launcher
        self.url = f"redis://:{quote(PASSWORD, safe='')}@{host}:{self.port}"
        self.start()

    def start(self):
        usual = ["--bind", self.host, "--port", str(self.port), "--requirepass", PASSWORD]
        usual += ["--save", "", "--dir", tempfile.gettempdir(), "--dbfilename", "isotile-none.rdb"]
        command = [*self.launcher, self.program, *usual, *self.settings]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(self.answers)

    def answers(self):
        assert self.process.poll() is None, "Redis has ended"
        try:
            return self.call("PING")
        except ConnectionError:
            return False

    def call(self, *words):
        with socket.create_connection((self.host, self.port), timeout=60) as connection:
            for command in [("AUTH", PASSWORD), words]:
                parts = [x if isinstance(x, bytes) else str(x).encode() for x in command]
                data = b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
                connection.sendall(b"*%d\r\n%s" % (len(parts), data))
            with connection.makefile("rb") as replies:
                read_value(replies)
                return read_value(replies)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class SlowLine(socketserver.ThreadingTCPServer):
    """A context manager. It holds up all that is sent to a Redis for so long."""

    daemon_threads = True

    def __init__(self, redis, seconds):
        super().__init__(("127.0.0.1", 0), SlowHandler)
        self.redis, self.seconds = redis, seconds
        self.url = f"{redis.url.rsplit(':', 1)[0]}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class SlowHandler(socketserver.BaseRequestHandler):
    def handle(self):
        def carry(source, target, pause):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 20):
                    time.sleep(pause())
                    target.sendall(data)

        with socket.create_connection((self.server.redis.host, self.server.redis.port)) as redis:
            threading.Thread(target=carry, args=[redis, self.request, int], daemon=True).start()
            carry(self.request, redis, lambda: self.server.seconds)
