"""What comes from the KV store gives the same bits, and whatever goes wrong there is a miss."""

import functools
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import hashed
from redis_server import PASSWORD, SlowLine, free_port
from serving import TEXT, wait_until

PROMPT = hashed.octets("stored", (330,)).tolist()
REQUEST = {"prompt": PROMPT, "seed": 1, "max_tokens": 8, "logprobs": 2, "ignore_eos": True}
N_BLOCKS = 10


@pytest.fixture(scope="module")
def ask(alone):
    """Checks a server's reply, and returns how many blocks it had."""

    def ask(server, **members):
        reply = server.post(TEXT, REQUEST | members)
        assert reply["choices"] == alone.post(TEXT, REQUEST | members)["choices"]
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"] // 32

    return ask


class FolderStore:
    def __init__(self, path):
        self.url = self.path = path

    def names(self):
        return sorted(self.path.glob("*/*.kv"))

    def change(self, name, change):
        name.write_bytes(change(name.read_bytes()))


class RedisStore:
    def __init__(self, server):
        self.url, self.call = server.url, server.call

    def names(self):
        return sorted(self.call("KEYS", "isotile:*"))

    def change(self, name, change):
        self.call("SET", name, change(self.call("GET", name)))


@pytest.fixture(params=["folder", "redis"])
def store(request, redis, tmp_path):
    return RedisStore(redis()) if request.param == "redis" else FolderStore(tmp_path / "my kv")


@pytest.fixture
def fresh(serve, store):
    return functools.partial(serve, f"--kv-store={store.url}")


def wait_for_blocks(store, n):
    wait_until(lambda: len(store.names()) == n)


def test_another_server_finds_prompts_and_replies(ask, fresh, store):
    first = fresh()
    assert ask(first) == 0
    wait_for_blocks(store, N_BLOCKS)
    second = fresh("--isa=scalar", "--prefill-chunk=50")
    assert ask(second, prompt=PROMPT[:100] + [1] * 50) == 3
    assert ask(second, n=3) == N_BLOCKS
    assert second.metric("external_prefix_cache_hits_total") == 32 * N_BLOCKS
    assert second.metric("external_prefix_cache_queries_total") == 32 * (N_BLOCKS + 1)

    long = REQUEST | {"max_tokens": 70, "return_token_ids": True}
    reply = first.post(TEXT, long)["choices"][0]["token_ids"]
    wait_for_blocks(store, N_BLOCKS + 3)
    assert ask(fresh(), prompt=PROMPT + reply) == N_BLOCKS + 2


