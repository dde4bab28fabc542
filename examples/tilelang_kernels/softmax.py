"""Softmax over rows. One compilation serves any number of them."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, valid-type, no-redef"
# ruff: noqa: ANN001, ANN201, ANN202

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=-1)
def softmax_kernel(n_cols, tile_rows=4):
    n_rows = T.dynamic("n_rows")

    @T.prim_func
    def softmax(
        x: T.Tensor((n_rows, n_cols), T.float32), out: T.Tensor((n_rows, n_cols), T.float32)
    ):
        with T.Kernel(T.ceildiv(n_rows, tile_rows)) as block:
            rows = T.alloc_fragment((tile_rows, n_cols), T.float32)
            peaks = T.alloc_fragment((tile_rows,), T.float32)
            totals = T.alloc_fragment((tile_rows,), T.float32)
            T.copy(x[block * tile_rows, 0], rows)
            T.reduce_max(rows, peaks)
            for i, j in T.Parallel(tile_rows, n_cols):
                rows[i, j] = T.exp(rows[i, j] - peaks[i])
            T.reduce_sum(rows, totals)
            for i, j in T.Parallel(tile_rows, n_cols):
                out[block * tile_rows + i, j] = rows[i, j] * (1.0 / totals[i])

    return softmax


def softmax(x: torch.Tensor) -> torch.Tensor:
    """The softmax of each row of a float32 matrix."""
    out: torch.Tensor = softmax_kernel(x.shape[1])(x.contiguous())
    return out
