"""Sums of segments, as the differences of one scan at their ends."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN202

import torch
import triton.language as tl
from torch import Tensor

from .._checks import MAX_INT32
from .._errors import IndexRangeError
from ..ops._call import Call
from ..ops._types import ANY_INDICES
from ._arguments import FACTORS, SUMMANDS, begin_call, check_equally_long, read
from ._launch import comparable, kernel, launch_strips, strip
from ._plan import Plan, read_plan
from ._scans import scan


@kernel
def _multiply(values, columns, x, terms, n, STRIP: tl.constexpr):
    """The products, unrounded. One of two bytes becomes two signed bytes, n elements apart."""
    i, inside = strip(n, STRIP)
    a, b = tl.load(values + i, inside), tl.load(x + tl.load(columns + i, inside, 0), inside)
    if a.dtype.is_int():
        product = a.to(tl.int32) * b.to(tl.int32)
        tl.store(terms + i, product.to(tl.int8), inside)
        tl.store(terms + n + i, ((product + 128) >> 8).to(tl.int8), inside)
    else:
        tl.store(terms + i, a.to(tl.float32) * b.to(tl.float32), inside)


@kernel
def _subtract(sums, high_sums, indptr, out, n_rows, STRIP: tl.constexpr):
    rows, inside = strip(n_rows, STRIP)
    begin, end = tl.load(indptr + rows, inside, 0), tl.load(indptr + 1 + rows, inside, 0)
    difference = tl.load(sums + end - 1, comparable(end) > 0, 0)
    difference -= tl.load(sums + begin - 1, comparable(begin) > 0, 0)
    if high_sums is not None:  # they begin with the last of `sums`, which cancels
        ahead = tl.load(high_sums + end, inside) - tl.load(high_sums + begin, inside)
        difference += ahead << 8
    tl.store(out + rows, tl.where(comparable(end - begin) == 0, 0, difference), inside)


def _read_indptr(call: Call[Tensor], indptr: Tensor, n: int) -> Tensor:
    bounds = read(call, "indptr", indptr, ANY_INDICES)
    if not len(bounds):
        raise call.invalid("indptr is empty, but must have one element more than there are rows")
    if (int(bounds[0]), int(bounds[-1])) != (0, n):
        raise call.invalid(
            f"indptr must run from 0 to {n}, but runs from {int(bounds[0])} to {int(bounds[-1])}"
        )
    if len(falls := torch.nonzero(bounds[1:] < bounds[:-1])):
        row = int(falls[0])
        raise call.invalid(
            f"indptr must not fall, but goes from {int(bounds[row])} to {int(bounds[row + 1])} "
            f"at row {row}"
        )
    return bounds


def _sum_rows(terms: Tensor, n: int, indptr: Tensor, plan: Plan) -> Tensor:
    """If there are more than n terms, the others are their high bytes."""
    sums, n_rows = scan(terms, plan), len(indptr) - 1
    if not n:
        return sums.new_zeros(n_rows)
    out = sums.new_empty(n_rows)
    launch_strips(_subtract, n_rows, sums, sums[n - 1 :] if len(sums) > n else None, indptr, out)
    return out


def segment_sum(x: Tensor, indptr: Tensor, *, plan: Plan | None = None) -> Tensor:
    """The sum of each x[indptr[r]:indptr[r + 1]], where `indptr` rises from 0 to the length of x.

    A float sum has the rounding error of all that precedes its segment.
    """
    call = begin_call("segment_sum")
    values, plan = read(call, "x", x, SUMMANDS), read_plan(call, plan)
    return _sum_rows(values, len(values), _read_indptr(call, indptr, len(values)), plan)


def spmv(
    values: Tensor, indptr: Tensor, columns: Tensor, x: Tensor, *, plan: Plan | None = None
) -> Tensor:
    """A @ x for a CSR matrix, as the segment_sum of the products. x has the type of the values."""
    call = begin_call("spmv")
    entries, plan = read(call, "values", values, FACTORS), read_plan(call, plan)
    name, n = str(entries.dtype).removeprefix("torch."), len(entries)
    vector = read(call, "x", x, {name: FACTORS[name]})
    if x.ndim != 1:
        raise call.invalid(f"x must be a vector, but has the shape {tuple(x.shape)}")
    places, bounds = read(call, "columns", columns, ANY_INDICES), _read_indptr(call, indptr, n)
    check_equally_long(call, values=entries, columns=places)
    if len(strays := torch.nonzero((places < 0) | (places >= len(vector)))):
        at = int(strays[0])
        raise IndexRangeError(
            f"spmv: columns[{at}] is {columns.reshape(-1)[at].item()}, "
            f"but x has {len(vector)} elements"
        )
    if entries.is_floating_point():
        terms = entries.new_empty(n, dtype=torch.float32)
    elif 2 * n > MAX_INT32:
        raise call.invalid(f"values has {n} elements, but of int8 must have fewer than 2**30")
    else:
        terms = entries.new_empty(2 * n)
    launch_strips(_multiply, n, entries, places, vector, terms)
    return _sum_rows(terms, n, bounds, plan)
