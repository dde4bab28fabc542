"""A model hub on loopback that speaks the real one's protocol and breaks on demand."""

import hashlib
import json
import os
import re
import threading
from collections import defaultdict, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

import pytest

Request = namedtuple("Request", "method path file headers is_storage")


def is_large(name):
    return name.endswith((".safetensors", ".gguf", ".bin"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def etag_of(name, data):
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_hash(data)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def reply(self, status, headers=None, body=b"", n_sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:n_sent])

    def do_GET(self):
        hub, path = self.server.hub, urlsplit(self.path).path
        match = re.fullmatch(r"/api/models/([^/]+/[^/]+)/(revision|tree)/([^/]+)", path)
        match = match or re.fullmatch(r"/([^/]+/[^/]+)/(resolve|stored)/([^/]+)/(.+)", path)
        file = unquote(match[4]) if match and match.lastindex == 4 else None
        is_storage = self.server is hub.storage
        hub.requests.append(Request(self.command, path, file, self.headers, is_storage))
        if hub.outage:
            return self.reply(*hub.outage)
        if not match or (not file and not hub.has_api):
            return self.reply(404)
        repo, route, revision = match[1], match[2], unquote(match[3])
        is_signed_in = self.headers["Authorization"] == f"Bearer {hub.token}" or is_storage
        if repo not in hub.refs or (repo in hub.private and not is_signed_in):
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if repo in hub.gated and file and not is_signed_in:
            return self.reply(403, {"X-Error-Code": "GatedRepo"})
        commit = hub.refs[repo].get(revision, revision)
        if commit not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if not file:
            return self.describe(repo, route, commit)
        if file not in hub.commits[commit]:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self.resolve(repo, route, commit, file)

    do_HEAD = do_GET

    def describe(self, repo, route, commit):
        files = self.server.hub.commits[commit]
        if route == "revision":
            body = {"id": repo, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        else:
            body = [
                {"type": "file", "path": name, "size": len(data), "oid": git_hash(data)}
                for name, data in files.items()
            ]
        self.reply(200, body=json.dumps(body).encode())

    def resolve(self, repo, route, commit, file):
        """A large file lies on another server, and a small one behind a relative redirect."""
        hub = self.server.hub
        data = hub.commits[commit][file]
        headers = {"X-Repo-Commit": commit, "ETag": f'"{etag_of(file, data)}"'}
        if route == "resolve" and hub.redirects:
            headers["X-Linked-Etag"] = headers.pop("ETag")
            headers["Location"] = f"/{repo}/stored/{commit}/{quote(file)}"
            if is_large(file):
                headers["Location"] = hub.url_of(hub.storage) + headers["Location"]
                headers["X-Linked-Size"] = len(data)
            return self.reply(302, headers | hub.headers[file], b"Found.")
        headers |= hub.headers[file]
        faults = hub.faults[file] if self.command == "GET" else []
        fault = faults.pop(0) if faults else None
        if isinstance(fault, int):
            return self.reply(fault)
        if fault == "corrupt":
            data = data[:-1] + bytes([data[-1] ^ 1])
        if fault == "longer":
            data += b"more"
        status = 200
        if self.headers["Range"] and fault != "no-range":
            start = int(re.match(r"bytes=(\d+)-", self.headers["Range"])[1])
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            status, data = 206, data[start:]
        if fault == "unannounced-cut":
            headers["Content-Length"] = None
        is_cut = fault in ("cut", "unannounced-cut", "stall")
        self.reply(status, headers, data, len(data) // 2 if is_cut else None)
        if fault == "stall":
            hub.stalled.set()
            hub.released.wait()
        self.close_connection = is_cut or headers.get("Content-Length", 0) is None


class Server(ThreadingHTTPServer):
    def handle_error(self, request, address):
        pass  # A client that gives up closes its connection in mid-reply.


class Hub:
    token = "hf_right"

    def __init__(self):
        self.refs, self.commits = defaultdict(dict), {}
        self.gated, self.private = set(), set()
        self.has_api = self.redirects = True
        self.outage = None  # the status, headers and body of every reply
        self.faults = defaultdict(list)  # for each file, what goes wrong in its next downloads
        self.headers = defaultdict(dict)  # for each file, headers to replace or, as None, omit
        self.requests = []
        self.stalled, self.released = threading.Event(), threading.Event()
        self.front, self.storage = self.serve(), self.serve()
        self.url = self.url_of(self.front)

    def serve(self):
        server = Server(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return server

    @staticmethod
    def url_of(server):
        return f"http://127.0.0.1:{server.server_port}"

    def publish(self, repo, files, revision="main"):
        commit = git_hash(b"commit %d" % len(self.commits))
        self.commits[commit] = files
        self.refs[repo][revision] = commit
        return commit

    def downloads(self):
        """The requests that were answered with a file's content."""
        sent = [r for r in self.requests if r.method == "GET" and r.file]
        return [r for r in sent if "/stored/" in r.path or not self.redirects]

    def stop(self):
        self.released.set()
        for server in self.front, self.storage:
            server.shutdown()
            server.server_close()


@pytest.fixture
def hub():
    hub = Hub()
    yield hub
    hub.stop()


@pytest.fixture
def hub_env(hub, tmp_path, monkeypatch):
    """Points this process and its children at the mock and at an empty home, which it returns."""
    for name in list(os.environ):
        if re.match(r"HF_|HUGGING_?FACE_|TRANSFORMERS_|XDG_|\w+_proxy$", name, re.IGNORECASE):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    return tmp_path


@pytest.fixture
def cache(hub_env):
    return hub_env / ".cache/huggingface/hub"
