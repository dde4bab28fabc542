"""A tiled matrix product with float32 sums, for operands with any strides."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def grouped_tile(tile, n_tile_rows, n_tile_cols, GROUP: tl.constexpr):
    """Numbers tiles down the columns of bands GROUP tiles high, so neighbours share operands."""
    top = tile // (GROUP * n_tile_cols) * GROUP
    height = tl.minimum(GROUP, n_tile_rows - top)
    in_band = tile - top * n_tile_cols
    return top + in_band % height, in_band // height


@triton.jit
def matmul_kernel(
    a,
    b,
    out,
    M,
    N,
    K,
    a_row_stride,
    a_col_stride,
    b_row_stride,
    b_col_stride,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    i, j = grouped_tile(tl.program_id(0), tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N), GROUP=4)
    rows = i * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = j * BLOCK_N + tl.arange(0, BLOCK_N)
    depth = tl.arange(0, BLOCK_K)
    # Rows and columns past the edge wrap round and are never stored, so only K needs a mask.
    a_tile = a + (rows % M)[:, None] * a_row_stride + depth[None, :] * a_col_stride
    b_tile = b + depth[:, None] * b_row_stride + (cols % N)[None, :] * b_col_stride
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        inside = k + depth < K
        left = tl.load(a_tile, inside[None, :], 0.0)
        right = tl.load(b_tile, inside[:, None], 0.0)
        sums = tl.dot(left, right, sums, input_precision="ieee")
        a_tile += BLOCK_K * a_col_stride
        b_tile += BLOCK_K * b_row_stride
    tl.store(out + rows[:, None] * N + cols[None, :], sums, (rows < M)[:, None] & (cols < N))


def matmul(
    a: torch.Tensor, b: torch.Tensor, blocks: tuple[int, int, int] = (128, 128, 64)
) -> torch.Tensor:
    """a[M, K] @ b[K, N], in the type of a. `blocks` is the size of a tile along M, N and K."""
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)
    n_tiles = triton.cdiv(m, blocks[0]) * triton.cdiv(n, blocks[1])
    matmul_kernel[(n_tiles,)](a, b, out, m, n, k, *a.stride(), *b.stride(), *blocks)
    return out
