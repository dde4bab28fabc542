"""One server with several models, which come and go."""

import contextlib
import json
import re
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from serving import TEXT, Server, request_bytes, wait_until
from tiny_folder import write_folder
from tiny_models import tiny_model
from tiny_phi3 import tiny_phi3

ASK = {"prompt": "Once", "max_tokens": 8, "seed": 1, "logprobs": 1}
KINDS = {"a": "llama", "org/b": "qwen3", "c": "qwen2"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("several")
    return {
        name: write_folder(tiny_model(kind, max_position_embeddings=1 << 18), root / kind)
        for name, kind in KINDS.items()
    }


@pytest.fixture(scope="module")
def alone(build, folders):
    """Each model's reply on a server of its own."""
    replies = {}
    for name, folder in folders.items():
        with Server(build, f"{name}={folder}", "--threads=1") as server:
            replies[name] = answer(server, name)
    assert len({str(reply) for reply in replies.values()}) == len(KINDS)
    return replies


@pytest.fixture
def several(build, folders):
    with contextlib.ExitStack() as stack:

        def start(*flags, **others):
            operands = [f"{name}={folder}" for name, folder in (folders | others).items()]
            return stack.enter_context(Server(build, *operands, "--threads=1", *flags))

        yield start


def answer(server, name, path=TEXT):
    reply = server.post(path, {**ASK, "model": name})
    return reply["model"], reply["system_fingerprint"], reply["choices"]


def listing(server):
    return {each["id"]: each for each in json.loads(server.fetch("GET", "/v1/models").text)["data"]}


def loaded(server):
    return {name for name, each in listing(server).items() if each["status"] == "loaded"}


def series(server, name, model):
    pattern = rf'^{name}{{model_name="{model}"}} (\S+)$'
    found = re.search(pattern, server.fetch("GET", "/metrics").text, re.MULTILINE)
    return found and float(found[1])


def keep_busy(server, occupy, name):
    connection = occupy(server, model=name)
    wait_until(lambda: series(server, "vllm:num_requests_running", name) == 1)
    return connection


def test_models_are_loaded_on_first_use(several, alone):
    server = several()
    assert list(listing(server)) == list(KINDS) and loaded(server) == set()
    assert server.fetch("GET", "/health").status == 200
    assert answer(server, "org/b") == alone["org/b"] and loaded(server) == {"org/b"}
    assert listing(server)["org/b"]["system_fingerprint"] == alone["org/b"][1]
    assert answer(server, "a") == alone["a"]

    page = server.fetch("GET", "/metrics").text
    families = re.findall(r"^# TYPE (\S+)", page, re.MULTILINE)
    assert len(families) == len(set(families))
    for family in page.split("# HELP ")[1:]:
        assert all(line.startswith(family.split()[0]) for line in family.splitlines()[2:])
    assert [series(server, "isotile_model_loaded", name) for name in KINDS] == [1, 1, 0]
    assert [series(server, "vllm:generation_tokens_total", name) for name in KINDS] == [8, 8, None]
    assert 'isotile_http_requests_total{model_name="org/b",status="200"} 1\n' in page


def test_a_request_can_name_only_what_the_operator_has(several, folders, alone):
    server = several()
    for name in [str(folders["a"]), "A", "a ", "org", f"d={folders['a']}"]:
        error = server.post(TEXT, {**ASK, "model": name}, 404)["error"]
        assert error["code"] == "model_not_found" and '"a", "org/b" or "c"' in error["message"]
    assert server.post(TEXT, ASK, 400)["error"]["param"] == "model"
    assert server.post(f"/models/{folders['a']}{TEXT}", ASK, 404)
    assert server.fetch("GET", "/tokenizer_info").status == 400
    assert loaded(server) == set()

    assert answer(server, "anything", f"/models/org/b{TEXT}") == alone["org/b"]
    assert answer(server, None, f"{TEXT}?model=c") == alone["c"]
    listed = json.loads(server.fetch("GET", "/models/c/v1/models").text)["data"]
    assert [each["id"] for each in listed] == ["c"]


def test_the_least_recently_used_idle_model_makes_room(several, occupy, alone):
    server = several("--max-models=2")
    for name in ["a", "org/b", "a", "c"]:
        assert answer(server, name) == alone[name]
    assert loaded(server) == {"a", "c"}
    keep_busy(server, occupy, "a")
    answer(server, "c")
    assert answer(server, "org/b") == alone["org/b"] and loaded(server) == {"a", "org/b"}


def test_a_busy_model_finishes_first_and_then_takes_its_turn(several, occupy, alone):
    server = several("--max-models=1")
    running = keep_busy(server, occupy, "a")

    def waits(name, n):
        wait_until(lambda: series(server, "isotile_model_requests_waiting", name) == n)

    with server.send(request_bytes(TEXT, {**ASK, "model": "org/b"})):
        waits("org/b", 1)
    waits("org/b", 0)
    assert answer(server, "a") == alone["a"]  # the client has left, so nothing has to go

    with ThreadPoolExecutor() as pool:
        other = pool.submit(answer, server, "c")
        waits("c", 1)
        assert loaded(server) == {"a"} and series(server, "vllm:num_requests_running", "a") == 1
        running.close()
        assert other.result() == alone["c"]
        names = list(KINDS) * 6
        assert list(pool.map(answer, [server] * len(names), names)) == [alone[n] for n in names]
    assert len(loaded(server)) == 1


def test_the_charges_stay_within_the_memory(several, folders, isotile, alone):
    facts = json.loads(isotile("info", folders["a"], "--json", "--threads=1").stdout)
    memory = int(2.9 * (facts["weight_bytes"] + facts["working_bytes"]))
    server = several(f"--model-memory={memory}", "--max-streams=64")
    contexts = []
    for name in ["a", "org/b", "c", "a"]:
        assert answer(server, name) == alone[name]
        contexts.append(listing(server)[name]["max_model_len"])
    assert loaded(server) == {"c", "a"} and contexts[0] == contexts[3]
    assert 512 < contexts[0] * facts["kv_bytes_per_token"] <= memory / 6
    assert "unloaded a to make room" in server.log()


def test_a_small_share_of_memory_does_not_change_long_rope(several, isotile, tmp_path):
    model = tiny_phi3(max_position_embeddings=1 << 18, original_max_position_embeddings=1 << 17)
    folder = write_folder(model, tmp_path / "phi")
    facts = json.loads(isotile("info", folder, "--json", "--threads=1").stdout)
    server = several(f"--model-memory={facts['memory_bytes']}", phi=folder)
    answer(server, "phi")
    assert listing(server)["phi"]["max_model_len"] == facts["short_context"] + 1


def test_an_idle_model_is_unloaded(several, occupy, alone):
    server = several("--unload-after=0.01")
    keep_busy(server, occupy, "a")
    for _ in range(2):
        assert answer(server, "c") == alone["c"]
        wait_until(lambda: loaded(server) == {"a"})
    assert series(server, "isotile_model_loads_total", "c") == 2


def test_an_idle_model_goes_when_the_machine_is_short_of_memory(several, isotile):
    free = json.loads(isotile("info", "--json").stdout)["available_memory_bytes"]
    if free < 2 << 30:
        pytest.skip("a server needs more than a sixty-fourth of this machine's free memory")
    server = several("--unload-after=0")
    answer(server, "a")
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    used = int(re.search(r"VmData:\s*(\d+)", status)[1]) << 10
    before = resource.prlimit(server.process.pid, resource.RLIMIT_DATA)
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + free // 64, before[1]))
    server.wait_for_log("unloaded a as the machine is short of memory")
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, before)


