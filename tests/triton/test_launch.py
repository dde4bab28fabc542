"""Arguments, and Triton's ways to compile, launch and time a kernel."""

import collections
import contextlib
import gc
import io
import math
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor

from isotile import ArgumentTypeError, InvalidArgumentError, KernelAssertionError, ops
from isotile.triton import settings


@triton.jit
def scale(x, out, factor, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) * factor, i < n)


X = torch.arange(100.0)


def doubled(**options):
    out = torch.zeros(100)
    scale[(4,)](X, out, 2.0, 100, 32, **options)
    return torch.equal(out, 2 * X)


def test_grid_may_be_a_function_or_hold_any_integers():
    for grid in lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),), [np.int64(4), True, 1]:
        out = torch.zeros(100)
        scale[grid](X, out, n=100, factor=2.0, BLOCK=32)
        assert torch.equal(out, 2 * X)


def test_compiled_kernel_shows_its_stages():
    kernel = scale.warmup(torch.float32, torch.float32, 2.0, 100, 32, grid=(1,))
    assert kernel.name == "scale" and kernel.metadata.target.backend == "isotile"
    assert "tt.func public @scale" in kernel.asm["ttir"]
    assert b'"builtin.module"' in kernel.asm["generic"]
    assert b"test_launch.py" in kernel.asm["generic"]
    assert kernel.asm["c"].count("{") == kernel.asm["c"].count("}") > 0


def test_options_for_gpus_are_ignored():
    assert doubled(num_warps=8, num_stages=4, num_ctas=2, maxnreg=128, launch_pdl=True)
    assert doubled(waves_per_eu=2, kpack=2, matrix_instr_nonkdim=16, enable_fp_fusion=True)
    assert doubled(extern_libs={"libdevice": "absent.bc"}, launch_cooperative_grid=True)
    with pytest.raises(KeyError, match="num_wraps"):
        doubled(num_wraps=4)


@triton.jit
def keep_all(outs, values):
    for i in tl.static_range(len(outs)):
        tl.store(outs[i], values[i])


def test_scalars_get_tritons_own_types():
    values = True, False, 1, -5, 2**31 - 1, -(2**31) - 1, 2**64 - 1, 0.1, 1e300
    dtypes = *[torch.bool] * 2, *[torch.int64] * 4, torch.uint64, *[torch.float64] * 2
    outs = tuple(torch.ones((), dtype=dtype) for dtype in dtypes)
    keep_all[(1,)](outs, values)
    assert [out.item() for out in outs] == [*values[:-2], np.float32(0.1), math.inf]


@triton.jit
def keep_annotated(
    whole,
    real,
    a: tl.int8,
    b: tl.uint8,
    c: tl.int16,
    d: tl.uint32,
    e: tl.int64,
    half: tl.float16,
    brain: tl.bfloat16,
    double: tl.float64,
):
    keep_all((whole, whole + 1, whole + 2, whole + 3, whole + 4), (a, b, c, d, e))
    keep_all((real, real + 1, real + 2), (half, brain, double))


@pytest.mark.parametrize("number", [0.1, -2.7, 1.00390625, 1.01171875, 65519, 65520, -1e39, 1e-7])
def test_annotated_scalars(number):
    whole, real = torch.zeros(5, dtype=torch.int64), torch.zeros(3, dtype=torch.float64)
    keep_annotated[(1,)](whole, real, -128, 255, -3, 2**32 - 1, -7, *[float(number)] * 3)
    assert whole.tolist() == [-128, 255, -3, 2**32 - 1, -7]
    exact = torch.tensor(number, dtype=torch.float64)
    assert real.tolist() == [exact.half().item(), exact.bfloat16().item(), number]


def test_scalar_that_does_not_fit_is_named():
    outs = torch.zeros(5, dtype=torch.int64), torch.zeros(3, dtype=torch.float64)
    with pytest.raises(InvalidArgumentError, match="b must be an integer from 0 to 255, not 257"):
        keep_annotated[(1,)](*outs, -128, 257, -3, 2**32 - 1, -7, 0.0, 0.0, 0.0)


Strided = collections.namedtuple("Strided", "base stride")


@triton.jit
def nested(out, parts, bias, FUNCTION: tl.constexpr, *rest):
    i = tl.arange(0, 4)
    total = tl.load(parts[0].base + i * parts[0].stride) * parts[1][0] + parts[1][1]
    if bias is not None:
        total += tl.load(bias + i)
    tl.store(out + i, FUNCTION(total) + rest[0] * rest[1])


@triton.jit
def negate(x):
    return -x


def test_tuples_none_and_functions():
    out = torch.zeros(4)
    nested[(1,)](out, (Strided(X, 3), (2.0, 1, None)), None, negate, 1, 5)
    assert torch.equal(out, 5 - (X[:12:3] * 2 + 1))
    nested[(1,)](out, (Strided(X, 1), (2.0, 7)), X[8:], negate, 2, 3)
    assert torch.equal(out, 6 - (X[:4] * 2 + 7 + X[8:12]))


