"""Pipe programs, loaded and launched on the emulator's streams."""

import contextlib
import re
import struct
import subprocess
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p, cast, create_string_buffer

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import acl

SCALE = """\
pipe 1
chip ascend-a2
kernel "scale" (%x: ptr "x", %factor: f32 "factor", %out: ptr "out") {
  %tile: f32[64] = buffer <ub, 0, 1>
  core <vector0> {
    %from: i64 = bitcast %x
    %to: i64 = bitcast %out
    MTE2 %tile <- load_block %from, true, f32 0, i64 4, i64 0, i64 64
    set_flag <MTE2, V, 0>
    wait_flag <MTE2, V, 0>
    V %tile <- mul %tile, %factor
    set_flag <V, MTE3, 0>
    wait_flag <V, MTE3, 0>
    MTE3 store_block %to, true, %tile, i64 4, i64 0, i64 64
  }
}
"""
X = np.arange(64, dtype=np.float32)
BAD_ARGUMENT, REFUSED, WRONG_CONTEXT, DEAD = 100000, 107000, 107003, 107017


def fails(code, pattern):
    return pytest.raises(acl.AclError, match=f"^{code}: .*{pattern}")


class Client:
    """The runtime's calls, which raise. What it makes is destroyed with `stack`."""

    def __init__(self, npu, stack):
        self.npu, self.stack = npu, stack

    def call(self, name, *arguments):
        self.npu.check(getattr(self.npu.runtime, name)(*arguments))

    def make(self, name, *arguments, destroy=None):
        handle = c_void_p()
        self.call(name, *arguments, byref(handle))
        if destroy:
            self.stack.callback(getattr(self.npu.runtime, destroy), handle)
        return handle

    def load(self, text=SCALE):
        data = text.encode()
        size = c_size_t(len(data))
        return self.make("aclrtBinaryLoadFromData", data, size, None, destroy="aclrtBinaryUnLoad")

    def function(self, text=SCALE):
        name = re.search(r'kernel "(\w+)"', text)[1]
        return self.make("aclrtBinaryGetFunction", self.load(text), name.encode())

    def launch(self, function, args, n_blocks=1, stream=None):
        where = c_uint32(n_blocks), stream or self.npu.stream
        packed = args, c_size_t(len(args))
        self.call(
            "aclrtLaunchKernelWithHostArgs", function, *where, None, *packed, None, c_size_t()
        )

    def stream(self):
        return self.make("aclrtCreateStream", destroy="aclrtDestroyStream")

    def capture(self, work):
        self.call("aclmdlRICaptureBegin", self.npu.stream, 0)
        work()
        return self.make("aclmdlRICaptureEnd", self.npu.stream, destroy="aclmdlRIDestroy")

    def free(self, tensor):
        (found,) = [held for held in self.npu.allocations if held.value == tensor.address]
        self.npu.allocations.remove(found)
        self.call("aclrtFree", found)


@pytest.fixture
def client(npu):
    with contextlib.ExitStack() as stack:
        yield Client(npu, stack)


def scaling(x, factor, out):
    return struct.pack("PfP", getattr(x, "address", x), factor, getattr(out, "address", out))


def test_hand_written_program_runs_in_its_streams_order(npu, client, tmp_path):
    (tmp_path / "scale.pipe").write_text(SCALE)
    binary = client.make("aclrtBinaryLoadFromFile", bytes(tmp_path / "scale.pipe"), None)
    function = client.make("aclrtBinaryGetFunction", binary, b"scale")
    x, middle, out = npu.tensor(X), npu.empty((64,)), npu.empty((64,))
    client.launch(function, scaling(x, -2, middle))
    npu.launch("Abs", *npu.plan("Abs", middle, middle))
    client.launch(function, scaling(middle, 3, out))
    client.call("aclrtBinaryUnLoad", binary)
    npu.wait()
    assert (out.read() == 6 * X).all()
    with fails(DEAD, "function .* destroyed by aclrtBinaryUnLoad"):
        client.launch(function, scaling(x, 2, out))


