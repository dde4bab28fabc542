"""Prefix sums and totals: which kernels a plan launches."""

from math import prod
from typing import SupportsFloat

import torch
from torch import Tensor
from triton import cdiv

from ..ops._abi import F32, I32
from . import _scan_kernels as kernels
from ._arguments import SUMMANDS, begin_call, read, sum_dtype
from ._launch import constant_matrices, launch
from ._plan import MOST_BLOCKS, Plan, read_plan

_PHASED = "mcscan", "multi_cube"
_BY_TILES = "scan_ul1", "multi_cube"  # the others scan rows, and so need no square tiles
_CUBE_STEP = 16384  # the most elements that the cube's sums and their totals leave room for
_VECTOR_STEP = 8192  # likewise for a vector core
_L2_BYTES = 128 << 20  # of the 950, which has the least


def _shape(plan: Plan) -> tuple[int, int]:
    """The rows and columns that a program takes at a time. Each step has a fixed cost."""
    if plan.algorithm in _BY_TILES:
        return plan.tile, plan.tile
    if plan.algorithm == "vector":
        columns = plan.tile // 8
        return min(4 * plan.tile**2, _VECTOR_STEP) // columns, columns
    return min(4 * plan.tile**2, _CUBE_STEP) // plan.tile, plan.tile


def _deal(n: int, plan: Plan) -> tuple[int, int]:
    """The number of blocks and their length, which is a whole number of steps."""
    step = prod(_shape(plan))
    length = min(step * cdiv(cdiv(n, step), plan.blocks), n)
    return cdiv(n, length), length


def _sum_by_vector(x: Tensor, sums: Tensor, length: int, plan: Plan) -> None:
    step = min(4 * plan.tile**2, _VECTOR_STEP)
    launch(kernels.sum_by_vector, len(sums), x, sums, len(x), length, STEP=step)


def _scan_blocks(
    x: Tensor, out: Tensor, before: Tensor, sums: Tensor | None, length: int, plan: Plan
) -> None:
    """Scans each block of that length, from `before` plus the `sums` of the earlier blocks."""
    n_blocks, blocks = cdiv(len(x), length), (before, sums, len(x), length)
    (rows, columns), matrices = _shape(plan), constant_matrices(plan.tile, x.dtype)
    if plan.algorithm == "vector":
        launch(kernels.scan_vector, n_blocks, x, out, *blocks, R=rows, S=columns)
    elif plan.algorithm in _BY_TILES:
        launch(kernels.scan_ul1, n_blocks, x, out, matrices, *blocks, S=columns)
    else:
        cube_adds = plan.algorithm == "scan_uc" and x.is_floating_point()
        spread = out.new_ones(columns) if cube_adds else None
        launch(kernels.scan_u, n_blocks, x, out, matrices, spread, *blocks, R=rows, S=columns)


def _scan_chunk(x: Tensor, out: Tensor, before: Tensor, local: Tensor, plan: Plan) -> None:
    n, (n_blocks, length) = len(x), _deal(len(x), plan)
    sums = out.new_empty(n_blocks)
    if plan.algorithm in _PHASED:
        (rows, columns), matrices = _shape(plan), constant_matrices(plan.tile, x.dtype)
        constants = {"R": rows, "S": columns, "TILES": plan.algorithm in _BY_TILES}
        launch(kernels.scan_locally, n_blocks, x, local, sums, matrices, n, length, **constants)
        launch(kernels.complete, n_blocks, x, local, out, before, sums, n, length, **constants)
    else:
        _sum_by_vector(x, sums[:-1], length, plan)  # no block needs the last one's sum
        _scan_blocks(x, out, before, sums, length, plan)


def _chunk_length(x: Tensor, plan: Plan) -> int:
    """The second launch reads again what the first has touched, and should find it in L2."""
    is_phased = plan.algorithm in _PHASED
    if plan.blocks == 1 and not is_phased:
        return max(len(x), 1)
    touched_bytes = x.element_size() + sum_dtype(x).itemsize * (1 + is_phased)
    return plan.chunk or _L2_BYTES // touched_bytes // _CUBE_STEP * _CUBE_STEP


def scan(x: Tensor, plan: Plan, start: float = 0) -> Tensor:
    """cumsum of a vector that has been checked."""
    out = x.new_empty(len(x), dtype=sum_dtype(x))
    before = out.new_full((1,), start)
    chunk = _chunk_length(x, plan)
    local = out.new_empty(min(chunk, len(x)) if plan.algorithm in _PHASED else 0)
    for first in range(0, len(x), chunk):
        part = out[first : first + chunk]
        _scan_chunk(x[first : first + chunk], part, before, local, plan)
        before = part[-1:]
    return out


def cumsum(x: Tensor, *, start: SupportsFloat = 0.0, plan: Plan | None = None) -> Tensor:
    """The inclusive prefix sums of the flattened tensor, beginning at `start`.

    float16 and float32 give float32. int8 and bool give int32, which wraps.
    """
    call = begin_call("cumsum")
    values = read(call, "x", x, SUMMANDS)
    if values.is_floating_point():
        first: float = torch.tensor(
            call.term("start", start, F32), dtype=torch.float32, device="cpu"
        ).item()
    else:
        first = (int(call.term("start", start, I32)) + 2**31) % 2**32 - 2**31
    return scan(values, read_plan(call, plan), first)


def cumsum_rows(x: Tensor, *, plan: Plan | None = None) -> Tensor:
    """The inclusive prefix sums along the last axis. A row's bits do not depend on the others.

    A row is never shared among programs, so the plan's blocks and chunks are not used.
    """
    call = begin_call("cumsum_rows")
    values, plan = read(call, "x", x, SUMMANDS), read_plan(call, plan)
    if not x.ndim:
        raise call.invalid("x must have an axis, but has the shape ()")
    out, length = values.new_empty(len(values), dtype=sum_dtype(values)), x.shape[-1]
    if length >= prod(_shape(plan)):
        _scan_blocks(values, out, out.new_zeros(1), None, length, plan)
    elif length:
        n_rows, side = len(values) // length, plan.tile
        matrices = None if plan.algorithm == "vector" else constant_matrices(side, values.dtype)
        launch(
            kernels.scan_short_rows,
            cdiv(n_rows, side),
            values,
            out,
            matrices,
            n_rows,
            length,
            S=side,
        )
    return out.view(x.shape)


def total(x: Tensor, *, plan: Plan | None = None) -> Tensor:
    """The sum of all elements, as a tensor without axes of the type that cumsum gives."""
    call = begin_call("total")
    values, plan = read(call, "x", x, SUMMANDS), read_plan(call, plan)
    if not len(values):
        return values.new_zeros((), dtype=sum_dtype(values))
    n, (n_blocks, length) = len(values), _deal(len(values), plan)
    sums = values.new_empty(n_blocks, dtype=sum_dtype(values))
    if plan.algorithm == "vector":
        _sum_by_vector(values, sums, length, plan)
    else:
        (rows, columns), matrices = _shape(plan), constant_matrices(plan.tile, values.dtype)
        launch(kernels.sum_by_cube, n_blocks, values, sums, matrices, n, length, R=rows, S=columns)
    if n_blocks == 1:
        return sums.view(())
    out = sums.new_empty(())
    launch(kernels.sum_by_vector, 1, sums, out, n_blocks, n_blocks, STEP=MOST_BLOCKS)
    return out
