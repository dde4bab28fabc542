"""torch tensors as a Kind."""

import ctypes
import mmap
from typing import Any

import torch
from torch.autograd.graph import increment_version

from . import _types

NAMES: dict[Any, str] = {getattr(torch, name): name for name in _types.ALL_NAMES}
_DTYPES = {element: getattr(torch, name) for element, name in _types.NAMES.items()}
_CPU, _STRIDED, _empty = torch.device("cpu"), torch.strided, torch.empty

# NumPy asks for huge pages from this size on, and torch never does. Without them, the page faults
# of a large new output take longer than most operators.
_HUGE_BYTES = 4 << 20
_madvise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
    ("madvise", ctypes.CDLL(None))
)


def locate(array: Any) -> tuple[int | None, int]:
    try:
        address = array.data_ptr()
        is_plain = array.is_cpu and array.is_contiguous() and not array.is_neg()
    except RuntimeError:  # it has no storage of its own
        return None, array.numel()
    length = array.numel()
    if is_plain and (address or not length) and not (address & 3 and address % array.itemsize):
        return address, length
    return None, length


def fault(array: Any) -> str | None:
    if not array.is_cpu:
        return f"is on the device {array.device}, but only the CPU is supported; use .cpu()"
    if array.layout is not _STRIDED or array.is_nested:
        return "is a sparse or nested tensor, but must be a dense one"
    try:
        if array.untyped_storage().data_ptr() or not array.numel():
            return None
    except RuntimeError:
        pass
    return "has no memory of its own, as happens while torch traces or transforms a function"


def write_fault(array: Any) -> str | None:
    if array.requires_grad:
        return "requires grad, and these operators record no gradients; use .detach()"
    if not array.is_inference():
        increment_version(array)  # so that autograd notices if it has saved the old contents
    return None


def packed(array: Any, dtype: str | None = None) -> Any:
    copy = _empty(size=array.shape, dtype=getattr(torch, dtype or NAMES[array.dtype]), device=_CPU)
    return copy.copy_(array.detach())


def empty(shape: tuple[int, ...], element: int, length: int) -> tuple[Any, int]:
    array = _empty(size=shape, dtype=_DTYPES[element], device=_CPU)
    address, size_bytes = array.data_ptr(), length * _types.BYTES[element]
    if size_bytes >= _HUGE_BYTES:
        skipped = -address % mmap.PAGESIZE
        _madvise(address + skipped, size_bytes - skipped, mmap.MADV_HUGEPAGE)
    return array, address


def shorten(array: Any, length: int) -> None:
    array.resize_(length)


def is_column_major(array: Any) -> bool:
    return array.layout is _STRIDED and array.stride()[-2:] == (1, array.shape[-1])
