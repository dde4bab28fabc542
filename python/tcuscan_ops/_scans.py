"""Inclusive scans, and the phases into which upstream divides them."""

from math import prod
from typing import SupportsFloat, SupportsIndex

from isotile.ops import _primitives
from isotile.ops._abi import F32
from isotile.ops._call import Call, View, begin
from isotile.ops._devices import accepting_npu
from isotile.ops._types import ONLY, SUM_TYPE, Array, ArrayT

from ._arguments import HALF, HALF_BYTE, HALF_SINGLE, HALF_SINGLE_BYTE, SINGLE_INT, tile_order


def _scan(call: Call[ArrayT], x: View, row_length: int = 0, start: float = 0.0) -> ArrayT:
    return _primitives.scan(call, x, call.new(SUM_TYPE[x.type], x.length), row_length, start)


def _block_length(n: int, tile: int, n_blocks: int) -> int:
    """How many of n elements a block gets when whole tiles are dealt out. At least 1."""
    return min(tile * -(-n // (tile * n_blocks)), n) or 1


@accepting_npu
def run_scan_single_core(x: ArrayT, S: SupportsIndex, starting_sum: SupportsFloat = 0) -> ArrayT:
    """starting_sum plus the prefix sums: float32 for float16 and float32, and int32 for int8."""
    call = begin("run_scan_single_core", x)
    call.integer("S", S)
    values = call.read("x", x, HALF_SINGLE_BYTE)
    return _scan(call, values, 0, call.term("starting_sum", starting_sum, SUM_TYPE[values.type]))


@accepting_npu
def run_scan_multi_core(x: ArrayT, S: SupportsIndex, /) -> ArrayT:
    """The prefix sums: float32 for float16 and float32, and int32 for int8."""
    call = begin("run_scan_multi_core", x)
    call.integer("S", S)
    return _scan(call, call.read("x", x, HALF_SINGLE_BYTE))


@accepting_npu
def run_scan_multi_core_no_l2(x: ArrayT, S: SupportsIndex, /) -> ArrayT:
    """The same as run_scan_multi_core."""
    call = begin("run_scan_multi_core_no_l2", x)
    call.integer("S", S)
    return _scan(call, call.read("x", x, HALF_SINGLE_BYTE))


@accepting_npu
def run_scan_multi_cube(x: ArrayT, upper: Array, lower_strict: Array, /) -> ArrayT:
    """The float32 prefix sums of float16."""
    call = begin("run_scan_multi_cube", x)
    tile_order(call, upper, lower_strict)
    return _scan(call, call.read("x", x, HALF))


@accepting_npu
def run_scan_cpu(x: ArrayT, /) -> ArrayT:
    """The same as run_scan_multi_core, but the result has the shape of x."""
    call = begin("run_scan_cpu", x)
    values = call.read("x", x, HALF_SINGLE_BYTE)
    out = call.new(SUM_TYPE[values.type], values.length, tuple(x.shape))
    return _primitives.scan(call, values, out)


@accepting_npu
def run_scan_batch(x: ArrayT, S: SupportsIndex, /) -> ArrayT:
    """The float32 prefix sums of float16 or float32 along the last axis, as a matrix of rows."""
    call = begin("run_scan_batch", x)
    call.integer("S", S)
    values = call.read("x", x, HALF_SINGLE)
    *batch, row_length = x.shape or (1,)
    out = call.new(F32, values.length, (prod(batch), row_length))
    return _primitives.scan(call, values, out, row_length)


@accepting_npu
def run_row_scan(x: ArrayT, S: SupportsIndex, /) -> ArrayT:
    """Flat float32 prefix sums of float16 that begin anew every S elements."""
    call = begin("run_row_scan", x)
    return _scan(call, call.read("x", x, HALF), call.integer("S", S))


@accepting_npu
def run_block_scan(x: ArrayT, upper: Array, lower_strict: Array, /) -> ArrayT:
    """Flat float32 prefix sums of float16 that begin anew every len(upper) ** 2 elements."""
    call = begin("run_block_scan", x)
    values = call.read("x", x, HALF)
    return _scan(call, values, min(tile_order(call, upper, lower_strict) ** 2, values.length))


@accepting_npu
def run_reduce_tiles(x: ArrayT, t: SupportsIndex, B: SupportsIndex, /) -> ArrayT:
    """The sums of B blocks of equally many tiles of t elements. Blocks past the end give 0.

    float16 gives float32, and int8 gives int32.
    """
    call = begin("run_reduce_tiles", x)
    values, t, B = call.read("x", x, HALF_BYTE), call.integer("t", t), call.integer("B", B)
    return _primitives.block_sum(call, values, _block_length(values.length, t, B), B)


@accepting_npu
def run_cube_reduce(x: ArrayT, B: SupportsIndex, /) -> ArrayT:
    """run_reduce_tiles with tiles of 128 ** 2 or 64 ** 2, if x fills B of them, or else 32 ** 2."""
    call = begin("run_cube_reduce", x)
    values, B = call.read("x", x, HALF_BYTE), call.integer("B", B)
    n = values.length
    side = 128 if n >= 128**2 * B else 64 if n >= 64**2 * B else 32
    return _primitives.block_sum(call, values, _block_length(n, side**2, B), B)


@accepting_npu
def run_complete_blocks(x: ArrayT, sums: Array, tile: SupportsIndex, /) -> ArrayT:
    """Cuts x into len(sums) equal blocks, and adds to each the `sums` of the blocks before it.

    Both are float32, or both int32. The result has the type and shape of x.
    """
    call = begin("run_complete_blocks", x)
    call.integer("tile", tile)
    values = call.read("x", x, SINGLE_INT)
    totals, n = call.read("sums", sums, ONLY[values.type]), values.length
    if n and (not totals.length or n % totals.length):
        raise call.invalid(f"sums has {totals.length} elements, which must divide the {n} of x")
    out = call.new(values.type, n, tuple(x.shape))
    return _primitives.add_carry(call, values, totals, out, n // totals.length if n else 1)


@accepting_npu
def run_complete_rows(x: ArrayT, sums: Array, w: SupportsIndex, h: SupportsIndex, /) -> ArrayT:
    """Completes a scan from the scans of rows of w elements and the `sums` of blocks of them.

    The blocks are those of run_reduce_tiles for tiles of min(h, ceil(8192 / w)) rows. A block
    begins with the total of the sums before it. That carry is added to a row, whose last output is
    the next carry. Both arrays are float32, or both int32.
    """
    call = begin("run_complete_rows", x)
    values, w, h = call.read("x", x, SINGLE_INT), call.integer("w", w), call.integer("h", h)
    totals, n = call.read("sums", sums, ONLY[values.type]), values.length
    if n and not totals.length:
        raise call.invalid("sums is empty, but x is not")
    block_length = _block_length(n, w * min(h, -(-8192 // w)), totals.length or 1)
    return _primitives.add_carry(call, values, totals, call.new(values.type, n), block_length, w)
