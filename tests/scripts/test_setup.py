"""What scripts/setup.sh refuses, on a PATH with which it can install nothing."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/setup.sh"


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("biuld", "usage: setup.sh build|test|arm|bench [FOLDER]"),
        ("arm", "The cross build for Arm needs an x86-64 machine with apt-get"),
    ],
)
def test_a_job_that_cannot_be_done_says_why(tmp_path, job, message):
    for name in ("bash", "dirname", "uname"):
        (tmp_path / name).symlink_to(shutil.which(name))
    done = subprocess.run(
        [SCRIPT, job, tmp_path], env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert done.stderr.splitlines() == [message]
