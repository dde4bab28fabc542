"""Picks elements by a mask or a comparison, and keeps their order.

A pivot is rounded to the type of x, or to float32 if that is int16.
"""

from ctypes import c_int32
from typing import SupportsFloat, SupportsIndex

from isotile.ops._abi import GREATER_EQUAL, I32, LESS, LESS_EQUAL, SPLIT
from isotile.ops._call import ABSENT, Call, View, begin
from isotile.ops._devices import accepting_npu
from isotile.ops._primitives import select, select_positions, select_values
from isotile.ops._types import INDICES, MASKS, Array, ArrayT

from ._arguments import HALF, HALF_SHORT, HALF_SHORT_SINGLE


def _select_pairs(
    call: Call[ArrayT], x: View, mask: View, indices: View, flags: int = 0
) -> tuple[ArrayT, ArrayT]:
    length = x.length if flags == SPLIT else select(call, x, mask)
    out, out_indices = call.new(x.type, length), call.new(I32, length)
    select(call, x, mask, indices=indices, out=out, out_indices=out_indices, flags=flags)
    return out.array, out_indices.array


@accepting_npu
def run_compress(x: ArrayT, mask: Array, S: SupportsIndex, /) -> ArrayT:
    """x[mask], for float16, int16 and float32."""
    call = begin("run_compress", x)
    call.integer("S", S)
    values = call.read("x", x, HALF_SHORT_SINGLE)
    return select_values(call, values, call.read("mask", mask, MASKS))


@accepting_npu
def run_compress_pos(
    x: ArrayT, mask: Array, output_len: SupportsIndex, S: SupportsIndex, /
) -> ArrayT:
    """The same as run_compress. output_len must be the number of true elements of `mask`."""
    call = begin("run_compress_pos", x)
    call.integer("S", S)
    values, flags = call.read("x", x, HALF_SHORT_SINGLE), call.read("mask", mask, MASKS)
    length, n_true = call.integer("output_len", output_len, 0), select(call, values, flags)
    if length != n_true:
        raise call.invalid(f"output_len is {length}, but mask has {n_true} true elements")
    out = call.new(values.type, length)
    select(call, values, flags, out=out)
    return out.array


@accepting_npu
def run_compress_ind(
    x: ArrayT, indices: Array, mask: Array, S: SupportsIndex, /
) -> tuple[ArrayT, ArrayT]:
    """x[mask], and indices[mask] as int32."""
    call = begin("run_compress_ind", x)
    call.integer("S", S)
    values, flags = call.read("x", x, HALF_SHORT_SINGLE), call.read("mask", mask, MASKS)
    return _select_pairs(call, values, flags, call.read("indices", indices, INDICES))


@accepting_npu
def run_compress_ind_no_arange(
    x: ArrayT, mask: Array, S: SupportsIndex, /
) -> tuple[ArrayT, ArrayT]:
    """x[mask], and the int32 positions of those elements."""
    call = begin("run_compress_ind_no_arange", x)
    call.integer("S", S)
    values, flags = call.read("x", x, HALF_SHORT_SINGLE), call.read("mask", mask, MASKS)
    return _select_pairs(call, values, flags, ABSENT)


@accepting_npu
def run_filter_greater_eq(x: ArrayT, pivot: SupportsFloat, S: SupportsIndex, /) -> ArrayT:
    """x[x >= pivot], for float16, int16 and float32."""
    call = begin("run_filter_greater_eq", x)
    call.integer("S", S)
    values = call.read("x", x, HALF_SHORT_SINGLE)
    return select_values(call, values, ABSENT, GREATER_EQUAL, call.real("pivot", pivot))


@accepting_npu
def run_filter_less_eq(x: ArrayT, pivot: SupportsFloat, S: SupportsIndex, /) -> ArrayT:
    """x[x <= pivot], for float16, int16 and float32."""
    call = begin("run_filter_less_eq", x)
    call.integer("S", S)
    values = call.read("x", x, HALF_SHORT_SINGLE)
    return select_values(call, values, ABSENT, LESS_EQUAL, call.real("pivot", pivot))


@accepting_npu
def run_where(x: ArrayT, pivot: SupportsFloat, S: SupportsIndex, /) -> ArrayT:
    """The ascending int32 positions at which the float16 x is at least `pivot`."""
    call = begin("run_where", x)
    call.integer("S", S)
    values = call.read("x", x, HALF)
    return select_positions(call, values, ABSENT, GREATER_EQUAL, call.real("pivot", pivot))


@accepting_npu
def run_count_if(
    x: ArrayT, pivot: SupportsFloat, tile: SupportsIndex, mode: SupportsIndex, /
) -> ArrayT:
    """One int32: how many of the float16 x pass. Modes 0 to 5 are <, >, ==, <=, >= and !=."""
    call = begin("run_count_if", x)
    call.integer("tile", tile)
    values, comparison = call.read("x", x, HALF), LESS + call.integer("mode", mode, 0, 5)
    n_passed = select(call, values, ABSENT, comparison, call.real("pivot", pivot))
    out = call.new(I32, 1)
    c_int32.from_address(out.address).value = n_passed
    return out.array


@accepting_npu
def run_split(x: ArrayT, mask: Array, S: SupportsIndex, /) -> ArrayT:
    """The elements where `mask` is true, and then the rest, for float16 and int16."""
    call = begin("run_split", x)
    call.integer("S", S)
    values, flags = call.read("x", x, HALF_SHORT), call.read("mask", mask, MASKS)
    out = call.new(values.type, values.length)
    select(call, values, flags, out=out, flags=SPLIT)
    return out.array


@accepting_npu
def run_split_ind(
    x: ArrayT, mask: Array, indices: Array, S: SupportsIndex, /
) -> tuple[ArrayT, ArrayT]:
    """run_split of x, and `indices` moved in the same way, as int32."""
    call = begin("run_split_ind", x)
    call.integer("S", S)
    values, flags = call.read("x", x, HALF_SHORT), call.read("mask", mask, MASKS)
    return _select_pairs(call, values, flags, call.read("indices", indices, INDICES), SPLIT)
