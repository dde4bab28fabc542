"""Operators that pick elements of a flattened array by a mask or a comparison.

A pivot is rounded to the type of x, to float32 for int16, and not at all for int32.
"""

from typing import Any, Literal, SupportsFloat, TypeAlias

from . import _abi, _primitives
from ._call import ABSENT, Call, View, begin
from ._types import KEYS, MASKS, Array, ArrayT

Comparison: TypeAlias = Literal["<", ">", "==", "<=", ">=", "!="]

_COMPARISONS = {
    "<": _abi.LESS,
    ">": _abi.GREATER,
    "==": _abi.EQUAL,
    "<=": _abi.LESS_EQUAL,
    ">=": _abi.GREATER_EQUAL,
    "!=": _abi.NOT_EQUAL,
}
_KEYS_OR_MASKS = KEYS | MASKS


def _comparison(call: Call[Any], comparison: object) -> int:
    if not isinstance(comparison, str) or comparison not in _COMPARISONS:
        raise call.invalid(
            f"comparison must be one of {' '.join(_COMPARISONS)}, not {comparison!r}"
        )
    return _COMPARISONS[comparison]


def _test(call: Call[Any], x: Any, comparison: Any, pivot: Any) -> tuple[View, View, int, float]:
    """The x, mask, comparison and pivot of a selection. A mask can only be tested for truth."""
    code, number = _comparison(call, comparison), call.real("pivot", pivot)
    is_truth = code == _abi.NOT_EQUAL and number == 0
    values = call.read("x", x, _KEYS_OR_MASKS if is_truth else KEYS)
    if values.type == _abi.I8:
        return ABSENT, values, _abi.BY_MASK, 0.0
    return values, ABSENT, code, number


def compress(x: ArrayT, mask: Array) -> ArrayT:
    """x[mask]: the elements where `mask` is true, in order."""
    call = begin("compress", x)
    return _primitives.select_values(call, call.read("x", x, KEYS), call.read("mask", mask, MASKS))


def select(x: ArrayT, comparison: Comparison, pivot: SupportsFloat) -> ArrayT:
    """The elements that pass, in order: select(x, "<", 3) is x[x < 3] without making the mask."""
    call = begin("select", x)
    values, code = call.read("x", x, KEYS), _comparison(call, comparison)
    return _primitives.select_values(call, values, ABSENT, code, call.real("pivot", pivot))


def split(x: ArrayT, mask: Array) -> tuple[ArrayT, int]:
    """The elements where `mask` is true and then the rest, both in order; and how many are true."""
    call = begin("split", x)
    values, flags = call.read("x", x, KEYS), call.read("mask", mask, MASKS)
    out = call.new(values.type, values.length)
    return out.array, _primitives.select(call, values, flags, out=out, flags=_abi.SPLIT)


def flatnonzero(x: ArrayT, comparison: Comparison = "!=", pivot: SupportsFloat = 0.0) -> ArrayT:
    """The ascending int32 positions of the elements that are true, or that pass a comparison."""
    call = begin("flatnonzero", x)
    return _primitives.select_positions(call, *_test(call, x, comparison, pivot))


def count(x: ArrayT, comparison: Comparison = "!=", pivot: SupportsFloat = 0.0) -> int:
    """How many elements are true, or pass a comparison."""
    call = begin("count", x)
    return _primitives.select(call, *_test(call, x, comparison, pivot))
