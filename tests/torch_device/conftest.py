"""Registers the device for this process. Other tests run in another, which this leaves alone."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ISOTILE_BUILD", ROOT / "build")).resolve()
os.environ |= {
    "ISOTILE_LIBRARY": str(BUILD / "libisotile.so"),
    "ISOTILE_NPU_COUNT": "2",
    "ISOTILE_NPU_CHECK": "strict",
}

import torch  # noqa: E402

import isotile.torch  # noqa: E402, F401


@pytest.fixture(autouse=True)
def settled():
    """No test leaves an error or a count of fallbacks to the next."""
    torch.manual_seed(0)
    torch.npu.fallbacks(reset=True)
    yield
    for index in range(torch.npu.device_count()):
        torch.npu.synchronize(index)


@pytest.fixture
def script():
    """Runs Python in a new process, and returns what it printed."""

    def run(text, **env):
        command = [sys.executable, "-c", textwrap.dedent(text)]
        done = subprocess.run(
            command, env=os.environ | env, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0 and "[leak]" not in done.stderr, done.stderr
        return done.stdout

    return run
