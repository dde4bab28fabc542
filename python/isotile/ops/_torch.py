"""Calls on torch tensors."""

import ctypes
import mmap
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from .._checks import MAX_INT32
from . import _types
from ._call import Call, Operand, View, begin
from ._types import BYTES, Types

_NAMES: dict[Any, str] = {getattr(torch, name): name for name in _types.ALL_NAMES}

# Their new_empty is faster than torch.empty. Neither it nor frombuffer heeds the default device.
_MODELS = {
    element: torch.frombuffer(bytearray(4), dtype=getattr(torch, name))
    for element, name in _types.NAMES.items()
}

# NumPy asks for huge pages from this size on, and torch never does. Without them, the page faults
# of a large new output take longer than most operators.
_HUGE_BYTES = 4 << 20
_HUGE_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)  # macOS has none
_madvise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
    ("madvise", ctypes.CDLL(None))
)


class TorchCall(Call[Tensor]):
    __slots__ = ()

    def read(self, name: str, array: Any, accepted: Types) -> View:
        if type(array) is not Tensor:
            call = begin(self.function, array, name)
            if type(call) is not TorchCall:
                return call.read(name, array, accepted)
        element, length = accepted.get(_NAMES.get(array.dtype, "")), array.numel()
        try:
            address = array.data_ptr()
            is_plain = array.is_cpu and array.is_contiguous() and not array.is_neg()
        except RuntimeError:  # it has no storage of its own
            return self._read_copy(name, array, accepted, length)
        if not (element and is_plain and length <= MAX_INT32):
            return self._read_copy(name, array, accepted, length)
        if address % BYTES[element] or (length and not address):
            return self._read_copy(name, array, accepted, length)
        view: View = Operand()
        view.address, view.length, view.type = address, length, element
        view.array, view.name = array, name
        return view

    def new(self, element: int, length: int, shape: tuple[int, ...] | None = None) -> View:
        if length > MAX_INT32:
            raise self._too_long("the result", length)
        if shape is None or len(shape) == 1:
            array = _MODELS[element].new_empty(length)
        else:
            array = _MODELS[element].new_empty(size=shape)
        address, size_bytes = array.data_ptr(), length * BYTES[element]
        if size_bytes >= _HUGE_BYTES and _HUGE_ADVICE:
            skipped = -address % mmap.PAGESIZE
            _madvise(address + skipped, size_bytes - skipped, _HUGE_ADVICE)
        out: View = Operand()
        out.address, out.length, out.type = address, length, element
        out.array, out.name = array, "the result"
        return out

    def dtype_name(self, array: Any) -> str | None:
        return _NAMES.get(array.dtype)

    def fault(self, array: Any) -> str | None:
        if not array.is_cpu:
            return f"is on the device {array.device}, but only the CPU is supported; use .cpu()"
        if array.layout is not torch.strided or array.is_nested:
            return "is a sparse or nested tensor, but must be a dense one"
        try:
            if array.untyped_storage().data_ptr() or not array.numel():
                return None
        except RuntimeError:
            pass
        return "has no memory of its own, as happens while torch traces or transforms a function"

    def write_fault(self, array: Any) -> str | None:
        if array.requires_grad:
            return "requires grad, and these operators record no gradients; use .detach()"
        if not array.is_inference():
            increment_version(array)  # so that autograd notices if it has saved the old contents
        return None

    def packed(self, array: Any, dtype: str | None = None) -> Any:
        element = getattr(torch, dtype or _NAMES[array.dtype])
        return torch.empty(array.shape, dtype=element, device="cpu").copy_(array.detach())

    def shorten(self, array: Any, length: int) -> None:
        array.resize_(length)

    def is_column_major(self, array: Any) -> bool:
        return array.layout is torch.strided and array.stride()[-2:] == (1, array.shape[-1])
