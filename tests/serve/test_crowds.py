"""More clients than the server has descriptors for."""

import contextlib

from serving import read_reply, request_bytes

FEW_FILES = ["prlimit", "--nofile=48"]  # which is room for 12 connections


def test_clients_beyond_the_limit_wait_and_are_all_answered(serve):
    """They keep their connections open, so the server has to close those that it has answered."""
    server = serve(launcher=FEW_FILES)
    request = request_bytes("/v1/completions", {"prompt": "Hi", "max_tokens": 2})
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(server.send(request)) for _ in range(100)]
        assert [read_reply(connection).status for connection in connections] == [200] * 100
