"""The collectives over MPI, between real processes."""

import ctypes.util
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mpi_jobs import Job, TwoMachines, require_mpi, run

TIMEOUT = 2
FOREVER = "small=1000000000"


@pytest.fixture
def driver(build):
    return build / "tests/backends_drive_ranks"


@pytest.fixture
def start(build, driver):
    """Ranks that have to notice each other's ends by themselves."""

    def start(n_ranks, *steps, **options):
        return Job(build, n_ranks, [driver, "host", TIMEOUT, *steps], outlive=True, **options)

    return start


def error_of(job, rank):
    """Every later call gives the same error, and the rank can still close."""
    text = job.wait_for(rank, "closed")
    errors = re.findall(r"^(?:error|again): (.*)", text, re.MULTILINE)
    assert len(errors) == 2 and errors[0] == errors[1], job.log()
    return errors[0]


def wait_for_all(job, words):
    for rank in range(job.n_ranks):
        job.wait_for(rank, words)


@pytest.mark.parametrize(("n_ranks", "device"), [(1, "host"), (3, "cpu"), (8, "host")])
def test_parcels_of_all_sizes_arrive(build, driver, n_ranks, device):
    done = run(build, n_ranks, [driver, device, 60, "mixed=40"])
    for rank, text in enumerate(done.stdout):
        place = f"{rank} of {n_ranks}"
        assert text == f"placed as {place}\nmpi rank {place}, local {rank}, 1 nodes\nclosed\n"
    assert not any(done.stderr)


def test_parcel_may_exceed_two_gibibytes(build, driver):
    free = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    if int(free[1]) < 6 << 20:
        pytest.skip("this needs 6 GiB of free memory")
    run(build, 2, [driver, "host", 60, f"one-way={2**31 + 12345}"])


def test_transfer_moves_while_no_rank_waits_for_it(build, driver, tmp_path):
    env = {"ARRIVED": tmp_path / "arrived"}
    run(build, 2, [driver, "host", 60, "unattended=30000000", "small=17000"], env=env)


def test_busy_rank_is_waited_for_in_a_transfer_and_at_the_end(build, driver):
    busy = f"busy={TIMEOUT * 1300}"
    run(build, 3, [driver, "host", TIMEOUT, f"{busy}@1", "mixed=1", "small=1", f"{busy}@2"])


def test_job_survives_being_suspended_as_a_whole(start):
    with start(2, "say=1", "busy=500", "small=1", "busy=500", "small=1") as job:
        wait_for_all(job, "reached 1")
        for number, pause in (signal.SIGSTOP, 1.3 * TIMEOUT), (signal.SIGCONT, 0):
            for rank in range(2):
                job.signal(rank, number)
            time.sleep(pause)
        wait_for_all(job, "closed")
        assert "error" not in job.log()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_lost_rank_is_named_whatever_the_others_do(start, number):
    with start(4, "say=1", "check@0", FOREVER) as job:
        wait_for_all(job, "reached 1")
        job.signal(2, number)
        errors = {error_of(job, rank) for rank in (0, 1, 3)}
        if number == signal.SIGSTOP:
            job.signal(2, signal.SIGCONT)
            errors.add(error_of(job, 2))
        [error] = errors
        cause = "died" if number == signal.SIGKILL else f"been silent for {TIMEOUT} s"
        assert re.match(rf"rank 2 on \S+ has {cause}", error)


def test_closing_does_not_wait_for_a_dead_rank(start):
    with start(3, "say=1", "check@1") as job:
        wait_for_all(job, "reached 1")
        job.signal(1, signal.SIGKILL)
        for rank in 0, 2:
            job.wait_for_exit(rank)
            assert "closed" in job.stdout(rank)


@pytest.mark.parametrize(
    ("steps", "pattern"),
    [
        (["abandon=7@1", "check@0", FOREVER], r"rank 1 on \S+ failed: reason 7 \(status 5\)"),
        (["abandon=7"], r"rank \d on \S+ failed: reason 7"),
        (["one-way=9@0", "one-way=8@1", "check"], "rank 0 is out of step.* 8 bytes"),
        (["one-way=8@0", "one-way=9@1", "check"], "rank 0 is out of step.* 9 bytes"),
    ],
    ids=["abandoned", "abandoned by all", "too long", "too short"],
)
def test_reason_reaches_every_rank(start, steps, pattern):
    with start(3, *steps) as job:
        for rank in range(3):
            assert re.search(pattern, error_of(job, rank))


def test_rank_that_leaves_early_is_named(start):
    with start(2, "one-way=5@1") as job:
        assert "rank 0 left the job while rank 1 went on" in error_of(job, 1)
        job.wait_for(0, "closed")


def test_only_the_programs_own_thread_takes_signals(start):
    with start(2, "say=1", "check") as job:
        job.wait_for(0, "reached 1")
        threads = list(Path(f"/proc/{job.pid(0)}/task").iterdir())
        assert len(threads) > 2
        for thread in threads:
            mask = int(re.search(r"SigBlk:\s*(\w+)", (thread / "status").read_text())[1], 16)
            for number in signal.SIGINT, signal.SIGTERM:
                assert (mask >> (number - 1) & 1) == (int(thread.name) != job.pid(0))


