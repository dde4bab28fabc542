"""Runs `isotile serve` on a free port of this machine."""

import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path


class Server:
    """A context manager. Leaving it checks that the server stops cleanly."""

    def __init__(self, build, model, *flags, env=None):
        self.folder = tempfile.TemporaryDirectory()
        self.log_path = Path(self.folder.name, "log")
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [build / "isotile", "serve", str(model), "--port=0", *map(str, flags)],
                stderr=log,
                env={**os.environ, "ISOTILE_CACHE": self.folder.name, **(env or {})},
            )
        found = self.wait_for_log(r"Serving .* at (http://(.*):(\d+)) ")
        self.url, self.host, self.port = found[1], found[2].strip("[]"), int(found[3])

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        self.process.send_signal(signal.SIGTERM)
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        log = self.log()
        self.folder.cleanup()
        assert error or status == 0, log[-4000:]

    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, pattern):
        deadline = time.monotonic() + 120
        while True:
            has_ended = self.process.poll() is not None
            if found := re.search(pattern, self.log()):
                return found
            if has_ended or time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(f"no {pattern!r} in the log: {self.log()[-4000:]}")
            time.sleep(0.01)

    def connect(self):
        return http.client.HTTPConnection(self.host, self.port, timeout=120)

    def post(self, path, body, status=200):
        """The JSON of a reply that is not streamed."""
        connection = self.connect()
        try:
            connection.request("POST", path, json.dumps(body))
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            connection.close()
        assert reply.status == status, text
        return json.loads(text)
