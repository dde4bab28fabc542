"""Stock Triton on the library of the build under test, with empty caches.

The tests' top conftest.py has imported triton_backend, which lets Triton find the back end.
"""

import functools
import os
import subprocess
import sys
import textwrap

import pytest
import triton

from environments import use_library
from expression_tables import check_table
from isotile.triton import enable_ascend_extensions


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    return tmp_path_factory.mktemp("kernel-caches")


@pytest.fixture(scope="module", autouse=True)
def triton_environment(build, caches):
    with pytest.MonkeyPatch.context() as patch:
        use_library(patch, build, caches / "isotile")
        patch.setenv("TRITON_CACHE_DIR", str(caches / "triton"))
        patch.setenv("TRITON_DEFAULT_BACKEND", "isotile")  # the machine may have a GPU
        for name in "TARGET", "DISABLE", "CHECK_BOUNDS":
            patch.delenv(f"ISOTILE_{name}", raising=False)
        yield


@pytest.fixture
def check(tmp_path):
    return functools.partial(check_table, tmp_path)


@pytest.fixture
def refusal(check):
    def expect(expression, message, **inputs):
        with pytest.raises(triton.CompilationError, match=message):
            check({expression: 0}, **inputs)

    return expect


@pytest.fixture
def ascend_extensions():
    with enable_ascend_extensions():
        yield


@pytest.fixture
def start_script(tmp_path):
    """Starts a new Python on a file, where Triton wants kernels. None unsets a variable."""

    def start(code, name="script.py", **env):
        (tmp_path / name).write_text(textwrap.dedent(code))
        env = {name: str(value) for name, value in (os.environ | env).items() if value is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, name], cwd=tmp_path, env=env, encoding="utf-8", **pipes
        )

    return start


@pytest.fixture
def script(start_script):
    """Runs a script, which must end cleanly, and gives its output."""

    def run(code, **options):
        with start_script(code, **options) as process:
            try:
                output, errors = process.communicate(timeout=300)
            finally:
                process.kill()
        assert (process.returncode, errors) == (0, "")
        return output

    return run
