"""The Ascend targets as Python sees them: settings, simulations, timing and errors."""

import copy
import json
import pickle
import threading

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources

from isotile import (
    ArgumentTypeError,
    IndexRangeError,
    InvalidArgumentError,
    IsotileError,
    KernelAssertionError,
    KernelResourcesError,
    StorageError,
    ops,
)
from isotile.triton import _stages, settings, simulations

CHIPS = {"ascend-a2": 20, "ascend-a3": 24, "ascend-950": 32}


@pytest.fixture(autouse=True)
def on_a_chip(monkeypatch):
    for name in "TRACE", "PIPELINE", "VECTOR_MODE", "SLOTS", "REASSOCIATE", "DISJOINT_TENSORS":
        monkeypatch.delenv(f"ISOTILE_{name}", raising=False)
    monkeypatch.setenv("ISOTILE_TARGET", "ascend-a2")


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def reverse(x, BLOCK: tl.constexpr, N: tl.constexpr):
    i, tiles = tl.arange(0, BLOCK), ()
    for k in tl.static_range(N):
        tiles += (tl.load(x + k * BLOCK + i),)
    for k in tl.static_range(N):
        tl.store(x + k * BLOCK + i, tiles[N - 1 - k])


def launch(n=5000, block=1024):
    x, y, out = torch.rand(n), torch.rand(n), torch.zeros(n)
    kernel = add[(triton.cdiv(n, block),)](x, y, out, n, block)
    assert torch.equal(out, x + y)
    return kernel


def arch():
    return triton.runtime.driver.active.get_current_target().arch.split(":")


@pytest.mark.parametrize("chip", CHIPS)
def test_kernel_runs_on_the_simulator_of_its_chip(chip):
    with settings(target=chip), simulations() as runs:
        kernel = launch()
        cores = triton.runtime.driver.active.utils.get_device_properties(0)
    assert kernel.asm["pipe"].startswith(f"pipe 1\nchip {chip}\n")
    assert [json.loads(run.render("json"))["chip"] for run in runs] == [chip]
    assert cores["multiprocessor_count"] == cores["num_aicore"] == CHIPS[chip]
    assert cores["num_vectorcore"] == 2 * CHIPS[chip]


def test_cpu_is_untouched_by_the_simulators_settings(monkeypatch):
    monkeypatch.setenv("ISOTILE_SLOTS", "3")
    with settings(target="cpu", pipeline="skew"), simulations() as runs:
        assert "pipe" not in launch().asm and arch() == ["cpu", f"isa={ops.get_isa()}"]
    assert runs == []


def test_compiler_runs_once_and_its_program_is_what_is_cached(monkeypatch):
    translated, loaded = [], []

    def spy(name, calls):
        real = getattr(_stages, name)
        monkeypatch.setattr(_stages, name, lambda *args: calls.append(args[1]) or real(*args))

    spy("translate", translated)
    spy("Kernel", loaded)
    kernel = launch(block=64)
    add.device_caches.clear()
    assert launch(block=64) is not kernel
    assert len(translated) == 1
    assert {text.decode() for text in loaded} == {kernel.asm["pipe"]}


@pytest.mark.parametrize(
    ("name", "value", "spelled"),
    [
        ("pipeline", "skew", "skew"),
        ("vector_mode", "simd", "simd"),
        ("slots", 3, "3"),
        ("reassociate", True, "1"),
        ("disjoint_tensors", True, "1"),
    ],
)
def test_keyword_and_variable_choose_the_same_compilation(monkeypatch, name, value, spelled):
    plain = launch()
    with settings(**{name: value}):
        chosen = launch()
    assert chosen is not plain and f"{name}={spelled}" in chosen.metadata.target.arch.split(":")
    monkeypatch.setenv(f"ISOTILE_{name.upper()}", spelled)
    assert launch() is chosen


def test_slots_reach_the_compiler():
    for n in 1, 3:
        with settings(slots=n):
            assert f"buffer <ub, 0, {n}>" in launch().asm["pipe"]


@pytest.mark.parametrize(
    ("name", "spelled", "message"),
    [
        ("PIPELINE", "fast", "fast.*skew"),
        ("VECTOR_MODE", "wide", "wide.*simt"),
        ("SLOTS", "two", "ISOTILE_SLOTS must be a number"),
        ("SLOTS", "0", "ISOTILE_SLOTS must be from 1"),
        ("SLOTS", "9", "slots.*9"),
        ("REASSOCIATE", "yes", "ISOTILE_REASSOCIATE must be 0 or 1"),
        ("TRACE", "trace.csv", "ISOTILE_TRACE must end in .json"),
    ],
)
def test_bad_variable_is_named(monkeypatch, name, spelled, message):
    monkeypatch.setenv(f"ISOTILE_{name}", spelled)
    with pytest.raises(IsotileError, match=message):
        launch()


def test_bad_option_of_simulations_is_named():
    with pytest.raises(ArgumentTypeError, match="timeline"), simulations(timeline="yes"):
        pass
    with pytest.raises(InvalidArgumentError, match="n_groups"), simulations(n_groups=0):
        pass
    with pytest.raises(InvalidArgumentError, match="20"), simulations(n_groups=21):
        launch()


