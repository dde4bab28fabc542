"""Devices, copies, streams, memory, generators and files."""

import copy
import io

import pytest
import torch

import isotile.torch


def test_tensors_move_between_devices():
    x = torch.randn(4, 6)
    for source in x, x.T, x[1:, ::2], x[0].expand(3, 6), x.half(), x > 0, x.cfloat().conj(), x[:0]:
        there = source.to("npu:1")
        assert there.device == torch.device("npu", 1) and there.is_npu
        assert torch.equal(there.to("npu:0").cpu(), source)
    target = torch.zeros(4, 12, dtype=torch.float64, device="npu")
    target[:, 1::2] = x
    assert torch.equal(target.cpu()[:, 1::2], x.double()) and target[:, ::2].sum().item() == 0
    assert torch.equal(x.npu().resize_(100)[:24].cpu(), x.view(-1))
    with torch.npu.device(1):
        assert torch.ones(1, device="npu").device.index == 1
    assert torch.npu.current_device() == 0 and torch.accelerator.device_count() == 2


def test_a_module_keeps_its_parameters_and_their_ties():
    first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    weight = second.weight = first.weight
    for device in "npu:0", "cpu":
        torch.nn.Sequential(first, second).to(device)
        assert first.weight is second.weight is weight and weight.device == torch.device(device)
        first(torch.ones(2, device=device)).sum().backward()
    assert weight.grad.tolist() == [[2, 2], [2, 2]]


def test_bad_devices_raise_the_usual_errors():
    x = torch.ones(3, device="npu")
    for other in x.cpu(), x.to("npu:1"):
        for op in torch.add, torch.atan2, lambda a, b: torch.cat([a, b]):
            with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
                op(x, other)
    for use in x.to, torch.npu.set_device, torch.npu.Stream, torch.npu.synchronize:
        with pytest.raises(RuntimeError, match="invalid device ordinal"):
            use("npu:7")
    with pytest.raises(torch.OutOfMemoryError, match="NPU out of memory. Tried to allocate"):
        torch.empty(1 << 42, device="npu")
    assert (x + 1).tolist() == [2, 2, 2]


@pytest.mark.parametrize("make", [torch.ones, torch.randn])
def test_a_missing_wait_is_reported_every_time(make):
    side = torch.npu.Stream()
    for _ in range(100):
        x = make(64, device="npu")
        with torch.npu.stream(side), pytest.raises(RuntimeError, match=r"aten::mul .*\[race\]"):
            x * 2
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            y = x * 2
        with pytest.raises(RuntimeError, match=r"copy.*\[race\]"):
            y.cpu()
        torch.npu.current_stream().wait_stream(side)
        assert torch.equal(y.cpu(), x.cpu() * 2)


def test_record_stream_delays_reuse():
    side = torch.npu.Stream()

    def lend_and_allocate(is_recorded):
        x = torch.ones(3 << 20, device="npu")
        side.wait_stream(torch.npu.current_stream())
        with side:
            x.mul_(2)
        if is_recorded:
            x.record_stream(side)
        del x
        torch.zeros(3 << 20, device="npu")

    torch.npu.empty_cache()
    with pytest.raises(RuntimeError, match="race"):
        lend_and_allocate(False)
    torch.npu.synchronize()
    lend_and_allocate(True)


def test_events_and_pinned_memory():
    host = torch.arange(1000.0).pin_memory()
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    assert host.is_pinned() and not torch.ones(1).is_pinned() and end.query()
    start.record()
    back = (host.to("npu", non_blocking=True) + 1).to("cpu", non_blocking=True)
    end.record()
    end.synchronize()
    assert back.is_pinned() and torch.equal(back, host + 1) and start.elapsed_time(end) >= 0
    assert torch.npu.current_stream().query() and torch.npu.current_stream().npu_stream
    assert torch.npu.current_stream() == torch.npu.default_stream() != torch.npu.Stream()


def test_memory_is_counted_cached_and_limited():
    torch.npu.empty_cache()
    torch.npu.reset_peak_memory_stats()
    before, reserved = torch.npu.memory_allocated(), torch.npu.memory_reserved()
    counts = []
    for _ in range(3):
        torch.empty(8 << 20, device="npu")
        counts.append(torch.npu.memory_stats()["num_device_alloc"])
    assert torch.npu.memory_allocated() == before and len(set(counts)) == 1
    assert (
        torch.npu.max_memory_allocated()
        == torch.accelerator.max_memory_allocated()
        == before + (32 << 20)
    )
    assert "allocated_bytes" in torch.npu.memory_summary()
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == reserved
    torch.npu.set_per_process_memory_fraction(0.0)
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 28, device="npu")
    torch.npu.set_per_process_memory_fraction(1.0)


