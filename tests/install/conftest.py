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


@pytest.fixture(scope="session")
def acl_example(pytestconfig):
    return (pytestconfig.rootpath / "examples/ascend_add.c").read_text()


@pytest.fixture
def run_acl(run, acl_example, tmp_path):
    """Builds and runs a program on an emulator, by the commands at the top of the example."""

    def run_acl(emulator, source, status=0):
        (tmp_path / "examples").mkdir()
        (tmp_path / "examples/ascend_add.c").write_text(source)
        commands = [line[5:] for line in acl_example.splitlines() if line.startswith(" *   ")]
        script = "\n".join(['cd "$1"', *commands]).replace("build/emulator", '"$0"')
        return run("sh", "-ec", script, emulator, tmp_path, status=status)

    return run_acl


@pytest.fixture
def check_emulator(run, run_acl, acl_example):
    def check_emulator(emulator):
        assert run_acl(emulator, acl_example) == "11 22 33\n44 55 66\n"
        assert "910B2" in run(emulator / "bin/npu-smi", "info")

    return check_emulator
