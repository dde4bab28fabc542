"""Starts ranks with mpirun, on this machine or on two that are made of network namespaces.

done = run(build, 3, [build / "isotile", "run", model, "Hello"])

with TwoMachines() as machines, Job(build, (2, 2), command, machines=machines) as job:
    job.wait_for(0, "listening")
    with machines.entered(0):
        ...  # here, 127.0.0.1 is the first machine's
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from serving import wait_until

CLONE_NEWNET = 0x40000000
PATIENCE_SECONDS = 120

# Each rank's output goes to files, so that it is not mixed with others' or lost with a link.
RANK_SCRIPT = """
at=$0/$OMPI_COMM_WORLD_RANK
echo $$ >"$at.new" && mv "$at.new" "$at.pid" && exec "$@" >"$at.out" 2>"$at.err"
"""


def require_mpi(build):
    if not shutil.which("mpirun"):
        pytest.skip("mpirun is not installed")
    if not (build / "libisotile-mpi.so").exists():
        pytest.skip("this build has no MPI module")


def mpirun(build, n_ranks):
    """The start of a command line. Open MPI keeps memory until the exit, so leaks are ignored."""
    require_mpi(build)
    options = "--allow-run-as-root --oversubscribe --bind-to none -x ASAN_OPTIONS=detect_leaks=0"
    # Probing for network cards that no test has would take most of the start's time.
    return ["mpirun", *options.split(), "--mca", "pml", "ob1", "-n", str(n_ranks)]


class TwoMachines:
    """Two new network namespaces with their own host names, joined only to each other."""

    NAMES = "left", "right"
    ADDRESSES = "192.0.2.1", "192.0.2.2"

    def __enter__(self):
        self.ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
        if not (self.ip and shutil.which("unshare") and shutil.which("nsenter")):
            pytest.skip("network namespaces need ip, unshare and nsenter")
        with contextlib.ExitStack() as self.cleanup:
            self.holders = [self._create(name) for name in self.NAMES]
            pair = f"link add wire type veth peer name wire netns {self.holders[1].pid}"
            made = self._ip(0, pair, check=False)
            if made.returncode != 0:
                pytest.skip(f"a veth pair is not allowed here: {made.stderr.strip()}")
            for side, address in enumerate(self.ADDRESSES):
                self._ip(side, f"address add {address}/24 dev wire")
                self._ip(side, "link set lo up")
                self._ip(side, "link set wire up")
            for side in range(2):
                wait_until(lambda s=side: "state UP" in self._ip(s, "link").stdout, lambda: "veth")
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def _create(self, name):
        """A namespace lasts as long as this process, which ends with its input."""
        script = f"hostname {name} && echo made && exec cat"
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        holder = subprocess.Popen(["unshare", "--net", "--uts", "sh", "-c", script], **pipes)
        self.cleanup.enter_context(holder)
        if not holder.stdout.readline():
            pytest.skip(f"namespaces are not allowed here: {holder.stderr.read().decode().strip()}")
        return holder

    def _ip(self, side, words, check=True):
        command = [*self.inside(side), self.ip, *words.split()]
        return subprocess.run(command, capture_output=True, text=True, check=check)

    def inside(self, side):
        """What to put before a command to run it on a machine."""
        return ["nsenter", "--target", str(self.holders[side].pid), "--net", "--uts"]

    @contextlib.contextmanager
    def entered(self, side):
        """Gives this thread, and the threads and processes that it starts, a machine's network."""

        def enter(file):
            if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "setns failed")

        target = f"/proc/{self.holders[side].pid}/ns/net"
        with open("/proc/thread-self/ns/net") as home, open(target) as there:
            enter(there)
            try:
                yield
            finally:
                enter(home)

    def bytes_on_wire(self):
        """In both directions, so far."""
        lines = Path(f"/proc/{self.holders[0].pid}/net/dev").read_text().splitlines()
        [counts] = [line.split(":")[1].split() for line in lines if "wire:" in line]
        return int(counts[0]) + int(counts[8])

    def cut(self):
        self._ip(1, "link set wire down")

    def mend(self):
        self._ip(1, "link set wire up")

    def options(self, counts, folder):
        """For an mpirun on the first machine. It reaches the second by a stand-in for ssh."""
        agent = folder / "agent"
        agent.write_text(f'#!/bin/sh\nshift\nexec {" ".join(self.inside(1))} sh -c "$*"\n')
        agent.chmod(0o755)
        hosts = ",".join(f"{at}:{n}" for at, n in zip(self.ADDRESSES, counts, strict=True))
        # Both daemons would map the topology at one address of one machine.
        settings = {"plm_rsh_agent": agent, "btl": "self,tcp", "rtc": "^hwloc"}
        words = [word for pair in settings.items() for word in ("--mca", *pair)]
        return ["--host", hosts, "--leave-session-attached", *words]


