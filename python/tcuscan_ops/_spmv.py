"""Products of a CSR matrix and a vector."""

from typing import Any, SupportsFloat, SupportsIndex

from isotile.ops import _primitives
from isotile.ops._call import Call, View, begin
from isotile.ops._devices import accepting_npu
from isotile.ops._types import INDICES, ONLY, Array, ArrayT

from ._arguments import HALF, HALF_SHORT, HALF_SINGLE, tile_order


def _spmv(
    call: Call[ArrayT],
    values: View,
    indptr: Array,
    cols: Array,
    x: Array,
    alpha: Any,
    beta: Any,
    y: ArrayT | None,
) -> ArrayT:
    rows, columns = call.read("indptr", indptr, INDICES), call.read("cols", cols, INDICES)
    vector = call.read("x", x, ONLY[values.type])
    return _primitives.spmv(call, values, rows, columns, vector, alpha, beta, y)


@accepting_npu
def run_spmv(
    vals: ArrayT,
    indptr: Array,
    cols: Array,
    x: Array,
    s: SupportsIndex,
    /,
    *,
    alpha: SupportsFloat = 1.0,
    beta: SupportsFloat = 0.0,
    y: ArrayT | None = None,
) -> ArrayT:
    """alpha * A @ x + beta * y: float32 for float16, and int32 for int16.

    x has the type of `vals`. If `y` is given, the result is written into it, and with a beta of
    zero it is not read.
    """
    call = begin("run_spmv", vals, "vals")
    call.integer("s", s)
    return _spmv(call, call.read("vals", vals, HALF_SHORT), indptr, cols, x, alpha, beta, y)


@accepting_npu
def run_spmv_v2(
    vals: ArrayT,
    indptr: Array,
    cols: Array,
    x: Array,
    s: SupportsIndex,
    segm_offsets: "Array | None" = None,
    *,
    alpha: SupportsFloat = 1.0,
    beta: SupportsFloat = 0.0,
    y: ArrayT | None = None,
) -> ArrayT:
    """The same as run_spmv, for float16 and float32. segm_offsets is ignored."""
    call = begin("run_spmv_v2", vals, "vals")
    call.integer("s", s)
    return _spmv(call, call.read("vals", vals, HALF_SINGLE), indptr, cols, x, alpha, beta, y)


@accepting_npu
def run_spmv_multi_cube(
    vals: ArrayT,
    indptr: Array,
    cols: Array,
    x: Array,
    upper: Array,
    lower_strict: Array,
    /,
    *,
    alpha: SupportsFloat = 1.0,
    beta: SupportsFloat = 0.0,
    y: ArrayT | None = None,
) -> ArrayT:
    """The same as run_spmv, for float16."""
    call = begin("run_spmv_multi_cube", vals, "vals")
    tile_order(call, upper, lower_strict)
    return _spmv(call, call.read("vals", vals, HALF), indptr, cols, x, alpha, beta, y)


@accepting_npu
def run_spmv_v2_multi_cube(
    vals: ArrayT,
    indptr: Array,
    cols: Array,
    x: Array,
    upper: Array,
    lower_strict: Array,
    *,
    alpha: SupportsFloat = 1.0,
    beta: SupportsFloat = 0.0,
    y: ArrayT | None = None,
) -> ArrayT:
    """The same as run_spmv, for float16."""
    call = begin("run_spmv_v2_multi_cube", vals, "vals")
    tile_order(call, upper, lower_strict)
    return _spmv(call, call.read("vals", vals, HALF), indptr, cols, x, alpha, beta, y)
