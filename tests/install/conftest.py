"""What the tests of installed copies share."""

import os
import subprocess

import pytest

from tiny_folder import write_folder
from tiny_models import reciting_model
from tiny_tokenizer import EOS


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Answers any prompt with "Hi!"."""
    return write_folder(reciting_model([*b"Hi!", EOS]), tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a program outside the checkout, with no path that leads back to it; gives its output."""
    elsewhere = tmp_path_factory.mktemp("elsewhere")

    def run(*command, status=0, env=None):
        left_out = "PYTHONPATH", "ISOTILE_LIBRARY", "DESTDIR"
        kept = {name: value for name, value in os.environ.items() if name not in left_out}
        done = subprocess.run(
            list(map(str, command)),
            cwd=elsewhere,
            env={**kept, "ISOTILE_CACHE": str(elsewhere), **(env or {})},
            capture_output=True,
            text=True,
            timeout=1200,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    return run
