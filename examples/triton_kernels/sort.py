"""Sorts short rows, each in one tile."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def sort_kernel(x, out, n_cols, DESCENDING: tl.constexpr, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * n_cols + cols
    last = -float("inf") if DESCENDING else float("inf")  # so the padding stays at the end
    values = tl.load(x + at, cols < n_cols, last)
    tl.store(out + at, tl.sort(values, descending=DESCENDING), cols < n_cols)


def sort(x: torch.Tensor, descending: bool = False) -> torch.Tensor:
    """The sorted rows of a matrix of floats without NaNs."""
    x = x.contiguous()
    n_rows, n_cols = x.shape
    out = torch.empty_like(x)
    sort_kernel[(n_rows,)](x, out, n_cols, descending, BLOCK=triton.next_power_of_2(n_cols))
    return out
