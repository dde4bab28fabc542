"""Calls the Ascend emulator's operators on NumPy arrays.

    npu = acl.load(build)
    out = npu.empty((2, 3))
    npu.run("Add", npu.tensor(a), npu.tensor(b, layout="gaps"), 1.0, out)
    out.read()

Arguments are converted as the operator's prototype in the headers asks. The emulator reads its
settings once, so a test that needs others uses `run_with_settings`.
"""

import atexit
import ctypes
import functools
import os
import re
import subprocess
import sys
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]

# Each type's code, and the NumPy type that holds it. INT4 takes an element for each nibble here.
TYPES = {
    "FLOAT": (0, np.float32),
    "FLOAT16": (1, np.float16),
    "INT8": (2, np.int8),
    "INT32": (3, np.int32),
    "UINT8": (4, np.uint8),
    "INT16": (6, np.int16),
    "UINT16": (7, np.uint16),
    "UINT32": (8, np.uint32),
    "INT64": (9, np.int64),
    "UINT64": (10, np.uint64),
    "DOUBLE": (11, np.float64),
    "BOOL": (12, np.bool_),
    "BF16": (27, np.uint16),
    "INT4": (29, np.int8),
}
FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NZ": 29, "NCL": 47}
LAYOUTS = ("dense", "gaps", "reversed")
NULL_POINTER, INVALID, DEVICE_FAULT = 161001, 161002, 507015
TO_DEVICE, TO_HOST = 1, 2
PLAIN = {
    "int64_t": c_int64,
    "uint64_t": c_uint64,
    "int": c_int,
    "int32_t": c_int,
    "int8_t": ctypes.c_int8,
    "bool": ctypes.c_bool,
    "double": ctypes.c_double,
    "float": ctypes.c_float,
}


class AclError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code, self.message = code, message


@functools.cache
def prototypes():
    """The (type, name) of each operator's own arguments."""
    found = {}
    for header in (ROOT / "emulator/include/aclnnop").glob("*.h"):
        for name, text in re.findall(r"_OPERATOR\(\s*(\w+),([^;]*)\);", header.read_text()):
            found[name] = [tuple(re.findall(r"\w+", part)[-2:]) for part in text.split(",")]
    return found


def type_of(array):
    return next(name for name, (_, held) in TYPES.items() if array.dtype == held)


def encode(array, dtype):
    if dtype != "BF16":
        return np.asarray(array).astype(TYPES[dtype][1])
    bits = np.asarray(array, np.float32).view(np.uint32).astype(np.uint64)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def decode(array, dtype):
    if dtype != "BF16":
        return array
    return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)


def lay_out(shape, layout):
    """Strides and an offset. "gaps" spaces out every axis; "reversed" is column-major."""
    gap = layout == "gaps"
    axes = range(len(shape)) if layout == "reversed" else reversed(range(len(shape)))
    strides, stride = [0] * len(shape), 1 + gap
    for axis in axes:
        strides[axis] = stride
        stride *= max(shape[axis], 1) + gap
    return strides, 3 * gap


def normal(shape, dtype="FLOAT", seed=0):
    """Normally distributed values that the type holds exactly."""
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return decode(encode(values, dtype), dtype).astype(np.float64)


def int64s(values):
    return (c_int64 * len(values))(*map(int, values))