def test_tenants_and_other_numerics_share_nothing(ask, fresh, store):
    ask(fresh(), cache_salt="a")
    wait_for_blocks(store, N_BLOCKS)
    server = fresh()
    salts = [None, "", "b", "a"]
    assert [ask(server, cache_salt=salt) for salt in salts] == [0, 0, 0, N_BLOCKS]
    for flag in ["--kv-type=q8", "--weights=bf16"]:
        usage = fresh(flag).post(TEXT, REQUEST | {"cache_salt": "a"})["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] == 0


def test_damage_is_a_miss_and_heals(ask, fresh, store):
    ask(fresh())
    wait_for_blocks(store, N_BLOCKS)
    names, other = store.names(), []
    store.change(names[-1], lambda data: other.append(data) or data)
    changes = [
        lambda data: data[:-1],
        lambda data: data + b"x",
        lambda data: b"",
        lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
        lambda data: data[:8] + b"\2" + data[9:],
        lambda data: data[:16] + b"\xff" * 8 + data[24:],
        lambda data: other[0],
    ]
    for name, change in zip(names, changes, strict=False):
        store.change(name, change)
    server = fresh()
    assert ask(server) <= N_BLOCKS - len(changes)
    assert server.metric("store_corrupt_total") == len(changes)
    wait_for_blocks(store, N_BLOCKS)
    assert ask(fresh()) == N_BLOCKS


def test_a_crowd_with_a_small_cache_keeps_its_bits(ask, fresh, store):
    prompts = [PROMPT[: 40 + 29 * i] + [i] * 40 for i in range(10)] * 2
    for server in [fresh(), fresh("--kv-memory=300K", "--context=512", "--max-streams=4")]:
        with ThreadPoolExecutor(len(prompts)) as pool:
            list(pool.map(lambda p, s=server: ask(s, prompt=p, n=2, max_tokens=40), prompts))
    assert server.metric("external_prefix_cache_hits_total") > 0


# ---- The folder ----


def test_the_quota_forgets_old_chains_from_their_ends(ask, serve, tmp_path):
    store, flags = FolderStore(tmp_path), [f"--kv-store={tmp_path}"]
    ask(serve(*flags))
    wait_for_blocks(store, N_BLOCKS)
    first, size = store.names(), store.names()[0].stat().st_size
    bystanders = [first[0].with_name("notes.txt"), first[0].with_suffix(".kv.0123abcd.tmp")]
    stale = first[1].with_suffix(".kv.0123abcd.tmp")
    for path in [*bystanders, stale]:
        path.write_text("half a block")
    for path in [stale, bystanders[0]]:
        os.utime(path, (time.time() - 3600,) * 2)

    server = serve(*flags, f"--kv-store-size={size * 20}")
    ask(server, prompt=PROMPT[::-1])
    wait_until(lambda: server.metric("store_writes_total") == N_BLOCKS)
    n_kept = sum(path.exists() for path in first)
    assert 6 <= n_kept <= 8 and not stale.exists() and all(path.exists() for path in bystanders)
    assert ask(serve(*flags, f"--kv-store-size={size * 20}")) == n_kept


def test_a_chain_beyond_the_quota_keeps_its_start(ask, isotile, model, serve, tmp_path):
    flags = [f"--kv-store={tmp_path}", "--kv-store-size=50K"]
    isotile("run", model, "--raw", "-n1", hashed.text(900), *flags)
    names = FolderStore(tmp_path).names()
    assert 0 < sum(path.stat().st_size for path in names) <= 50 << 10
    assert ask(serve(*flags), prompt=hashed.text(900)) == len(names)


def test_a_folder_that_refuses_writes_fails_no_request(ask, serve, tmp_path):
    """A limit on the size of files stands for a full disk."""
    server = serve(f"--kv-store={tmp_path}", launcher=["prlimit", "--fsize=4000"])
    assert ask(server) == 0
    wait_until(lambda: server.metric("store_drops_total") == N_BLOCKS)
    assert server.metric("store_up") == 0 and not list(tmp_path.glob("*/*"))
    server.wait_for_log("cannot write")


def test_a_new_folder_is_private_and_may_be_removed(ask, serve, tmp_path):
    store = FolderStore(tmp_path / "a/b")
    server = serve(f"--kv-store={store.url}")
    assert store.path.stat().st_mode & 0o777 == 0o700
    store.path.rmdir()
    ask(server)
    wait_for_blocks(store, N_BLOCKS)


# ---- Redis ----


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_a_lost_server_is_a_miss_until_it_is_back(ask, redis, serve, fate):
    store = redis()
    server = serve(f"--kv-store={store.url}", "--kv-store-timeout=0.5")
    store.process.send_signal(fate)
    assert [ask(server, cache_salt=salt) for salt in "abc"] == [0] * 3
    assert server.metric("store_up") == 0 and server.metric("store_errors_total") >= 1
    server.wait_for_log("the KV store")
    store.kill()
    store.start()
    server.wait_for_log("works again")
    ask(server)
    wait_for_blocks(RedisStore(store), N_BLOCKS)


def test_requests_do_not_queue_for_a_slow_server(ask, redis, serve, stack):
    """Each call is in time, so only the calls before a request's own can make it give up."""
    store = redis()
    line = stack.enter_context(SlowLine(store, 0))
    server = serve(f"--kv-store={line.url}", "--kv-store-timeout=1")
    line.seconds = 0.3
    with ThreadPoolExecutor(48) as pool:
        assert not any(pool.map(lambda i: ask(server, prompt=[i] * 40), range(48)))
    line.seconds = 0
    n_reads = re.search(rb"cmdstat_exists:calls=(\d+)", store.call("INFO", "commandstats"))
    assert not n_reads or int(n_reads[1]) < 30


def test_a_full_server_still_gives_what_it_has(ask, redis, serve):
    store = redis()
    ask(serve(f"--kv-store={store.url}"))
    wait_for_blocks(RedisStore(store), N_BLOCKS)
    assert 0 < store.call("TTL", RedisStore(store).names()[0]) <= 7 * 86400
    store.call("CONFIG", "SET", "maxmemory", 1)
    server = serve(f"--kv-store={store.url}")
    assert ask(server, cache_salt="new") == 0
    server.wait_for_log("OOM")
    assert ask(server) == N_BLOCKS


def test_a_value_of_another_type_is_damage(ask, redis, serve):
    store = redis()
    ask(serve(f"--kv-store={store.url}"))
    wait_for_blocks(RedisStore(store), N_BLOCKS)
    name = RedisStore(store).names()[0]
    store.call("DEL", name)
    store.call("LPUSH", name, "x")
    assert ask(serve(f"--kv-store={store.url}")) < N_BLOCKS
    wait_until(lambda: store.call("TYPE", name) == b"string")


def test_users_databases_and_passwords(isotile, model, redis):
    def run(url, status=0, **env):
        words = ["run", model, "--raw", "-n1", hashed.text(40), f"--kv-store={url}"]
        return isotile(*words, status=status, env=env).stderr

    store = redis("--user", "ann", "on", ">secret", "~*", "+@all")
    place = f"127.0.0.1:{store.port}"
    assert "store" not in run(f"redis://ann:secret@{place}/3")
    assert "store" not in run(f"valkey://{place}/", ISOTILE_KV_STORE_PASSWORD=PASSWORD)
    assert b"db0:keys=1" in store.call("INFO", "keyspace")
    assert b"db3:keys=1" in store.call("INFO", "keyspace")
    for url in [f"redis://:hunter2@{place}", f"redis://{place}"]:
        message = run(url, status=1)
        assert "password" in message and "hunter2" not in message
    assert "DB index" in run(f"{store.url}/99", status=1)
    assert "going on without it" in run(f"redis://:hunter2@127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--kv-store=rediss://:hunter2@127.0.0.1:1"], 1, "TLS"),
        (["--kv-store=redis://:hunter2@127.0.0.1:1/x"], 1, "not of the form"),
        (["--kv-store=redis://:hunter2#@127.0.0.1:1"], 1, "%23"),
        (["--kv-store=redis://127.0.0.1:1", "--kv-store-size=1G"], 1, "maxmemory"),
        (["--kv-store=s3://hunter2"], 1, "a folder or redis://"),
        (["--kv-store=localhost:1"], 1, "a folder or redis://"),
        (["--kv-store="], 1, "a folder or redis://"),
        ([f"--kv-store={__file__}"], 1, "is a file"),
        (["--kv-store=x", "--no-prefix-cache"], 2, "--no-prefix-cache"),
        (["--kv-store-size=1G"], 2, "--kv-store"),
    ],
)
def test_a_wrong_address_is_explained(isotile, model, flags, status, words):
    message = isotile("run", model, "Hello", *flags, status=status).stderr
    assert words in message and "hunter2" not in message
