"""Dropout whose mask is a function of a seed and the position, and so is never stored."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["seed"])
def dropout_kernel(x, out, n, rate, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    scaled = tl.load(x + at, inside) * (1.0 / (1.0 - rate))
    tl.store(out + at, tl.where(tl.rand(seed, at) < rate, 0.0, scaled), inside)


def dropout(x: torch.Tensor, rate: float, seed: int, block: int = 1024) -> torch.Tensor:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean."""
    x = x.contiguous()
    out = torch.empty_like(x)
    dropout_kernel[(triton.cdiv(x.numel(), block),)](x, out, x.numel(), rate, seed, BLOCK=block)
    return out