def test_reinterpret_and_foreign_tensors():
    class Array:
        dtype = "float32"

        def __init__(self, array):
            self.data_ptr = lambda: array.ctypes.data

    out = np.zeros(100, "float32")
    as_bits = triton.reinterpret(X.view(torch.int32), tl.float32)
    for check_bounds in False, True:
        with settings(check_bounds=check_bounds):
            scale[(4,)](as_bits, Array(out), 2.0 + check_bounds, 100, 32)
        assert np.array_equal(out, X.numpy() * (2 + check_bounds))


@triton.jit
def copy_by_descriptors(source, others, n_rows):
    row, column = tl.program_id(0) * 8, tl.program_id(1) * 16
    tile = source.load([row, column])
    others[0].store([row, column], tile)
    made = tl.make_tensor_descriptor(others[1], [n_rows, 24], [24, 1], [8, 16])
    made.store([row, column], tile + made.load([row, column]))


@pytest.mark.parametrize(("padding", "filler"), [("zero", 0.0), ("nan", math.nan)])
def test_descriptors_from_the_host_and_the_kernel(padding, filler):
    x, padded, summed = torch.randn(13, 20), torch.ones(16, 32), torch.ones(14, 24)
    source = TensorDescriptor.from_tensor(x, [8, 16], padding)
    others = TensorDescriptor.from_tensor(padded, [8, 16]), summed
    with settings(check_bounds=padding == "nan"):
        copy_by_descriptors[(2, 2)](source, others, 13)
    want = torch.nn.functional.pad(x, (0, 12, 0, 3), value=filler)
    np.testing.assert_array_equal(padded, want)
    np.testing.assert_array_equal(summed, torch.cat([want[:13, :24] + 1, torch.ones(1, 24)]))


SIGNATURE = {"x": "*fp32", "out": "*fp32", "factor": "fp32", "n": "i32"}


def test_compiled_kernel_is_launched_with_or_without_its_constants():
    warm = scale.warmup(X, X, 2.0, 100, 32, grid=(1,))
    made = triton.compile(
        ASTSource(scale, SIGNATURE, {"BLOCK": 32}), GPUTarget("isotile", "cpu", 32)
    )
    for kernel in warm, made:
        for constants in (), (32,):
            out = torch.zeros(100)
            kernel[4, 1, 1](X, out.data_ptr(), 2, 100, *constants)
            assert torch.equal(out, 2 * X)


def test_ttir_file_is_compiled(tmp_path):
    path = tmp_path / "scale.ttir"
    path.write_text(scale.warmup(X, X, 2.0, 100, 32, grid=(1,)).asm["ttir"])
    out = torch.zeros(100)
    triton.compile(str(path))[4, 1, 1](X, out, 2.0, 100)
    assert torch.equal(out, 2 * X)

    path.write_text(path.read_text().replace("arith.mulf", "arith.addf"))
    scale[(4,)](X, out, 2.0, 100, 32, ir_override=str(path))
    assert torch.equal(out, 2 + X)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((X, X.to("meta"), 2.0, 9), InvalidArgumentError, "out is on the device meta.*\\.cpu"),
        ((X.numpy(), X, 2.0, 9), ArgumentTypeError, "x must be a tensor, not ndarray"),
        ((X, X, "2", 9), ArgumentTypeError, "factor must be a number, not str"),
        ((X, X, 2.0, 9.0), ArgumentTypeError, "n must be an integer .*, not float"),
        ((X, X, 2.0, 2**31), InvalidArgumentError, "n must be an integer .*, not 2147483648"),
        ((X, X), ArgumentTypeError, "takes 5 arguments, not 2"),
    ],
)
def test_wrong_argument_is_named(args, error, message):
    with pytest.raises(error, match=f"^scale:? {message}"):
        scale.warmup(X, X, 2.0, 100, 32, grid=(1,))[1, 1, 1](*args)


@pytest.mark.parametrize(
    ("grid", "error"),
    [
        ((-1,), InvalidArgumentError),
        ((1, 2**31), InvalidArgumentError),
        ((1, 1, 2**70), InvalidArgumentError),
        ((100 / 32,), ArgumentTypeError),
        ((1, None), ArgumentTypeError),
    ],
)
def test_bad_grid_is_refused(grid, error):
    with pytest.raises(error, match="^scale: .*the grid"):
        scale[grid](X, X, 2.0, 100, 32)


def test_empty_tensors_and_grids():
    out = torch.full((100,), 7.0)
    scale[(0,)](X, out, 2.0, 100, 32)
    scale[(1,)](X[:0], out, 2.0, 0, 32)
    assert (out == 7).all()
    scale[(0,)](X[:0], torch.empty(0), 2.0, 100, 32)
    scale[(1,)](X[:0], torch.empty(0), 2.0, 0, 32)


