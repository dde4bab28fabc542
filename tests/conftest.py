"""Fixtures that all Python tests share."""

import gc
import json
import os
import subprocess
from pathlib import Path

import pytest

import triton_backend  # noqa: F401 (here, because collecting any test may import Triton)

ROOT = Path(__file__).resolve().parent.parent

# Importing torch and transformers makes a million objects that last, and each full collection would
# visit them all.
gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def build():
    """The build folder under test."""
    return Path(os.environ.get("ISOTILE_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def test_data():
    """The folder of outside test data."""
    folder = os.environ.get("ISOTILE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ISOTILE_TEST_DATA does not name the folder of outside test data")
    return Path(folder)


@pytest.fixture(scope="session")
def isotile(build, tmp_path_factory):
    """Runs the command, checks its exit status, and returns the finished process."""
    cache = tmp_path_factory.mktemp("isotile-cache")

    def run(*args, status=0, stdin=b"", env=None):
        done = subprocess.run(
            [build / "isotile", *map(str, args)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            env={**os.environ, "ISOTILE_CACHE": str(cache), **(env or {})},
            timeout=300,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stderr
        return done

    return run


def download(name):
    from huggingface_hub import snapshot_download

    try:
        patterns = ["*.json", "merges.txt", "model.safetensors"]
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*"))
    except Exception as error:
        pytest.skip(f"{name} could not be downloaded: {error}")


@pytest.fixture(scope="session")
def gpt2():
    """The folder of the real GPT-2."""
    return download("openai-community/gpt2")


@pytest.fixture(scope="session")
def smollm():
    """The folder of the real quick-start model."""
    return download("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def isas(isotile):
    return json.loads(isotile("info", "--json").stdout)["isas"]
