"""Operators on dense matrices."""

from . import _primitives
from ._abi import COLUMN_MAJOR, F32, UPPER
from ._call import begin
from ._types import FLOATS, ArrayT


def tri_inverse(x: ArrayT, upper: bool = False) -> ArrayT:
    """The float32 inverse of the identity plus the part of x below the diagonal, or above it.

    x has the shape [..., m, m]. Its diagonal and its other triangle are not used.
    """
    call = begin("tri_inverse", x)
    shape, flags = _primitives.square_shape(call, x), UPPER * call.boolean("upper", upper)
    if call.is_column_major(x):
        x, flags = x.swapaxes(-1, -2), flags | COLUMN_MAJOR
    return _primitives.tri_inverse(call, call.read("x", x, FLOATS), F32, shape, flags)