def test_launch_hooks():
    events, hooks = [], triton.knobs.runtime

    def enter(metadata):
        events.append(("enter", metadata.get()["name"], out[1].item()))

    def leave(metadata):
        events.append(("exit", metadata.get()["name"], out[1].item()))

    out = torch.zeros(100)
    hooks.launch_enter_hook.add(enter)
    hooks.launch_exit_hook.add(leave)
    try:
        scale[(4,)](X, out, 2.0, 100, 32)
    finally:
        hooks.launch_enter_hook.remove(enter)
        hooks.launch_exit_hook.remove(leave)
    assert events == [("enter", "scale", 0), ("exit", "scale", 2)]


def test_autotune_and_heuristics():
    configs = [triton.Config({"BLOCK": 32}, num_warps=2, maxnreg=64), triton.Config({"BLOCK": 128})]
    guessed = triton.heuristics({"factor": lambda args: args["n"] / 50})(scale)
    tuned = triton.autotune(configs, key=["n"], restore_value=["out"], cache_results=True)(guessed)
    out = X.clone()
    tuned[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](out, out=out, n=100)
    assert torch.equal(out, 2 * X) and tuned.best_config in configs


def test_do_bench_counts_milliseconds():
    assert 2 <= triton.testing.do_bench(lambda: time.sleep(0.002), 1, 20, return_mode="min") < 50


def test_properties_size_a_persistent_grid():
    device = driver.active.get_active_torch_device()
    found = driver.active.utils.get_device_properties(device.index)
    kernel = scale.warmup(X, X, 2.0, 100, 32, num_warps=8, grid=(1,))
    kernel._init_handles()
    by_registers = found["max_num_regs"] // (kernel.n_regs * found["warpSize"] * 8)
    assert min(by_registers, found["max_shared_mem"] // kernel.metadata.shared) == 8
    assert device.type == "cpu" and found["multiprocessor_count"] == ops.get_num_threads()


@triton.jit
def report(x, n):
    tl.device_print("x", tl.load(x + 2 * tl.program_id(0) + tl.arange(0, 2)))
    if tl.program_id(0) == 1:
        tl.device_print("n", -n, n.to(tl.uint8))
        tl.device_print("n", n, hex=True)
        print("done")


@pytest.mark.parametrize("target", ["cpu", "interpreter"])
def test_device_print_writes_to_sys_stdout(target):
    with contextlib.redirect_stdout(io.StringIO()) as output, settings(target=target):
        report[(2,)](X, 250)
    assert output.getvalue().splitlines() == [
        "pid (0, 0, 0) idx (0) x: 0.000000",
        "pid (0, 0, 0) idx (1) x: 1.000000",
        "pid (1, 0, 0) idx (0) x: 2.000000",
        "pid (1, 0, 0) idx (1) x: 3.000000",
        "pid (1, 0, 0) idx () n: (operand 0) -250",
        "pid (1, 0, 0) idx () n: (operand 1) 250",
        "pid (1, 0, 0) idx () n: 0x000000fa",
        "pid (1, 0, 0) done",
    ]


def test_failure_to_print_is_raised():
    (closed := io.StringIO()).close()
    with contextlib.redirect_stdout(closed), pytest.raises(ValueError, match="closed file"):
        report[(2,)](X, 250)


@triton.jit
def insist(x, limit):
    i = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.device_assert(tl.load(x + i) < limit, "x is too large", mask=i != 41)


@pytest.mark.parametrize("target", ["cpu", "interpreter"])
def test_device_assert(target):
    with settings(target=target):
        with pytest.raises(KernelAssertionError) as caught:
            insist[(25,)](X, 41.0, debug=True)
        insist[(25,)](X, 100.0, debug=True)
        insist[(25,)](X, 41.0)  # as on a GPU, only debug mode has assertions
    assert isinstance(caught.value, AssertionError) and isinstance(caught.value, RuntimeError)
    place = f"test_launch.py:{insist.def_file_line_number + 2}:"
    for part in place, "x is too large", "program (10, 0, 0)", "index (2)":
        assert part in str(caught.value)


def test_threads_share_a_kernel():
    assert doubled()
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: doubled(), range(400)))


def test_any_number_of_threads():
    try:
        for n in 1, 2, 7:
            ops.set_num_threads(n)
            assert driver.active.utils.get_device_properties(0)["multiprocessor_count"] == n
            assert doubled()
    finally:
        ops.set_num_threads(None)


def test_forked_child_launches():
    assert doubled()
    child = multiprocessing.get_context("fork").Process(target=lambda: exit(not doubled()))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_kernel_is_unloaded_with_its_last_reference(caches):
    def n_loaded():
        gc.collect()
        with open("/proc/self/maps") as maps:
            return len({line.split()[-1] for line in maps if str(caches) in line})

    before = n_loaded()
    kernel = triton.compile(ASTSource(scale, SIGNATURE, {"BLOCK": 2}))
    kernel[1, 1, 1](X, torch.zeros(2), 2.0, 2)
    assert n_loaded() == before + 1
    del kernel
    assert n_loaded() == before
