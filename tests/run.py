"""Runs every test on the builds that `make test` made, and adds up the results."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parent

# These read untrusted text or mostly wait for processes, so they run only once, and sanitized.
SANITIZED = [
    *["formats", "jinja", "chat"],
    *(f"serve/{x.name}" for x in sorted(TESTS.glob("serve/test_*.py")) if "lm_eval" not in x.name),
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

SLOW_ON_DEVICES = ["real_model", "is_enough", "verify_finds", "each_sparse", "tensor_core_types"]

# Each has a process of its own. The PyTorch device changes all of torch in its process.
APART = ["triton", "torch_device", "tilelang"]

# A build, its C tests, and its Python tests, which reach the code through programs. The longest
# jobs come first, so that the cores end together.
PLAN = [
    ("gcc", ["*/test_*.c"], [".", *(f"--ignore={x}" for x in [*APART, *SANITIZED])]),
    (
        "sanitized",
        ["*/test_*.c"],
        [
            *SANITIZED,
            "cli/test_compile.py",
            "backends/test_mpi.py::test_parcels_of_all_sizes_arrive",
            "backends/test_mpi.py::test_reason_reaches_every_rank",
            "backends/test_hccl.py::test_parcels_of_all_sizes_arrive_without_a_finding",
            *["cuda/test_gpu_check.py", "model/test_cuda.py", "model/test_ascend.py"],
            *["-k", f"not ((ascend or test_cuda) and ({' or '.join(SLOW_ON_DEVICES)}))"],
        ],
    ),
    *(("gcc", [], [folder]) for folder in APART),
    (
        "threads",
        ["api/test_*.c", "base/test_pool.c", "runtime/test_*.c"],
        [*SERVER_THREADS, *CLUSTER_THREADS],
    ),
    ("clang", ["*/test_*.c"], ["model/test_golden.py"]),
]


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
            timeout=600,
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


def run_job(job):
    name, patterns, paths = job
    build = Path(sys.argv[1], name).resolve()
    counts = run_c_tests(build, patterns)
    if patterns:
        print(f"C tests of the {name} build: {dict(counts)}", flush=True)
    return counts + run_python_tests(build, paths)


def main():
    # Dozens of processes import torch, and without its bytecode each takes seconds longer.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(Path(sys.argv[1], "bytecode").resolve())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        total = sum(pool.map(run_job, PLAN), Counter())
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
