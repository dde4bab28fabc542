"""Running sums along rows, a block at a time with a carry."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def cumsum_kernel(x, out, n_cols, BLOCK: tl.constexpr):
    x += tl.program_id(0).to(tl.int64) * n_cols
    out += tl.program_id(0).to(tl.int64) * n_cols
    carry = tl.zeros((), out.dtype.element_ty)
    for start in range(0, n_cols, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        values = tl.load(x + cols, cols < n_cols, 0).to(carry.dtype)
        tl.store(out + cols, carry + tl.cumsum(values), cols < n_cols)
        carry += tl.sum(values)


def cumsum(x: torch.Tensor, block: int = 1024) -> torch.Tensor:
    """The running sums of each row of a matrix, as float32 or int64."""
    n_rows, n_cols = x.shape
    out = x.new_empty(x.shape, dtype=torch.float32 if x.is_floating_point() else torch.int64)
    cumsum_kernel[(n_rows,)](x.contiguous(), out, n_cols, BLOCK=block)
    return out
