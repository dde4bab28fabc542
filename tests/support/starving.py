"""Fails a program's allocations one after another, through tests/faults/allocator.c.

    def trial(failing):
        with failing:
            reply = subject.ask(...)       # one allocation fails here, or all from one on
        assert ...                         # it is the usual reply, or it blames memory

    sweep(subject, trial)

A sweep also notices crashes, hangs, and memory or files that a trial does not give back. It fails
each allocation if ISOTILE_TEST_FAULTS is "all", and else one for each place in the code.
"""

import contextlib
import ctypes
import http.client
import mmap
import os
import re
import socket
import subprocess
import time

import pytest

from serving import Server

IS_WHOLE = os.environ.get("ISOTILE_TEST_FAULTS") == "all"
HANG_SECONDS = 60
MOST_FINDINGS = 8


class Plan(ctypes.Structure):
    _fields_ = (
        *((x, ctypes.c_int64) for x in ("target", "seeks_place", "goes_on_failing", "n_calls")),
        *((x, ctypes.c_int64) for x in ("first_failed", "n_blocks", "mapped_bytes")),
        ("frames", ctypes.c_uint64 * 64),
        ("has_failed_at", ctypes.c_bool * (1 << 22)),
    )


class Subject:
    """A process of faults/isotile. A subclass can `start` it, and has it as `process`."""

    def __init__(self, build, folder):
        self.program, self.folder = build / "tests/faults/isotile", folder
        if not self.program.exists():
            pytest.skip("tests/faults/isotile is not built, and with a sanitizer cannot be")
        with (folder / "plan").open("w+b") as file:
            file.truncate(ctypes.sizeof(Plan))
            self.plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {
            "FAULT_PLAN": str(folder / "plan"),
            "ISOTILE_CACHE": str(folder / "cache"),
            "ISOTILE_DATE": "2025-03-04",
            # A stack that waits for its next thread would look like a leak.
            "GLIBC_TUNABLES": "glibc.pthread.stack_cache_size=0",
        }
        self.start()

    def close(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def failing(self, target, goes_on, seeks_place=False):
        plan = self.plan
        plan.n_calls, plan.first_failed, plan.goes_on_failing = 0, 0, goes_on
        plan.seeks_place = seeks_place
        plan.target = target
        try:
            yield
        finally:
            plan.target = 0

    def holdings(self):
        n_files = len(os.listdir(f"/proc/{self.process.pid}/fd"))
        return self.plan.n_blocks, self.plan.mapped_bytes, n_files

    def settle(self, most):
        """Its holdings, once other threads have had the time to bring them down to `most`."""
        for pause in (0, 1e-4, 1e-3, 1e-2, 0.1, 0.3):
            time.sleep(pause)
            if not exceeds(now := self.holdings(), most):
                break
        return now

    def failed_call(self):
        frames = [hex(frame - 1) for frame in self.plan.frames if frame]
        done = subprocess.run(["addr2line", "-fe", self.program, *frames], capture_output=True)
        return " < ".join(done.stdout.decode().split("\n")[:-1:2][2:14])


class Driver(Subject):
    """Takes the orders of tests/faults/main.c."""

    def start(self):
        self.socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(HANG_SECONDS)
        paths = self.folder / "out", self.folder / "err"
        with theirs, paths[0].open("wb") as out, paths[1].open("wb") as err:
            self.process = subprocess.Popen(
                [self.program], stdin=theirs, stdout=out, stderr=err, env=os.environ | self.env
            )
        self.streams = [path.open(errors="replace") for path in paths]

    def close(self):
        super().close()
        for each in (self.socket, *self.streams):
            each.close()

    def ask(self, *words, **settings):
        """A status, and a digest or a message."""
        words = [*words, *(f"{key}={value}" for key, value in settings.items())]
        self.socket.send("".join(f"{word}\0" for word in words).encode())
        answer = self.socket.recv(2048).decode()
        assert answer, f"ended with {self.process.wait()}: {self.streams[1].read()[-3000:]}"
        status, _, text = answer.partition(" ")
        return int(status), text

    def run(self, *words):
        """The exit status, standard output and standard error of a command."""
        return self.ask("isotile", *words)[0], *(stream.read() for stream in self.streams)


class Served(Subject):
    """`isotile serve`, and a connection to it that is kept for as long as the server keeps it."""

    def __init__(self, build, folder, *operands):
        self.operands = operands
        super().__init__(build, folder)

    def start(self):
        self.server = Server(self.program.parent, *self.operands, "--api-key=k", env=self.env)
        self.process = self.server.process
        self.connection = self.server.connect()
        self.connection.timeout = HANG_SECONDS

    def close(self):
        super().close()
        self.connection.close()
        self.server.folder.cleanup()

    def ask(self, path, body=None, headers=()):
        """The reply, with its body as `text`. It is None if the server hung up."""
        headers = {"Authorization": "Bearer k", **dict(headers)}
        try:
            self.connection.request("GET" if body is None else "POST", path, body, headers)
            reply = self.connection.getresponse()
            reply.text = reply.read().decode()
        except (ConnectionError, http.client.IncompleteRead):
            self.connection.close()
            assert self.process.poll() is None, f"ended: {self.server.log()[-3000:]}"
            return None
        return reply


def blames_memory(message):
    return re.search("out of memory|(allocate|enough|fit in) memory", message) is not None


def same_each_time():
    """A check that its argument is what it was the first time."""
    seen = []

    def check(value):
        seen[:] = seen or [value]
        if value != seen[0]:
            new, old = repr(value), repr(seen[0])
            start = max(0, len(os.path.commonprefix([new, old])) - 30)
            raise AssertionError(f"got ...{new[start:]:.150}, not ...{old[start:]:.150}")

    return check


def exceeds(holdings, most):
    return any(held > limit for held, limit in zip(holdings, most, strict=True))


def warm_up(subject, trial):
    for _ in range(2):
        trial(contextlib.nullcontext())
    return subject.holdings()


def check_for_leaks(subject, repeat, before):
    """Gives the holdings. What is set up once is no leak, so a leak has to grow at each repeat."""
    for _ in range(4):
        if not exceeds(now := subject.settle(before), before):
            return now
        growth, before = [a - b for a, b in zip(now, before, strict=True)], now
        repeat()
    raise AssertionError("leaked {} blocks, {} mapped bytes and {} files".format(*growth))


def sweep(subject, trial):
    findings, n_trials, plan = [], 0, subject.plan
    holdings = warm_up(subject, trial)

    def attempt(target, goes_on, seeks_place=False):
        """Gives the number of the allocation that failed, or 0 if there were too few."""
        nonlocal holdings
        try:
            trial(subject.failing(target, goes_on, seeks_place))
            number = plan.first_failed
            holdings = check_for_leaks(
                subject, lambda: trial(subject.failing(number, goes_on)), holdings
            )
        except (AssertionError, TimeoutError) as error:
            number = plan.first_failed
            assert number, error
            which = f"all from {number} on" if goes_on else number
            findings.append(
                f"{which}: {type(error).__name__} {error!s:.3000}\n    in {subject.failed_call()}"
            )
            print(findings[-1], flush=True)
            subject.close()
            subject.start()
            holdings = warm_up(subject, trial)
        return number

    number = 0
    while len(findings) < MOST_FINDINGS and (number := attempt(number + 1, False, not IS_WHOLE)):
        attempt(number, True)
        n_trials += 2
    print(n_trials, "trials")
    assert n_trials or not IS_WHOLE, "nothing was allocated"
    assert not findings, f"{len(findings)} findings, which are printed"
