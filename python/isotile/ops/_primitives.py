"""The C operators on operands that have been read. Both public APIs are built on these.

Lengths are compared here and not left to the library, so that nothing is allocated for a call that
fails, and messages use the caller's names. An operand's fields are spelled out, one operand to a
line, because unpacking tuples would double the cost of packing.
"""

from ctypes import c_size_t
from typing import Any

from .._errors import InvalidArgumentError
from . import _abi, _handle
from ._abi import (
    ADD,
    ADD_CARRY,
    BLOCK_SUM,
    GATHER,
    HISTOGRAM,
    I32,
    MATMUL,
    ORDER,
    SCAN,
    SEARCH,
    SEGMENTED_SCAN,
    SEGMENTED_SUM,
    SELECT,
    SPMV,
    TRI_INVERSE,
)
from ._call import ABSENT, Call, Operand, View
from ._types import SUM_TYPE, ArrayT

_SHORT = 8192  # up to here, a result with room to spare is cheaper than a call that counts


def scan(
    call: Call[ArrayT], x: View, out: Operand[ArrayT], row_length: int = 0, start: float = 0.0
) -> ArrayT:
    args = SCAN.pack(
        SCAN.size,
        x.address, x.length, x.type,
        out.address, out.length, out.type,
        row_length, start,
    )  # fmt: skip
    call.run("scan", args)
    return out.array


def block_sum(call: Call[ArrayT], x: View, block_length: int, n_blocks: int) -> ArrayT:
    out = call.new(SUM_TYPE[x.type], n_blocks)
    args = BLOCK_SUM.pack(
        BLOCK_SUM.size,
        x.address, x.length, x.type,
        out.address, out.length, out.type,
        block_length,
    )  # fmt: skip
    call.run("block_sum", args)
    return out.array


def add_carry(
    call: Call[ArrayT],
    x: View,
    sums: View,
    out: Operand[ArrayT],
    block_length: int,
    row_length: int = 0,
) -> ArrayT:
    args = ADD_CARRY.pack(
        ADD_CARRY.size,
        x.address, x.length, x.type,
        sums.address, sums.length, sums.type,
        out.address, out.length, out.type,
        block_length, row_length,
    )  # fmt: skip
    call.run("add_carry", args)
    return out.array


def segmented_scan(call: Call[ArrayT], x: View, starts: View) -> ArrayT:
    if starts.length != x.length:
        raise call.unequal(x, starts)
    out = call.new(SUM_TYPE[x.type], x.length)
    args = SEGMENTED_SCAN.pack(
        SEGMENTED_SCAN.size,
        x.address, x.length, x.type,
        starts.address, starts.length, starts.type,
        out.address, out.length, out.type,
    )  # fmt: skip
    call.run("segmented_scan", args)
    return out.array


def _no_rows(call: Call[Any], indptr: View) -> InvalidArgumentError:
    return call.invalid(f"{indptr.name} is empty, but must begin with 0")


def sum_by_indptr(call: Call[ArrayT], x: View, indptr: View) -> ArrayT:
    if not indptr.length:
        raise _no_rows(call, indptr)
    out = call.new(SUM_TYPE[x.type], indptr.length - 1)
    args = SEGMENTED_SUM.pack(
        SEGMENTED_SUM.size,
        x.address, x.length, x.type,
        indptr.address, indptr.length, indptr.type,
        0, 0, 0,
        out.address, out.length, out.type,
    )  # fmt: skip
    call.run("segmented_sum", args, indptr)
    return out.array


def sum_by_ends(call: Call[ArrayT], x: View, ends: View) -> ArrayT:
    if ends.length != x.length:
        raise call.unequal(x, ends)
    out = call.new(SUM_TYPE[x.type], select(call, ABSENT, ends))
    args = SEGMENTED_SUM.pack(
        SEGMENTED_SUM.size,
        x.address, x.length, x.type,
        0, 0, 0,
        ends.address, ends.length, ends.type,
        out.address, out.length, out.type,
    )  # fmt: skip
    call.run("segmented_sum", args)
    return out.array


def spmv(
    call: Call[ArrayT],
    values: View,
    indptr: View,
    columns: View,
    x: View,
    alpha: Any,
    beta: Any,
    y: ArrayT | None,
) -> ArrayT:
    if columns.length != values.length:
        raise call.unequal(values, columns)
    if not indptr.length:
        raise _no_rows(call, indptr)
    sum_type = SUM_TYPE[values.type]
    alpha, beta = call.term("alpha", alpha, sum_type), call.term("beta", beta, sum_type)
    if y is not None:
        out = call.write("y", y, sum_type, indptr.length - 1)
        call.check_apart(out, values, indptr, columns, x)
    elif beta:
        raise call.invalid(f"beta is {beta}, so y is needed")
    else:
        out = call.new(sum_type, indptr.length - 1)
    # Only a scaled product leaves y as it was if a column is out of range.
    flags = 0 if y is None and alpha == 1 else _abi.SCALED
    args = SPMV.pack(
        SPMV.size,
        values.address, values.length, values.type,
        indptr.address, indptr.length, indptr.type,
        columns.address, columns.length, columns.type,
        x.address, x.length, x.type,
        out.address, out.length, out.type,
        flags, alpha, beta,
    )  # fmt: skip
    call.run("spmv", args, indptr, columns)
    return out.array


