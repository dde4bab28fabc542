"""Downloads through the Python package."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tiny_folder import write_folder, write_safetensors
from tiny_models import tiny_model

LOAD = """
import signal, isotile
signal.signal(signal.SIGINT, signal.default_int_handler)
def load():
    return isotile.LLM("acme/tiny", revision="v2", context=64)
"""


@pytest.fixture
def start(hub, hub_env, build, pytestconfig):
    """Publishes a model, and starts Python on code that can call load()."""
    folder = write_folder(tiny_model(), hub_env / "model")
    hub.publish("acme/tiny", {file.name: file.read_bytes() for file in folder.iterdir()}, "v2")
    env = os.environ | {
        "ISOTILE_LIBRARY": str(build / "libisotile.so"),
        "PYTHONPATH": str(pytestconfig.rootpath / "python"),
    }
    children = []

    def start(code):
        pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-c", LOAD + code]
        children.append(subprocess.Popen(command, env=env, text=True, **pipes))
        return children[-1]

    yield start
    for child in children:
        child.kill()


def test_progress_goes_to_standard_error_and_only_once(start):
    printed, progress = start("print(load().context)").communicate(timeout=120)
    assert printed == "64\n" and progress.count("model.safetensors: ") >= 1
    assert start("load()").communicate(timeout=120) == ("", "")


def test_an_adapter_is_fetched_by_its_name(start, hub, tmp_path):
    stem = "base_model.model.model.layers.0.self_attn.q_proj.lora_"
    pair = {stem + "A.weight": np.ones((8, 64), "f"), stem + "B.weight": np.ones((64, 8), "f")}
    write_safetensors(pair, tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text("{}")
    files = {file.name: file.read_bytes() for file in tmp_path.glob("adapter_*")}
    hub.publish("acme/lora", files)
    code = f"""
for lora in None, "acme/lora", {str(tmp_path)!r}:
    print(isotile.LLM("acme/tiny@v2", lora=lora, context=64).fingerprint)
"""
    plain, fetched, local = start(code).communicate(timeout=120)[0].split()
    assert plain != fetched == local


def test_ctrl_c_ends_a_stalled_download_and_the_next_one_works(start, hub):
    hub.faults["model.safetensors"] = ["stall"]
    child = start("try: load()\nexcept KeyboardInterrupt: print('stopped', load().context)")
    assert hub.stalled.wait(120)
    child.send_signal(signal.SIGINT)
    printed, progress = child.communicate(timeout=120)
    assert (child.returncode, printed) == (0, "stopped 64\n"), progress
    assert "Exception" not in progress


def test_uncaught_ctrl_c_ends_the_program_as_usual(start, hub):
    hub.faults["model.safetensors"] = ["stall"]
    child = start("load()")
    assert hub.stalled.wait(120)
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=120)[1].endswith("KeyboardInterrupt\n")
    assert child.returncode == -signal.SIGINT


def test_failed_download_is_a_connection_error(start, hub):
    hub.faults["model.safetensors"] = [400]
    child = start("try: load()\nexcept ConnectionError as error: print(type(error).__name__)")
    printed, progress = child.communicate(timeout=120)
    assert printed == "NetworkError\n", progress
