"""RMS normalisation, in two passes over each row so that one block size serves every width."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x, weight, out, n_cols, eps, BLOCK: tl.constexpr):
    x += tl.program_id(0).to(tl.int64) * n_cols
    out += tl.program_id(0).to(tl.int64) * n_cols
    squares = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n_cols, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        values = tl.load(x + cols, cols < n_cols, 0.0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / n_cols + eps)
    for start in range(0, n_cols, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        inside = cols < n_cols
        values = tl.load(x + cols, inside).to(tl.float32)
        tl.store(out + cols, values * scale * tl.load(weight + cols, inside), inside)


def rms_norm(
    x: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6, block: int = 512
) -> torch.Tensor:
    """Each row of x divided by its root mean square, times the weight."""
    x = x.contiguous()
    n_rows, n_cols = x.shape
    out = torch.empty_like(x)
    rms_norm_kernel[(n_rows,)](x, weight.contiguous(), out, n_cols, eps, BLOCK=block)
    return out
