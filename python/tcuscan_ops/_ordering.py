"""Operators on the order of values. -0 ranks before +0, and a NaN at the end of its own sign."""

from ctypes import memmove, string_at
from typing import SupportsFloat, SupportsIndex

from isotile.ops import _primitives
from isotile.ops._abi import F16, I32
from isotile.ops._call import ABSENT, Call, View, begin, scratch
from isotile.ops._devices import accepting_npu
from isotile.ops._types import ArrayT

from ._arguments import HALF, HALF_SHORT, SHORT


def _top_k(call: Call[ArrayT], x: View, k: SupportsIndex) -> tuple[ArrayT, ArrayT]:
    k = call.integer("k", k, 0, x.length)
    out, positions = call.new(x.type, k), call.new(I32, k)
    if k:
        _primitives.order(call, "top_k", x, out, positions, 0, k)
    return out.array, positions.array


@accepting_npu
def run_radix_sort(x: ArrayT, S: SupportsIndex, /) -> tuple[ArrayT, ArrayT]:
    """The float16 or int16 values in stable ascending order, and their int32 positions in x."""
    call = begin("run_radix_sort", x)
    call.integer("S", S)
    values = call.read("x", x, HALF_SHORT)
    out, positions = call.new(values.type, values.length), call.new(I32, values.length)
    _primitives.order(call, "sort", values, out, positions)
    return out.array, positions.array


@accepting_npu
def run_topk_fp16(
    x: ArrayT, k: SupportsIndex, x_min: SupportsFloat, x_max: SupportsFloat, S: SupportsIndex, /
) -> tuple[ArrayT, ArrayT]:
    """The k largest float16 values in descending order, and their int32 positions.

    Ties go to the lowest position. x_min and x_max are ignored.
    """
    call = begin("run_topk_fp16", x)
    call.integer("S", S)
    return _top_k(call, call.read("x", x, HALF), k)


@accepting_npu
def run_topk_int16(
    x: ArrayT, k: SupportsIndex, x_min: SupportsFloat, x_max: SupportsFloat, S: SupportsIndex, /
) -> tuple[ArrayT, ArrayT]:
    """The same as run_topk_fp16, for int16."""
    call = begin("run_topk_int16", x)
    call.integer("S", S)
    return _top_k(call, call.read("x", x, SHORT), k)


@accepting_npu
def run_topk_pivot_fp16(x: ArrayT, k: SupportsIndex, num_samples: SupportsIndex = 32) -> ArrayT:
    """The k-th largest float16 value, min(40, ceil(len(x) / (1024 * num_samples))) times."""
    call = begin("run_topk_pivot_fp16", x)
    values = call.read("x", x, HALF)
    n = values.length
    k = call.integer("k", k, min(1, n), n)
    out = call.new(F16, min(40, -(-n // (1024 * call.integer("num_samples", num_samples)))))
    if n:
        largest = scratch(F16, k)
        _primitives.order(call, "top_k", values, largest, ABSENT, 0, k)
        pivots = string_at(largest.address + 2 * (k - 1), 2) * out.length
        memmove(out.address, pivots, len(pivots))
    return out.array


@accepting_npu
def run_histogram(x: ArrayT, bins: SupportsIndex, /) -> ArrayT:
    """The int32 counts of equal bins from the lowest to the highest of finite float16 values.

    A value on an edge counts in the bin above it, and the highest in the last.
    """
    call = begin("run_histogram", x)
    return _primitives.histogram(call, call.read("x", x, HALF), bins)
