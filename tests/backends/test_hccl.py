"""The collectives over HCCL, on emulated NPUs whose checker refuses any race."""

import re
import shutil
import signal

import pytest

from environments import use_emulator
from mpi_jobs import Job, run

TIMEOUT = 2


@pytest.fixture(autouse=True)
def emulator(build, monkeypatch):
    use_emulator(monkeypatch, build, count=3)


@pytest.fixture
def command(build):
    return [build / "tests/backends_drive_ranks", "ascend", TIMEOUT]


def error_of(job, rank):
    return re.search("^error: (.*)", job.wait_for(rank, "closed"), re.MULTILINE)[1]


@pytest.mark.parametrize("n_ranks", [2, 3])
def test_parcels_of_all_sizes_arrive_without_a_finding(build, command, n_ranks):
    done = run(build, n_ranks, [*command, "mixed=30", "on-device=100", "one-way=100"])
    for rank, text in enumerate(done.stdout):
        assert f"hccl rank {rank} of {n_ranks}" in text
    assert not any(done.stderr)


def test_busy_rank_is_waited_for_beyond_hccls_own_limit(build, command):
    steps = f"busy={TIMEOUT * 1300}@1", "small=2"
    run(build, 2, [*command, *steps], env={"ISOTILE_NPU_TIMEOUT": TIMEOUT})


def test_killed_rank_is_named(build, command):
    with Job(build, 3, [*command, "small=1", "small=1000000000"], outlive=True) as job:
        job.wait_for(1, "us each")
        job.signal(1, signal.SIGKILL)
        for rank in 0, 2:
            assert re.search("rank 1(, which| on .* died)", error_of(job, rank))


def test_rank_that_freezes_within_a_transfer_is_named_before_hccl_gives_up(build, command):
    env = {"FREEZE": 1, "ISOTILE_NPU_TIMEOUT": 1000}
    with Job(build, 2, [*command, "on-device=200000000"], outlive=True, env=env) as job:
        assert re.search("ended: rank 1 on .* silent", job.wait_for(0, "ended: "))
        job.signal(1, signal.SIGKILL)
        job.wait_for(0, "closed")


@pytest.mark.parametrize(
    ("steps", "pattern"),
    [
        (["abandon=7@1", "small=1"], r"rank 1 on \S+ failed: reason 7"),
        (["on-device=9@0", "on-device=8@1"], "rank 0 is out of step: it sends 9 bytes where 8"),
    ],
    ids=["abandoned", "out of step"],
)
def test_reason_reaches_every_rank(build, command, steps, pattern):
    with Job(build, 2, [*command, *steps], outlive=True) as job:
        for rank in range(2):
            assert re.search(pattern, error_of(job, rank))


def test_missing_library_is_named(build, command, tmp_path):
    without = shutil.ignore_patterns("libhccl*", "include")
    home = shutil.copytree(build / "emulator", tmp_path / "emulator", ignore=without)
    env = {"ASCEND_TOOLKIT_HOME": home, "LD_LIBRARY_PATH": ""}
    with Job(build, 2, command, outlive=True, env=env) as job:
        for rank in range(2):
            assert re.search("need HCCL.*libhccl.so", error_of(job, rank))
