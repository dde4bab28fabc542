"""Clients that wait, stall or leave, and what others see of them."""

import json
import socket
import time

import pytest

from serving import TEXT, join_choices, read_events, read_reply, request_bytes, wait_until

BODY = {"prompt": "Hi", "seed": 1, "max_tokens": 30, "ignore_eos": True, "logprobs": 1}

# Its stream is more than a socket's buffers hold.
BULKY = {**BODY, "n": 32, "max_tokens": 300, "logprobs": 20, "stream": True}

PAST_IDLE_SECONDS = 1.5  # for --idle-timeout=1


def choices_from(connection):
    with connection:
        reply = read_reply(connection)
        assert reply.status == 200
        if reply.headers["Content-Type"] == "text/event-stream":
            return join_choices(read_events(reply))
        return json.load(reply)["choices"]


def send_both_ways(server, body):
    return [server.send(request_bytes(TEXT, {**body, "stream": way})) for way in [False, True]]


def send_without_reading(server, body):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.settimeout(120)
    connection.connect((server.host, server.port))
    connection.sendall(request_bytes(TEXT, body))
    return connection


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("stage", ["queued", "prefill", "decode"])
def test_a_hang_up_ends_the_work_and_frees_its_pages(serve, occupy, stage, stream):
    server = serve("--max-streams=2", "--prefill-chunk=32")
    expected = server.post(TEXT, BODY)["choices"]
    if stage == "queued":
        blocker = occupy(server, n=2)
        server.wait_for_load(2, 0)
    leaver = occupy(server, stream=stream, prompt=[7] * (200_000 if stage == "prefill" else 5))
    server.wait_for_load(*((2, 1) if stage == "queued" else (1, 0)))
    if stage == "decode":
        wait_until(lambda: server.metric("generation_tokens_total") > 100)
    assert server.metric("kv_cache_usage_perc") > 0
    others = send_both_ways(server, BODY)
    leaver.close()
    server.wait_for_log(" 499 .* generated=" + ("[1-9]" if stage == "decode" else "0"))
    if stage == "queued":
        server.wait_for_load(2, 2)
        blocker.close()
    assert [choices_from(other) for other in others] == [expected] * 2
    server.wait_for_load(0, 0)
    assert server.metric("kv_cache_usage_perc") == 0


def test_a_hang_up_drops_the_rest_of_a_list(serve, occupy):
    server = serve("--max-streams=2")
    with occupy(server, prompt=["One"] * 100):
        server.wait_for_load(2, 0)
    server.wait_for_load(0, 0)
    assert server.metric("prompt_tokens_total") == 8


def test_a_full_queue_is_a_429_until_a_place_is_free(serve, occupy):
    server = serve("--max-streams=1", "--max-queue=2")
    expected = server.post(TEXT, BODY)["choices"]
    with occupy(server):
        server.wait_for_load(1, 0)
        waiting = send_both_ways(server, BODY)
        server.wait_for_load(1, 2)
        reply = server.fetch("POST", TEXT, json.dumps({**BODY, "stream": True}))
        assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
        assert json.loads(reply.text)["error"]["code"] == "queue_full"
        assert server.post("/tokenize", {"prompt": "Hi"})
    assert [choices_from(each) for each in waiting] == [expected] * 2


def test_a_place_is_free_before_its_reply_is_read(serve):
    server = serve("--max-streams=1", "--max-queue=0")
    for _ in range(50):
        server.post(TEXT, {"n": 0}, 400)
        server.post(TEXT, {**BODY, "max_tokens": 1})
    with send_without_reading(server, {**BULKY, "stream": False}) as connection:
        assert connection.recv(4) == b"HTTP"
        assert server.post(TEXT, BODY)


def test_stalled_clients_hold_up_nobody_and_may_go_on(server):
    expected = server.post(TEXT, BODY)["choices"]
    request = request_bytes(TEXT, BODY)
    cuts = range(0, len(request), 7)
    senders = [server.send(request[:cut]) for cut in cuts]
    n_before = server.metric("generation_tokens_total")
    reader = send_without_reading(server, BULKY)
    wait_until(lambda: server.metric("generation_tokens_total") == n_before + 32 * 300)
    assert server.choices(TEXT, BODY) == expected
    for sender in senders[::2]:
        sender.close()
    for sender, cut in list(zip(senders, cuts, strict=True))[1::2]:
        sender.sendall(request[cut:])
        assert choices_from(sender) == expected
    assert (
        choices_from(reader)[0]["logprobs"]["token_logprobs"][:30]
        == (expected[0]["logprobs"]["token_logprobs"])
    )


def test_idle_clients_are_dropped(serve):
    server = serve("--idle-timeout=1")
    request = request_bytes(TEXT, BODY)
    senders = [server.send(part) for part in [b"", request[:20], request[:-5], request]]
    with send_without_reading(server, BULKY):
        server.wait_for_log(" 499 .* generated=")
    for sender in senders:
        with sender, sender.makefile("rb") as stream:
            assert stream.read().startswith(b"HTTP/1.1 200") == (sender is senders[-1])


def test_a_body_may_not_trickle_for_ever(serve):
    server = serve("--idle-timeout=1")
    request = request_bytes(TEXT, {"prompt": "x" * 1000})
    with server.send(request[:-1000]) as connection, pytest.raises(ConnectionError):
        for byte in request[-1000:]:
            connection.sendall(bytes([byte]))
            time.sleep(0.05)


def test_a_wait_in_the_queue_is_not_idleness(serve, occupy):
    server = serve("--max-streams=1", "--idle-timeout=1")
    expected = server.post(TEXT, BODY)["choices"]
    with occupy(server):
        server.wait_for_load(1, 0)
        waiting = send_both_ways(server, BODY)
        with server.send(request_bytes(TEXT, {**BODY, "stream": True})) as connection:
            reply = read_reply(connection)
            server.wait_for_load(1, 3)
            for _ in range(4):  # two in each idle time
                assert reply.readline() + reply.readline() == b": keep-alive\n\n"
            reply.close()
    assert [choices_from(each) for each in waiting] == [expected] * 2


def test_a_long_prefill_is_not_idleness(serve):
    """The prompt grows until it takes this machine long enough. A scored one wakes the stream
    again and again with nothing to send."""
    server = serve("--idle-timeout=1", "--no-prefix-cache")
    n_tokens, seconds = 1000, 0
    while seconds < PAST_IDLE_SECONDS:
        n_tokens, start = n_tokens * 3 // 2, time.monotonic()
        body = {"prompt": [7] * n_tokens, "max_tokens": 1, "seed": 1, "echo": True, "logprobs": 0}
        whole, streamed = map(choices_from, send_both_ways(server, body))
        seconds = time.monotonic() - start
        assert whole == streamed
