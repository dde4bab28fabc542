"""A matrix product by a fixed number of programs, each of which walks over many tiles."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl

from .matmul import grouped_tile


@triton.jit
def persistent_matmul_kernel(
    a, b, out, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):
    n_tile_rows, n_tile_cols = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    for tile in range(tl.program_id(0), n_tile_rows * n_tile_cols, tl.num_programs(0)):
        i, j = grouped_tile(tile, n_tile_rows, n_tile_cols, GROUP=4)
        rows = i * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
        cols = j * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
        sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            depth = k + tl.arange(0, BLOCK_K)
            left = tl.load(a + rows * K + depth[None, :], (rows < M) & (depth[None, :] < K), 0.0)
            right = tl.load(b + depth[:, None] * N + cols, (depth[:, None] < K) & (cols < N), 0.0)
            sums = tl.dot(left, right, sums, input_precision="ieee")
        tl.store(out + rows * N + cols, sums, (rows < M) & (cols < N))


def persistent_matmul(
    a: torch.Tensor, b: torch.Tensor, n_programs: int, blocks: tuple[int, int, int] = (128, 128, 64)
) -> torch.Tensor:
    """a[M, K] @ b[K, N], in the type of a. Give it a program for each core."""
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)
    persistent_matmul_kernel[(n_programs,)](a.contiguous(), b.contiguous(), out, m, n, k, *blocks)
    return out
