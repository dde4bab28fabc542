"""A histogram of integers: each program counts a block, then adds its counts atomically."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def histogram_kernel(x, counts, n, n_bins, BINS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, at < n, 0)
    counted = (at < n) & (values >= 0) & (values < n_bins)
    bins = tl.arange(0, BINS)
    tl.atomic_add(counts + bins, tl.histogram(values.to(tl.int32), BINS, counted), bins < n_bins)


def histogram(x: torch.Tensor, n_bins: int, block: int = 4096) -> torch.Tensor:
    """How often each of 0 to n_bins - 1 occurs in x, as int32. Other values are left out."""
    counts, n = x.new_zeros(n_bins, dtype=torch.int32), x.numel()
    histogram_kernel[(triton.cdiv(n, block),)](
        x.contiguous(), counts, n, n_bins, BINS=triton.next_power_of_2(n_bins), BLOCK=block
    )
    return counts