class Job:
    """Running ranks. With `machines`, `n_ranks` is a pair: the number on each.

    mpirun ends all ranks a second after one has died. With `outlive` it leaves them to notice by
    themselves, and its exit status says nothing. Standard input reaches rank 0.
    """

    def __init__(self, build, n_ranks, command, *, machines=None, outlive=False, env=None):
        self.n_ranks = sum(n_ranks) if machines else n_ranks
        line = mpirun(build, self.n_ranks)
        self.folder = Path(tempfile.mkdtemp(prefix="ranks-"))
        if machines:
            line = [*machines.inside(0), *line, *machines.options(n_ranks, self.folder)]
        line += ["--enable-recovery"] if outlive else []
        line += ["sh", "-c", RANK_SCRIPT, self.folder, *command]
        # Shared memory and session files go with the folder, even if mpirun is killed.
        homes = ["OMPI_MCA_orte_tmpdir_base", "OMPI_MCA_btl_vader_backing_directory"]
        env = {**os.environ, **dict.fromkeys(homes, str(self.folder)), **(env or {})}
        with open(self.folder / "mpirun.log", "w") as log:
            self.process = subprocess.Popen(
                list(map(str, line)),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                env={name: str(value) for name, value in env.items()},
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Each rank leads a process group, but all are in the session that mpirun was given."""
        for entry in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(entry)) == self.process.pid:
                    os.kill(int(entry), signal.SIGKILL)
        self.process.stdin.close()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self, name):
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def stdout(self, rank):
        return self._read(f"{rank}.out")

    def stderr(self, rank):
        return self._read(f"{rank}.err")

    def log(self):
        """All that the job has written, for a failed assertion."""
        ranks = [f"rank {r}: {self.stdout(r)}{self.stderr(r)}" for r in range(self.n_ranks)]
        return "\n".join([*ranks, f"mpirun: {self._read('mpirun.log')}"])

    def pid(self, rank):
        return int(wait_until(lambda: self._read(f"{rank}.pid"), self.log))

    def signal(self, rank, number):
        os.kill(self.pid(rank), number)

    def wait_for(self, rank, words):
        """Until a rank has written `words` to either stream. Returns both."""

        def written():
            has_ended = self.process.poll() is not None
            text = self.stdout(rank) + self.stderr(rank)
            assert words in text or not has_ended, f"no {words!r} in\n{self.log()}"
            return words in text and text

        return wait_until(written, lambda: f"{words!r} in\n{self.log()}")

    def wait_for_exit(self, rank):
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(self.pid(rank))) as handle:
            assert select.select([handle], [], [], PATIENCE_SECONDS)[0], self.log()

    def wait(self):
        """Returns mpirun's exit status."""
        try:
            self.process.communicate(timeout=PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            pytest.fail(f"the job hangs:\n{self.log()}")
        return self.process.returncode


def run(build, n_ranks, command, *, status=0, stdin="", **options):
    """Runs a job to its end. The result's `stdout` and `stderr` are lists, by rank.

    `stdin` reaches rank 0 by a pipe of its own, as mpirun can lose input that comes early.
    """
    if stdin:
        feed = '[ "$OMPI_COMM_WORLD_RANK" != 0 ] && exec "$@"; printf %s "$0" | "$@"'
        command = ["sh", "-c", feed, stdin, *command]
    with Job(build, n_ranks, command, **options) as job:
        assert job.wait() == status, job.log()
        streams = [list(map(read, range(job.n_ranks))) for read in (job.stdout, job.stderr)]
        return subprocess.CompletedProcess(command, status, *streams)
