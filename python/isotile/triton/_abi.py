"""The tile compiler's part of isotile.h."""

import ctypes
import functools
import struct
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

from .._abi import Error, bind
from .._errors import BY_STATUS, IsotileError, KernelFormatError, StorageError

CHECK_BOUNDS = 1

PrintFn = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class KernelOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("source_name", c_char_p),
        ("target", c_char_p),
        ("isa", c_char_p),
        ("disable", c_char_p),
        ("last_pass", c_char_p),
        ("compiler", c_char_p),
        ("cache_folder", c_char_p),
        ("flags", c_uint64),
    ]


class KernelInfo(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("n_parameters", c_size_t),
        ("parameter_types", POINTER(c_char_p)),
        ("scratch_bytes", c_size_t),
        ("object_path", c_char_p),
    ]


# isotile_launch_args in the struct module's codes. Packing is much quicker than ctypes.
LAUNCH_FIELDS = {
    "size": "N",
    "grid": "3I",
    "arguments": "P",
    "n_arguments": "N",
    "extents": "P",
    "print": "P",
    "print_context": "P",
}
LAUNCH_ARGS = struct.Struct("".join(LAUNCH_FIELDS.values()))

_SOURCE = [c_char_p, c_size_t, POINTER(KernelOptions)]

# Each function's result and arguments. All of them let other threads run.
_FUNCTIONS: dict[str, list[Any]] = {
    "pass_name": [c_char_p, c_char_p, c_size_t, POINTER(c_bool)],
    "kernel_translate": [c_int, *_SOURCE, POINTER(c_void_p), POINTER(Error)],
    "kernel_compile": [c_int, *_SOURCE, POINTER(c_void_p), POINTER(Error)],
    "kernel_close": [None, c_void_p],
    "kernel_describe": [None, c_void_p, POINTER(KernelInfo)],
    "kernel_launch": [c_int, c_void_p, c_void_p, c_void_p, c_void_p],
    "free": [None, c_void_p],
}

# Elsewhere, a missing or damaged file is a model's.
_BY_STATUS = BY_STATUS | {2: StorageError, 3: KernelFormatError}


@functools.cache
def functions() -> SimpleNamespace:
    """The library's functions without their prefix."""
    return SimpleNamespace(
        **{name: bind(ctypes.CFUNCTYPE, name, types) for name, types in _FUNCTIONS.items()}
    )


def failure(status: int, error: Error) -> IsotileError:
    return _BY_STATUS.get(status, IsotileError)(error.message.decode(errors="replace"))


def call(function: Any, *arguments: object) -> None:
    """Calls a function that takes an isotile_error last, and raises its failure."""
    error = Error()
    if status := function(*arguments, error):
        raise failure(status, error)
