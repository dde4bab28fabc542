"""The protocol under the API: connections, sizes, keys and origins."""

import contextlib
import json
import socket

import pytest

from serving import CHAT, TEXT, join_choices, read_events, read_reply, request_bytes, wait_until

BODY = {"prompt": "Hi", "seed": 1, "max_tokens": 8}


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def padded(n_bytes):
    return json.dumps(BODY).encode().ljust(n_bytes)


def test_a_connection_outlives_streams_and_errors(server):
    expected = server.post(TEXT, BODY)["choices"]
    with server.send(b"") as connection:
        for path, body, status in [
            (TEXT, {**BODY, "stream": True}, 200),
            (TEXT, {"n": 0}, 400),
            ("/nowhere", {"prompt": "x" * 200_000}, 404),
            (TEXT, BODY, 200),
        ]:
            connection.sendall(request_bytes(path, body))
            reply = read_reply(connection)
            assert reply.status == status and not reply.will_close
            last = reply.read()
    assert json.loads(last)["choices"] == expected


def test_pipelined_requests_are_answered_in_order(server):
    requests = [request_bytes(TEXT, {**BODY, "seed": i, "stream": i == 1}) for i in range(3)]
    requests.append(request_bytes("/health", None, "Connection: close", method="GET"))
    replies = read_to_end(server.send(b"".join(requests))).split(b"HTTP/1.1 200 OK")[1:]
    marks = [b'"seed":0', b'"seed":1', b'"seed":2', b'"status":"ok"']
    assert all(mark in reply for mark, reply in zip(marks, replies, strict=True))


@pytest.mark.parametrize("path", ["/", "/health", "/v1/models", "/v1/models/", "/version"])
def test_head_is_get_without_the_body(server, path):
    got = server.fetch("GET", path + "?query=ignored")
    head = read_to_end(server.send(request_bytes(path, None, "Connection: close", method="HEAD")))
    assert got.status == 200 and head.endswith(b"\r\n\r\n")
    assert b"Content-Length: %d\r\n" % len(got.text.encode()) in head


def test_a_client_may_ask_before_it_sends(server):
    head, body = request_bytes(TEXT, BODY, "Expect: 100-continue").split(b"\r\n\r\n")
    with server.send(head + b"\r\n\r\n") as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert read_reply(connection).status == 200


def test_http_1_0_gets_a_stream_without_chunks(server):
    with server.send(request_bytes(TEXT, {**BODY, "stream": True}, version="1.0")) as connection:
        reply = read_reply(connection)
        assert reply.will_close and not reply.chunked
        assert join_choices(read_events(reply)) == server.post(TEXT, BODY)["choices"]


def test_a_request_may_come_byte_by_byte(server):
    with server.send(b"") as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in request_bytes(TEXT, BODY):
            connection.sendall(bytes([byte]))
        assert read_reply(connection).status == 200


def test_a_wrong_path_method_or_encoding_says_what_is_right(server):
    for path in ["/chat/completions", "/v1/v1/models", "/../index.html", "/%ff%0a", "/healthy"]:
        reply = server.fetch("GET", path)
        assert reply.status == 404 and "/v1" in json.loads(reply.text)["error"]["message"]
    for method, path, allowed in [("GET", CHAT, "POST"), ("DELETE", "/v1/models/tiny", "GET")]:
        reply = server.fetch(method, path)
        assert (reply.status, reply.headers["Allow"]) == (405, allowed)
    assert server.fetch("POST", TEXT, b"\x1f\x8b", {"Content-Encoding": "gzip"}).status == 415


@pytest.mark.parametrize(
    "data",
    [
        b"GET /health HTTP/1.1\r\nHost: test\r\nCookie: " + b"x" * 140_000,
        b"POST /tokenize HTTP/1.1\r\nHost: test\r\nContent-Length: -1\r\n\r\n",
        b"POST /tokenize HTTP/1.1\r\nHost: test\r\nContent-Length: " + b"9" * 30 + b"\r\n\r\n",
        b"POST /tokenize HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"\x16\x03\x01 a client that expects TLS\r\n\r\n",
    ],
    ids=["long header", "negative length", "huge length", "broken chunk", "no HTTP"],
)
def test_broken_http_ends_only_its_connection(server, data):
    with contextlib.suppress(ConnectionError):
        reply = read_to_end(server.send(data))
        assert not reply or reply.startswith(b"HTTP/1.1 4")
    assert server.post(TEXT, BODY)