def test_a_model_that_fails_harms_no_other(several, folders, alone, tmp_path):
    broken = shutil.copytree(folders["c"], tmp_path / "broken")
    weights = broken / "model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-100])
    wide = write_folder(tiny_model(intermediate_size=1 << 15, num_hidden_layers=1), tmp_path / "w")
    server = several("--max-models=1", "--model-memory=150M", c=broken, wide=wide)
    assert "requests for c will fail" in server.log()
    answer(server, "a")
    for name, status, words in [("c", 500, "model.safetensors"), ("wide", 503, "--model-memory")]:
        error = server.post(TEXT, {**ASK, "model": name}, status)["error"]
        assert error["code"] == "model_load_failed" and words in error["message"]
        assert listing(server)[name]["status"] == "failed" and loaded(server) == {"a"}
    weights.write_bytes(whole)
    assert answer(server, "c") == alone["c"]


def test_a_stop_ends_the_requests_that_wait(several, occupy):
    server = several("--max-models=1", "--drain-timeout=0")
    keep_busy(server, occupy, "a")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.post, TEXT, {**ASK, "model": "c"}, 503)
        wait_until(lambda: series(server, "isotile_model_requests_waiting", "c") == 1)
        server.process.terminate()
        assert waiting.result()["error"]["code"] == "shutting_down"
    assert server.process.wait(60) == 0


def test_a_router_takes_replicas_with_the_same_models(build, several, folders, alone, tmp_path):
    (tmp_path / "own.jinja").write_text("{{ messages[0].content }}")
    odd = [several(d=folders["a"]), several(f"--template={tmp_path / 'own.jinja'}")]
    replicas = [several(), several(), *odd]
    with Server(build, None, *(f"--replica={each.url}" for each in replicas)) as router:
        for replica in odd:
            router.wait_for_log(f"{replica.url} is refused")
        assert list(listing(router)) == list(KINDS)
        assert [answer(router, name) for name in KINDS] == list(alone.values())
        assert answer(router, None, f"/models/org/b{TEXT}") == alone["org/b"]
        assert router.fetch("GET", "/models/org/b/tokenizer_info").status == 200
        assert router.post(TEXT, {**ASK, "model": "d"}, 404)
        replicas[0].kill()
        assert [answer(router, name) for name in KINDS] == list(alone.values())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x=./one", "x=./two"], 'two models are called "x"'),
        (["=./one"], "NAME=MODEL"),
        (["./one", "./two", "--served-model-name=x"], "NAME=MODEL"),
        (["./one", "./two", "--trace=x"], "--trace is for one model"),
    ],
)
def test_wrong_usage_is_refused(build, words, message):
    done = subprocess.run([build / "isotile", "serve", *words], capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr
