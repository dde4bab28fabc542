"""The kernels of the scans. A is a tile of R rows of S neighbouring elements.

A copy is fast only if its mask is a box. So tiles hold whole rows, and the fewer than S elements
that follow a block's last whole row are left to the vector unit.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN202

import triton
import triton.language as tl

from ._launch import comparable, kernel
from ._plan import MOST_BLOCKS

U, L, J = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)
NARROW = tl.constexpr(16)  # the fewest columns that the cube multiplies
BLOCKS = tl.constexpr(MOST_BLOCKS)


@triton.jit
def matrix(matrices, WHICH: tl.constexpr, S: tl.constexpr, COLUMNS: tl.constexpr):
    rows = WHICH * S + tl.arange(0, S)
    return tl.load(matrices + rows[:, None] * S + tl.arange(0, COLUMNS)[None, :])


@triton.jit
def last_column(tile):
    """[rows, columns] to [rows, 1]. The splits compile to one strided view."""
    for _ in tl.static_range(16):
        if tile.shape[1] > 1:
            tile = tl.split(tl.reshape(tile, (tile.shape[0], tile.shape[1] // 2, 2)))[1]
    return tile


@triton.jit
def last(tile):
    """The last element, as a vector of one."""
    return tl.reshape(last_column(tl.reshape(tile, (1, tile.numel))), (1,))


@triton.jit
def vector_add(product, addend):
    """Triton would make a plain addend the start of the cube's sums, and so send it to L0C."""
    return product - (-addend)


@triton.jit
def own_block(n, block_length):
    """Where this program's block begins, and its length."""
    begin = tl.program_id(0).to(tl.int64) * block_length
    return begin, tl.minimum(n - begin, block_length).to(tl.int32)


@triton.jit
def rows_at(row, n_rows, R: tl.constexpr, S: tl.constexpr):
    """The offsets and the mask of the tile that begins at a row."""
    rows = tl.arange(0, R)[:, None]
    return rows * S + tl.arange(0, S)[None, :], rows < n_rows - row


@triton.jit
def first_carry(before, sums):
    """The sum of all that precedes this program's block, as a vector of one."""
    carry = tl.load(before + tl.arange(0, 1))
    if sums is not None:
        blocks = tl.arange(0, BLOCKS)
        carry += tl.sum(tl.load(sums + blocks, blocks < tl.program_id(0), 0), keep_dims=True)
    return carry


@triton.jit
def row_carries(totals, carry):
    """From the rows' totals, [R, 1]: what each row adds, [R, 1], and the next tile's carry."""
    R: tl.constexpr = totals.shape[0]
    rows = tl.arange(0, R)
    through = carry + tl.cumsum(tl.reshape(totals, (R,)))
    # Subtracting a row's total instead would let it round away the rows before it.
    shifted = tl.gather(through, (rows - 1) & (R - 1), 0)
    return tl.where(comparable(rows) == 0, carry, shifted)[:, None], last(through)


@triton.jit
def scan_tile(a, upper, lower, ones):
    """A U + L (A J). For integers a narrow J will do, since the vector unit adds the two."""
    if a.dtype.is_int():  # a row's total needs 15 bits, and a tile's is exact in float32
        above = tl.dot(lower.to(tl.float32), tl.dot(a, ones).to(tl.float32))
        return vector_add(tl.dot(a, upper), last_column(above).to(tl.int32))
    else:
        return tl.dot(lower, tl.dot(a, ones).to(a.dtype), tl.dot(a, upper))


@triton.jit
def scan_tail(x, out, length, carry, S: tl.constexpr):
    if length % S:
        begin, i = length - length % S, tl.arange(0, S)
        values = tl.load(x + begin + i, i < length % S, 0).to(carry.dtype)
        tl.store(out + begin + i, carry + tl.cumsum(values), i < length % S)