def gather(
    call: Call[ArrayT],
    x: View,
    indices: View,
    factors: View = ABSENT,
    minuends: View = ABSENT,
    flags: int = 0,
    shape: tuple[int, ...] | None = None,
) -> ArrayT:
    for other in factors, minuends:
        if other is not ABSENT and other.length != indices.length:
            raise call.unequal(other, indices)
    out = call.new(x.type, indices.length, shape)
    args = GATHER.pack(
        GATHER.size,
        x.address, x.length, x.type,
        indices.address, indices.length, indices.type,
        factors.address, factors.length, factors.type,
        minuends.address, minuends.length, minuends.type,
        out.address, out.length, out.type,
        flags,
    )  # fmt: skip
    call.run("gather", args, indices=indices)
    return out.array


def select(
    call: Call[Any],
    x: View,
    mask: View,
    comparison: int = _abi.BY_MASK,
    pivot: float = 0.0,
    indices: View = ABSENT,
    out: View = ABSENT,
    out_indices: View = ABSENT,
    flags: int = 0,
) -> int:
    """Gives the number of elements that pass. Without outputs it only counts."""
    if x is not ABSENT:
        if mask is not ABSENT and mask.length != x.length:
            raise call.unequal(x, mask)
        if indices is not ABSENT and indices.length != x.length:
            raise call.unequal(x, indices)
    n_passed = c_size_t()
    args = SELECT.pack(
        SELECT.size,
        x.address, x.length, x.type,
        mask.address, mask.length, mask.type,
        indices.address, indices.length, indices.type,
        out.address, out.length, out.type,
        out_indices.address, out_indices.length, out_indices.type,
        flags, pivot, comparison,
    )  # fmt: skip
    handle = _handle.current or _handle.get()
    if handle.functions["select"](handle.pointer, args, n_passed, None):
        call.repeat("select", args, n_passed)
    return n_passed.value


def select_values(
    call: Call[ArrayT], x: View, mask: View, comparison: int = _abi.BY_MASK, pivot: float = 0.0
) -> ArrayT:
    if x.length <= _SHORT:
        out = call.new(x.type, x.length)
        call.shorten(out.array, select(call, x, mask, comparison, pivot, ABSENT, out))
    else:
        out = call.new(x.type, select(call, x, mask, comparison, pivot))
        select(call, x, mask, comparison, pivot, out=out)
    return out.array


def select_positions(
    call: Call[ArrayT], x: View, mask: View, comparison: int = _abi.BY_MASK, pivot: float = 0.0
) -> ArrayT:
    out = call.new(I32, select(call, x, mask, comparison, pivot))
    select(call, x, mask, comparison, pivot, out_indices=out)
    return out.array


def order(
    call: Call[Any],
    operator: str,
    x: View,
    out: View,
    positions: View,
    row_length: int = 0,
    k: int = 0,
    flags: int = 0,
) -> None:
    """`operator` is "sort" or "top_k"."""
    args = ORDER.pack(
        ORDER.size,
        x.address, x.length, x.type,
        out.address, out.length, out.type,
        positions.address, positions.length, positions.type,
        row_length, k, flags,
    )  # fmt: skip
    call.run(operator, args)


def histogram(call: Call[ArrayT], x: View, bins: Any, limits: View = ABSENT) -> ArrayT:
    counts = call.new(I32, call.integer("bins", bins))
    args = HISTOGRAM.pack(
        HISTOGRAM.size,
        x.address, x.length, x.type,
        counts.address, counts.length, counts.type,
        limits.address, limits.length, limits.type,
    )  # fmt: skip
    call.run("histogram", args)
    return counts.array


def search_sorted(
    call: Call[ArrayT],
    sorted: View,
    values: View,
    flags: int = 0,
    shape: tuple[int, ...] | None = None,
) -> ArrayT:
    out = call.new(I32, values.length, shape)
    args = SEARCH.pack(
        SEARCH.size,
        sorted.address, sorted.length, sorted.type,
        values.address, values.length, values.type,
        out.address, out.length, out.type,
        flags,
    )  # fmt: skip
    call.run("search_sorted", args)
    return out.array


def square_shape(call: Call[Any], x: Any) -> tuple[int, ...]:
    shape = tuple(x.shape)
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise call.invalid(f"x must hold square matrices, but has the shape {shape}")
    return shape


def tri_inverse(
    call: Call[ArrayT], x: View, element: int, shape: tuple[int, ...], flags: int
) -> ArrayT:
    out = call.new(element, x.length, shape)
    if x.length:
        args = TRI_INVERSE.pack(
            TRI_INVERSE.size,
            x.address, x.length, x.type,
            out.address, out.length, out.type,
            shape[-1], flags,
        )  # fmt: skip
        call.run("tri_inverse", args)
    return out.array


def add(call: Call[Any], a: View, b: View, out: View, flags: int = 0) -> None:
    args = ADD.pack(
        ADD.size,
        a.address, a.length, a.type,
        b.address, b.length, b.type,
        out.address, out.length, out.type,
        flags,
    )  # fmt: skip
    call.run("add", args)


def matmul(call: Call[ArrayT], a: View, b: View, m: int, n: int, k: int) -> ArrayT:
    out = call.new(a.type, m * n, (m, n))
    args = MATMUL.pack(
        MATMUL.size,
        a.address, a.length, a.type,
        b.address, b.length, b.type,
        out.address, out.length, out.type,
        m, n, k,
    )  # fmt: skip
    call.run("matmul", args)
    return out.array