def test_parameters_are_laid_out_as_in_a_struct(client):
    function, count, offset, size = client.function(), c_size_t(), c_size_t(), c_size_t()
    client.call("aclrtFunctionGetParamCount", function, byref(count))
    found = []
    for i in range(count.value):
        client.call("aclrtFunctionGetParamInfo", function, c_size_t(i), byref(offset), byref(size))
        found.append((offset.value, size.value))
    assert found == [(0, 8), (8, 4), (16, 8)]
    with fails(BAD_ARGUMENT, "has 3 parameters"):
        client.call("aclrtFunctionGetParamInfo", function, count, byref(offset), byref(size))


def test_arguments_may_be_an_array_or_on_the_device(npu, client):
    function, x, out = client.function(), npu.tensor(X), npu.empty((64,))
    packed = create_string_buffer(scaling(x, 2, out))
    array = (c_void_p * 3)(*(cast(packed, c_void_p).value + offset for offset in (0, 8, 16)))
    client.call("aclrtLaunchKernelWithArgsArray", function, 1, npu.stream, None, array)
    npu.wait()
    assert (out.read() == 2 * X).all()

    args, later = (npu.tensor(np.frombuffer(scaling(x, f, out), np.uint8)) for f in (3, 4))
    size = c_size_t(24)
    launch = function, 1, c_void_p(args.address), size, npu.stream
    client.call("aclrtLaunchKernel", *launch)
    with fails(REFUSED, r"\[race\].*`scale.out`"):
        out.read()
    client.call("aclrtMemcpyAsync", launch[2], size, c_void_p(later.address), size, 3, npu.stream)
    client.call("aclrtLaunchKernel", *launch)
    npu.wait()
    assert (out.read() == 4 * X).all()
    with fails(REFUSED, "not device memory"):
        client.call("aclrtLaunchKernel", function, 1, packed, size, npu.stream)


def test_launch_is_captured_and_replayed(npu, client):
    function, x = client.function(), npu.tensor(X)
    graph = client.capture(lambda: client.launch(function, scaling(x, 2, x)))
    assert (x.read() == X).all()
    for _ in range(3):
        client.call("aclmdlRIExecuteAsync", graph, npu.stream)
    npu.wait()
    assert (x.read() == 8 * X).all()
    client.free(x)
    with fails(REFUSED, r"\[use-after-free\].*`scale.x`"):
        client.call("aclmdlRIExecuteAsync", graph, npu.stream)


def test_streams_may_share_an_input_and_an_allocation_but_not_an_output(npu, client):
    function, other = client.function(), client.stream()
    x, out = npu.tensor(X), npu.empty((2, 64))
    client.launch(function, scaling(x, 2, out))
    client.launch(function, scaling(x, 3, out.address + 256), stream=other)
    with fails(REFUSED, r"\[race\].*writes `scale.out`.*earlier .* writes `scale.out`"):
        client.launch(function, scaling(x, 4, out), stream=other)
    with fails(REFUSED, r"\[race\].*earlier .* reads `scale.x`"):
        npu.copy(x.address, X.ctypes.data, X.nbytes, acl.TO_DEVICE)
    npu.wait()
    client.call("aclrtSynchronizeStream", other)
    assert (out.read() == [2 * X, 3 * X]).all()


def test_unwritten_memory_reads_as_nan(npu, client):
    fresh, out = npu.allocate(1 << 20), npu.empty((64,))
    client.launch(client.function(), scaling(fresh + (1 << 18) - 128, 1, out))
    npu.wait()
    assert np.isnan(out.read()).all()


def test_stray_address_is_a_fault_with_its_line(npu, client):
    function, x, freed = client.function(), npu.tensor(X), npu.tensor(X)
    client.free(freed)
    for args, rule, line, reason in (
        (scaling(freed, 2, x), "use-after-free", 8, "which aclrtFree has freed"),
        (scaling(x, 2, x.address + 64), "out-of-range", 14, "bytes 64 to 319 of allocation"),
        (scaling(X.ctypes.data, 2, x), "bad-address", 8, "not device memory"),
        (scaling(x, 2, 0), "bad-address", 14, "not device memory"),
    ):
        client.launch(function, args)
        with fails(acl.DEVICE_FAULT, rf"\[{rule}\].*pipe program:{line}\b.*{reason}"):
            npu.wait()
    assert (x.read() == X).all()


