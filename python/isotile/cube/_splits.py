"""Operators that move each element to a place that the scan of a mask gives."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN202

import torch
import triton.language as tl
from torch import Tensor

from ..ops._abi import F16, I16
from ..ops._types import KEYS, MASKS, types
from ._arguments import begin_call, check_equally_long, read
from ._launch import comparable, kernel, launch_strips, strip
from ._plan import Plan, read_plan
from ._scans import scan

_KEY_BITS = 16


@kernel
def _test_mask(mask, flags, n, STRIP: tl.constexpr):
    i, inside = strip(n, STRIP)
    tl.store(flags + i, (comparable(tl.load(mask + i, inside)) != 0).to(tl.int8), inside)


@kernel
def _test_bit(keys, flags, bit, flips, n, STRIP: tl.constexpr):
    """Flags the keys that this bit puts first. Of a negative key, the bits `flips` are inverted."""
    i, inside = strip(n, STRIP)
    key = tl.load(keys + i, inside).to(tl.int32)
    rank = key ^ ((key >> 15) & flips)
    tl.store(flags + i, (((rank ^ 0x7FFF) >> bit) & 1).to(tl.int8), inside)


@kernel
def _place(x, out, flags, counts, sources, positions, n, STRIP: tl.constexpr, REST: tl.constexpr):
    """Flagged elements go to the front, and with REST the others follow them."""
    i, inside = strip(n, STRIP)
    is_flagged, count = comparable(tl.load(flags + i, inside, 0)) != 0, tl.load(counts + i, inside)
    # Each part's places are consecutive, so two scatters are faster than one that alternates.
    for part in tl.static_range(1 + REST):
        place = tl.load(counts + n - 1) - count + i if part else count - 1
        moves = inside & ~is_flagged if part else is_flagged
        tl.store(out + place, tl.load(x + i, inside), moves)
        if positions is not None:
            tl.store(positions + place, tl.load(sources + i, inside), moves)


def _select(
    function: str, x: Tensor, mask: Tensor, plan: Plan | None, rest: bool
) -> tuple[Tensor, int]:
    call = begin_call(function)
    values, flags = read(call, "x", x, KEYS), read(call, "mask", mask, MASKS)
    plan, n = read_plan(call, plan), len(values)
    check_equally_long(call, x=values, mask=flags)
    if mask.dtype != torch.bool:
        given, flags = flags, torch.empty_like(flags)
        launch_strips(_test_mask, n, given, flags)
    counts = scan(flags, plan)
    n_true = int(counts[-1]) if n else 0
    out = values.new_empty(n if rest else n_true)
    if len(out):
        bits = torch.int16 if values.element_size() == 2 else torch.int32
        launch_strips(
            _place, n, values.view(bits), out.view(bits), flags, counts, None, None, REST=rest
        )
    return out, n_true


def compress(x: Tensor, mask: Tensor, *, plan: Plan | None = None) -> Tensor:
    """x[mask]: the elements of the flattened tensor where `mask` is true, in order."""
    return _select("compress", x, mask, plan, rest=False)[0]


def split(x: Tensor, mask: Tensor, *, plan: Plan | None = None) -> tuple[Tensor, int]:
    """The elements where `mask` is true and then the rest, both in order; and how many are true."""
    return _select("split", x, mask, plan, rest=True)


def sort(x: Tensor, *, plan: Plan | None = None) -> tuple[Tensor, Tensor]:
    """The float16 or int16 elements in ascending order, and the int32 positions they came from.

    It is a radix sort of one split for each bit. The order is that of isotile.ops.sort: equal
    values keep theirs, -0 comes before +0, and a NaN goes to the end of its own sign.
    """
    call = begin_call("sort")
    values, plan = read(call, "x", x, types(F16, I16)), read_plan(call, plan)
    n, flips = len(values), 0x7FFF if values.is_floating_point() else 0
    keys, positions = values.view(torch.int16), torch.arange(n, dtype=torch.int32, device="cpu")
    flags = keys.new_empty(n, dtype=torch.int8)
    for bit in range(_KEY_BITS):
        launch_strips(_test_bit, n, keys, flags, bit, flips)
        moved, sources = torch.empty_like(keys), positions
        positions = torch.empty_like(sources)
        launch_strips(
            _place, n, keys, moved, flags, scan(flags, plan), sources, positions, REST=True
        )
        keys = moved
    return keys.view(values.dtype), positions