def test_a_body_has_a_limit(serve):
    server, most = serve("--max-body=2M"), 2 << 20
    for n_bytes, status in [(most, 200), (most + 1, 413), (8 * most, 413)]:
        data = padded(n_bytes)
        pieces = (data[at : at + 50_000] for at in range(0, n_bytes, 50_000))
        # This client sends all of the body before it reads. Pieces go as chunks.
        for reply in [server.fetch("POST", TEXT, data), server.fetch("POST", TEXT, pieces)]:
            assert reply.status == status and ("--max-body" in reply.text) == (status == 413)
    for expect in ["", "Expect: 100-continue\r\n"]:
        head = f"POST {TEXT} HTTP/1.1\r\nHost: test\r\nContent-Length: {1 << 40}\r\n{expect}\r\n"
        assert read_to_end(server.send(head.encode())).startswith(b"HTTP/1.1 413")


def test_unfinished_bodies_share_a_budget_that_spares_small_requests(serve):
    server, most = serve("--max-body=100K"), 100 << 10
    head = f"POST {TEXT} HTTP/1.1\r\nHost: test\r\nContent-Length: {most}\r\n\r\n".encode()
    with contextlib.ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(server.send(head + padded(60_000)))
        wait_until(lambda: server.fetch("POST", TEXT, padded(most)).status == 429)
        assert server.post(TEXT, BODY)
    wait_until(lambda: server.fetch("POST", TEXT, padded(most)).status == 200)


@pytest.mark.parametrize("is_flag", [True, False])
def test_a_key_guards_the_api(serve, is_flag):
    server = serve("--api-key=sesame") if is_flag else serve(env={"ISOTILE_API_KEY": "sesame"})
    calls = [("POST", path, json.dumps(BODY)) for path in [CHAT, TEXT, "/tokenize", "/detokenize"]]
    for call in [*calls, ("GET", "/v1/models", None), ("GET", "/v1/models/tiny", None)]:
        for given in [None, "Bearer", "Bearer sesam", "Bearer sesame2", "sesame", "Basic sesame"]:
            reply = server.fetch(*call, {"Authorization": given} if given else {})
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        for given in ["Bearer sesame", "bearer  sesame"]:
            assert server.fetch(*call, {"Authorization": given}).status in [200, 400]
    assert {server.fetch("GET", path).status for path in ["/", "/health", "/metrics"]} == {200}
    assert "sesam" not in server.log()


def test_an_empty_key_does_not_leave_the_server_open(isotile, model):
    done = isotile("serve", model, "--port=0", env={"ISOTILE_API_KEY": ""}, status=2)
    assert "ISOTILE_API_KEY is empty" in done.stderr


@pytest.mark.parametrize(
    ("origins", "allowed"),
    [
        ([], None),
        (["https://app.example.org"], None),
        (["https://other.example", "https://app.example/"], "https://app.example"),
        (["*"], "*"),
    ],
)
def test_other_origins_may_call_only_if_named(serve, origins, allowed):
    server = serve("--api-key=sesame", *(f"--cors-origin={origin}" for origin in origins))
    page = {"Origin": "https://app.example", "Sec-Fetch-Site": "cross-site"}
    key = {"Authorization": "Bearer sesame"}
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-a"}
    replies = [
        server.fetch("OPTIONS", TEXT, None, page | asks),
        server.fetch("POST", TEXT, json.dumps({**BODY, "stream": True}), page | key),
        server.fetch("POST", TEXT, json.dumps(BODY), page),
    ]
    assert [reply.status for reply in replies] == ([204, 200, 401] if allowed else [405, 403, 403])
    assert {reply.headers["Access-Control-Allow-Origin"] for reply in replies} == {allowed}
    assert replies[0].headers["Access-Control-Allow-Headers"] == (allowed and "x-a")
    own = {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}
    assert server.fetch("POST", TEXT, json.dumps(BODY), own | key).status == 200