class Tensor:
    """A view of `n_stored` elements of device memory."""

    def __init__(self, npu, address, n_stored, dtype, shape, strides, offset=0, format="ND"):
        self.npu, self.address, self.n_stored, self.dtype = npu, address, n_stored, dtype
        self.shape, self.strides, self.offset, self.format = tuple(shape), strides, offset, format

    def but(self, **changes):
        """Another view of the same memory."""
        return Tensor(**{**vars(self), **changes})

    def within(self, storage):
        strides = [stride * storage.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(storage[self.offset :], self.shape, strides)

    def storage(self):
        storage = np.empty(self.n_stored, TYPES[self.dtype][1])
        self.npu.copy(storage.ctypes.data, self.address, storage.nbytes, TO_HOST)
        return storage

    def read(self):
        """The values; BF16 comes as float32."""
        return decode(self.within(self.storage()).copy(), self.dtype)

    def describe(self):
        """A new aclTensor."""
        return self.npu.create(
            "Tensor",
            int64s(self.shape),
            c_uint64(len(self.shape)),
            TYPES[self.dtype][0] if isinstance(self.dtype, str) else self.dtype,
            int64s(self.strides),
            c_int64(self.offset),
            FORMATS[self.format],
            int64s([self.n_stored]),
            c_uint64(1),
            c_void_p(self.address),
        )


class Npu:
    """Device 0, with one stream."""

    def __init__(self, build):
        folder = Path(build) / "emulator/lib64"
        self.runtime, self.base, self.operators = (
            ctypes.CDLL(str(folder / f"lib{name}.so")) for name in ("ascendcl", "nnopbase", "opapi")
        )
        self.runtime.aclGetRecentErrMsg.restype = ctypes.c_char_p
        self.runtime.aclInit(None)
        self.check(self.runtime.aclrtSetDevice(0))
        self.stream, self.allocations = c_void_p(), []
        self.check(self.runtime.aclrtCreateStream(byref(self.stream)))

    def close(self):
        self.free_all()
        self.runtime.aclrtDestroyStream(self.stream)

    def check(self, code):
        if code:
            raise AclError(code, self.runtime.aclGetRecentErrMsg().decode())

    def allocate(self, n_bytes):
        address = c_void_p()
        self.check(self.runtime.aclrtMalloc(byref(address), c_size_t(max(n_bytes, 1)), 0))
        self.allocations.append(address)
        return address.value

    def free_all(self):
        self.runtime.aclrtSynchronizeStream(self.stream)
        while self.allocations:
            self.check(self.runtime.aclrtFree(self.allocations.pop()))

    def copy(self, to, source, n_bytes, kind):
        size = c_size_t(n_bytes)
        self.check(self.runtime.aclrtMemcpy(c_void_p(to), size, c_void_p(source), size, kind))

    def wait(self):
        self.check(self.runtime.aclrtSynchronizeStream(self.stream))

    def tensor(self, array, dtype=None, layout="dense", format="ND"):
        """Uploads an array. Axes that NumPy has broadcast keep their stride of 0."""
        array = np.asarray(array)
        dtype = dtype or type_of(array)
        repeats = [array.size > 0 and stride == 0 for stride in array.strides]
        stored = [1 if r else n for r, n in zip(repeats, array.shape, strict=True)]
        strides, offset = lay_out(stored, layout)
        strides = [0 if r else stride for r, stride in zip(repeats, strides, strict=True)]
        n_stored = offset + 1 + sum(max(n - 1, 0) * s for n, s in zip(stored, strides, strict=True))
        tensor = Tensor(self, None, n_stored, dtype, array.shape, strides, offset, format)

        storage = np.ones(n_stored + n_stored % 2, TYPES[dtype][1])
        tensor.within(storage)[...] = encode(array, dtype)
        if dtype == "INT4":
            storage = storage[::2] & 15 | storage[1::2] << 4
        tensor.address = self.allocate(storage.nbytes)
        self.copy(tensor.address, storage.ctypes.data, storage.nbytes, TO_DEVICE)
        return tensor

    def empty(self, shape, dtype="FLOAT", layout="dense", format="ND"):
        """An output, filled with a value that results seldom have."""
        return self.tensor(np.full(shape, 77), dtype, layout, format)

    def create(self, kind, *arguments):
        function = getattr(self.base, "aclCreate" + kind)
        function.restype = c_void_p
        handle = function(*arguments)
        self.check(0 if handle else INVALID)
        return c_void_p(handle)

    def destroy(self, kind, handle):
        self.check(getattr(self.base, "aclDestroy" + kind)(handle))

    def describe(self, kind, value):
        """A new descriptor. A Python float makes a FLOAT scalar, and an int an INT64."""
        if kind == "Tensor":
            return value.describe()
        if kind == "Scalar":
            array = np.asarray(value, np.float32 if type(value) is float else None)
            return self.create(kind, c_void_p(array.ctypes.data), TYPES[type_of(array)][0])
        if kind == "IntArray":
            return self.create(kind, int64s(value), c_uint64(len(value)))
        tensors = (c_void_p * len(value))(*(tensor.describe() for tensor in value))
        return self.create(kind, tensors, c_uint64(len(value)))

    def plan(self, name, *arguments):
        """The first phase. Returns the workspace's size and the executor.

        None is NULL, and a c_void_p is passed as it is.
        """
        converted, made = [], []
        for (kind, _), value in zip(prototypes()[name], arguments, strict=True):
            if kind in PLAIN:
                value = PLAIN[kind](value)
            elif kind == "aclDataType":
                value = TYPES[value][0] if isinstance(value, str) else value
            elif isinstance(value, str):
                value = value.encode()
            elif value is not None and not isinstance(value, c_void_p):
                value = self.describe(kind.removeprefix("acl"), value)
                made.append((kind.removeprefix("acl"), value))
            converted.append(value)
        size, executor = c_uint64(), c_void_p()
        function = getattr(self.operators, f"aclnn{name}GetWorkspaceSize")
        try:
            self.check(function(*converted, byref(size), byref(executor)))
        finally:
            for kind, handle in made:
                self.destroy(kind, handle)
        return size.value, executor

    def launch(self, name, size, executor):
        function = getattr(self.operators, "aclnn" + name)
        self.check(function(c_void_p(self.allocate(size)), c_uint64(size), executor, self.stream))

    def run(self, name, *arguments):
        """Both phases, and a wait. Raises AclError."""
        self.launch(name, *self.plan(name, *arguments))
        self.wait()


@functools.cache
def load(build):
    npu = Npu(build)
    atexit.register(npu.close)
    return npu


def run_with_settings(path, selection, **settings):
    """Runs some tests of a file in another process, with ISOTILE_NPU_<NAME> for each setting."""
    env = {**os.environ, **{f"ISOTILE_NPU_{k.upper()}": str(v) for k, v in settings.items()}}
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", path]
    done = subprocess.run([*command, "-k", selection], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
