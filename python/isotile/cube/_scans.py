"""Prefix sums and totals: which kernels a plan launches."""

from typing import SupportsFloat

import torch
from torch import Tensor
from triton import cdiv

from ..ops._abi import F32, I32
from . import _scan_kernels as kernels
from ._arguments import SUMMANDS, begin_call, read, sum_dtype
from ._launch import constant_matrices, launch
from ._plan import Plan, read_plan

_PHASED = {"mcscan": False, "multi_cube": True}  # whether phase 1 scans whole tiles
_LONGEST_STEP = 4096  # what a vector core can hold twice, with its sums


def _step(plan: Plan) -> int:
    return min(plan.tile**2, _LONGEST_STEP)


def _deal(n: int, plan: Plan) -> tuple[int, int]:
    """The number of blocks and their length, which is a whole number of tiles or steps."""
    unit = _step(plan) if plan.algorithm == "vector" else plan.tile**2
    length = min(unit * cdiv(cdiv(n, unit), plan.blocks), n)
    return cdiv(n, length), length


def _scan_blocks(
    x: Tensor, out: Tensor, before: Tensor, sums: Tensor | None, length: int, plan: Plan
) -> None:
    """Scans each block of that length, from `before` plus the `sums` of the earlier blocks."""
    n, n_blocks = len(x), cdiv(len(x), length)
    if plan.algorithm == "vector":
        launch(kernels.scan_vector, n_blocks, x, out, before, sums, n, length, STEP=_step(plan))
    else:
        by_rows = plan.algorithm in ("scan_u", "mcscan")
        kernel, matrices = (
            kernels.scan_u if by_rows else kernels.scan_ul1,
            constant_matrices(plan.tile, x.dtype),
        )
        launch(kernel, n_blocks, x, out, matrices, before, sums, n, length, S=plan.tile)


def _scan_chunk(x: Tensor, out: Tensor, before: Tensor, local: Tensor, plan: Plan) -> None:
    n, (n_blocks, length) = len(x), _deal(len(x), plan)
    sums = out.new_empty(n_blocks)
    if plan.algorithm in _PHASED:
        constants = {"S": plan.tile, "TILES": _PHASED[plan.algorithm]}
        matrices = constant_matrices(plan.tile, x.dtype)
        launch(kernels.scan_locally, n_blocks, x, local, sums, matrices, n, length, **constants)
        launch(kernels.complete, n_blocks, x, local, out, before, sums, n, length, **constants)
    else:
        # No block needs the last one's sum.
        launch(kernels.sum_by_vector, n_blocks - 1, x, sums, n, length, STEP=_step(plan))
        _scan_blocks(x, out, before, sums, length, plan)


def scan(x: Tensor, plan: Plan, start: float = 0) -> Tensor:
    """cumsum of a vector that has been checked."""
    out = x.new_empty(len(x), dtype=sum_dtype(x))
    before = out.new_full((1,), start)
    is_phased = plan.algorithm in _PHASED
    chunk = plan.chunk if plan.blocks > 1 or is_phased else max(len(x), 1)
    local = out.new_empty(min(chunk, len(x)) if is_phased else 0)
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
    if length >= plan.tile**2:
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
        launch(kernels.sum_by_vector, n_blocks, values, sums, n, length, STEP=_step(plan))
    else:
        matrices = constant_matrices(plan.tile, values.dtype)
        launch(kernels.sum_by_cube, n_blocks, values, sums, matrices, n, length, S=plan.tile)
    if n_blocks == 1:
        return sums.view(())
    out = sums.new_empty(())
    launch(kernels.sum_by_vector, 1, sums, out, n_blocks, n_blocks, STEP=kernels.BLOCKS)
    return out