@pytest.mark.parametrize(("counts", "n_nodes"), [((2, 2), 2), ((2, 1), 1)])
def test_parcels_cross_between_two_machines(build, driver, counts, n_nodes):
    with TwoMachines() as machines:
        done = run(build, counts, [driver, "cpu", 60, "mixed=20"], machines=machines)
        assert machines.bytes_on_wire() > 8 << 20
    for rank, text in enumerate(done.stdout):
        assert f"local {rank % 2}, {n_nodes} nodes" in text


def test_cut_link_fails_both_machines(start):
    with TwoMachines() as machines, start((2, 2), "say=1", FOREVER, machines=machines) as job:
        wait_for_all(job, "reached 1")
        machines.cut()
        for rank in range(4):
            assert error_of(job, rank).startswith(
                "rank 3 on right" if rank < 2 else "rank 1 on left"
            )


def test_rank_killed_alone_on_its_machine_is_named(start):
    """While idle. Open MPI itself may end a rank that has data queued for the dead one."""
    steps = "small=1", "say=1", "check"
    with TwoMachines() as machines, start((2, 1), *steps, machines=machines) as job:
        wait_for_all(job, "reached 1")
        job.signal(2, signal.SIGKILL)
        for rank in range(2):
            assert error_of(job, rank).startswith("rank 2 on right")


def test_process_joins_only_once(build, driver):
    assert "only once" in run(build, 1, [driver, "host", 60, "join"], status=1).stdout[0]


HOST_PROGRAM = """
import ctypes as c, sys, time
class Module(c.Structure):
    Join = c.CFUNCTYPE(c.c_int, c.c_double, c.c_void_p, c.c_void_p)
    _fields_ = [("build", c.c_char_p), ("join", Join)]
mpi, level, ending = c.CDLL(sys.argv[1], c.RTLD_GLOBAL), int(sys.argv[3]), sys.argv[4]
mpi.MPI_Init_thread(None, None, level, c.byref(c.c_int()))
job, error = c.POINTER(c.POINTER(c.CFUNCTYPE(None, c.c_void_p)))(), c.create_string_buffer(4096)
if Module.in_dll(c.CDLL(sys.argv[2]), "isotile_mpi_module").join(600, c.byref(job), error):
    print(error[4:].rstrip(bytes(1)).decode())
if job and ending == "before":
    job[0][0](job)
assert mpi.MPI_Barrier(c.byref(c.c_char.in_dll(mpi, "ompi_mpi_comm_world"))) == 0
assert mpi.MPI_Finalize() == 0
if ending == "after":
    time.sleep(0.2)
    job[0][0](job)
"""


@pytest.mark.parametrize(("level", "ending"), [(3, "before"), (3, "after"), (0, "before")])
def test_program_that_started_mpi_keeps_it(build, level, ending):
    """As mpi4py does. The job is closed before or after the program ends MPI."""
    require_mpi(build)
    module = build / "libisotile-mpi.so"
    if re.search(rb"__[at]san_init", module.read_bytes()):
        pytest.skip("Python cannot load a sanitized module")
    command = sys.executable, "-c", HOST_PROGRAM, ctypes.util.find_library("mpi"), module
    for text in run(build, 2, [*command, level, ending]).stdout:
        assert text == "" if level == 3 else "MPI_THREAD_MULTIPLE" in text


def alone(program, timeout=1, env=None):
    env = {**os.environ, **(env or {})}
    command = [program, "host", str(timeout)]
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=60)
    assert done.returncode == 1
    return done.stdout


def test_build_without_the_module_says_how_to_get_it(driver, tmp_path):
    text = alone(shutil.copy(driver, tmp_path))
    assert "apt-get install libopenmpi-dev openmpi-bin" in text and "again" in text


def test_damaged_module_and_one_of_another_build_are_refused(build, driver, tmp_path):
    require_mpi(build)
    program, module = shutil.copy(driver, tmp_path), tmp_path / "libisotile-mpi.so"
    original = (build / module.name).read_bytes()
    module.write_bytes(re.sub(rb"(\d\.\d+-)[0-9a-f]{12}\0", rb"\1another-one!\0", original))
    assert re.search("from another build.*another-one!", alone(program))
    module.write_text("not a library")
    assert "cannot be loaded" in alone(program)


def test_installed_command_finds_the_module(build, driver, tmp_path):
    require_mpi(build)
    subprocess.run(["cmake", "--install", build, "--prefix", tmp_path], check=True)
    run(build, 2, [shutil.copy(driver, tmp_path / "bin"), "host", 60, "small=1"])


@pytest.mark.parametrize("timeout", [0, -1, "nan", "inf"])
def test_bad_timeout_is_refused(driver, timeout):
    assert "positive number of seconds" in alone(driver, timeout)


@pytest.mark.parametrize(("rank", "size"), [("", ""), ("2", "2"), ("-1", "2"), ("1", "2x")])
def test_senseless_place_counts_as_none(driver, rank, size):
    env = {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": size}
    assert "placed as 0 of 1" in alone(driver, 0, env)
