"""The router is the API of one server, and chooses among many."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

import hashed
from meddler import Meddler
from redis_server import free_port
from serving import CHAT, TEXT, Server, read_events, read_reply, request_bytes, wait_until
from tiny_folder import write_folder
from tiny_models import tiny_model
from tiny_qwen3_5 import tiny_qwen3_5

HELLO = [{"role": "user", "content": "Hello"}]
ENDLESS = {"prompt": "On", "ignore_eos": True, "max_tokens": 30000, "stream": True}


def prompt(name, n_tokens=200):
    return hashed.octets(name, (n_tokens,)).tolist()


def cached(server, tokens, **members):
    reply = server.post(TEXT, {"prompt": tokens, "max_tokens": 1, **members})
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def requests_of(router):
    return [member["requests"] for member in router.members().values()]


def test_every_route_answers_as_a_server_does(alone, route, serve):
    def answer(server, method, path, body):
        reply = server.fetch(
            method, path, body if isinstance(body, str | None) else json.dumps(body)
        )
        text = json.loads(reply.text) if "json" in reply.headers["Content-Type"] else reply.text
        for each in [text, *text.get("data", [])] if isinstance(text, dict) else []:
            each.pop("created", None)
            each.pop("id", None)
        return reply.status, reply.headers["Isotile-Ignored-Parameters"], text

    router = route([serve()])
    for case in [
        ("POST", CHAT, {"messages": HELLO, "seed": 1, "max_tokens": 9, "colour": "red"}),
        ("POST", TEXT, {"prompt": ["a", "b"], "n": 2, "seed": 2**63, "logprobs": 2, "echo": True}),
        ("POST", TEXT, '\ufeff{"prompt": "é", "seed": 1}\r\n'.encode().decode("latin-1")),
        ("POST", TEXT, {"prompt": "a", "temprature": 1, "stream": True}),
        ("POST", TEXT, {"prompt": "a" * 40000}),
        ("POST", TEXT, {"prompt": "a", "model": "other"}),
        ("POST", CHAT, "{"),
        ("POST", CHAT, None),
        ("POST", "/tokenize", {"messages": HELLO}),
        ("POST", "/detokenize/", {"tokens": [104, 105]}),
        ("GET", "/v1/models", None),
        ("GET", "/v1/models/tiny", None),
        ("GET", "/v1/models/..%2F..%2Fisotile%2Fstatus%3Fa%20b", None),
        ("GET", TEXT, None),
        ("GET", "/health", None),
        ("GET", "/version", None),
        ("GET", "/", None),
    ]:
        assert answer(router, *case) == answer(alone, *case), case
    assert router.fetch("GET", "/isotile/status").status == 404
    assert (
        "choices" in router.fetch("POST", TEXT, '{"prompt": "a"}', {"Isotile-Relay": "plan"}).text
    )
    families = text_string_to_metric_families(router.fetch("GET", "/metrics").text)
    assert "isotile_router_replica_up" in [family.name for family in families]


def test_keys(route, serve):
    replica = serve("--api-key=inner")
    router = route([replica], "--api-key=outer", env={"ISOTILE_REPLICA_KEY": "inner"})
    chunks = router.client("outer").chat.completions.create(
        model="tiny", messages=HELLO, max_tokens=5, stream=True
    )
    assert list(chunks)[-1].choices[0].finish_reason
    with pytest.raises(openai.AuthenticationError):
        router.client("inner").models.list()
    assert router.fetch("GET", "/replicas").status == 401
    assert replica.fetch("GET", "/isotile/status").status == 401
    assert route([replica], "--api-key=inner").members("inner")[replica.url]["state"] == "up"
    assert "--replica-key" in route([replica]).members()[replica.url]["cause"]


def test_no_proxy_of_the_environment_is_used(route, serve):
    nowhere = f"http://127.0.0.1:{free_port()}"
    env = {"http_proxy": nowhere, "ALL_PROXY": nowhere, "no_proxy": "", "NO_PROXY": ""}
    assert route([serve()], env=env).post(TEXT, {"prompt": "a"})["choices"]


def test_a_client_that_leaves_is_cancelled(route, serve):
    replica = serve()
    router = route([replica])
    for stream in [True, False]:
        with router.send(request_bytes(TEXT, ENDLESS | {"stream": stream})):
            replica.wait_for_load(1, 0)
        replica.wait_for_load(0, 0)
        assert replica.metric("generation_tokens_total") < ENDLESS["max_tokens"]
    wait_until(lambda: router.members()[replica.url]["running"] == 0)


def test_a_router_that_stops_ends_its_streams_with_an_error(route, serve):
    router = route([serve()], "--drain-timeout=0")
    with router.send(request_bytes(TEXT, ENDLESS)) as connection:
        events = read_events(read_reply(connection))
        next(events)
        router.process.terminate()
        assert list(events)[-1]["error"]["code"] == "shutting_down"


# ---- Policies ----


def test_a_conversation_stays_and_others_spread(route, serve):
    router = route([serve() for _ in range(3)])
    system = prompt("system", 40)
    for name in "abcdefghijkl":
        cached(router, system + prompt(name))
    assert min(requests_of(router)) > 0
    assert [cached(router, system + prompt(name) + [1] * 9) for name in "lbcaie"] == [224] * 6


def test_a_streamed_reply_counts_as_cached_too(route, serve):
    router = route([serve(), serve()])
    request = {"prompt": [1], "max_tokens": 100, "ignore_eos": True, "return_token_ids": True}
    reply = [t for chunk in router.stream(TEXT, request) for t in chunk["choices"][0]["token_ids"]]
    assert cached(router, [1, *reply]) == 96


def test_tenants_do_not_draw_each_other(route, serve):
    router = route([serve(), serve()])
    assert [cached(router, prompt("a"), cache_salt=salt) for salt in "abab"] == [0, 0, 192, 192]
    assert requests_of(router) == [2, 2]


def test_a_restarted_replica_is_believed_to_be_empty(route, serve):
    replica = serve()
    router = route([replica])
    cached(router, prompt("a"))
    replica.kill()
    router.wait_for_state(replica, "down")
    router.wait_for_state(serve(port=replica.port), "up")
    cached(router, prompt("a"))
    assert router.metric("router_expected_hits_total") == 0


@pytest.mark.parametrize(("policy", "counts"), [("round-robin", [3, 2]), ("least-loaded", [1, 4])])
def test_the_baselines(route, serve, policy, counts):
    replicas = [serve(), serve()]
    router = route(replicas, f"--policy={policy}")
    with router.send(request_bytes(TEXT, ENDLESS)):
        replicas[0].wait_for_load(1, 0)
        for _ in range(4):
            cached(router, prompt("a"))
        assert requests_of(router) == counts


# ---- Members ----


def test_without_a_healthy_replica_it_answers_503(route, serve):
    absent = SimpleNamespace(url=f"http://127.0.0.1:{(port := free_port())}")
    router = route([absent], "--resume-timeout=1000")
    assert router.post(TEXT, ENDLESS, status=503)["error"]["code"] == "no_replica"
    assert router.fetch("GET", "/health").status == 503
    replica = serve(port=port)
    router.wait_for_state(replica, "up")
    assert router.fetch("GET", "/health").status == 200
    replica.process.send_signal(signal.SIGSTOP)
    router.wait_for_state(replica, "down")
    router.post(TEXT, ENDLESS, status=503)
    replica.process.send_signal(signal.SIGCONT)
    router.wait_for_state(replica, "up")


def test_a_replica_that_differs_is_refused_by_name(route, serve, tmp_path):
    other = write_folder(
        tiny_model(max_position_embeddings=1 << 15, rms_norm_eps=0.1), tmp_path / "m"
    )
    odd = {
        "fingerprint": serve(folder=other),
        "--served-model-name": serve("--served-model-name=other"),
        "--context": serve("--context=100"),
        "sampling flags": serve("--temperature=0.5"),
    }
    usual, prefiller = serve("--isa=scalar", "--max-streams=2"), serve()
    router = route([usual, *odd.values()], prefillers=[prefiller])
    for _ in range(5):
        cached(router, [1])
    assert requests_of(router) == [5, 0, 0, 0, 0, 0]
    for words, server in [*odd.items(), ("--kv-store", prefiller)]:
        router.wait_for_log(f"{server.url} is refused: .*{words}")
        assert router.members()[server.url]["state"] == "refused"
    wanted = router.members()[odd["fingerprint"].url]["fingerprint"]
    pinned = route([usual, odd["fingerprint"]], f"--fingerprint={wanted}")
    assert pinned.post(TEXT, {"prompt": "a"})["system_fingerprint"] == wanted


def test_replicas_join_and_drain_by_the_file(route, serve, tmp_path):
    first, second, path = serve(), serve(), tmp_path / "my replicas.txt"
    path.write_text(f"\ufeff# ours\r\n\r\n  Replica\t{first.url}/v1/ # old\r\n")
    router = route([], f"--replicas={path}")
    with router.send(request_bytes(TEXT, ENDLESS)) as connection:
        events = read_events(read_reply(connection))
        next(events)
        path.write_text("replica http://a b\n")
        router.wait_for_log("keeping the replicas as they are: .*line 1")
        path.write_text(second.url.removeprefix("http://"))
        router.wait_for_state(second, "up")
        cached(router, [1])
        assert router.members()[first.url]["state"] == "draining"
        assert requests_of(router) == [1, 1] and "error" not in next(events)
        events.close()
    router.wait_for_state(first, None)
    assert router.metric("router_failovers_total") == 0


def test_a_new_model_takes_over_when_the_old_is_gone(route, serve, tmp_path):
    old, new, path = serve(), serve("--kv-type=q8"), tmp_path / "replicas"
    path.write_text(f"{old.url}\n{new.url}\n")
    router = route([], f"--replicas={path}")
    router.wait_for_state(new, "refused")
    path.write_text(new.url)
    router.wait_for_state(new, "up")
    assert router.post(TEXT, {"prompt": "a"})["choices"]


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([], 2, "--replica URL"),
        (["model", "--replica=127.0.0.1:1"], 2, "only flags"),
        (["--replica=ftp://127.0.0.1:1"], 2, "no address"),
        (["--replica=127.0.0.1:1,127.0.0.1:2"], 2, "no address"),
        (["--replica=http://me:hunter2@127.0.0.1:1"], 2, "--replica-key"),
        (["--replica=127.0.0.1:1", "--prefill=http://127.0.0.1:1/"], 2, "both"),
        (["--replica=127.0.0.1:1", "--replica-key="], 2, "empty"),
        (["--replicas=absent.txt"], 1, "absent.txt"),
    ],
)
def test_a_wrong_configuration_is_explained(isotile, flags, status, words):
    message = isotile("route", "--port=0", *flags, status=status).stderr
    assert words in message and "hunter2" not in message


# ---- Prefillers ----


@pytest.fixture
def split(alone, route, serve, stack, tmp_path):
    store = f"--kv-store={tmp_path / 'kv'}"
    decoder, prefiller = serve(store), serve(store)
    meddler = stack.enter_context(Meddler(prefiller))
    router = route([decoder], "--prefill-threshold=100", prefillers=[meddler])

    def ask(tokens, **members):
        request = {"prompt": tokens, "seed": 1, "logprobs": 1, **members}
        reply = router.post(TEXT, request)
        assert reply["choices"] == alone.post(TEXT, request)["choices"]
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    return SimpleNamespace(ask=ask, router=router, meddler=meddler, prefiller=prefiller)


def test_only_long_uncached_prompts_go_to_a_prefiller(split):
    assert split.ask(prompt("short", 127)) == 0
    assert split.ask(prompt("scored"), echo=True) == 0
    assert split.meddler.n_runs == 0
    assert split.ask(prompt("long", 320), cache_salt="a", n=2) == 288
    assert split.ask(prompt("long", 400), cache_salt="a") == 320
    assert split.ask([prompt("a"), [1], prompt("b")]) == 2 * 192
    assert split.router.metric("router_handoffs_total") == split.meddler.n_runs == 2


def test_a_prefiller_that_fails_costs_only_time(split):
    split.meddler.status = 500
    assert split.ask(prompt("a")) == 0
    split.meddler.status, split.meddler.n_events = None, 0
    split.prefiller.process.send_signal(signal.SIGSTOP)
    assert split.ask(prompt("b")) == 0
    assert split.router.metric("router_handoff_fallbacks_total") == 2
    split.prefiller.process.send_signal(signal.SIGCONT)


def test_a_prefiller_that_is_late_or_has_another_store_is_of_no_use(route, serve, tmp_path):
    prefiller = serve(f"--kv-store={tmp_path / 'a'}", "--max-streams=1")
    decoder = serve(f"--kv-store={tmp_path / 'b'}", "--max-body=1K")
    router = route([decoder], "--prefill-timeout=0.5", prefillers=[prefiller])
    assert cached(router, "a" * 900) == 0
    assert router.stream(TEXT, {"prompt": "b" * 900, "max_tokens": 1})
    with prefiller.send(request_bytes(TEXT, ENDLESS)):
        prefiller.wait_for_load(1, 0)
        assert cached(router, "c" * 900) == 0
    router.wait_for_log(r"(?s)(in vain.*){3}")
    assert router.metric("router_handoff_fallbacks_total") == 3 and "is down" not in router.log()


def test_a_client_that_leaves_cancels_the_prefill(route, serve, tmp_path):
    prefiller = serve(f"--kv-store={tmp_path}", "--isa=scalar")
    router = route([serve(f"--kv-store={tmp_path}")], prefillers=[prefiller])
    with router.send(request_bytes(TEXT, {"prompt": prompt("long", 32000)})):
        prefiller.wait_for_load(1, 0)
    prefiller.wait_for_log("POST /isotile/prefill 499")
    prefiller.wait_for_load(0, 0)


def test_windows_are_handed_over_and_need_one_namespace(route, serve, tmp_path):
    folder = write_folder(tiny_model("gemma3_text", sliding_window=200), tmp_path / "model")
    decoder, prefiller, unwindowed = (
        serve(f"--kv-store={tmp_path / 'kv'}", f"--context={context}", folder=folder)
        for context in [900, 800, 150]
    )
    router = route([decoder], prefillers=[unwindowed, prefiller])
    router.wait_for_log(f"{unwindowed.url} is refused: .*namespace")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda name: cached(router, prompt(name, 640)), "abcd")) == [608] * 4
    assert decoder.metric("replayed_tokens_total") == 0


def test_recurrent_state_is_handed_over(route, serve, tmp_path):
    folder = write_folder(tiny_qwen3_5(), tmp_path / "model")
    decoder, prefiller = (serve(f"--kv-store={tmp_path / 'kv'}", folder=folder) for _ in range(2))
    router = route([decoder], prefillers=[prefiller])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda name: cached(router, prompt(name, 640)), "abcd")) == [608] * 4
    assert decoder.metric("replayed_tokens_total") == 0


@pytest.mark.parametrize("flags", [[], ["--redis"]])
def test_the_example_starts_a_cluster(build, model, pytestconfig, redis, tmp_path, flags):
    redis().kill()  # or skip
    script = pytestconfig.rootpath / "examples/cluster.py"
    command = [sys.executable, script, model, "--isotile", build / "isotile", "--port=0", *flags]
    router = Server.__new__(Server)
    router.log_path = tmp_path / "log"
    with router.log_path.open("w") as log:
        env = {"ISOTILE_CACHE": str(tmp_path), "PATH": "/usr/bin:/usr/local/bin"}
        router.process = subprocess.Popen(command, stderr=log, env=env)
    try:
        router.port = int(router.wait_for_log(r"The cluster is at http://127.0.0.1:(\d+)")[1])
        router.host = "127.0.0.1"
        assert cached(router, prompt("long", 400)) == 384
    finally:
        router.process.terminate()
        assert router.process.wait(60) == 0, router.log()
