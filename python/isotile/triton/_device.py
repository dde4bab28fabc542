"""What Triton asks of a device: the driver's `utils`, and its stand-in for torch.cuda."""

import ctypes
import time
from typing import Any

from ..ops import get_num_threads
from ._kernel import Kernel
from ._settings import Settings
from ._settings import current_device as current_device
from ._stages import MAX_SHARED_BYTES, split_binary
from .driver import WARP_SIZE

# Persistent kernels size their grids by these. They get 64 / num_warps programs for each thread.
_REGISTERS = 32
_MAX_REGISTERS = 64 * _REGISTERS * WARP_SIZE

# Enough for one core's own caches. Flushing a server's shared cache would take longer than most
# kernels, before each of hundreds of runs.
_FILLER_BYTES = 4 << 20


def get_device_properties(device: object = None) -> dict[str, int]:
    return {
        "multiprocessor_count": get_num_threads(),
        "max_shared_mem": MAX_SHARED_BYTES,
        "max_num_regs": _MAX_REGISTERS,
        "warpSize": WARP_SIZE,
    }


def load_binary(
    name: str, binary: bytes, shared: int, device: int
) -> tuple[Kernel, Kernel, int, int, int]:
    """The module, the function, its registers, its spills, and the limit on its threads."""
    # The settings are those of the compilation, whatever `device` has become since.
    text, arch = split_binary(binary)
    kernel = Kernel(name, text, Settings.from_arch(arch))
    return kernel, kernel, _REGISTERS, 0, 2**31 - 1


def unload_module(module: object) -> None:
    """A Kernel closes with its last reference, which a launch on another thread may hold."""


def set_printf_fifo_size(n_bytes: int) -> None:
    pass


def synchronize(device: object = None) -> None:
    """A launch has ended when it returns."""


def empty_cache() -> None:
    pass


def cache_filler() -> Any:
    return ctypes.create_string_buffer(_FILLER_BYTES)


def fill_cache(filler: Any) -> None:
    ctypes.memset(filler, 0, len(filler))


class Event:
    def __init__(self, enable_timing: bool = False) -> None:
        self._nanoseconds = 0

    def record(self, stream: object = None) -> None:
        self._nanoseconds = time.perf_counter_ns()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "Event") -> float:
        """In milliseconds."""
        return (end._nanoseconds - self._nanoseconds) / 1e6
