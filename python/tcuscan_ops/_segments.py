"""Scans and sums of segments. Each segment is added up on its own, in ascending order."""

from ctypes import c_uint32, memmove
from typing import SupportsIndex

from isotile.ops import _primitives
from isotile.ops._abi import ONE_BASED
from isotile.ops._call import ABSENT, begin, scratch
from isotile.ops._devices import accepting_npu
from isotile.ops._types import INDICES, MASKS, Array, ArrayT

from ._arguments import HALF, HALF_BYTE, SINGLE, tile_order


@accepting_npu
def run_seg_scan(x: ArrayT, f: Array, S: SupportsIndex, /) -> ArrayT:
    """float32 prefix sums of float16 that begin anew wherever the flag in f is set."""
    call = begin("run_seg_scan", x)
    call.integer("S", S)
    return _primitives.segmented_scan(call, call.read("x", x, HALF), call.read("f", f, MASKS))


@accepting_npu
def run_seg_scan_vec(x: ArrayT, f: Array, S: SupportsIndex, /) -> ArrayT:
    """The same as run_seg_scan."""
    call = begin("run_seg_scan_vec", x)
    call.integer("S", S)
    return _primitives.segmented_scan(call, call.read("x", x, HALF), call.read("f", f, MASKS))


@accepting_npu
def run_seg_scan_mc_revert(p: ArrayT, g: Array, d: Array, /) -> ArrayT:
    """p[i] - d[g[i] - 1], or p[i] where g[i] is 0. p and d are float32.

    This is a segmented scan if p is the scan of the values, g is that of the start flags, and d
    holds p at each segment's last element.
    """
    call = begin("run_seg_scan_mc_revert", p, "p")
    sums, segments = call.read("p", p, SINGLE), call.read("g", g, INDICES)
    return _primitives.gather(call, call.read("d", d, SINGLE), segments, ABSENT, sums, ONE_BASED)


@accepting_npu
def run_seg_sum(x: ArrayT, f: Array, S: SupportsIndex, /) -> ArrayT:
    """The float32 sums of the float16 segments that END at each flag in f. The rest is dropped."""
    call = begin("run_seg_sum", x)
    call.integer("S", S)
    return _primitives.sum_by_ends(call, call.read("x", x, HALF), call.read("f", f, MASKS))


@accepting_npu
def run_seg_sum_single_core(x: ArrayT, indptr: Array, s: SupportsIndex, /) -> ArrayT:
    """The sum of each x[indptr[r]:indptr[r + 1]]: float32 for float16, and int32 for int8."""
    call = begin("run_seg_sum_single_core", x)
    call.integer("s", s)
    values = call.read("x", x, HALF_BYTE)
    return _primitives.sum_by_indptr(call, values, call.read("indptr", indptr, INDICES))


@accepting_npu
def run_seg_sum_multi_core(
    x: ArrayT, indptr: Array, s: SupportsIndex, segm_offsets: "Array | None" = None
) -> ArrayT:
    """The same as run_seg_sum_single_core. segm_offsets is ignored."""
    call = begin("run_seg_sum_multi_core", x)
    call.integer("s", s)
    values = call.read("x", x, HALF_BYTE)
    return _primitives.sum_by_indptr(call, values, call.read("indptr", indptr, INDICES))


@accepting_npu
def run_seg_sum_multi_cube(
    x: ArrayT, upper: Array, lower_strict: Array, indptr: Array, segm_offsets: "Array | None" = None
) -> ArrayT:
    """The same as run_seg_sum_single_core, for float16. segm_offsets is ignored."""
    call = begin("run_seg_sum_multi_cube", x)
    tile_order(call, upper, lower_strict)
    values = call.read("x", x, HALF)
    return _primitives.sum_by_indptr(call, values, call.read("indptr", indptr, INDICES))


@accepting_npu
def run_seg_sum_single_cube(
    x: ArrayT, upper: Array, lower_strict: Array, starts: Array, s: SupportsIndex, /
) -> ArrayT:
    """The float32 sums of float16 segments. `starts` is an indptr without its last element."""
    call = begin("run_seg_sum_single_cube", x)
    call.integer("s", s)
    tile_order(call, upper, lower_strict)
    values, given = call.read("x", x, HALF), call.read("starts", starts, INDICES)
    indptr = scratch(given.type, given.length + 1, "(starts + [len(x)])")
    memmove(indptr.address, given.address, 4 * given.length)
    c_uint32.from_address(indptr.address + 4 * given.length).value = values.length
    return _primitives.sum_by_indptr(call, values, indptr)