@kernel
def scan_u(
    x, out, matrices, spread, before, sums, n, block_length, R: tl.constexpr, S: tl.constexpr
):
    """A U scans each row, and the vector unit works out what precedes the row.

    It also adds that, unless `spread` is a row of ones. Then the cube does, by one more product.
    """
    begin, length = own_block(n, block_length)
    x, out, carry = x + begin, out + begin, first_carry(before, sums)
    upper, ones = matrix(matrices, U, S, S), matrix(matrices, J, S, NARROW)
    if spread is not None:
        row_of_ones = tl.load(spread + tl.arange(0, S)[None, :])
    for row in range(0, length // S, R):
        at, inside = rows_at(row, length // S, R, S)
        a = tl.load(x + row * S + at, inside, 0)
        carries, carry = row_carries(last_column(tl.dot(a, ones)), carry)
        if spread is None:
            scanned = vector_add(tl.dot(a, upper), carries)
        else:
            scanned = tl.dot(carries, row_of_ones, tl.dot(a, upper))
        tl.store(out + row * S + at, scanned, inside)
    scan_tail(x, out, length, carry, S)


@kernel
def scan_ul1(x, out, matrices, before, sums, n, block_length, S: tl.constexpr):
    """The cube scans each tile, and the vector unit adds one carry to it."""
    begin, length = own_block(n, block_length)
    x, out, carry = x + begin, out + begin, first_carry(before, sums)
    upper, lower = matrix(matrices, U, S, S), matrix(matrices, L, S, S)
    ones = matrix(matrices, J, S, NARROW if upper.dtype.is_int() else S)
    for row in range(0, length // S, S):
        at, inside = rows_at(row, length // S, S, S)
        scanned = scan_tile(tl.load(x + row * S + at, inside, 0), upper, lower, ones)
        tl.store(out + row * S + at, vector_add(scanned, carry[:, None]), inside)
        carry += last(scanned)
    scan_tail(x, out, length, carry, S)


@kernel
def scan_vector(x, out, before, sums, n, block_length, R: tl.constexpr, S: tl.constexpr):
    """Scans short rows and then their totals, which takes fewer shuffles than one long cumsum."""
    begin, length = own_block(n, block_length)
    x, out, carry = x + begin, out + begin, first_carry(before, sums)
    for first in range(0, length, R * S):
        i = tl.arange(0, R * S)
        values = tl.load(x + first + i, i < length - first, 0).to(carry.dtype)
        scanned = tl.cumsum(tl.reshape(values, (R, S)), 1)
        carries, carry = row_carries(last_column(scanned), carry)
        tl.store(out + first + i, tl.reshape(scanned + carries, (R * S,)), i < length - first)


@kernel
def scan_short_rows(x, out, matrices, n_rows, length, S: tl.constexpr):
    """A tile is S columns of S rows, each of which has a carry of its own."""
    first_row = tl.program_id(0) * S
    rows, columns = tl.arange(0, S)[:, None], tl.arange(0, S)[None, :]
    x, out = x + first_row * length, out + first_row * length
    carries = tl.zeros((S, 1), out.dtype.element_ty)
    if matrices is not None:
        upper = matrix(matrices, U, S, S)
    for column in range(0, length, S):
        at = rows * length + columns
        inside = (rows < n_rows - first_row) & (columns < length - column)
        a = tl.load(x + column + at, inside, 0)
        scanned = tl.cumsum(a.to(carries.dtype), 1) if matrices is None else tl.dot(a, upper)
        tl.store(out + column + at, vector_add(scanned, carries), inside)
        carries += last_column(scanned)


@kernel
def sum_by_vector(x, sums, n, block_length, STEP: tl.constexpr):
    begin, length = own_block(n, block_length)
    lanes = tl.zeros((STEP,), sums.dtype.element_ty)
    for first in range(0, length, STEP):
        i = tl.arange(0, STEP)
        lanes += tl.load(x + begin + first + i, i < length - first, 0).to(lanes.dtype)
    tl.store(sums + tl.program_id(0), tl.sum(lanes))


@triton.jit
def tail_sum(x, length, dtype: tl.constexpr, S: tl.constexpr):
    i = tl.arange(0, S)
    return tl.sum(tl.load(x + (length - length % S) + i, i < length % S, 0).to(dtype))


@kernel
def sum_by_cube(x, sums, matrices, n, block_length, R: tl.constexpr, S: tl.constexpr):
    """Accumulates A J over the tiles, and sums one column of that."""
    begin, length = own_block(n, block_length)
    ones = matrix(matrices, J, S, NARROW)
    totals = tl.zeros((R, NARROW), sums.dtype.element_ty)
    for row in range(0, length // S, R):
        at, inside = rows_at(row, length // S, R, S)
        a = tl.load(x + begin + row * S + at, inside, 0)
        totals = tl.dot(a, ones, totals, out_dtype=totals.dtype)
    column = tl.reshape(last_column(totals), (R,))
    tl.store(sums + tl.program_id(0), tl.sum(column) + tail_sum(x + begin, length, column.dtype, S))


@kernel
def scan_locally(
    x, local, sums, matrices, n, block_length, R: tl.constexpr, S: tl.constexpr, TILES: tl.constexpr
):
    """Phase 1 of MCScan, or with TILES of the multi-cube scan.

    The cube scans each row or tile by itself, while the vector unit sums the block's input.
    """
    begin, length = own_block(n, block_length)
    x, local = x + begin, local + begin
    upper, lower = matrix(matrices, U, S, S), matrix(matrices, L, S, S)
    ones = matrix(matrices, J, S, NARROW if upper.dtype.is_int() else S)
    lanes = tl.zeros((R, S), sums.dtype.element_ty)
    for row in range(0, length // S, R):
        at, inside = rows_at(row, length // S, R, S)
        a = tl.load(x + row * S + at, inside, 0)
        scanned = scan_tile(a, upper, lower, ones) if TILES else tl.dot(a, upper)
        tl.store(local + row * S + at, scanned, inside)
        lanes += a.to(lanes.dtype)
    tl.store(
        sums + tl.program_id(0), tl.sum(tl.sum(lanes, 1)) + tail_sum(x, length, lanes.dtype, S)
    )


@kernel
def complete(
    x,
    local,
    out,
    before,
    sums,
    n,
    block_length,
    R: tl.constexpr,
    S: tl.constexpr,
    TILES: tl.constexpr,
):
    """Phase 2: adds to each row or tile all that precedes it."""
    begin, length = own_block(n, block_length)
    local, out, carry = local + begin, out + begin, first_carry(before, sums)
    for row in range(0, length // S, R):
        at, inside = rows_at(row, length // S, R, S)
        scanned = tl.load(local + row * S + at, inside, 0)
        if TILES:
            carries = carry[:, None]
            end = tl.minimum(R, length // S - row) * S
            carry += tl.load(local + row * S + end - 1 + tl.arange(0, 1))
        else:
            carries, carry = row_carries(last_column(scanned), carry)
        tl.store(out + row * S + at, scanned + carries, inside)
    scan_tail(x + begin, out, length, carry, S)
