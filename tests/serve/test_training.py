"""The routes of a trainer. The reference is a fresh server on a folder with the new weights."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from serving import TEXT, Server, read_events, read_reply, request_bytes, wait_until
from tiny_folder import write_folder, write_safetensors
from tiny_models import tiny_model

KEY = {"Authorization": "Bearer secret"}
FLAGS = ["--threads=1", "--served-model-name=tiny", "--max-body=64K"]
ASK = {"prompt": "The harbour lay still. " * 3, "seed": 1, "max_tokens": 8, "logprobs": 0}
ENDLESS = {**ASK, "max_tokens": 1 << 30, "ignore_eos": True}
QUERY = "model.layers.0.self_attn.q_proj"


def call(server, path, body=b"", status=200, method="POST"):
    reply = server.fetch(method, path, body if isinstance(body, bytes) else json.dumps(body), KEY)
    assert reply.status == status, reply.text
    return json.loads(reply.text)


def state(server, **members):
    reply = call(server, TEXT, ASK | members)
    return reply["system_fingerprint"], reply["choices"]


def status_of(server):
    status = call(server, "/isotile/status", method="GET")
    return status["fingerprint"], status["identity"], status["store_namespace"]


@pytest.fixture(scope="module")
def runs(model, tmp_path_factory):
    """The folder that the server may load from."""
    runs = tmp_path_factory.mktemp("training") / "runs"
    shutil.copytree(model, runs / "old")
    new = tiny_model(max_position_embeddings=1 << 18)
    write_folder(replace(new, tensors={k: x * 1.25 for k, x in new.tensors.items()}), runs / "new")
    (runs / "lora").mkdir()
    (runs / "lora/adapter_config.json").write_text('{"peft_type": "LORA", "r": 2}')
    pair = {"A": np.full((2, 64), 0.1, "f"), "B": np.eye(64, 2, dtype="f")}
    tensors = {f"base_model.model.{QUERY}.lora_{side}.weight": x for side, x in pair.items()}
    write_safetensors(tensors, runs / "lora/adapter_model.safetensors")
    return runs


@pytest.fixture(scope="module")
def start(build, runs):
    def start(model, *flags):
        return Server(build, model, *FLAGS, "--api-key=secret", *flags)

    return start


@pytest.fixture(scope="module")
def fresh(start, runs):
    with start(runs / "new", f"--kv-store={runs.parent}/other") as server:
        return state(server), status_of(server)


@pytest.fixture(scope="module")
def shared(start, model, runs):
    with start(model, f"--weights-folder={runs}", f"--kv-store={runs.parent}/store") as server:
        yield server


@pytest.fixture
def trainee(shared):
    yield shared
    call(shared, "/resume")
    call(shared, "/update_weights", {"path": "old"})


def test_a_folder_or_a_body_gives_a_fresh_server(trainee, runs, fresh):
    before = state(trainee), status_of(trainee)
    assert not set(before[1]) & set(fresh[1])
    for body in {"path": str(runs / "new")}, (runs / "new/model.safetensors").read_bytes():
        reply = call(trainee, "/update_weights", body)
        assert (state(trainee), status_of(trainee)) == fresh
        listed = call(trainee, "/v1/models", method="GET")["data"][0]
        assert reply["system_fingerprint"] == listed["system_fingerprint"] == fresh[0][0]
        call(trainee, "/update_weights", {"path": "old"})
        assert (state(trainee), status_of(trainee)) == before


def test_an_adapter_comes_and_goes(trainee, start, model, runs):
    before = state(trainee)
    call(trainee, "/update_weights", {"lora": "lora"})
    with start(model, f"--lora={runs}/lora") as merged:
        assert state(trainee) == state(merged)
    assert state(trainee)[1] != before[1]
    call(trainee, "/update_weights", {"lora": "none"})
    assert state(trainee) == before


def test_refusals_leave_the_old_weights(trainee, runs):
    before, outside = state(trainee), shutil.copytree(runs / "new", runs.parent / "runs-beside")
    (runs / "escape").symlink_to(outside)
    linked = shutil.copytree(runs / "new", runs / "linked")
    (linked / "model.safetensors").unlink()
    (linked / "model.safetensors").symlink_to(outside / "model.safetensors")
    for path in outside, "../runs-beside", "escape", "linked", "owner/name", "new/config.json":
        for member in "path", "lora":
            error = call(trainee, "/update_weights", {member: str(path)}, 403)["error"]
            assert error["code"] == "path_not_allowed"
    write_safetensors({f"{QUERY}.weight": np.zeros((3, 3), "f")}, runs / "small")
    (runs / "empty").mkdir()
    for body, message in [
        ((runs / "small").read_bytes(), "has the shape [3, 3]"),
        ((runs / "new/model.safetensors").read_bytes()[:-9], "cut short"),
        ({"path": "empty"}, "has no weights"),
        ({"folder": "new"}, "no member"),
        ({"path": 3}, "must be a string"),
        (b"", "one source"),
    ]:
        assert message in call(trainee, "/update_weights", body, 400)["error"]["message"]
    assert "`mode`" in call(trainee, "/pause?mode=soon", status=400)["error"]["message"]
    assert state(trainee) == before


def test_the_routes_need_a_key(server, trainee):
    for path in "/pause", "/resume", "/update_weights":
        assert "--api-key" in server.post(path, {}, 403)["error"]["message"]
        trainee.post(path, {}, 401)


def test_a_pause_aborts_replies_and_holds_requests(trainee, fresh):
    old = state(trainee)
    header = "Authorization: Bearer secret"
    with ThreadPoolExecutor() as pool:
        whole = pool.submit(call, trainee, TEXT, ENDLESS | {"prompt": ["a", "b"], "n": 2})
        chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1 << 17}
        with trainee.send(request_bytes(TEXT, ENDLESS | {"stream": True}, header)) as connection:
            events = read_events(read_reply(connection))
            chunks = [next(events)]
            wait_until(lambda: trainee.metric("num_requests_running") == 5)
            assert call(trainee, "/pause")["is_paused"]
            chunks += events
        assert chunks[-1]["choices"][0]["finish_reason"] == "abort"
        assert {chunk["system_fingerprint"] for chunk in chunks} == {old[0]}
        assert [each["finish_reason"] for each in whole.result()["choices"]] == ["abort"] * 4
        held = pool.submit(state, trainee)
        other = pool.submit(call, trainee, "/v1/messages", chat | {"max_tokens": 2})
        call(trainee, "/update_weights", {"path": "new"})
        assert call(trainee, "/is_paused", method="GET")["is_paused"] and not held.done()
        assert not call(trainee, "/resume")["is_paused"]
        assert held.result() == fresh[0]
        assert other.result()["system_fingerprint"] == fresh[0][0]


def test_no_reply_mixes_weights_under_load(trainee, fresh):
    prompts = {"prompt": [ASK["prompt"]] * 70, "max_tokens": 2}  # more than are opened at once
    expected = dict([state(trainee, **prompts)])
    call(trainee, "/update_weights", {"path": "new"})
    expected |= [state(trainee, **prompts)]
    with ThreadPoolExecutor(2) as pool:
        replies = [pool.submit(state, trainee, **prompts) for _ in range(6)]
        while not replies[-1].done():
            call(trainee, "/update_weights", {"path": "old"})
            call(trainee, "/pause", {"mode": "wait"})
            call(trainee, "/update_weights", {"path": "new"})
            call(trainee, "/resume")
    assert all(choices == expected[name] for name, choices in (each.result() for each in replies))


def test_a_router_follows_its_replica(build, trainee, fresh):
    with Server(build, None, f"--replica={trainee.url}", "--replica-key=secret") as router:
        assert state(router) == state(trainee)
        call(trainee, "/update_weights", {"path": "new"})
        assert state(router) == fresh[0]
        call(router, "/pause", status=404)


def members_of(router, key):
    return [each[key] for each in call(router, "/replicas", method="GET")["replicas"]]


def test_a_router_keeps_to_one_version_and_waits_out_a_pause(build, start, model, trainee, runs):
    weights = (runs / "new/model.safetensors").read_bytes()
    with start(model) as other:
        flags = [f"--replica={each.url}" for each in (trainee, other)]
        with Server(
            build, None, *flags, "--replica-key=secret", "--health-interval=0.02"
        ) as router:
            wait_until(lambda: members_of(router, "state") == ["up", "up"])
            old = state(router)
            new = call(trainee, "/update_weights", weights)["system_fingerprint"]
            wait_until(lambda: members_of(router, "state") == ["refused", "up"])
            assert [state(router), state(router)] == [old, old]
            call(other, "/pause")
            n_sent = members_of(router, "requests")[1]
            with ThreadPoolExecutor() as pool:
                held = pool.submit(router.stream, TEXT, ASK)
                wait_until(lambda: members_of(router, "requests")[1] > n_sent)
                call(other, "/update_weights", weights)
                call(other, "/resume")
            assert {chunk["system_fingerprint"] for chunk in held.result()} == {new}
            wait_until(lambda: members_of(router, "state") == ["up", "up"])


def test_only_new_weights_load_a_model_and_it_is_then_not_unloaded(build, runs):
    flags = "--threads=1", "--api-key=secret", "--max-models=1", f"--weights-folder={runs}"
    with Server(build, f"a={runs}/old", f"b={runs}/old", *flags) as server:
        idle = {"is_paused": False, "weights_version": 0, "system_fingerprint": None}
        assert call(server, "/is_paused?model=a", method="GET") == idle
        assert call(server, "/resume", {"model": "b"}) == {"status": "resumed", **idle}
        call(server, "/is_paused?model=c", status=404, method="GET")
        listed = call(server, "/v1/models", method="GET")["data"]
        assert [each["status"] for each in listed] == ["unloaded"] * 2

        reply = call(server, "/update_weights", {"model": "a", "path": "new"})
        assert call(server, "/is_paused?model=a", method="GET")["weights_version"] == 1
        server.fetch("POST", TEXT, json.dumps(ASK | {"model": "b"}), KEY)
        assert state(server, model="a")[0] == reply["system_fingerprint"]


def test_scoring_gives_the_logprobs_of_sampling(server):
    sampled = server.post(TEXT, ASK | {"n": 3, "max_tokens": 40, "return_token_ids": True})[
        "choices"
    ]
    prompt = sampled[0]["prompt_token_ids"]
    ask = {"prompt": [prompt + each["token_ids"] for each in sampled], "max_tokens": 0}
    echoed = server.post(TEXT, ask | {"echo": True, "logprobs": 0})["choices"]
    scored = server.post(TEXT, ask | {"prompt_logprobs": 2})["choices"]
    for own, echo, score in zip(sampled, echoed, scored, strict=True):
        expected = own["logprobs"]["token_logprobs"]
        assert echo["logprobs"]["token_logprobs"][len(prompt) :] == expected
        entries = score["prompt_logprobs"][len(prompt) :]
        assert [
            e[str(t)]["logprob"] for t, e in zip(own["token_ids"], entries, strict=True)
        ] == expected
        assert score["prompt_logprobs"][0] is None and score["text"] == ""
        assert all({1, 2} <= {each["rank"] for each in entry.values()} for entry in entries)
