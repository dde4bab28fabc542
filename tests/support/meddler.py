"""Stands between a router and a real replica, and spoils what it is told to."""

import contextlib
import http.server
import threading


class Meddler(http.server.ThreadingHTTPServer):
    """A context manager. Health checks and plans always pass.

    Of a stream it passes `n_events` events and half of the next. Then it hangs up, or if it
    `stalls`, falls silent. With a `status`, it answers that in the replica's place.
    """

    def __init__(self, replica):
        super().__init__(("127.0.0.1", 0), Handler)
        self.replica, self.url = replica, f"http://127.0.0.1:{self.server_port}"
        self.n_events, self.stalls, self.status, self.n_runs = None, False, None, 0
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_run = self.command == "POST" and self.headers.get("Isotile-Relay") != "plan"
        self.server.n_runs += is_run
        if is_run and self.server.status:
            return self.send_error(self.server.status)
        with (
            contextlib.closing(self.server.replica.connect()) as connection,
            contextlib.suppress(ConnectionError),
        ):
            connection.request(self.command, self.path, body or None, dict(self.headers))
            reply = connection.getresponse()
            self.send_response(reply.status)
            self.end_headers()
            if is_run and self.server.n_events is not None:
                self.cut(reply)
            else:
                self.wfile.write(reply.read())

    do_POST = do_GET

    def cut(self, reply):
        n_left = self.server.n_events
        for line in reply:
            if n_left == 0 and line.startswith(b"data: "):
                self.wfile.write(line[: len(line) // 2])
                break
            self.wfile.write(line)
            n_left -= line == b"\n"
        if self.server.stalls:
            self.rfile.read(1)
