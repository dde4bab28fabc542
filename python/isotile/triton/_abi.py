"""The tile compiler's part of isotile.h."""

import ctypes
import functools
import struct
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

from .._abi import Error, bind
from .._errors import BY_STATUS, IsotileError, KernelFormatError, KernelResourcesError, StorageError

try:
    from triton.runtime.errors import OutOfResources
except ModuleNotFoundError:
    OutOfResources = RuntimeError

CHECK_BOUNDS, REASSOCIATE, DISJOINT_TENSORS = 1, 2, 4
TIMING_ONLY, KEEP_TIMELINE = 1, 2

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
        ("pipeline", c_char_p),
        ("vector_mode", c_char_p),
        ("n_slots", c_size_t),
        ("emit", c_char_p),
    ]


class KernelInfo(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("n_parameters", c_size_t),
        ("parameter_types", POINTER(c_char_p)),
        ("scratch_bytes", c_size_t),
        ("object_path", c_char_p),
        ("target", c_char_p),
        ("parameter_names", POINTER(c_char_p)),
    ]


class ChipInfo(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("n_cube_cores", c_size_t),
        ("n_vector_cores", c_size_t),
        ("ub_bytes", c_size_t),
        ("l1_bytes", c_size_t),
    ]


class SimulateOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("flags", c_uint64),
        ("step_limit", c_uint64),
        ("n_groups", c_size_t),
        ("reach", c_void_p),
        ("reach_context", c_void_p),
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
    "chip_get_info": [c_bool, c_size_t, POINTER(ChipInfo)],
    "pass_name": [c_char_p, c_char_p, c_size_t, POINTER(c_bool)],
    "kernel_translate": [c_int, *_SOURCE, POINTER(c_void_p), POINTER(Error)],
    "kernel_compile": [c_int, *_SOURCE, POINTER(c_void_p), POINTER(Error)],
    "kernel_close": [None, c_void_p],
    "kernel_get_info": [None, c_void_p, POINTER(KernelInfo)],
    "kernel_launch": [c_int, c_void_p, c_void_p, c_void_p, c_void_p],
    "kernel_simulate": [c_int, *[c_void_p] * 2, POINTER(SimulateOptions), *[c_void_p] * 2],
    "simulation_render": [c_int, c_void_p, c_char_p, POINTER(c_void_p), POINTER(Error)],
    "simulation_close": [None, c_void_p],
    "free": [None, c_void_p],
}


class OutOfChipResources(KernelResourcesError, OutOfResources):  # type: ignore[misc]
    """The autotuner skips a configuration that raises Triton's class. The figures that that class
    has as attributes are in the message."""

    def __init__(self, message: str) -> None:
        OutOfResources.__init__(self, None, None, "on-chip memory")
        self.args = (message,)

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args


# Elsewhere, a missing or damaged file is a model's.
_BY_STATUS: dict[int, type[IsotileError]] = {
    **BY_STATUS,
    2: StorageError,
    3: KernelFormatError,
    17: OutOfChipResources,
}


@functools.cache
def functions() -> SimpleNamespace:
    """The library's functions without their prefix."""
    return SimpleNamespace(
        **{name: bind(ctypes.CFUNCTYPE, name, types) for name, types in _FUNCTIONS.items()}
    )


@functools.cache
def chips() -> dict[str, ChipInfo]:
    """The targets that run on the simulator."""
    found: dict[str, ChipInfo] = {}
    while functions().chip_get_info(len(found), chip := ChipInfo(ctypes.sizeof(ChipInfo))):
        found[chip.name.decode()] = chip
    return found


def failure(status: int, error: Error) -> IsotileError:
    return _BY_STATUS.get(status, IsotileError)(error.message.decode(errors="replace"))


def call(function: Any, *arguments: object) -> None:
    """Calls a function that takes an isotile_error last, and raises its failure."""
    error = Error()
    if status := function(*arguments, error):
        raise failure(status, error)


def call_for_text(function: Any, *arguments: object) -> str:
    """The same for one whose result, before the error, is a string to free."""
    result = c_void_p()
    call(function, *arguments, result)
    try:
        return ctypes.string_at(result).decode(errors="replace")
    finally:
        functions().free(result)
