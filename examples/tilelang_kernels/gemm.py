"""A matrix product in the eager style, which is compiled for the shapes that it is called with."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, valid-type, no-redef"
# ruff: noqa: ANN001, ANN201, ANN202

import tilelang
import tilelang.language as T


@tilelang.jit
def gemm(a, b, tile_m=128, tile_n=128, tile_k=64):
    """a @ b in float16, with sums in float32."""
    m, n, k = T.const("m, n, k")
    a: T.Tensor((m, k), T.float16)
    b: T.Tensor((k, n), T.float16)
    out = T.empty((m, n), T.float16)

    with T.Kernel(T.ceildiv(n, tile_n), T.ceildiv(m, tile_m)) as (column, row):
        left = T.alloc_shared((tile_m, tile_k), T.float16)
        right = T.alloc_shared((tile_k, tile_n), T.float16)
        sums = T.alloc_fragment((tile_m, tile_n), T.float32)
        T.clear(sums)
        for step in T.Pipelined(T.ceildiv(k, tile_k), num_stages=2):
            T.copy(a[row * tile_m, step * tile_k], left)
            T.copy(b[step * tile_k, column * tile_n], right)
            T.gemm(left, right, sums)
        T.copy(sums, out[row * tile_m, column * tile_n])
    return out