def test_reserved_addresses_are_reached_only_where_they_are_mapped(npu, client):
    size, start = c_size_t(2 << 20), c_void_p()
    client.call(
        "aclrtReserveMemAddress", byref(start), c_size_t(4 << 20), c_size_t(), None, c_uint64()
    )
    client.stack.callback(client.call, "aclrtReleaseMemAddress", start)
    physical, on_device = c_void_p(), struct.pack("3iIiQ", 0, 0, 1, 0, 1, 0)
    client.call("aclrtMallocPhysical", byref(physical), size, on_device, c_uint64())
    client.stack.callback(client.call, "aclrtFreePhysical", physical)
    client.call("aclrtMapMem", start, size, c_size_t(), physical, c_uint64())
    client.stack.callback(client.call, "aclrtUnmapMem", start)
    function, x, last = client.function(), npu.tensor(X), start.value + size.value - 256
    client.launch(function, scaling(x, 2, last))
    npu.wait()
    assert (x.but(address=last, n_stored=64).read() == 2 * X).all()
    client.launch(function, scaling(x, 2, last + 32))
    with fails(acl.DEVICE_FAULT, r"\[unmapped\].*byte 2097152"):
        npu.wait()


def test_finding_of_the_simulator_is_the_streams_fault(npu, client):
    x = npu.tensor(X)
    client.launch(client.function(SCALE.replace("set_flag <V, MTE3, 0>", "")), scaling(x, 2, x))
    with fails(acl.DEVICE_FAULT, r"\[kernel\].*deadlock"):
        npu.wait()
    client.launch(client.function(), scaling(x, 2, x))
    npu.wait()
    assert (x.read() == 2 * X).all()


def test_bad_binary_is_refused(client, tmp_path):
    for text, message in (
        (SCALE.replace("a2", "950"), "for ascend-950, but the emulator's Ascend910B2"),
        (SCALE.replace("pipe 1", "pipe 99"), "version 99"),
        (SCALE[:200], r"pipe program:\d+"),
        (SCALE + "checksum 00\n", "damaged"),
        ("\x7fELF", "no pipe program"),
        ("", "no pipe program"),
    ):
        with fails(BAD_ARGUMENT, rf"\[bad-binary\].*{message}"):
            client.load(text)
    with fails(BAD_ARGUMENT, "absent.pipe"):
        client.make("aclrtBinaryLoadFromFile", bytes(tmp_path / "absent.pipe"), None)
    with fails(BAD_ARGUMENT, 'kernel is "scale", and not "shift"'):
        client.make("aclrtBinaryGetFunction", client.load(), b"shift")


def test_bad_launch_is_refused(npu, client):
    function, x = client.function(), npu.tensor(X)
    args = scaling(x, 2, x)
    with fails(BAD_ARGUMENT, "are 20 bytes.*take 24, or 36 with a grid"):
        client.launch(function, args[:20])
    with fails(BAD_ARGUMENT, "number of blocks"):
        client.launch(function, args, n_blocks=0)
    with fails(BAD_ARGUMENT, r"grid \(1, -1, 1\)"):
        client.launch(function, args + struct.pack("3i", 1, -1, 1))
    with fails(DEAD, "kind 'binary'"):
        client.launch(client.load(), args)
    client.launch(function, args + struct.pack("3i", 1, 0, 1))
    assert (x.read() == X).all()


def test_second_device_needs_its_own_binary_and_peer_access(npu, client):
    count = c_uint32()
    client.call("aclrtGetDeviceCount", byref(count))
    if count.value < 2:
        return acl.run_with_settings(__file__, "second_device or order", count=2, check="strict")
    function, x = client.function(), npu.tensor(X)
    client.call("aclrtSetDevice", 1)
    client.stack.callback(client.call, "aclrtSetDevice", 0)
    stream = client.stream()
    with fails(WRONG_CONTEXT, "loaded on npu0"):
        client.launch(function, scaling(x, 2, x), stream=stream)
    with fails(REFUSED, r"\[peer-access\]"):
        client.launch(client.function(), scaling(x, 2, x), stream=stream)


