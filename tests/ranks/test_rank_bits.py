"""The number of ranks, and where the experts lie, change no bit."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import mpi_jobs
from serving import TEXT, Server
from tiny_folder import write_folder, write_safetensors
from tiny_gemma4 import tiny_gemma4
from tiny_models import tiny_model
from tiny_qwen3_5 import SPARSE, tiny_qwen3_5

MOVING = ["--rebalance-steps=3", "--redundant-experts=3"]


def read_metrics(server):
    series = {}
    for family in text_string_to_metric_families(server.fetch("GET", "/metrics").text):
        for sample in family.samples:
            labels = tuple(text for name, text in sample.labels.items() if name != "model_name")
            series.setdefault(sample.name.removeprefix("isotile_"), {})[labels] = sample.value
    return series


@pytest.mark.parametrize(
    ("model_type", "counts", "flags"),
    [
        ("deepseek_v3", [2, 3, 4, 8], []),
        ("qwen3_moe", [5], ["--weights=q4_0", "--draft-tokens=3", "--prefill-chunk=40", *MOVING]),
        ("deepseek_v32", [2], ["--weights=fp8", "--kv-type=q8", "--eplb=global", *MOVING]),
        ("deepseek_v4", [3], MOVING),
        ("gpt_oss", [4], ["--isa=scalar", *MOVING]),
        ("gemma3_text", [2], []),
    ],
)
def test_any_number_of_ranks_gives_the_replies_of_one(answers, folder, model_type, counts, flags):
    expected = answers(folder(model_type), 1, *flags)
    for n_ranks in counts:
        assert answers(folder(model_type), n_ranks, *flags) == expected, n_ranks


def test_experts_may_lie_in_layers_that_only_some_rows_reach(answers, tmp_path):
    folder = write_folder(tiny_gemma4("odd"), tmp_path / "model")
    flags = ["--prefill-chunk=40", "--draft-tokens=3", "-t1", *MOVING]
    assert answers(folder, 2, *flags) == answers(folder, 1, *flags)


def test_each_rank_keeps_its_sequences_recurrent_state(answers, tmp_path):
    folder = write_folder(tiny_qwen3_5(SPARSE), tmp_path / "model")
    flags = ["--draft-tokens=3", "--prefill-chunk=40", f"--kv-store={tmp_path / 'kv'}"]
    assert answers(folder, 2, *flags, *MOVING) == answers(folder, 2, *flags) == answers(folder, 1)


def test_a_hashed_layer_may_name_one_expert_again_and_again(answers, tmp_path):
    """Then one rank gets more rows from a token than it has experts."""
    model = tiny_model("deepseek_v4")
    for name in model.tensors:
        if name.endswith("tid2eid"):
            model.tensors[name][:] = 0
    folder, flags = write_folder(model, tmp_path / "model"), ["--prefill-chunk=8", "-t1"]
    assert answers(folder, 6, *flags) == answers(folder, 1, *flags)


def test_rank_0_alone_reads_and_prints(build, folder, isotile, tmp_path):
    words = ["run", folder("qwen3_moe"), "-n9", "--seed=1", "--logits"]
    alone = isotile(*words, tmp_path / "1.npy", stdin="Hello")
    done = mpi_jobs.run(build, 3, [build / "isotile", *words, tmp_path / "3.npy"], stdin="Hello")
    assert done.stdout == [alone.stdout, "", ""] and done.stderr[1:] == ["", ""]
    assert np.array_equal(np.load(tmp_path / "1.npy"), np.load(tmp_path / "3.npy"))


def test_verify_prints_the_digest_of_one_rank(build, folder, isotile):
    """Its requests want their logits, which then come from every rank."""
    words = ["verify", folder("gpt_oss"), "--json", "-t1", *MOVING]
    alone = json.loads(isotile(*words).stdout)
    spread = json.loads(mpi_jobs.run(build, 2, [build / "isotile", *words]).stdout[0])
    assert spread["same"] and spread["digest"] == alone["digest"]


def test_two_machines_move_experts_while_they_serve(build, connect, folder, requests, serve_on):
    model = folder("deepseek_v3")
    with Server(build, model) as server:
        expected = [server.post(TEXT, request)["choices"] for request in requests]
        alone = read_metrics(server)
    with (
        mpi_jobs.TwoMachines() as machines,
        serve_on((2, 2), model, "--rebalance-steps=10", machines=machines) as job,
        machines.entered(0),
        ThreadPoolExecutor(len(requests)) as pool,
    ):
        server, n_bytes = connect(job), machines.bytes_on_wire()
        for _ in range(2):
            replies = pool.map(lambda request: server.post(TEXT, request), requests)
            assert [reply["choices"] for reply in replies] == expected
        spread = read_metrics(server)
        assert machines.bytes_on_wire() - n_bytes > 1 << 20
    assert spread["rebalances_total"][()] > 0 and spread["moved_experts_total"][()] > 0
    assert spread["expert_bytes"][()] == alone["expert_bytes"][()] / 4
    for metrics, n_ranks in [(alone, 1), (spread, 4)]:
        by_rank, by_expert = metrics["rank_expert_tokens_total"], metrics["expert_tokens_total"]
        assert len(by_rank) * 12 == n_ranks * len(by_expert) > 0
        assert sum(by_rank.values()) == sum(by_expert.values())


def test_a_request_goes_to_the_rank_that_has_its_prefix(connect, folder, requests, serve_on):
    def n_cached(request):
        return server.post(TEXT, request)["usage"]["prompt_tokens_details"]["cached_tokens"]

    with serve_on(3, folder("qwen3_moe")) as job:
        server = connect(job)
        prompts = [{**requests[0], "prompt": letter * 70} for letter in "abc"]
        assert [n_cached(request) for request in prompts + prompts[::-1]] == [0] * 3 + [64] * 3


def test_ranks_merge_an_adapter_and_pause_but_refuse_updates(
    build, connect, requests, serve_on, tmp_path
):
    def call(path, body=b"", status=200):
        reply = server.fetch("POST", path, body, {"Authorization": "Bearer secret"})
        assert reply.status == status, reply.text
        return json.loads(reply.text)

    def states():
        replies = pool.map(lambda request: call(TEXT, json.dumps(request)), requests)
        return [(reply["system_fingerprint"], reply["choices"]) for reply in replies]

    tiny = tiny_model("qwen3_moe")
    model = write_folder(tiny, tmp_path / "model")
    tensors = {}
    for name, values in tiny.tensors.items():
        if name.endswith("_proj.weight"):
            stem = f"base_model.model.{name.removesuffix('.weight')}"
            tensors[f"{stem}.lora_A.weight"] = values[:2].copy()
            tensors[f"{stem}.lora_B.weight"] = values[:, :2].copy()
    write_safetensors(tensors, file := tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text('{"r": 2}')
    flags = ["--api-key=secret", f"--lora={tmp_path}"]
    with ThreadPoolExecutor(len(requests)) as pool:
        with Server(build, model, *flags) as server:
            expected = states()
        with serve_on(2, model, *flags, *MOVING) as job:
            server = connect(job)
            assert states() == expected
            assert call("/pause")["is_paused"]
            assert "several ranks" in str(call("/update_weights", file.read_bytes(), 400))
            assert not call("/resume")["is_paused"]
            assert states() == expected
