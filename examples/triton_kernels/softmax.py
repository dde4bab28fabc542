"""Softmax over rows, each of which is read once and written once."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x, out, n_cols, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    inside = cols < n_cols
    start = tl.program_id(0).to(tl.int64) * n_cols
    logits = tl.load(x + start + cols, inside, -float("inf")).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits))
    tl.store(out + start + cols, weights * (1.0 / tl.sum(weights)), inside)


def softmax(x: torch.Tensor) -> torch.Tensor:
    """The softmax of each row of a matrix."""
    x = x.contiguous()
    n_rows, n_cols = x.shape
    out = torch.empty_like(x)
    softmax_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
    return out
