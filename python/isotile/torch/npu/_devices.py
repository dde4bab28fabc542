"""Choosing and describing devices."""

import operator
from ctypes import c_size_t
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from .. import _native

Device: TypeAlias = torch.device | str | int | None


def index_of(named: Device) -> int:
    """Raises for a device that does not exist. None and "npu" mean the current one."""
    if isinstance(named, str | torch.device):
        parsed = torch.device(named)
        if parsed.type != "npu":
            raise ValueError(f"Expected a npu device, but got: {named}")
        named = parsed.index
    index = current_device() if named is None else operator.index(named)
    if not 0 <= index < _native.n_devices:
        _native.stream(max(-1, min(index, 2**31 - 1)))
    return index


def is_available() -> bool:
    return _native.n_devices > 0


def is_emulated() -> bool:
    """Whether the devices are those of isotile's emulator."""
    return _native.is_emulated


def device_count() -> int:
    return _native.n_devices


def init() -> None:
    _native.stream(current_device())


def is_initialized() -> bool:
    return any(map(_native.core.eager_device_is_open, range(_native.n_devices)))


def _is_in_bad_fork() -> bool:
    return bool(_native.core.eager_is_forked())


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def current_device() -> int:
    return int(_native.shim.shim_device())


def set_device(device: Device) -> None:
    """A negative index changes nothing."""
    if not (isinstance(device, int) and device < 0):
        _native.shim.shim_set_device(index_of(device))


def synchronize(device: Device = None) -> None:
    """Waits for all streams of the device, and raises the first error of their work."""
    _native.call("device_synchronize", index_of(device))


class device:
    """Makes a device the current one within a `with` block."""

    def __init__(self, device: Device) -> None:
        self._chosen, self._before = device, -1

    def __enter__(self) -> None:
        self._before = current_device()
        set_device(self._chosen)

    def __exit__(self, *_: object) -> None:
        _native.shim.shim_set_device(self._before)


class device_of(device):
    """The same for the device of a tensor or a storage, if that is an NPU."""

    def __init__(self, holder: Any) -> None:
        super().__init__(holder.device if holder.device.type == "npu" else -1)


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The device's free and total bytes."""
    free, total = c_size_t(), c_size_t()
    _native.call("memory_info", index_of(device), free, total)
    return free.value, total.value


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    total_memory: int


def get_device_name(device: Device = None) -> str:
    index_of(device)
    return str(_native.core.eager_chip_name().decode())


def get_device_properties(device: Device = None) -> DeviceProperties:
    return DeviceProperties(get_device_name(device), mem_get_info(device)[1])
