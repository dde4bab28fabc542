"""`isotile pull`, which is here because the mock hub is."""

import json
import os
import subprocess

import pytest

FILES = {"config.json": b"{}", "tokenizer.json": b"{ }", "model.safetensors": bytes(600_000)}


@pytest.fixture
def snapshot(hub, cache):
    return cache / "models--acme--tiny/snapshots" / hub.publish("acme/tiny", FILES)


def test_pull_prints_the_path_and_a_plain_line_for_each_download(isotile, snapshot):
    done = isotile("pull", "acme/tiny")
    assert done.stdout == f"{snapshot}\n"
    assert done.stderr.endswith("model.safetensors: 600.0 kB\n") and "\r" not in done.stderr
    again = isotile("pull", "acme/tiny", "--json")
    assert (json.loads(again.stdout), again.stderr) == ({"path": str(snapshot)}, "")


def test_a_terminal_gets_a_bar(build, hub, snapshot):
    hub.faults["model.safetensors"] = ["stall"]
    screen, child = os.openpty()
    command = [build / "isotile", "pull", "acme/tiny"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=child) as process:
        os.close(child)
        shown = b""
        while b"\rmodel.safetensors [##########          ] 300.0 kB of 600.0 kB" not in shown:
            shown += os.read(screen, 4096)
        hub.released.set()
        assert process.stdout.read().decode() == f"{snapshot}\n"
    os.close(screen)


def test_a_model_that_cannot_run_is_refused_before_its_weights_are_fetched(isotile, hub, snapshot):
    hub.publish("acme/odd", {**FILES, "config.json": b'{"model_type": "mamba"}'})
    assert "mamba" in isotile("run", "acme/odd", "Hi", status=1).stderr
    assert "model.safetensors" not in {request.file for request in hub.requests}
