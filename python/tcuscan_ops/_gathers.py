"""Look-ups by index or by value."""

from typing import SupportsIndex

from isotile.ops import _primitives
from isotile.ops._abi import ONE_BASED
from isotile.ops._call import begin
from isotile.ops._devices import accepting_npu
from isotile.ops._types import INDICES, ONLY, Array, ArrayT

from ._arguments import HALF_SHORT_SINGLE, HALF_SINGLE, INT, SINGLE_INT


@accepting_npu
def run_csr_gather(vals: ArrayT, cols: Array, x: Array, /) -> ArrayT:
    """vals * x[cols], in the type of both: float16, float32, or int16, which wraps."""
    call = begin("run_csr_gather", vals, "vals")
    factors, columns = call.read("vals", vals, HALF_SHORT_SINGLE), call.read("cols", cols, INDICES)
    return _primitives.gather(call, call.read("x", x, ONLY[factors.type]), columns, factors)


@accepting_npu
def run_mc_gather(v: ArrayT, idx: Array, tile: SupportsIndex, /) -> ArrayT:
    """v[idx], for float16 and float32. The indices may be in any order."""
    call = begin("run_mc_gather", v, "v")
    call.integer("tile", tile)
    values = call.read("v", v, HALF_SINGLE)
    return _primitives.gather(call, values, call.read("idx", idx, INDICES))


@accepting_npu
def run_gather_spmv(v: ArrayT, idx: Array, tile: SupportsIndex, /) -> ArrayT:
    """v[idx - 1], or 0 where idx is 0, for float32 and int32. The indices may be in any order."""
    call = begin("run_gather_spmv", v, "v")
    call.integer("tile", tile)
    values = call.read("v", v, SINGLE_INT)
    return _primitives.gather(call, values, call.read("idx", idx, INDICES), flags=ONE_BASED)


@accepting_npu
def run_searchsorted(sorted: ArrayT, values: Array) -> ArrayT:
    """For each value, the first position in `sorted` with at least it. All are int32."""
    call = begin("run_searchsorted", sorted, "sorted")
    keys = call.read("sorted", sorted, INT)
    return _primitives.search_sorted(call, keys, call.read("values", values, INT))