def test_generators_give_the_numbers_of_the_cpu():
    expected = torch.randn(20)
    state = torch.npu.get_rng_state()
    assert torch.equal(torch.randn(20, device="npu").cpu(), expected)
    torch.npu.set_rng_state(state)
    own = torch.Generator("npu").manual_seed(0)
    for generator in own, None:
        assert torch.equal(torch.randn(20, device="npu", generator=generator).cpu(), expected)
    with pytest.raises(RuntimeError, match="Expected a 'npu' device type for generator"):
        torch.randn(2, device="npu", generator=torch.Generator())
    kept = torch.dropout(torch.ones(4000, device="npu"), 0.25, True)
    assert (
        abs((kept == 0).float().mean().item() - 0.25) < 0.03 and abs(kept.mean().item() - 1) < 0.05
    )


def test_save_and_load_keep_device_and_sharing():
    x = torch.randn(4, 4).to("npu:1")
    torch.save({"x": x, "row": x[1]}, file := io.BytesIO())
    for place, device in (None, "npu:1"), ("cpu", "cpu"), ("npu:0", "npu:0"):
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location=place)
        assert loaded["x"].device == torch.device(device) and torch.equal(
            loaded["x"].cpu(), x.cpu()
        )
        assert loaded["row"].data_ptr() == loaded["x"][1].data_ptr()
    assert torch.equal(copy.deepcopy(x).cpu(), x.cpu())


def test_graph_replays_as_one_launch():
    x, graph, side = torch.zeros(8, device="npu"), torch.npu.NPUGraph(), torch.npu.Stream()
    with torch.npu.graph(graph):
        assert torch.npu.is_current_stream_capturing()
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            doubled = x * 2
        torch.npu.current_stream().wait_stream(side)
        y = (x + 1).exp() + doubled
    torch.npu.empty_cache()
    for value in 1.0, 2.0:
        others = [torch.full((8,), 7.0, device="npu") for _ in range(9)]
        x.fill_(value)
        before = torch.npu.launch_counts()["launches"]
        graph.replay()
        assert torch.npu.launch_counts()["launches"] == before + 1
        torch.testing.assert_close(y, (x + 1).exp() + 2 * x)
        assert torch.stack(others).eq(7).all()
    for mistake in x.sum().item, x.sort:
        with pytest.raises(RuntimeError, match="capturing"), torch.npu.graph(torch.npu.NPUGraph()):
            mistake()


def test_the_queue_thread_reports_a_finding_and_the_alias_is_opt_in(script):
    text = """
        import importlib.util, os, torch, isotile.torch
        print(importlib.util.find_spec("torch_npu"))
        isotile.torch.alias_torch_npu()
        import torch_npu
        x = torch.ones(9).pin_memory().npu() + 1
        try:
            with torch_npu.npu.stream(torch_npu.npu.Stream()):
                x.exp()
            torch.npu.synchronize()
        except RuntimeError as error:
            print(error)
        for _ in range(3000):
            x = x + 1
        print(x[0].item(), flush=True)
        if os.fork() == 0:
            try:
                x + 1
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    lines = script(text, TASK_QUEUE_ENABLE="1").splitlines()
    assert lines[0] == "None" and "aten::exp" in lines[1] and "[race]" in lines[1]
    assert lines[2] == "3002.0" and "'spawn'" in lines[3]
    assert isotile.torch.coverage()["add.Tensor"] == "Add"


def test_what_stands_in_the_way_is_explained(script, tmp_path):
    text = """
        import os, sys, torch
        def attempt():
            try:
                import isotile.torch
            except ImportError as error:
                print(str(error).splitlines()[0])
        attempt()
        os.environ["CXX"] = "false"
        attempt()
        sys.modules["torch_npu"] = sys
        attempt()
        torch.__version__ = "2.1.0"
        attempt()
    """
    lines = script(text, CXX="no-such-c++", ISOTILE_CACHE=str(tmp_path)).splitlines()
    causes = ["needs a C++ compiler", "could not build", "torch_npu is already", "2.1.0"]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))
