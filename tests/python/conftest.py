"""The package from this checkout, on the library of the build under test."""

import os
import subprocess
import sys
import textwrap

import pytest

from environments import use_library
from isotile import LLM
from tiny_folder import write_folder
from tiny_models import tiny_model


@pytest.fixture(scope="session", autouse=True)
def library(build, pytestconfig, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_library(patch, build, tmp_path_factory.mktemp("isotile-cache"))
        patch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "python"), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_folder(tiny_model(), tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def endless_model(tmp_path_factory):
    """With ignore_eos, a reply of this one does not end before a test does."""
    endless = tiny_model(max_position_embeddings=1 << 18)
    return write_folder(endless, tmp_path_factory.mktemp("endless"))


@pytest.fixture
def llm(model):
    with LLM(model, threads=1) as llm:
        yield llm


@pytest.fixture
def script(endless_model):
    """Runs code in a new Python, with `llm`, `ENDLESS` and `SHORT` set. It must end cleanly."""
    prelude = f"""
        import gc, os, signal, sys, threading, time
        from isotile import *
        MODEL = {str(endless_model)!r}
        llm = LLM(MODEL, threads=1)
        ENDLESS = SamplingParams(ignore_eos=True)
        SHORT = SamplingParams(seed=1, max_tokens=4)
        def wait_for_running(n):
            while llm.stats()["n_running"] != n:
                time.sleep(0.002)
        def wait_for_engines_to_end():
            while len(os.listdir("/proc/self/task")) > 1:
                time.sleep(0.002)
    """

    def run(code):
        source = textwrap.dedent(prelude) + textwrap.dedent(code)
        command = [sys.executable, "-X", "dev", "-W", "ignore::DeprecationWarning", "-c", source]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
