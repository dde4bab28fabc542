"""NumPy arrays as a Kind."""

from ctypes import addressof, c_char
from typing import Any

import numpy

from . import _types

NAMES: dict[Any, str] = {numpy.dtype(name): name for name in _types.ALL_NAMES}
NAMES |= {dtype.newbyteorder(): name for dtype, name in NAMES.items()}
_DTYPES = {element: numpy.dtype(name) for element, name in _types.NAMES.items()}

# Four times as fast as array.ctypes.data, but only for memory that may be written.
_borrow = (c_char * 0).from_buffer


def locate(array: Any) -> tuple[int | None, int]:
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        return None, array.size
    return addressof(_borrow(array)) if flags.writeable else array.ctypes.data, array.size


def fault(array: Any) -> str | None:
    return None


def write_fault(array: Any) -> str | None:
    return None if array.flags.writeable else "is read-only"


def packed(array: Any, dtype: str | None = None) -> Any:
    return numpy.array(array, dtype or NAMES[array.dtype], order="C")


def empty(shape: tuple[int, ...], element: int, length: int) -> tuple[Any, int]:
    array: Any = numpy.empty(shape, _DTYPES[element])
    return array, addressof(_borrow(array))


def shorten(array: Any, length: int) -> None:
    array.resize(length, refcheck=False)


def is_column_major(array: Any) -> bool:
    return bool(array.strides[-2:] == (array.itemsize, array.itemsize * array.shape[-1]))
