"""A launch on npu tensors: a pipe program, through ACL, on the current stream."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from .._errors import InvalidArgumentError
from ..torch import _native, npu
from . import _abi
from ._arguments import POINTER, Parameter, is_on_npu
from ._settings import Settings

_TARGET = "ascend-a2"


def wait() -> None:
    if not npu.is_current_stream_capturing():
        npu.current_stream().synchronize()


class NpuKernel:
    """Triton picks a target before it sees the arguments, so the kernel is compiled again here."""

    def __init__(
        self,
        name: str,
        parameters: list[Parameter],
        settings: Settings,
        compile: Callable[[Settings], bytes],
    ) -> None:
        self._name, self._parameters = name, parameters
        self._text = compile(settings._replace(target=_TARGET, last_pass=""))
        self._arguments = struct.Struct("<" + "".join(p.kind.code for p in parameters))
        self._loaded: dict[int, ctypes.c_void_p] = {}

    def _convert(self, parameter: Parameter, argument: Any, device: Any) -> Any:
        value = parameter.value(argument)
        if parameter.kind is not POINTER or not hasattr(value, "data_ptr"):
            parameter.check(self._name, argument)
            return parameter.kind.convert(value)
        if (found := getattr(value, "device", "cpu")) != device:
            raise InvalidArgumentError(
                f"{self._name}: {parameter.name} is on {found}, but another tensor is on {device}"
            )
        return value.data_ptr()

    def launch(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        """There is an argument for each parameter."""
        pairs = list(zip(self._parameters, arguments, strict=True))
        device = next(filter(is_on_npu, (p.value(argument) for p, argument in pairs))).device
        packed = self._arguments.pack(
            *(self._convert(p, argument, device) for p, argument in pairs)
        )
        stream = _native.stream(device.index)
        if (kernel := self._loaded.get(device.index)) is None:
            kernel = ctypes.c_void_p()
            _native.call(
                "kernel_load", stream, self._name.encode(), self._text, len(self._text), kernel
            )
            self._loaded[device.index] = kernel
        if all(grid):
            n_blocks = _abi.chips()[_TARGET].n_cube_cores
            _native.call(
                "kernel_launch", stream, kernel, n_blocks, struct.pack("3i", *grid), packed
            )
