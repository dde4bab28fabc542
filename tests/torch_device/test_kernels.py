"""Triton kernels and tcuscan_ops on npu tensors."""

import runpy
import sys
import textwrap

import pytest
import torch
import triton
import triton.language as tl

import tcuscan_ops
from isotile import InvalidArgumentError
from isotile.torch import _native
from isotile.triton import PipeProgram, settings


@triton.jit
def scaled_sum(x, y, out, scale, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * scale + tl.load(y + i, mask=i < n), mask=i < n)


def launch(x, y):
    out = torch.empty_like(x)
    scaled_sum[(triton.cdiv(len(x), 128),)](x, y, out, 2.0, len(x), BLOCK=128)
    return out


def test_kernel_runs_on_the_current_stream():
    x, y = torch.randn(1000), torch.randn(1000)
    for device in "npu:0", "npu:1":
        assert torch.equal(launch(x.to(device) + 0, y.to(device)).cpu(), launch(x, y))
    pending = x.npu() + 1
    with (
        torch.npu.stream(torch.npu.Stream()),
        pytest.raises(RuntimeError, match="scaled_sum.*race"),
    ):
        launch(pending, pending)
    with pytest.raises(InvalidArgumentError, match="y is on cpu"):
        launch(pending, y)
    assert torch.npu.fallbacks() == {}


def test_pipe_program_is_loaded_once(monkeypatch):
    x, out = torch.arange(128.0), torch.empty(128)
    with settings(target="ascend-a2"):
        program = PipeProgram(scaled_sum[(1,)](x, x, out, 2.0, 128, BLOCK=128).asm["pipe"])
    calls, call = [], _native.call
    monkeypatch.setattr(_native, "call", lambda *args: (calls.append(args[0]), call(*args)))
    given, out = x.npu(), torch.empty(128, device="npu")
    for scale in 2.0, 3.0:
        program[1](given, given, out, scale, 128)
        assert torch.equal(out.cpu(), x * (scale + 1))
    assert (calls.count("kernel_load"), calls.count("kernel_launch")) == (1, 2)


def test_kernel_is_captured():
    x, graph = torch.ones(200, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        out = launch(x, x + 1)
    x.fill_(3)
    graph.replay()
    assert out.tolist() == [10] * 200


def test_kernel_runs_within_a_compiled_graph():
    compiled = torch.compile(lambda x: launch(x + 1, x) * 2, backend="isotile", fullgraph=True)
    for value in 1.0, 2.0:
        assert compiled(torch.full((200,), value, device="npu")).tolist() == [6 * value + 4] * 200


def test_script_for_triton_ascend_runs_unedited(tmp_path, monkeypatch, capsys):
    text = """
        import sys, torch, torch_npu, triton
        import triton.language as tl
        import triton.language.extra.cann.extension as al

        @triton.jit
        def last(x, out):
            row = tl.load(x + tl.program_id(0) * 3 + tl.arange(0, 3))
            tl.store(out + tl.program_id(0), al.get_element(row, (2,)))

        device = torch.npu.current_device()
        n = triton.runtime.driver.active.utils.get_device_properties(device)["num_vectorcore"]
        out = torch.zeros(n, device="npu")
        last[(n,)](torch.arange(3.0 * n).npu(), out, multibuffer=False, unit_flag=True)
        print(__name__, sys.argv[1:], out[-1].item())
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["-m", *arguments])
        runpy.run_module("isotile.triton.ascend", run_name="__main__")

    try:
        run("script.py", "--flag")
    finally:
        for name in [name for name in sys.modules if name.startswith("torch_npu")]:
            del sys.modules[name]
    assert capsys.readouterr().out == "__main__ ['--flag'] 119.0\n"
    with pytest.raises(SystemExit, match=r"there is no file other\.py"):
        run("other.py")


def test_scan_operators_take_npu_tensors():
    x, mask = torch.randn(300).half(), torch.rand(300) < 0.5
    scanned = tcuscan_ops.run_scan_multi_core(x.npu(), 16)
    assert scanned.is_npu and torch.equal(scanned.cpu(), tcuscan_ops.run_scan_multi_core(x, 16))
    assert torch.equal(tcuscan_ops.run_compress(x.npu(), mask.npu(), 16).cpu(), x[mask])
    assert torch.npu.fallbacks()["tcuscan_ops::run_compress"] == 1
    assert tcuscan_ops.run_gen_lower(3, "npu", torch.int8).is_npu
    with pytest.raises(InvalidArgumentError, match="one device"):
        tcuscan_ops.run_compress(x.npu(), mask, 16)
