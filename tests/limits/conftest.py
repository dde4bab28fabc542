"""Each test here goes just past, and far past, limits of docs/limits.md."""

import pytest

from capped import run_capped
from tiny_folder import write_folder
from tiny_models import tiny_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Its context has 1,024 tokens."""
    return write_folder(tiny_model(), tmp_path_factory.mktemp("limits") / "tiny")


@pytest.fixture
def refusal(build, tmp_path):
    """The one line with which the command, run in `tmp_path`, turns something down."""

    def run(*words):
        env = {"ISOTILE_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
        done = run_capped(build / "isotile", *words, env=env, cwd=tmp_path)
        assert done.returncode in (1, 2) and done.stderr.count("\n") == 1, done
        return done.stderr.replace(str(tmp_path), "")

    return run
