"""The position of each row's greatest element, as in greedy decoding."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def argmax_kernel(x, out, n_cols, BLOCK: tl.constexpr):
    x += tl.program_id(0).to(tl.int64) * n_cols
    best = -float("inf")
    best_col = 0
    for start in range(0, n_cols, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        values = tl.load(x + cols, cols < n_cols, -float("inf")).to(tl.float32)
        peak, offset = tl.max(values, 0, return_indices=True)
        if peak > best:
            best = peak
            best_col = start + offset
    tl.store(out + tl.program_id(0), best_col)


def argmax(x: torch.Tensor, block: int = 1024) -> torch.Tensor:
    """For a matrix of floats without NaNs. The first of equal elements wins."""
    n_rows, n_cols = x.shape
    out = x.new_empty(n_rows, dtype=torch.int64)
    argmax_kernel[(n_rows,)](x.contiguous(), out, n_cols, BLOCK=block)
    return out
