"""A proxy that serves a server under a path prefix, and lets a test pace or spoil its replies."""

import json
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/some/prefix"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers:
            if name not in ("Connection", "Transfer-Encoding"):
                self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if body:
            self.server.requests.append(json.loads(body))
        if not self.path.startswith(f"{PREFIX}/"):
            self.begin(200, [("Content-Type", "text/html")])
            self.wfile.write(b"<!doctype html><title>Another site</title>")
        elif self.server.refusal and "/v1/" in self.path:
            status, text = self.server.refusal
            self.begin(status, [])
            self.wfile.write(text.encode())
        else:
            with suppress(ConnectionError), closing(self.server.upstream.connect()) as connection:
                path = self.path.removeprefix(PREFIX)
                connection.request(self.command, path, body or None, dict(self.headers))
                self.forward(connection.getresponse())

    do_POST = do_GET

    def forward(self, reply):
        self.begin(reply.status, reply.getheaders())
        if reply.getheader("Content-Type") != "text/event-stream":
            self.wfile.write(reply.read())
            return
        relay = self.server
        for i, event in enumerate(reply.read().split(b"\n\n")[:-1]):
            if i == relay.pause_at:
                relay.resumed.wait()
                if relay.last_words is not None:
                    self.wfile.write(relay.last_words)
                    return
            self.wfile.write(b": a comment\n\n" + event + b"\n\n")


class Relay(ThreadingHTTPServer):
    request_queue_size = 64  # a browser opens more connections at once than the default allows

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream = upstream
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}{PREFIX}/"
        self.requests = []
        self.refusal = None  # a status and a body, in place of the API's
        self.pause_at = self.last_words = None
        self.resumed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def pause(self, n_tokens):
        """Holds streams back after the event with the role and so many more."""
        self.pause_at = 1 + n_tokens

    def resume(self, last_words=None):
        """With last words, those streams get them instead of their rest."""
        self.pause_at, self.last_words = None, last_words
        self.resumed.set()

    def server_close(self):
        self.resumed.set()
        self.shutdown()
        super().server_close()
