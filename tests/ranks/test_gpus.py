"""Experts on the host harness's GPUs, and the collectives over its stand-in for NCCL."""

import re
import signal

import pytest

from cuda_harness import GPU, use_harness
from mpi_jobs import Job, run
from serving import TEXT, Server


@pytest.fixture(autouse=True)
def harness(build, monkeypatch, tmp_path_factory):
    use_harness(build, monkeypatch, "libnccl.so.2")
    monkeypatch.setenv("HARNESS_GPUS", "3")
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("t")))


@pytest.fixture
def command(build):
    return [build / "tests/backends_drive_ranks", "cuda", 2]


def test_parcels_of_all_sizes_arrive(build, command):
    done = run(build, 3, [*command, "mixed=30", "on-device=100", "one-way=100"])
    for rank, text in enumerate(done.stdout):
        assert f"nccl rank {rank} of 3" in text
    assert not any(done.stderr)


def test_killed_rank_is_named(build, command):
    with Job(build, 2, [*command, "small=1", "small=1000000000"], outlive=True) as job:
        job.wait_for(1, "us each")
        job.signal(1, signal.SIGKILL)
        assert re.search("error: .*rank 1(, which| on .* died)", job.wait_for(0, "closed"))


@pytest.mark.parametrize(
    ("model_type", "n_ranks", "flags"),
    [("qwen3_moe", 3, []), ("deepseek_v3", 2, ["--rebalance-steps=4"])],
)
def test_several_gpus_give_the_replies_of_one_cpu(answers, folder, model_type, n_ranks, flags):
    model, flags = folder(model_type), ["--weights=q8_0", *flags]
    assert answers(model, n_ranks, GPU, *flags) == answers(model, 1, *flags)


def test_one_gpu_counts_the_experts_loads_as_the_cpu_does(build, folder):
    def loads(*flags):
        with Server(build, folder("qwen3_moe"), "--weights=q8_0", "--draft=none", *flags) as server:
            server.post(TEXT, {"prompt": "The harbour was", "max_tokens": 1})
            text = server.fetch("GET", "/metrics").text
            return dict(re.findall(r"^isotile_expert_tokens_total(\S+) (\d+)", text, re.MULTILINE))

    expected = loads()
    assert sum(map(int, expected.values())) > 0 and loads(GPU) == expected
