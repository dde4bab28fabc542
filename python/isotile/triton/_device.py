"""What Triton asks of a device: the driver's `utils`, and its stand-in for torch.cuda."""

import ctypes
from typing import Any

from ..ops import get_num_threads
from . import _abi, _settings, _stages, _timing, ascend
from ._kernel import Kernel
from ._settings import current_device as current_device
from ._timing import Event as Event
from ._timing import benchmark as benchmark
from .driver import WARP_SIZE

# Persistent kernels size their grids by these. They get 64 / num_warps programs for each thread.
_REGISTERS = 32
_MAX_REGISTERS = 64 * _REGISTERS * WARP_SIZE

# Enough for one core's own caches. Flushing a server's shared cache would take longer than most
# kernels, before each of hundreds of runs.
_FILLER_BYTES = 4 << 20


def get_device_properties(device: object = None) -> dict[str, int]:
    if chip := _abi.chips().get(_settings.of_device(device).target):
        cores = {
            "multiprocessor_count": chip.n_cube_cores,
            "num_aicore": chip.n_cube_cores,
            "num_vectorcore": chip.n_vector_cores,
            "ub_bytes": chip.ub_bytes,
            "l1_bytes": chip.l1_bytes,
        }
    else:
        cores = {"multiprocessor_count": get_num_threads()}
        if ascend.is_enabled():  # host code sizes its grids by these, as for npu tensors
            chip = _abi.chips()["ascend-a2"]
            cores |= {"num_aicore": chip.n_cube_cores, "num_vectorcore": chip.n_vector_cores}
    return cores | {
        "max_shared_mem": _stages.MAX_SHARED_BYTES,
        "max_num_regs": _MAX_REGISTERS,
        "warpSize": WARP_SIZE,
    }


def get_aicore_num() -> int:
    return get_device_properties()["num_aicore"]


def get_aivector_core_num() -> int:
    return get_device_properties()["num_vectorcore"]


def load_binary(
    name: str, binary: bytes, shared: int, device: int
) -> tuple[Kernel, Kernel, int, int, int]:
    """The module, the function, its registers, its spills, and the limit on its threads."""
    # The settings are those of the compilation, whatever `device` has become since.
    kernel = _stages.load_binary(name, binary)
    return kernel, kernel, _REGISTERS, 0, 2**31 - 1


def unload_module(module: object) -> None:
    """A Kernel closes with its last reference, which a launch on another thread may hold."""


def set_printf_fifo_size(n_bytes: int) -> None:
    pass


def synchronize(device: object = None) -> None:
    """A launch on CPU tensors has ended when it returns."""
    _timing.wait_for_npu()


def empty_cache() -> None:
    pass


def cache_filler() -> Any:
    return ctypes.create_string_buffer(_FILLER_BYTES)


def fill_cache(filler: Any) -> None:
    ctypes.memset(filler, 0, len(filler))
    _timing.note_flush()
