"""A sparse matrix in CSR form times a vector."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl


@triton.jit
def spmv_kernel(
    row_starts, columns, entries, x, out, n_rows, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    cursors = tl.load(row_starts + rows, rows < n_rows, 0)
    ends = tl.load(row_starts + rows + 1, rows < n_rows, 0)
    sums = tl.zeros((ROWS, BLOCK), tl.float32)
    while tl.max(ends - cursors) > 0:
        at = cursors[:, None] + tl.arange(0, BLOCK)[None, :]
        inside = at < ends[:, None]
        factors = tl.load(x + tl.load(columns + at, inside, 0), inside, 0.0)
        sums += tl.load(entries + at, inside, 0.0).to(tl.float32) * factors
        cursors += BLOCK
    tl.store(out + rows, tl.sum(sums, 1), rows < n_rows)


def spmv(
    row_starts: torch.Tensor,  # [rows + 1]
    columns: torch.Tensor,  # [entries]
    entries: torch.Tensor,
    x: torch.Tensor,
    blocks: tuple[int, int] = (8, 16),
) -> torch.Tensor:
    """`blocks` counts the rows of a program, and the entries that each advances by in a step."""
    inputs = [tensor.contiguous() for tensor in (row_starts, columns, entries, x)]
    n_rows = len(row_starts) - 1
    out = x.new_empty(n_rows)
    spmv_kernel[(triton.cdiv(n_rows, blocks[0]),)](*inputs, out, n_rows, *blocks)
    return out
