"""Prefix sums and sums of runs of elements."""

from ctypes import memmove
from typing import SupportsFloat, SupportsIndex

from .._errors import ArgumentTypeError
from . import _primitives
from ._axes import read_rows, swap_back
from ._call import begin
from ._types import ANY_INDICES, BYTES, MASKS, SUM_TYPE, SUMMANDS, Array, ArrayT


def cumsum(
    x: ArrayT,
    axis: SupportsIndex | None = None,
    *,
    start: SupportsFloat = 0.0,
    out: ArrayT | None = None,
) -> ArrayT:
    """The inclusive prefix sums along `axis`, or of the flattened array, beginning at `start`.

    Floats give float32, and integers give int32, which wraps. `out` is a contiguous array of that
    type, and may be x itself.
    """
    call = begin("cumsum", x)
    rows, shape, swapped = read_rows(call, x, SUMMANDS, axis)
    sum_type = SUM_TYPE[rows.type]
    first = call.term("start", start, sum_type)
    if out is None:
        new = call.new(sum_type, rows.length, shape)
        sums = _primitives.scan(call, rows, new, shape[-1], first)
        return sums if swapped < 0 else swap_back(call, sums, swapped)

    given = call.write("out", out, sum_type, rows.length)
    if axis is not None and out.shape != x.shape:
        raise call.invalid(f"out has the shape {tuple(out.shape)}, but x has {tuple(x.shape)}")
    if swapped >= 0:
        result = cumsum(x, axis, start=first)
        memmove(
            given.address, call.read("x", result, SUMMANDS).address, given.length * BYTES[sum_type]
        )
        return out
    if (given.address, given.type) != (rows.address, rows.type):
        call.check_apart(given, rows)
    return _primitives.scan(call, rows, given, shape[-1], first)


def block_sum(x: ArrayT, block_length: SupportsIndex) -> ArrayT:
    """The sum of each `block_length` elements of the flattened array. The last block may be short.

    A sum has the bits of the last element of the block's cumsum.
    """
    call = begin("block_sum", x)
    values, length = call.read("x", x, SUMMANDS), call.integer("block_length", block_length)
    return _primitives.block_sum(call, values, length, -(-values.length // length))


def segmented_cumsum(x: ArrayT, starts: Array) -> ArrayT:
    """Prefix sums of the flattened array that begin anew wherever the mask `starts` is true."""
    call = begin("segmented_cumsum", x)
    values = call.read("x", x, SUMMANDS)
    return _primitives.segmented_scan(call, values, call.read("starts", starts, MASKS))


def segment_sum(x: ArrayT, indptr: "Array | None" = None, *, ends: "Array | None" = None) -> ArrayT:
    """The sum of each segment of the flattened array, added in ascending order.

    Segment r is x[indptr[r]:indptr[r + 1]], where `indptr` rises from 0 to the length of x.
    Or the mask `ends` marks each segment's last element, and what follows the last is dropped.
    """
    call = begin("segment_sum", x)
    values = call.read("x", x, SUMMANDS)
    if (indptr is None) == (ends is None):
        raise ArgumentTypeError("segment_sum: give either indptr or ends")
    if ends is None:
        return _primitives.sum_by_indptr(call, values, call.read("indptr", indptr, ANY_INDICES))
    return _primitives.sum_by_ends(call, values, call.read("ends", ends, MASKS))
