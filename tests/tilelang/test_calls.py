"""The ways to compile and call a kernel, its settings, and what it leaves behind."""

import inspect
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tilelang
import tilelang.language as T
import torch
from tilelang.autotuner import set_autotune_inputs

from isotile import ArgumentTypeError, FindingError, InvalidArgumentError, KernelAssertionError
from isotile.tilelang import Kernel, PipeProgram, settings, simulations


def doubling(n_stages=0, tile=64):
    n = T.dynamic("n")

    @T.prim_func
    def double(x: T.Tensor((n,), "float32"), out: T.Tensor((n,), "float32")):
        with T.Kernel(1):
            part = T.alloc_shared((tile,), "float32")
            for k in T.Pipelined(T.ceildiv(n, tile), num_stages=n_stages):
                T.copy(x[k * tile], part)
                for i in T.Parallel(tile):
                    out[k * tile + i] = part[i] * 2

    return double


@pytest.fixture(scope="module")
def double():
    return tilelang.compile(doubling(), out_idx=[1], target="cuda", pass_configs={})


def test_one_kernel_follows_the_environment(double, monkeypatch, tmp_path):
    x = torch.randn(100)
    assert torch.equal(double(x), x * 2) and "c" in double.asm
    monkeypatch.setenv("ISOTILE_TARGET", "ascend-a3")
    monkeypatch.setenv("ISOTILE_TRACE", str(tmp_path / "report.html"))
    assert torch.equal(double(x), x * 2) and "ascend-a3" in double.get_kernel_source()
    assert "test_calls.py" in (tmp_path / "report.html").read_text()
    with settings(target="interpreter", last_pass="access"):
        assert "load_block" in double.asm["tile"] and torch.equal(double(x), x * 2)


def test_stages_are_slots_unless_the_settings_say_otherwise():
    def program(n_stages, **chosen):
        with settings(target="ascend-a2", **chosen):
            return Kernel(doubling(n_stages)).asm["pipe"]

    assert program(3) == program(0, slots=3) != program(0)
    assert program(3, slots=2) == program(0)
    assert program(9) == program(0, slots=4)


def test_pipe_program_and_command_take_the_texts(double, isotile, tmp_path):
    x, out = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    with settings(target="ascend-950"):
        texts = double.asm
    PipeProgram(texts["pipe"])[1](x, out, 100)
    assert (out == 2 * x).all()
    (source := tmp_path / "double.tile").write_text(texts["source"])
    assert isotile("compile", source, "--target", "ascend-950").stdout == texts["pipe"]
    np.save(tmp_path / "x.npy", x)
    arguments = f"--arg=x={tmp_path}/x.npy", "--arg=out=f32[100]", "--arg=n=100"
    isotile("simulate", source, "--target=ascend-a2", *arguments, f"--save=out={tmp_path}/y.npy")
    assert (np.load(tmp_path / "y.npy") == 2 * x).all()


def test_finding_points_at_the_kernels_line():
    @T.prim_func
    def racy(out: T.Tensor((64,), "int32")):
        with T.Kernel(8) as b:
            T.fill(out, b)

    line = inspect.currentframe().f_lineno - 2
    with settings(target="ascend-a2"), pytest.raises(FindingError) as caught:
        Kernel(racy, 0)()
    place = caught.value.simulation.findings[0].places[0]
    assert (os.path.basename(place["file"]), place["line"]) == ("test_calls.py", line)


def test_eager_function_with_two_kernels_strides_and_scalars(everywhere):
    @tilelang.jit
    def centre(x, shift: T.float32):
        m, n, step = T.dynamic("m"), T.const("n"), T.dynamic("step")
        x: T.StridedTensor((m, n), (1, step), "float32")
        out, sums = T.empty((m, n), "float32"), T.empty((m,), "float32")
        peaks = T.alloc_global((m,), "float32")
        with T.Kernel(m) as row:
            tile, one = T.alloc_fragment((n,), "float32"), T.alloc_fragment((1,), "float32")
            T.copy(x[row, :], tile)
            T.reduce_max(tile, one)
            peaks[row] = one[0]
            T.reduce_sum(tile, one)
            sums[row] = one[0]
        with T.Kernel(n) as column:
            for i in T.Parallel(m):
                out[i, column] = x[i, column] - peaks[i] + shift
        return out, sums

    x = torch.randint(0, 99, (3, 5)).float().T
    out, sums = everywhere(centre, x, 0.5)
    assert torch.equal(out, x - x.amax(1, keepdim=True) + 0.5) and torch.equal(sums, x.sum(1))
    with pytest.raises(InvalidArgumentError, match="has 2 kernels"):
        _ = centre.compile(x).asm