def test_simulation_has_the_figures():
    with simulations() as runs:
        launch(n=1 << 16)
        with simulations(n_groups=1) as inner:
            launch(n=1 << 16)
    whole, narrow = runs
    assert inner == [narrow] and narrow.cycles > 2 * whole.cycles
    assert whole.microseconds > whole.cycles / 1850 > 0
    assert whole.gm_bytes + whole.l2_bytes == 3 * 4 << 16
    assert whole.utilisation["cube.M"] == 0 < whole.utilisation["vector.V"] <= 1
    assert whole.findings == [] and whole.bottleneck["text"] in " ".join(whole.render().split())
    with pytest.raises(TypeError, match="render"):
        copy.deepcopy(whole)


def test_timing_only_writes_nothing():
    x, out = torch.rand(5000), torch.zeros(5000)
    with simulations(timing_only=True) as runs:
        add[(5,)](x, x, out, 5000, 1024)
    assert runs[0].cycles > 0 and not out.any()


def test_block_collects_only_its_own_threads_launches():
    with simulations() as runs:
        thread = threading.Thread(target=launch)
        thread.start()
        thread.join()
    launch()
    assert runs == []


def test_trace_and_report_are_saved(monkeypatch, tmp_path):
    with simulations() as runs:
        launch()
        with simulations(timeline=True):
            launch()
    with pytest.raises(IsotileError, match="timeline"):
        runs[0].save(tmp_path / "none.json")
    with pytest.raises(StorageError, match="absent"):
        runs[1].save(tmp_path / "absent/trace.json")
    runs[1].save(tmp_path / "kept.json")
    assert json.loads((tmp_path / "kept.json").read_text())["traceEvents"]

    monkeypatch.setenv("ISOTILE_TRACE", str(tmp_path / "last.json"))
    launch(n=20_000)
    longer = (tmp_path / "last.json").stat().st_size
    launch()
    assert (tmp_path / "last.json").stat().st_size < longer
    monkeypatch.setenv("ISOTILE_TRACE", str(tmp_path / "last.html"))
    launch()
    assert (tmp_path / "last.html").read_text().lower().startswith("<!doctype html>")


def test_do_bench_gives_the_modelled_time_from_few_runs():
    x = torch.rand(5000)
    out = torch.empty_like(x)
    with simulations() as runs:
        times = triton.testing.do_bench(
            lambda: add[(5,)](x, x, out, 5000, 1024), warmup=0, rep=0, return_mode="all"
        )
    assert times == [pytest.approx(runs[0].microseconds / 1000)]

    device = triton.runtime.driver.active
    start, end = device.utils.Event(), device.utils.Event()
    start.record()
    device.clear_cache(device.get_empty_cache_for_benchmark())
    add[(5,)](x, x, out, 5000, 1024)
    end.record()
    assert start.elapsed_time(end) != times[0]  # the estimate is of the host's time


def test_autotuner_takes_the_fastest_by_one_simulation_each():
    n, blocks = 1 << 15, (32, 1024, 1 << 15)
    x, out = torch.rand(n), torch.empty(n)
    tuned = triton.autotune([triton.Config({"BLOCK": b}) for b in blocks], key=[])(add)
    with simulations() as runs:
        tuned[lambda meta: (n // meta["BLOCK"],)](x, x, out, n)
    times = [run.microseconds for run in runs]
    assert len(times) == 4 and times[3] == min(times[:3]) < max(times[:3])
    assert tuned.best_config.kwargs["BLOCK"] == blocks[times.index(times[3])]


def test_kernel_that_does_not_fit_is_explained_and_skipped_by_the_autotuner():
    x, large, small = torch.arange(128), {"BLOCK": 1 << 20, "N": 130}, {"BLOCK": 64, "N": 2}
    with pytest.raises(KernelResourcesError, match=r"test_ascend_surface\.py:\d+") as caught:
        reverse.warmup(x, **large, grid=(1,))
    assert isinstance(caught.value, OutOfResources)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    tuned = triton.autotune([triton.Config(large), triton.Config(small)], key=[])(reverse)
    tuned[(1,)](x)
    assert tuned.best_config.kwargs == small


def test_checking_mode_stops_a_stray_access():
    x, memory = torch.rand(2048), torch.zeros(2048)
    with settings(check_bounds=True):
        launch()
        with pytest.raises(IndexRangeError, match=r"test_ascend_surface\.py:\d+.*out"):
            add[(2,)](x, x, memory[:1500], 2048, 1024)
    assert not memory[1500:].any()


def test_pointers_from_memory_are_followed():
    @triton.jit
    def double(table):
        x = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 8)
        tl.store(x, 2 * tl.load(x))

    tensors = [torch.full((8,), float(i)) for i in range(3)]
    double[(3,)](torch.tensor([tensor.data_ptr() for tensor in tensors]))
    assert [tensor.tolist() for tensor in tensors] == [[2.0 * i] * 8 for i in range(3)]


def test_kernel_prints_and_asserts(capsys):
    @triton.jit(debug=True)
    def speak(n):
        tl.device_print("n", n)
        tl.device_assert(n < 5, "too many")

    speak[(1,)](3)
    assert capsys.readouterr().out.endswith("n: 3\n")
    with pytest.raises(KernelAssertionError, match="too many"), simulations() as runs:
        speak[(1,)](7)
    assert len(runs) == 1