def test_runtime_exports_nothing_of_the_compiler(build):
    command = ["nm", "--dynamic", "--defined-only", build / "emulator/lib64/libascendcl.so"]
    names = [line.split()[-1] for line in subprocess.check_output(command, text=True).splitlines()]
    assert [name for name in names if re.match("isotile|tile|sim|pipe|cpu", name)] == []


# ---- Compiled kernels ----


@pytest.fixture
def compile_for_npu(build, monkeypatch, tmp_path):
    """Gives the pipe program of a Triton kernel with this signature."""
    monkeypatch.setenv("ISOTILE_LIBRARY", str(build / "libisotile.so"))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    def compile(function, *types, **options):
        kernel = triton.jit(function)
        source = triton.compiler.ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)))
        return triton.compile(source, GPUTarget("isotile", "ascend-a2", 32), options).asm["pipe"]

    return compile


def batched_product(a, b, out, n):
    i, batch = tl.arange(0, 32), tl.program_id(2) * n * n
    rows, columns = tl.program_id(0) * 32 + i[:, None], tl.program_id(1) * 32 + i[None, :]
    total = tl.zeros((32, 32), tl.float32)
    for k in range(0, n, 32):
        left = tl.load(a + batch + rows * n + k + i[None, :])
        total = tl.dot(left, tl.load(b + batch + (k + i[:, None]) * n + columns), total)
    tl.store(out + batch + rows * n + columns, total)


@pytest.mark.parametrize("n_blocks", [1, 5, 100])
def test_compiled_product_takes_a_grid_of_three_dimensions(npu, client, compile_for_npu, n_blocks):
    function = client.function(compile_for_npu(batched_product, "*fp16", "*fp16", "*fp32", "i32"))
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 3, 64, 64)).astype(np.float16)
    left, right, out = npu.tensor(a), npu.tensor(b), npu.empty(a.shape)
    args = struct.pack("3P4i", left.address, right.address, out.address, 64, 2, 2, 3)
    client.launch(function, args, n_blocks)
    assert (left.read() == a).all()
    with fails(REFUSED, r"\[race\].*writes `batched_product.out`"):
        out.read()
    npu.wait()
    assert (out.read() == a.astype(np.float32) @ b.astype(np.float32)).all()


def scatter_rows(table, places, out):
    i = tl.arange(0, 64)
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0) * 64 + tl.load(places + i), tl.load(row + i))


def test_compiled_kernel_follows_pointers_from_memory(npu, client, compile_for_npu):
    function = client.function(compile_for_npu(scatter_rows, "*i64", "*i32", "*fp32"))
    rows, out = [npu.tensor(X + i) for i in range(3)], npu.empty((3, 64))
    table = npu.tensor(np.array([row.address for row in rows]))
    places = npu.tensor(np.arange(63, -1, -1, dtype=np.int32))
    args = struct.pack("3P", table.address, places.address, out.address)
    client.launch(function, args, 3)
    table.read(), places.read()
    with fails(REFUSED, r"\[race\].*writes `scatter_rows.out`"):
        out.read()
    npu.wait()
    assert (out.read() == [X[::-1] + i for i in range(3)]).all()
    client.free(rows[1])
    client.launch(function, args, 3)
    with fails(acl.DEVICE_FAULT, r"\[use-after-free\].*test_pipe_programs\.py:\d+"):
        npu.wait()


def speak(flag, n):
    tl.device_print("n", n)
    tl.device_assert(flag, "the flag is off")


def test_compiled_kernel_prints_and_asserts(npu, client, compile_for_npu, capfd):
    function = client.function(compile_for_npu(speak, "i1", "i16", debug=True))
    client.launch(function, struct.pack("?h", True, -3))
    npu.wait()
    assert capfd.readouterr().out.endswith("n: -3\n")
    client.launch(function, struct.pack("?h", False, 0))
    with fails(acl.DEVICE_FAULT, r"\[kernel-assert\].*the flag is off"):
        npu.wait()
