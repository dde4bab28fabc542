"""A product of block-quantised matrices: exact int32 sums in a block, float32 between blocks."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def int8_matmul_kernel(
    a, a_scales, b, b_scales, out, M, N, K, BLOCK_M: tl.constexpr, BLOCK: tl.constexpr
):
    rows = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    n_blocks = tl.cdiv(K, BLOCK)
    sums = tl.zeros((BLOCK_M, BLOCK), tl.float32)
    for block in range(n_blocks):
        depth = block * BLOCK + tl.arange(0, BLOCK)
        left = tl.load(a + rows * K + depth[None, :], (rows < M) & (depth[None, :] < K), 0)
        right = tl.load(b + depth[:, None] * N + cols, (depth[:, None] < K) & (cols < N), 0)
        left_scales = tl.load(a_scales + rows * n_blocks + block, rows < M, 0.0)
        right_scale = tl.load(b_scales + block * tl.num_programs(0) + tl.program_id(0))
        sums += tl.dot(left, right).to(tl.float32) * (left_scales * right_scale)
    tl.store(out + rows * N + cols, sums, (rows < M) & (cols < N))


def int8_matmul(
    a: torch.Tensor,  # [M, K]
    a_scales: torch.Tensor,  # [M, K / block], rounded up
    b: torch.Tensor,  # [K, N]
    b_scales: torch.Tensor,  # [K / block, N / block], rounded up
    block: int = 128,
    block_m: int = 64,
) -> torch.Tensor:
    """The float32 product of int8 matrices, each of whose blocks is multiplied by its scale."""
    inputs = [tensor.contiguous() for tensor in (a, a_scales, b, b_scales)]
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n, dtype=torch.float32)
    grid = triton.cdiv(n, block), triton.cdiv(m, block_m)
    int8_matmul_kernel[grid](*inputs, out, m, n, k, block_m, block)
    return out