def test_autotune_takes_the_least_modelled_time_that_fits():
    @tilelang.autotune(configs=[{"tile": 1 << 25}, {"tile": 8}, {"tile": 512}, {"tile": 32}])
    @tilelang.jit(out_idx=-1)
    def tuned(n_stages, tile=64):
        return doubling(n_stages, tile)

    x = torch.randn(1000)
    with settings(target="ascend-a2"), simulations() as runs:
        with set_autotune_inputs(x):
            kernel = tuned(2)
        assert tuned(2) is kernel and len(runs) == 3 and kernel.config == {"tile": 512}
        assert kernel.latency * 1000 == pytest.approx(min(run.microseconds for run in runs))
        assert torch.equal(kernel(x), x * 2) and "f32[16]" in tuned(2, tile=16).asm["source"]
        with pytest.warns(UserWarning, match="takes the first configuration that fits"):
            assert tuned(1).config == {"tile": 8}


def test_autotune_keeps_the_arguments_and_drops_what_is_wrong():
    @tilelang.autotune(configs=[{"count": 4}, {"count": 8}], ref_prog=torch.neg)
    @tilelang.jit
    def negate(x, count=1):
        x: T.Tensor((8,), "float32")
        out = T.empty((8,), "float32")
        with T.Kernel(1):
            T.clear(out)
            for i in T.serial(count):
                out[i] = -x[i]
                x[i] += 1
        return out

    x = torch.ones(8)
    with settings(target="interpreter"):
        assert negate(x).tolist() == [-1] * 8 and x.tolist() == [2] * 8


def test_tilelangs_profiler_checks_a_kernel():
    @T.prim_func
    def negate(x: T.Tensor((8,), "float32"), out: T.Tensor((8,), "float32")):
        with T.Kernel(1):
            for i in T.Parallel(8):
                out[i] = -x[i]

    with settings(target="ascend-a2"), simulations() as runs:
        profiler = Kernel(negate, 1).get_profiler(tilelang.TensorSupplyType.Normal)
        profiler.assert_allclose(torch.neg)
        with pytest.raises(AssertionError):
            profiler.assert_allclose(torch.exp)
    assert len(runs) == 2


def test_assertions_and_prints(capsys):
    @T.prim_func
    def kernel(x: T.Tensor((3,), "int32"), n: T.int32, scale: T.float32):
        assert n < 9, "too many"
        assert scale > 0, "no scale"
        with T.Kernel(1):
            T.print(x[0] + n, 'su"m')
            for i in T.Parallel(3):
                T.device_assert(x[i] > 0, "not positive")

    compiled = Kernel(kernel)
    with settings(target="interpreter"):
        compiled(torch.tensor([1, 2, 3]).int(), 4, 1.0)
        assert capsys.readouterr().out.endswith('su"m: 5\n')
        with pytest.raises(KernelAssertionError, match=r"(?s)test_calls.py:\d+.*not positive"):
            compiled(torch.tensor([1, 0, 3]).int(), 4, 1.0)
        with pytest.raises(KernelAssertionError, match="too many"):
            compiled(torch.tensor([1, 2, 3]).int(), 9, 1.0)
        with pytest.raises(KernelAssertionError, match="no scale"):
            compiled(torch.tensor([1, 2, 3]).int(), 4, 0.0)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([torch.ones(4)], ArgumentTypeError, r"takes 2 arguments \(x, out\), not 1"),
        ([torch.ones(4), [1.0]], ArgumentTypeError, "out must be a tensor, not list"),
        ([torch.ones(4).half(), torch.ones(4)], ArgumentTypeError, "x must hold torch.float32"),
        ([torch.ones(4), torch.ones(5)], InvalidArgumentError, r"out must have the shape \[4\]"),
        ([torch.ones(2, 2), torch.ones(4)], InvalidArgumentError, r"x must have the shape \[n\]"),
        ([torch.ones(8)[::2], torch.ones(4)], InvalidArgumentError, "x must have the strides"),
        ([torch.ones(4)._neg_view(), torch.ones(4)], InvalidArgumentError, "x does not hold its"),
        ([torch.ones(4, device="meta"), torch.ones(4)], InvalidArgumentError, "x is on the device"),
    ],
)
def test_wrong_arguments_are_explained(double, arguments, error, message):
    with pytest.raises(error, match=message):
        Kernel(double.prim_func)(*arguments)


def test_wrong_function_or_out_idx_is_explained(double):
    with pytest.raises(ArgumentTypeError, match="must be a @T.prim_func"):
        Kernel(doubling)
    with pytest.raises(InvalidArgumentError, match="out_idx"):
        Kernel(double.prim_func, 2)


def test_unchanged_script_runs_without_triton(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['triton'] = None")
    code = """
        import sys, tilelang, tilelang.language as T

        @tilelang.jit(out_idx=0)
        def count(n):
            @T.prim_func
            def main(out: T.Tensor((n,), "int32")):
                with T.Kernel(1):
                    for i in T.Parallel(n):
                        out[i] = i
            return main

        print(count(int(sys.argv[1]))().tolist())
    """
    (script := tmp_path / 'a "ü".py').write_text(textwrap.dedent(code))
    paths = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    done = subprocess.run(
        [sys.executable, "-m", "isotile.tilelang", script, "3"],
        env=os.environ | {"PYTHONPATH": paths, "ISOTILE_TARGET": "ascend-a2"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stdout) == (0, "[0, 1, 2]\n"), done.stderr
