"""Runs `isotile serve` on a free port of this machine."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"


def wait_until(condition, what=lambda: "a condition", seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what()}"
        time.sleep(0.01)
    return result


def read_events(reply):
    """The chunks of a stream, each as it comes."""
    for line in reply:
        assert line == b"\n" or line.startswith((b"data: ", b":")), line
        if line == b"data: [DONE]\n":
            assert reply.read() == b"\n"
            return
        if line.startswith(b"data: "):
            yield json.loads(line[6:].decode())
    raise AssertionError("the stream was cut off")


def join_choices(chunks):
    """What a client makes of a stream: the choices in the shape of a reply that is not streamed."""

    def add(whole, piece):
        for key, value in piece.items():
            key = "message" if key == "delta" else key
            if key == "tool_calls":
                add_calls(whole.setdefault(key, []), value)
            elif whole.get(key) is None or key == "index":
                whole[key] = add({}, value) if isinstance(value, dict) else value
            elif isinstance(value, dict):
                add(whole[key], value)
            elif value is not None:
                whole[key] = whole[key] + value
        return whole

    def add_calls(calls, pieces):
        for piece in map(dict, pieces):
            index = piece.pop("index")
            assert ("id" in piece) == ("type" in piece) == ("name" in piece["function"])
            assert index == len(calls) - ("id" not in piece)
            calls += [{}] * ("id" in piece)
            add(calls[index], piece)

    choices = {}
    for piece in (piece for chunk in chunks for piece in chunk["choices"]):
        choice = choices.setdefault(piece["index"], {})
        assert not choice.get("finish_reason"), "a choice went on after its end"
        add(choice, piece)
    for choice in choices.values():
        message = choice.get("message", {})
        message.setdefault("refusal", None)
        if "tool_calls" in message:
            message["content"] = message["content"] or None
    return [choices[index] for index in sorted(choices)]


def request_bytes(path, body, *headers, method="POST", version="1.1"):
    data = b"" if body is None else json.dumps(body).encode()
    lines = [f"{method} {path} HTTP/{version}", "Host: test", f"Content-Length: {len(data)}"]
    return "\r\n".join([*lines, *headers, "", ""]).encode() + data


def read_reply(connection):
    """The reply that comes next on a socket, with its body unread."""
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply


class Server:
    """A context manager. Leaving it checks that the server stops cleanly."""

    def __init__(self, build, model, *flags, env=None, port=0, waits=True, launcher=()):
        """Without a model, it is `isotile route`."""
        self.folder = tempfile.TemporaryDirectory()
        self.log_path = Path(self.folder.name, "log")
        words = ["serve", model] if model else ["route"]
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, [*launcher, build / "isotile", *words, f"--port={port}", *flags])),
                stderr=log,
                env={**os.environ, "ISOTILE_CACHE": self.folder.name, **(env or {})},
            )
        self.is_killed = False
        self.host, self.port = "127.0.0.1", port
        if waits:
            self.wait_until_ready()

    def wait_until_ready(self):
        found = self.wait_for_log(r"Serving .* at (http://(.*):(\d+)) ")
        self.url, self.host, self.port = found[1], found[2].strip("[]"), int(found[3])

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        self.process.terminate()
        try:
            wait_until(self.thaw_and_poll, lambda: f"the server to stop\n{self.log()[-4000:]}", 60)
        finally:
            self.process.kill()
        status, log = self.process.returncode, self.log()
        self.folder.cleanup()
        assert error or status == 0 or self.is_killed, f"status {status}\n{log[-4000:]}"

    def thaw_and_poll(self):
        """Whether it has ended. Only a frozen process may get SIGCONT: in one that is exiting, that
        signal discards the SIGSTOP for which LeakSanitizer waits, and it then waits for ever."""
        if self.process.poll() is not None:
            return True
        peek = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
        news = os.waitid(os.P_PID, self.process.pid, peek)
        if news and news.si_code == os.CLD_STOPPED:
            self.process.send_signal(signal.SIGCONT)
        return False

    def kill(self):
        assert self.process.poll() is None, self.log()[-4000:]
        self.is_killed = True
        self.process.kill()
        self.process.wait()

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

    def client(self, key="unused"):
        import openai

        direct = openai.DefaultHttpxClient(trust_env=False)  # not through a proxy
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=key, max_retries=0, http_client=direct
        )

    def connect(self):
        return http.client.HTTPConnection(self.host, self.port, timeout=120)

    def send(self, data):
        """A socket on which these bytes have been sent."""
        connection = socket.create_connection((self.host, self.port), timeout=120)
        connection.sendall(data)
        return connection

    def fetch(self, method, path, data=None, headers=None):
        """The reply, with its body as `data` and as `text`."""
        connection = self.connect()
        try:
            connection.request(method, path, data, headers or {})
            reply = connection.getresponse()
            reply.data = reply.read()
            reply.text = (
                reply.data.decode()
                if "octet" not in reply.headers.get("Content-Type", "")
                else None
            )
        finally:
            connection.close()
        return reply

    def post(self, path, body, status=200):
        """The JSON of a reply that is not streamed."""
        reply = self.fetch("POST", path, json.dumps(body))
        assert reply.status == status, reply.text
        return json.loads(reply.text)

    def stream(self, path, body):
        """The chunks of a streamed reply."""
        with self.send(request_bytes(path, {**body, "stream": True})) as connection:
            reply = read_reply(connection)
            assert reply.status == 200, reply.read()
            assert reply.headers["Content-Type"] == "text/event-stream"
            return list(read_events(reply))

    def choices(self, path, body):
        """The choices of a seeded request, which must be the same streamed or not."""
        choices = self.post(path, body)["choices"]
        assert join_choices(self.stream(path, body)) == choices
        return choices

    def metric(self, name):
        """The value of a series that has no label but the model's name, without its prefix."""
        text = self.fetch("GET", "/metrics").text
        return float(re.search(rf"^(?:vllm:|isotile_){name}{{.*}} (\S+)$", text, re.MULTILINE)[1])

    def wait_for_load(self, n_running, n_waiting):
        names = ["num_requests_running", "num_requests_waiting"]
        wait_until(lambda: [self.metric(name) for name in names] == [n_running, n_waiting])
