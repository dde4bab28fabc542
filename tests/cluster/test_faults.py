"""Real processes are killed, frozen and cut off at seeded moments, and no client can tell."""

import contextlib
import functools
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import hashed
import mpi_jobs
from extent import extent
from serving import CHAT, TEXT, join_choices, wait_until

N_REQUESTS, N_CLIENTS = extent(250, 500), 8
SEEDS = range(int(os.environ.get("ISOTILE_TEST_ROUNDS", 1)))
SCHEMA = {"type": "array", "items": {"type": "integer"}, "minItems": 20, "maxItems": 40}
TOOLS = [
    {"type": "function", "function": {"name": "add", "parameters": {"properties": {"x": SCHEMA}}}}
]


def make_request(rng):
    text = hashed.text(600)[rng.randrange(8) :][: rng.choice([9, 70, 300, 500])]
    text += "".join(rng.choices("abc", k=rng.choice([3, 150])))
    request = {"seed": rng.getrandbits(64), "max_tokens": rng.randrange(20, 120)}
    request |= {"n": rng.choice([1, 1, 3]), "stream_options": {"include_usage": True}}
    request |= rng.choice([{}, {"frequency_penalty": 0.7, "top_k": 40}, {"cache_salt": "other"}])
    if rng.random() < 0.5:
        request |= {"prompt": text, "logprobs": 2}
        return request | rng.choice([{"ignore_eos": True}, {"stop": ["ab", "!?"]}])
    request |= {"messages": [{"role": "user", "content": text}], "logprobs": True}
    forms = [{"structured_outputs": {"json": SCHEMA}}, {"tools": TOOLS, "tool_choice": "required"}]
    return request | rng.choice([{"ignore_eos": True}, *forms])


def answer(server, request):
    chunks = server.stream(CHAT if "messages" in request else TEXT, request)
    assert "error" not in chunks[-1], chunks[-1]
    assert len({chunk["id"] for chunk in chunks}) == 1
    usage = chunks[-1]["usage"]
    return join_choices(chunks), usage["prompt_tokens"], usage["completion_tokens"]


@functools.cache
def undisturbed(alone, seed):
    rng = random.Random(seed)
    requests = [make_request(rng) for _ in range(N_REQUESTS)]
    return requests, [answer(alone, request) for request in requests]


def withstand(router, requests, expected, faults, seed):
    """Each fault is a context that lasts for a while. They come one at a time, each while its share
    of the requests is under way."""
    rng = random.Random(seed)
    tickets, n_each = threading.Semaphore(0), N_REQUESTS // len(faults)
    n_begun = []

    def ask(request):
        tickets.acquire()
        n_begun.append(1)
        return answer(router, request)

    with ThreadPoolExecutor(N_CLIENTS) as pool:
        replies = pool.map(ask, requests)
        try:
            for i, fault in enumerate(rng.sample(faults, len(faults))):
                tickets.release(n_each)
                start = i * n_each + rng.randrange(N_CLIENTS, n_each // 2)
                wait_until(lambda start=start: len(n_begun) >= start)
                with fault():
                    time.sleep(rng.uniform(0.2, 0.5))
                wait_until(
                    lambda: all(
                        x["state"] == "up" and x["store"] for x in router.members().values()
                    )
                )
        finally:
            tickets.release(N_REQUESTS)
        for request, reply, wanted in zip(requests, replies, expected, strict=True):
            assert reply == wanted, request
    assert router.metric("router_lost_requests_total") == 0
    assert router.metric("router_failovers_total") > 0 < router.metric("router_handoffs_total")


@contextlib.contextmanager
def frozen(process, is_noticed=lambda: None):
    process.send_signal(signal.SIGSTOP)
    try:
        is_noticed()
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("seed", SEEDS)
def test_killing_and_freezing(alone, redis, route, serve, seed):
    store = redis()
    flags = [f"--kv-store={store.url}", "--kv-store-timeout=0.3"]
    servers = [serve(*flags) for _ in range(4)]
    router = route(servers[1:], "--prefill-threshold=100", prefillers=servers[:1])

    @contextlib.contextmanager
    def killed(i):
        servers[i].kill()
        yield
        servers[i] = serve(*flags, port=servers[i].port)

    @contextlib.contextmanager
    def store_killed():
        store.kill()
        yield
        store.start()

    faults = [store_killed, lambda: frozen(store.process)]
    for i in range(len(servers)):
        faults.append(lambda i=i: killed(i))
        faults.append(
            lambda i=i: frozen(
                servers[i].process, lambda: router.wait_for_state(servers[i], "down")
            )
        )
    withstand(router, *undisturbed(alone, seed), faults, seed)


def test_a_partition(alone, redis, route, serve, stack):
    """The far machine has two replicas, the prefiller and the store."""
    requests, expected = undisturbed(alone, 0)
    machines = stack.enter_context(mpi_jobs.TwoMachines())
    stack.enter_context(machines.entered(0))
    far, launcher = machines.ADDRESSES[1], machines.inside(1)
    flags = [f"--kv-store={redis(host=far, launcher=launcher).url}", "--kv-store-timeout=0.3"]
    prefiller, *replicas = (serve(*flags, f"--host={far}", launcher=launcher) for _ in range(3))
    router = route([*replicas, serve(*flags)], "--prefill-threshold=100", prefillers=[prefiller])

    @contextlib.contextmanager
    def partition():
        machines.cut()
        for replica in replicas:
            router.wait_for_state(replica, "down")
        yield
        machines.mend()

    withstand(router, requests, expected, [partition] * 3, 0)
