"""Runs the tests of some builds, and adds up the results: `run.py FOLDER BUILD...`."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from support.extent import extent

TESTS = Path(__file__).resolve().parent

# These read untrusted text, so they also run with the sanitizers. Only that build has "fuzz".
READERS = [
    *["formats", "jinja", "chat", "fuzz"],
    *(f"cluster/test_{x}.py" for x in ["store", "router", "failover", "dialect_failover"]),
]
SERVER_THREADS = [
    f"serve/test_{x}.py" for x in ["clients", "process", "several_models", "training"]
]
CLUSTER_THREADS = [
    "cluster/test_store.py::test_a_crowd_with_a_small_cache_keeps_its_bits",
    "cluster/test_router.py::test_replicas_join_and_drain_by_the_file",
    "cluster/test_router.py::test_windows_are_handed_over_and_need_one_namespace",
]

ON_DEVICES = ["model/test_cuda.py", "model/test_ascend.py"]
SLOW_ON_DEVICES = ["real_model", "is_enough", "verify_finds", "each_sparse", "tensor_core_types"]
SLOW_ON_DEVICES += extent(["bits_do_not_depend"], [])
SANITIZED_TOO = [
    "cli/test_compile.py",
    "cuda/test_gpu_check.py",
    "backends/test_mpi.py::test_parcels_of_all_sizes_arrive",
    "backends/test_mpi.py::test_reason_reaches_every_rank",
    "backends/test_hccl.py::test_parcels_of_all_sizes_arrive_without_a_finding",
]

# A build, its C tests, and its Python tests, which reach the code through programs. "." is all that
# no other job of gcc has. The jobs that take longest by the clock come first, so that the
# cores end together. torch_device and tilelang change their whole process, and so stay alone.
PLAN = [
    ("sanitized", [], ["serve", "--ignore=serve/test_lm_eval.py"]),
    ("gcc", [], ["serve"]),
    ("gcc", [], ["backends", "ranks", "cluster"]),
    ("gcc", [], ["triton"]),
    ("gcc", [], ["."]),
    ("sanitized", ["*/test_*.c"], []),
    ("gcc", [], ["torch_device"]),
    ("gcc", [], ["model"]),
    ("gcc", [], ["formats", "jinja", "chat"]),
    ("sanitized", [], [*READERS, *SANITIZED_TOO]),
    ("threads", ["api/test_*.c", "base/test_pool.c", "runtime/test_*.c"], []),
    ("gcc", ["*/test_*.c"], []),
    ("gcc", [], ["cuda", "install"]),
    ("gcc", [], ["manual", "faults", "limits"]),
    ("gcc", [], ["cli", "page"]),
    ("threads", [], [*SERVER_THREADS, *CLUSTER_THREADS]),
    ("gcc", [], ["model/test_arm.py"]),
    ("gcc", [], ["tilelang"]),
    ("sanitized", [], [*ON_DEVICES, "--every=3", "-k", f"not ({' or '.join(SLOW_ON_DEVICES)})"]),
    ("threads", [], ["model/test_golden.py", "--every=2"]),
    *extent([], [("clang", ["*/test_*.c"], ["model/test_golden.py"])]),
]

# Many jobs mostly wait, for a server, a browser or a time limit.
N_WORKERS = len(os.sched_getaffinity(0)) + 2

ENVIRONMENT = {
    # The threads of torch and NumPy would spin on cores that other jobs need.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


def launcher(build):
    """ThreadSanitizer cannot place its memory under the address randomisation of newer kernels."""
    fixed = ["setarch", "--addr-no-randomize"]
    works = shutil.which(fixed[0]) and subprocess.run([*fixed, "true"]).returncode == 0
    return fixed if build.name == "threads" and works else []


def run_program(program):
    try:
        done = subprocess.run(
            [*launcher(program.parent.parent), program],
            env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=1200,
        )
        status, lines = done.returncode, done.stdout.decode(errors="replace").splitlines()
    except (OSError, subprocess.TimeoutExpired) as error:
        status, lines = 1, [str(error)]
    counts = Counter()
    for line in lines:
        if line.startswith(("ok ", "not ok ")):
            outcome = "passed" if line.startswith("ok") else "failed"
            counts["skipped" if "# SKIP" in line else outcome] += 1
    if (status != 0 or not counts) and not counts["failed"]:  # a crash, or a sanitizer's report
        counts["failed"] = 1
    shown = lines if counts["failed"] else [line for line in lines if "# skipped" in line]
    for line in shown:
        print(f"{program}: {line}")
    return counts


def run_c_tests(build, patterns):
    sources = sorted(source for pattern in patterns for source in TESTS.glob(pattern))
    programs = [build / "tests" / f"{source.parent.name}_{source.stem}" for source in sources]
    return sum(map(run_program, programs), Counter())


def run_python_tests(build, paths):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        done = subprocess.run(
            [
                *launcher(build),
                sys.executable,
                "-m",
                "pytest",
                "-q",
                "-pno:cacheprovider",
                f"--junitxml={report}",
                *paths,
            ],
            cwd=TESTS,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "ISOTILE_BUILD": str(build)},
        )
        print(
            f"Python tests of the {build.name} build:\n{done.stdout.decode(errors='replace')}",
            flush=True,
        )
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    counts = Counter()
    for case in cases:
        tags = {child.tag for child in case}
        outcome = "skipped" if "skipped" in tags else "passed"
        counts["failed" if tags & {"failure", "error"} else outcome] += 1
    if done.returncode != 0 and not counts["failed"]:
        counts["failed"] = 1
    return counts


def left_to_others(name, paths):
    """The gcc build runs each test once."""
    if name != "gcc":
        return []
    named = {path for build, _, theirs in PLAN if build == name for path in theirs}
    return [f"--ignore={x}" for x in [*sorted(named - {".", *paths}), "fuzz"]]


def run_job(job):
    name, patterns, paths = job
    build, before = Path(sys.argv[1], name).resolve(), os.times()
    counts = run_c_tests(build, patterns)
    if paths:
        counts += run_python_tests(build, [*paths, *left_to_others(name, paths)])
    *_, user, system, clock = (now - then for now, then in zip(os.times(), before, strict=True))
    print(
        f"{name} {[*patterns, *paths][0]}: {dict(counts)} in {clock:.0f} s, "
        f"with {user + system:.0f} s of processor time",
        flush=True,
    )
    return counts


def main():
    # Dozens of processes import torch, and without its bytecode each takes seconds longer.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(Path(sys.argv[1], "bytecode").resolve())
    os.environ |= ENVIRONMENT
    jobs = [job for job in PLAN if job[0] in sys.argv[2:]]
    with ProcessPoolExecutor(min(N_WORKERS, len(jobs))) as pool:
        total = sum(pool.map(run_job, jobs), Counter())
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
