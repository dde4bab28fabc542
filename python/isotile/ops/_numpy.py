"""Calls on NumPy arrays."""

from ctypes import POINTER, c_size_t, cast, sizeof
from typing import Any

import numpy
from numpy import empty, ndarray

from .._checks import MAX_INT32
from . import _types
from ._call import Call, Operand, View, begin
from ._types import Types

_NATIVE: dict[Any, str] = {numpy.dtype(name): name for name in _types.ALL_NAMES}
_NAMES = _NATIVE | {dtype.newbyteorder(): name for dtype, name in _NATIVE.items()}
_DTYPES = {element: numpy.dtype(name) for element, name in _types.NAMES.items()}

# _DATA[id(array) // _WORD] is PyArray_DATA, the first field after the object's header in NumPy's
# C ABI. array.ctypes.data gives the same address in ten times the time.
_DATA, _WORD = cast(object.__basicsize__, POINTER(c_size_t)), sizeof(c_size_t)


class NumpyCall(Call["ndarray[Any, Any]"]):
    __slots__ = ()

    def read(self, name: str, array: Any, accepted: Types) -> View:
        if type(array) is not ndarray:
            call = begin(self.function, array, name)
            if type(call) is not NumpyCall:
                return call.read(name, array, accepted)
        flags, length = array.flags, array.size
        element = accepted.get(_NATIVE.get(array.dtype, ""))
        if not (element and flags.c_contiguous and flags.aligned and length <= MAX_INT32):
            return self._read_copy(name, array, accepted, length)
        view: View = Operand()
        view.address, view.length, view.type = _DATA[id(array) // _WORD], length, element
        view.array, view.name = array, name
        return view

    def new(self, element: int, length: int, shape: tuple[int, ...] | None = None) -> View:
        if length > MAX_INT32:
            raise self._too_long("the result", length)
        array: Any = empty(length if shape is None else shape, _DTYPES[element])
        out: View = Operand()
        out.address, out.length, out.type = _DATA[id(array) // _WORD], length, element
        out.array, out.name = array, "the result"
        return out

    def dtype_name(self, array: Any) -> str | None:
        return _NAMES.get(array.dtype)

    def fault(self, array: Any) -> str | None:
        return None

    def write_fault(self, array: Any) -> str | None:
        return None if array.flags.writeable else "is read-only"

    def packed(self, array: Any, dtype: str | None = None) -> Any:
        return numpy.array(array, dtype or _NAMES[array.dtype], order="C")

    def shorten(self, array: Any, length: int) -> None:
        array.resize(length, refcheck=False)

    def is_column_major(self, array: Any) -> bool:
        return bool(array.strides[-2:] == (array.itemsize, array.itemsize * array.shape[-1]))
