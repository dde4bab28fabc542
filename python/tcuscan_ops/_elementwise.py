"""Copies, sums and differences, element by element."""

import sys
from ctypes import memmove, memset
from typing import SupportsIndex

from isotile.ops import _primitives
from isotile.ops._abi import F16, SUBTRACT
from isotile.ops._call import begin
from isotile.ops._devices import accepting_npu
from isotile.ops._types import BYTES, Array, ArrayT

from ._arguments import HALF, HALF_SINGLE


@accepting_npu
def run_add(x: ArrayT, y: Array, /) -> ArrayT:
    """x + y for equally many float16 values, in the shape of x."""
    call = begin("run_add", x)
    left, right = call.read("x", x, HALF), call.read("y", y, HALF)
    if left.length != right.length:
        raise call.unequal(left, right)
    out = call.new(F16, left.length, tuple(x.shape))
    _primitives.add(call, left, right, out)
    return out.array


@accepting_npu
def run_copy(x: ArrayT, s: SupportsIndex, /) -> ArrayT:
    """A flat copy of float16 or float32."""
    call = begin("run_copy", x)
    call.integer("s", s)
    values = call.read("x", x, HALF_SINGLE)
    out = call.new(values.type, values.length)
    memmove(out.address, values.address, values.length * BYTES[values.type])
    return out.array


@accepting_npu
def run_diff(x: ArrayT, /, max_size: SupportsIndex = 0) -> ArrayT:
    """x[0], and then each x[i] - x[i - 1], for float16 and float32.

    A positive max_size keeps at most that many elements.
    """
    call = begin("run_diff", x)
    values = call.read("x", x, HALF_SINGLE)
    limit = call.integer("max_size", max_size, -sys.maxsize, sys.maxsize)
    n = limit if 0 < limit < values.length else values.length
    out = call.new(values.type, n)
    if n:
        memmove(out.address, values.address, BYTES[values.type])
        later, earlier = values.part(1, n - 1), values.part(0, n - 1)
        _primitives.add(call, later, earlier, out.part(1, n - 1), SUBTRACT)
    return out.array


@accepting_npu
def run_simple_pad(x: ArrayT, a: SupportsIndex, /) -> ArrayT:
    """The last partial tile of `a` float16 values: the final len(x) % a of them, then zeros."""
    call = begin("run_simple_pad", x)
    values, a = call.read("x", x, HALF), call.integer("a", a)
    out, n_kept = call.new(F16, a), values.length % a
    memset(out.address, 0, 2 * a)
    memmove(out.address, values.address + 2 * (values.length - n_kept), 2 * n_kept)
    return out.array
