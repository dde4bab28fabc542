"""Element types, and the sets of them that operators accept."""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ._abi import F16, F32, I8, I16, I32, U32

if TYPE_CHECKING:
    import numpy
    import torch

Array: TypeAlias = "numpy.ndarray[Any, Any] | torch.Tensor"
ArrayT = TypeVar("ArrayT", "numpy.ndarray[Any, Any]", "torch.Tensor")

# From the name that NumPy and torch give a type to the isotile_type that it is read as.
Types: TypeAlias = dict[str, int]

NARROWED = 0  # int64 indices, which are copied to I32

NAMES = {F32: "float32", F16: "float16", I32: "int32", I16: "int16", I8: "int8", U32: "uint32"}
BYTES = {F32: 4, F16: 2, I32: 4, I16: 2, I8: 1, U32: 4}
SUM_TYPE = {F32: F32, F16: F32, I32: I32, I16: I32, I8: I32}


def types(*members: int) -> Types:
    return {NAMES[member]: member for member in members}


ONLY = {member: types(member) for member in NAMES}
FLOATS = types(F32, F16)
KEYS = types(F32, F16, I32, I16)
NUMBERS = types(F32, F16, I32, I16, I8)
SUMMANDS = NUMBERS | {"bool": I8}
MASKS = {"bool": I8, "int8": I8, "uint8": I8}
INDICES = types(I32, U32)
ANY_INDICES = INDICES | {"int64": NARROWED}

ALL_NAMES = (*NUMBERS, "uint32", "int64", "bool", "uint8")
