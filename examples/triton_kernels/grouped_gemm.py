"""Matrix products of different sizes in one launch, which reads their addresses from a table."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def grouped_gemm_kernel(
    addresses,  # [n_products, 3]: of a, b and the result
    sizes,  # [n_products, 3]: M, N and K
    first_tiles,  # [n_products + 1]: the number of each product's first tile
    DTYPE: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    product = 0
    while tl.load(first_tiles + product + 1) <= tl.program_id(0):
        product += 1
    tile = tl.program_id(0) - tl.load(first_tiles + product)
    addresses += 3 * product
    sizes += 3 * product
    a = tl.load(addresses).to(tl.pointer_type(DTYPE))
    b = tl.load(addresses + 1).to(tl.pointer_type(DTYPE))
    out = tl.load(addresses + 2).to(tl.pointer_type(DTYPE))
    M, N, K = tl.load(sizes), tl.load(sizes + 1), tl.load(sizes + 2)

    rows = tile // tl.cdiv(N, BLOCK_N) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    cols = tile % tl.cdiv(N, BLOCK_N) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        depth = k + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * K + depth[None, :], (rows < M) & (depth[None, :] < K), 0.0)
        right = tl.load(b + depth[:, None] * N + cols, (depth[:, None] < K) & (cols < N), 0.0)
        sums = tl.dot(left, right, sums, input_precision="ieee")
    tl.store(out + rows * N + cols, sums, (rows < M) & (cols < N))


DTYPES = {torch.float16: tl.float16, torch.bfloat16: tl.bfloat16, torch.float32: tl.float32}


def grouped_gemm(
    pairs: list[tuple[torch.Tensor, torch.Tensor]], blocks: tuple[int, int, int] = (64, 64, 32)
) -> list[torch.Tensor]:
    """a @ b for each of one or more pairs, which all have the same type."""
    products = [
        (a.contiguous(), b.contiguous(), a.new_empty(a.shape[0], b.shape[1])) for a, b in pairs
    ]
    addresses = [[matrix.data_ptr() for matrix in product] for product in products]
    sizes = [(*out.shape, a.shape[1]) for a, _, out in products]
    first_tiles = [0]
    for m, n, _ in sizes:
        first_tiles.append(first_tiles[-1] + triton.cdiv(m, blocks[0]) * triton.cdiv(n, blocks[1]))
    first = pairs[0][0]
    grouped_gemm_kernel[(first_tiles[-1],)](
        first.new_tensor(addresses, dtype=torch.int64),
        first.new_tensor(sizes, dtype=torch.int32),
        first.new_tensor(first_tiles, dtype=torch.int32),
        DTYPES[first.dtype],
        *blocks,
    )
    return [out for _, _, out in products]
