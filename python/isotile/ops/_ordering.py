"""Operators on the order of values.

Sorting is stable in both directions. Floats rank by sign and then by their bits: negative NaNs,
-infinity, ..., -0, +0, ..., infinity, positive NaNs.
"""

from ctypes import memset
from math import prod
from typing import Literal, SupportsIndex

from . import _primitives
from ._abi import AFTER_EQUALS, I32, REVERSED
from ._axes import read_rows, swap_back
from ._call import ABSENT, begin
from ._types import BYTES, KEYS, ONLY, Array, ArrayT


def sort(
    x: ArrayT, descending: bool = False, *, axis: SupportsIndex | None = -1
) -> tuple[ArrayT, ArrayT]:
    """The values in order along `axis`, and the int32 positions that they came from.

    Equal values keep their order. -0 comes before +0, and a NaN goes to the end of its own sign.
    """
    call = begin("sort", x)
    flags = REVERSED if call.boolean("descending", descending) else 0
    rows, shape, swapped = read_rows(call, x, KEYS, axis)
    out, positions = call.new(rows.type, rows.length, shape), call.new(I32, rows.length, shape)
    _primitives.order(call, "sort", rows, out, positions, shape[-1], 0, flags)
    if swapped < 0:
        return out.array, positions.array
    return swap_back(call, out.array, swapped), swap_back(call, positions.array, swapped)


def argsort(x: ArrayT, descending: bool = False, *, axis: SupportsIndex | None = -1) -> ArrayT:
    """The positions that `sort` gives."""
    call = begin("argsort", x)
    flags = REVERSED if call.boolean("descending", descending) else 0
    rows, shape, swapped = read_rows(call, x, KEYS, axis)
    positions = call.new(I32, rows.length, shape)
    _primitives.order(call, "sort", rows, ABSENT, positions, shape[-1], 0, flags)
    return positions.array if swapped < 0 else swap_back(call, positions.array, swapped)


def topk(
    x: ArrayT, k: SupportsIndex, largest: bool = True, *, axis: SupportsIndex | None = -1
) -> tuple[ArrayT, ArrayT]:
    """The first k values and positions of sort(x, descending=largest)."""
    call = begin("topk", x)
    flags = 0 if call.boolean("largest", largest) else REVERSED
    rows, shape, swapped = read_rows(call, x, KEYS, axis)
    k = call.integer("k", k, 0, shape[-1])
    kept = shape[:-1] + (k,)
    length = prod(kept)
    out, positions = call.new(rows.type, length, kept), call.new(I32, length, kept)
    if length:
        _primitives.order(call, "top_k", rows, out, positions, shape[-1], k, flags)
    if swapped < 0:
        return out.array, positions.array
    return swap_back(call, out.array, swapped), swap_back(call, positions.array, swapped)


def histogram(x: ArrayT, bins: SupportsIndex = 10) -> tuple[ArrayT, ArrayT]:
    """The int32 counts of equal bins from the lowest value to the highest, and those two values.

    A value on an edge counts in the bin above it, and the highest in the last. All must be finite.
    """
    call = begin("histogram", x)
    values = call.read("x", x, KEYS)
    limits = call.new(values.type, 2)
    if not values.length:
        memset(limits.address, 0, 2 * BYTES[limits.type])
    return _primitives.histogram(call, values, bins, limits), limits.array


def searchsorted(sorted: Array, values: ArrayT, side: Literal["left", "right"] = "left") -> ArrayT:
    """For each value, the first position in `sorted` with at least it, or on the right with more.

    `sorted` is an ascending vector of the values' type, with any NaNs last. That is not checked.
    """
    call = begin("searchsorted", values, "values")
    if side not in ("left", "right"):
        raise call.invalid(f"side must be 'left' or 'right', not {side!r}")
    keys = call.read("sorted", sorted, KEYS)
    if sorted.ndim != 1:
        raise call.invalid(f"sorted must be a vector, but has the shape {tuple(sorted.shape)}")
    wanted, flags = call.read("values", values, ONLY[keys.type]), AFTER_EQUALS * (side == "right")
    return _primitives.search_sorted(call, keys, wanted, flags, tuple(values.shape))
