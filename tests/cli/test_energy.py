"""The joules of `isotile bench`, from counters that move by a fixed step at each reading."""

import json
import os
import threading

import pytest

from cuda_harness import GPU, use_harness
from tiny_folder import write_folder
from tiny_models import tiny_model

SIZES = ["--streams=2", "--depth=3", "--prefill=8", "--decode=2", "--repeat=2", "--threads=1"]
RANGE = 10_000_000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_folder(tiny_model(), tmp_path_factory.mktemp("energy") / "tiny")


@pytest.fixture
def bench(isotile, model, tmp_path):
    def bench(*flags):
        env = {"ISOTILE_POWERCAP": str(tmp_path)}
        return isotile("bench", model, *SIZES, *flags, env=env).stdout

    return bench


def feed(counter, step):
    """Each reader gets a pipe of its own."""
    for n_reads in range(1000):
        with counter.open("w") as pipe:
            os.mkfifo(counter.with_name("next"))
            counter.with_name("next").replace(counter)
            pipe.write(f"{n_reads * step % RANGE}\n")


def add_zone(folder, name, joules_per_read):
    folder.mkdir()
    (folder / "name").write_text(f"{name}\n")
    (folder / "max_energy_range_uj").write_text(f"{RANGE}\n")
    os.mkfifo(folder / "energy_uj")
    arguments = (folder / "energy_uj", joules_per_read * 10**6)
    threading.Thread(target=feed, args=arguments, daemon=True).start()


def figures(text):
    result = json.loads(text)
    joules = [result[f"{phase}_joules_per_token"] for phase in ("prefill", "decode")]
    return [*joules, result["energy_counters"], result["energy_note"]]


def test_each_phase_has_the_joules_of_packages_and_memory(bench, tmp_path):
    add_zone(tmp_path / "intel-rapl:0", "package-0", 3)
    add_zone(tmp_path / "intel-rapl:0:0", "dram", 1)
    assert figures(bench("--json")) == pytest.approx([4 / 16, 4 / 4, "package+dram", None])
    assert figures(bench("--json", "--prefill=0")) == pytest.approx([None, 1, "package+dram", None])
    prefill, decode, energy, *_ = bench().splitlines()
    assert prefill.endswith("tokens/s, 0.25 J/token") and decode.endswith("tokens/s, 1 J/token")
    assert energy == "energy   package+dram"


def test_without_counters_it_says_why(bench, tmp_path):
    cause = f"there are no RAPL counters in {tmp_path}"
    assert figures(bench("--json")) == [None, None, None, cause]
    text = bench()
    assert f"energy   not measured: {cause}\n" in text and "J/token" not in text


def test_counters_that_stand_still_give_no_figure(bench, tmp_path):
    add_zone(tmp_path / "intel-rapl:0", "package-0", 0)
    *joules, _, note = figures(bench("--json"))
    assert joules == [None, None] and "did not move" in note


def test_a_gpu_adds_its_card_and_needs_it(bench, build, monkeypatch, tmp_path):
    use_harness(build, monkeypatch)
    monkeypatch.setenv("HARNESS_GPUS", "2")
    assert figures(bench("--json", GPU))[:3] == pytest.approx([2.5 / 16, 2.5 / 4, "gpu"])
    add_zone(tmp_path / "intel-rapl:0", "package-0", 1)
    assert figures(bench("--json", GPU))[:3] == pytest.approx([3.5 / 16, 3.5 / 4, "gpu+package"])
    *unknown, note = figures(bench("--json", f"{GPU}:1"))
    assert unknown == [None] * 3 and "Not Supported" in note
