"""The fuzz targets still accept their seeds, and no fault that they found has come back."""

import os
import subprocess
import sys

import pytest

from .seeds import TARGETS, TESTS, findings, prepare

# These also have seeds that are refused, so that the fuzzer begins near the refusals too.
LEAST_ACCEPTED = {"schema": 0.8, "regex": 0.7, "jinja": 0.9, "ttir": 0.75, "kv": 0.7}


@pytest.fixture(scope="module")
def prepared(build, tmp_path_factory):
    if not (build / "tests/fuzz/fuzz_replay").exists():
        pytest.skip("only a sanitized build has fuzz_replay")
    work = tmp_path_factory.mktemp("fuzz")
    return work, prepare(work)


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_are_accepted_and_findings_do_no_harm(build, prepared, target):
    work, seeds = prepared[0], prepared[1][target]
    command = [build / "tests/fuzz/fuzz_replay", target, work, *seeds, *findings(target)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    lines = done.stdout.splitlines()
    assert done.returncode == 0, f"{lines[-1:]}\n{done.stderr}"
    refused = [line for line in lines[: len(seeds)] if not line.endswith(" accepted")]
    assert seeds and len(refused) <= len(seeds) * (1 - LEAST_ACCEPTED.get(target, 1)), refused


def test_make_fuzz_starts_the_search():
    env = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME")}
    options = {"cwd": TESTS.parent, "env": env, "capture_output": True, "text": True}
    dry = ["make", "--dry-run", "fuzz", f"PYTHON={sys.executable}", "ARGS=--help"]
    recipe = subprocess.run(dry, check=True, **options).stdout
    done = subprocess.run(["sh", "-c", recipe[recipe.index("PYTHONPATH=") :]], **options)
    assert done.returncode == 0 and "--seconds" in done.stdout, done.stderr
