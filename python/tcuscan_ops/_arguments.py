"""The element types that upstream's functions take, and the check of their helper matrices."""

from typing import Any

from isotile.ops._abi import F16, F32, I8, I16, I32
from isotile.ops._call import Call, begin
from isotile.ops._types import types

HALF = types(F16)
SINGLE = types(F32)
SHORT = types(I16)
INT = types(I32)
HALF_BYTE = types(F16, I8)
HALF_SHORT = types(F16, I16)
HALF_SINGLE = types(F16, F32)
HALF_SINGLE_BYTE = types(F16, F32, I8)
HALF_SHORT_SINGLE = types(F16, I16, F32)
SINGLE_INT = types(F32, I32)


def tile_order(call: Call[Any], upper: Any, lower_strict: Any) -> int:
    """S, from the S x S matrices of ones by which a cube unit multiplies. They are not read."""
    begin(call.function, upper, "upper")  # refuses what is no array
    begin(call.function, lower_strict, "lower_strict")
    shape = upper.shape
    if len(shape) != 2 or not 0 < shape[0] == shape[1]:
        raise call.invalid(f"upper must be square and not empty, but has the shape {tuple(shape)}")
    return int(shape[0])
