"""An FX graph, traced for one set of shapes into a program of the C module."""

import weakref
from collections.abc import Sequence
from ctypes import c_void_p
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from . import _native

live: "weakref.WeakSet[Program]" = weakref.WeakSet()


class Untraceable(Exception):
    """The node needs the host, or fails."""

    def __init__(self, node: fx.Node) -> None:
        super().__init__(node.name)
        self.node = node


class _Tracer(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False

    def run_node(self, n: fx.Node) -> Any:
        try:
            return super().run_node(n)
        except Exception as error:
            raise Untraceable(n) from error


class _View(NamedTuple):
    """A result that lies in the memory of the input or the output with the number `holder`."""

    holder: int
    dtype: torch.dtype
    offset_bytes: int
    shape: torch.Size
    strides: tuple[int, ...]

    def of(self, holders: list[Tensor]) -> Tensor:
        holder = holders[self.holder]
        offset = (
            holder.storage_offset() * holder.itemsize + self.offset_bytes
        ) // self.dtype.itemsize
        view = holder.new_empty(0, dtype=self.dtype)
        return view.set_(holder.untyped_storage(), offset, self.shape, self.strides)


class _Whole(NamedTuple):
    """A result that is that input or output itself."""

    holder: int

    def of(self, holders: list[Tensor]) -> Tensor:
        return holders[self.holder]


def _base(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype


class Program:
    """Its tensors are all on one NPU. `operators` are the ACLNN operators of a run."""

    def __init__(self, module: fx.GraphModule, args: Sequence[Any], device: torch.device) -> None:
        self._device, self._module = device, module  # which has the constants
        self._places = [i for i, arg in enumerate(args) if isinstance(arg, Tensor)]
        self._outputs: list[tuple[Any, ...]] = []
        self._handle = c_void_p()
        _native.call("trace_begin", _native.stream(device.index))
        try:
            holders = self._trace(args)
        except BaseException:
            _native.call("trace_end", None, 0, None, 0, None)
            raise
        n = len(self._places)
        inputs, outputs = _native.words(holders[:n]), _native.words(holders[n:])
        _native.call("trace_end", inputs, n, outputs, len(outputs), self._handle)
        weakref.finalize(self, _native.core.eager_program_destroy, self._handle).atexit = False
        live.add(self)

    @property
    def operators(self) -> list[str]:
        return list(_native.core.eager_program_text(self._handle).decode().split())

    def _trace(self, args: Sequence[Any]) -> list[int]:
        """Returns the traced addresses of the inputs and of the outputs."""
        stand_ins = list(args)
        for i in self._places:
            stand_ins[i] = self._allocate(*_layout(args[i]))
        holders = [_base(stand_ins[i]) for i in self._places]
        numbers = {base: number for number, base in enumerate(holders)}
        constants = {_base(x) for x in self._module.buffers()}
        constants |= {_base(x) for x in vars(self._module).values() if isinstance(x, Tensor)}
        self._results: list[Any] = []
        for result in _Tracer(self._module).run(*stand_ins):
            if isinstance(result, Tensor) and not (result.numel() and _base(result) in constants):
                result = self._place(result, holders, numbers)
            self._results.append(result)
        return holders

    def _place(self, result: Tensor, holders: list[int], numbers: dict[int, int]) -> Any:
        base, n_bytes = _base(result), result.untyped_storage().nbytes()
        if base not in numbers or not result.numel():
            numbers[base if result.numel() else 0] = len(holders)
            holders.append(base if result.numel() else 0)
            spans = 1 + sum((n - 1) * s for n, s in zip(result.shape, result.stride(), strict=True))
            if not result.numel() or spans * result.itemsize == n_bytes:
                self._outputs.append(_layout(result))
                return _Whole(len(holders) - 1)
            self._outputs.append(((n_bytes,), (1,), torch.uint8))
        offset_bytes = result.data_ptr() - base
        return _View(numbers[base], result.dtype, offset_bytes, result.shape, result.stride())

    def _allocate(self, shape: Any, strides: Any, dtype: torch.dtype) -> Tensor:
        return torch.empty_strided(shape, strides, dtype=dtype, device=self._device)

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        holders = [args[i] for i in self._places]
        holders += [self._allocate(*layout) for layout in self._outputs]
        addresses = _native.words([tensor.data_ptr() for tensor in holders])
        _native.call("program_run", self._handle, _native.stream(self._device.index), addresses)
        return [x.of(holders) if isinstance(x, _View | _Whole) else x for x in self._results]
