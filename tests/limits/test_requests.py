"""The limits of a request, at a server, through a router and in a batch file."""

import json

import pytest

from capped import ENVIRONMENT, LAUNCHER, names, run_capped
from serving import CHAT, TEXT, Server, read_reply

EMBED, MESSAGES, RESPONSES = "/v1/embeddings", "/v1/messages", "/v1/responses"
HUGE, LONG = 1 << 62, 100_000
HELLO = [{"role": "user", "content": "Hi"}]
USUAL = {TEXT: {"prompt": "a"}, CHAT: {"messages": HELLO}, EMBED: {"input": "a", "pooling": "last"}}
USUAL |= {MESSAGES: {"messages": HELLO, "max_tokens": 1}, RESPONSES: {"input": "a"}}


class Raw(str):
    """JSON that is too deep or too long for Python to write quickly."""


def member(key, value=lambda n: n, **others):
    return lambda n: {key: value(n), **others}


def repeated(item, n):
    return Raw(f"[{(item + ',') * (n - 1)}{item}]")


def tool_named(n):
    return [{"type": "function", "function": {"name": "f" * n}}]


def echoing(n):
    prompts = [[1] * 1000] * (n // (1000 * 128 * 21) + 1)
    return {"prompt": prompts, "n": 128, "echo": True, "logprobs": 20}


# The route, the limit, a size far past it, and the members that have a size.
LIMITS = {
    "n": (TEXT, 128, HUGE, member("n")),
    "seed": (TEXT, 2**64 - 1, 10**30, member("seed")),
    "temperature": (TEXT, 2, HUGE, member("temperature")),
    "top_p": (TEXT, 1, HUGE, member("top_p")),
    "min_p": (TEXT, 1, HUGE, member("min_p")),
    "presence_penalty": (TEXT, 2, HUGE, member("presence_penalty")),
    "frequency_penalty": (TEXT, 2, HUGE, member("frequency_penalty")),
    "repetition_penalty": (TEXT, 100, HUGE, member("repetition_penalty")),
    "logprobs": (TEXT, 20, HUGE, member("logprobs")),
    "prompt_logprobs": (TEXT, 20, HUGE, member("prompt_logprobs")),
    "top_logprobs": (CHAT, 20, HUGE, member("top_logprobs", logprobs=True)),
    "bias": (TEXT, 100, HUGE, member("logit_bias", lambda n: {"1": n})),
    "biases": (TEXT, 8192, LONG, member("logit_bias", lambda n: dict.fromkeys(range(n), 1))),
    "stops": (TEXT, 64, LONG, member("stop", lambda n: ["a"] * n)),
    "stop_bytes": (TEXT, 1024, LONG, member("stop", lambda n: "a" * n)),
    "stop_tokens": (TEXT, 512, LONG, member("stop_token_ids", lambda n: [1] * n)),
    "stop_sequences": (MESSAGES, 64, LONG, member("stop_sequences", lambda n: ["a"] * n)),
    "prompts": (TEXT, 4096, LONG, member("prompt", lambda n: ["a"] * n)),
    "choices": (TEXT, 4096, LONG, member("prompt", lambda n: ["a"] * (n // 128 + 1), n=128)),
    "echoed": (TEXT, 1 << 22, 1 << 26, echoing),
    "text": (TEXT, 1024, 1 << 20, member("prompt", lambda n: "a" * n)),
    "tokens": (TEXT, 1024, 1 << 20, member("prompt", lambda n: repeated("1", n))),
    "turns": (CHAT, 1024, 10_000, member("messages", lambda n: HELLO * n)),
    "items": (RESPONSES, 1024, 10_000, member("input", lambda n: HELLO * n)),
    "tool_name": (CHAT, 256, 500, member("tools", tool_named)),
    "inputs": (EMBED, 2048, LONG, member("input", lambda n: ["a"] * n)),
    "input": (EMBED, 1024, LONG, member("input", lambda n: "a" * n)),
    "dimensions": (EMBED, 64, HUGE, member("dimensions")),
    "depth": (TEXT, 128, LONG, member("metadata", lambda n: Raw("[" * (n - 1) + "]" * (n - 1)))),
    "objects": (TEXT, 1 << 20, 10**7, member("metadata", lambda n: repeated("{}", n - 2))),
}


def bodies(name):
    path, limit, far, members = LIMITS[name]
    for n in (limit + 1, far):
        pairs = (USUAL[path] | members(n)).items()
        texts = (f'"{k}":{v if isinstance(v, Raw) else json.dumps(v)}' for k, v in pairs)
        yield f"{{{','.join(texts)}}}"


@pytest.fixture(scope="module")
def doors(build, model):
    """A server, and a router before it."""
    caps = {"launcher": LAUNCHER, "env": ENVIRONMENT}
    with (
        Server(build, model, "--threads=1", "--kv-memory=8M", "--api-key=k", **caps) as server,
        Server(build, None, f"--replica={server.url}", "--replica-key=k", **caps) as router,
    ):
        yield server, router


def post(door, path, data, status):
    reply = door.fetch("POST", path, data, {"Authorization": "Bearer k"})
    assert reply.status == status, reply.text
    return json.loads(reply.text)["error"]["message"]


@pytest.mark.parametrize("name", LIMITS)
def test_a_request_past_a_limit_is_refused_with_that_limit(doors, name):
    path, limit, *_ = LIMITS[name]
    for body in bodies(name):
        message = post(doors[0], path, body, 400)
        assert names(message, limit), message
        assert post(doors[1], path, body, 400) == message


@pytest.mark.parametrize("n", [(32 << 20) + 1, 1 << 60])
def test_a_body_past_the_limit_is_refused_before_it_is_sent(doors, n):
    head = f"POST {TEXT} HTTP/1.1\r\nAuthorization: Bearer k\r\nContent-Length: {n}\r\n\r\n"
    for door in doors:
        with door.send(head.encode()) as connection:
            reply = read_reply(connection)
            assert reply.status == 413 and b"33.5 MB" in reply.read()


@pytest.mark.parametrize("n", [(1 << 20) + 1, 1 << 24])
def test_a_trainer_sends_little_json(doors, n):
    assert "1.0 MB" in post(doors[0], "/pause", "{}".ljust(n), 413)


def test_each_line_past_a_limit_gets_a_record_with_that_limit(build, model, tmp_path):
    rows = [(x, body) for x in LIMITS if LIMITS[x][0] != MESSAGES for body in bodies(x)]
    lines = [f'{{"url":"{LIMITS[name][0]}","body":{body}}}\n' for name, body in rows]
    (tmp_path / "in").write_text("".join(lines))
    flags = "-i", "in", "-o", "-", "--threads=1", "--kv-memory=8M"
    env = {"ISOTILE_CACHE": str(tmp_path)}
    done = run_capped(build / "isotile", "batch", model, *flags, env=env, cwd=tmp_path)
    assert "every line failed" in done.stderr
    for (name, _), line in zip(rows, done.stdout.splitlines(), strict=True):
        assert names(json.loads(line)["error"]["message"].partition(": ")[2], LIMITS[name][1]), line
