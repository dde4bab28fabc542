"""TileLang's operators on regions of buffers: T.copy, T.gemm, the reductions and their like."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ._expressions import Expressions
from ._functions import absolute
from ._lanes import Axis, Tile, is_integer, shape_of
from ._tir import callee, kind

# Annotations that only say how a GPU or an NPU should go about it.
_HINTS = {
    *("coalesced_width", "parallel_loop_layout", "disable_tma", "eviction_policy", "batch"),
    *("prefer_instruction", "memory_order", "use_tma", "l2_cache_ctrl", "unit_flag_ctrl"),
    *("k_pack", "wg_wait", "is_wgmma", "enable_fadd2", "no_implicit_async_commit_wait"),
}
_UNDERSTOOD = {"reduce": {"nan_propagate"}, "ascend_copy": {"transpose"}}

FOLDS = {
    **{name: name.removeprefix("abs") for name in ("max", "min", "absmax")},
    **{f"bit{name}": name for name in ("and", "or", "xor")},
    **dict.fromkeys(["sum", "abssum"], "add"),
}


class Region(NamedTuple):
    buffer: Any
    starts: list[Tile]
    extents: list[Tile]

    @property
    def long(self) -> list[int]:
        """The dimensions along which a copy moves."""
        return [d for d, extent in enumerate(self.extents) if extent.known != 1]

    def at(self, s: Expressions, dimensions: Sequence[int], offsets: Sequence[Tile]) -> list[Tile]:
        indices = list(self.starts)
        for d, offset in zip(dimensions, offsets, strict=True):
            indices[d] = s.binary("add", indices[d], offset)
        return indices


def _region(s: Expressions, e: Any) -> Region:
    if callee(e) == "region":
        first, _, *extents = e.args
        counts = [s.evaluate(extent) for extent in extents]
        for start, count in zip(map(s.evaluate, first.indices), counts, strict=True):
            # TileLang takes end - start for the extent, whichever of the two is negative.
            if count.range[1] < 0 or (start.known or 0) < 0 < start.range[0] + count.range[1]:
                s.refuse(
                    f"a slice of {first.buffer.name} with only one end counted from the back, or "
                    "with a negative extent, is not supported"
                )
        return Region(first.buffer, s.indices(first), counts)
    if kind(e) != "BufferLoad":
        s.refuse(f"an operand of the kind {kind(e)} is not supported here")
    return Region(e.buffer, s.indices(e), [s.constant(1)] * len(e.indices))


def _read(s: Expressions, buffer: Any, indices: list[Tile]) -> Tile:
    """Unlike a single access, a region is guarded in local buffers too."""
    value = s.load(buffer, indices)
    if buffer.data not in s.homes:
        return value
    pairs = zip(indices, buffer.shape, strict=True)
    inside = s.all_of(c for index, extent in pairs for c in s.within(index, int(extent)))
    return s.select(inside, value, s.safe_value(buffer))


def _sweep(
    s: Expressions,
    target: Region,
    counts: Sequence[Tile],
    body: Callable[[list[Tile]], object],
    source: Region | None = None,
) -> None:
    """Calls `body` once, with the offsets along the target's long dimensions as lanes. A `source`
    in the same buffer is read before it is overwritten, as by memmove."""

    if counts and target.buffer.data in s.private:
        s.refuse(f"{target.buffer.name} has one element, so a region of it must have the extent 1")

    def nest(offsets: list[Tile]) -> None:
        if len(offsets) == len(counts):
            body(offsets)
            return
        d = target.long[len(offsets)]
        size = getattr(target.buffer.shape[d], "value", None)
        limit = None if size is None else size - min(target.starts[d].range[0], 0)
        if counts[len(offsets)].known is not None and target.buffer.data not in s.homes:
            limit = None  # a tile that hangs over a small tensor keeps its shape
        is_backward = None
        if source and source.buffer.same_as(target.buffer):
            is_backward = s.binary("lt", source.starts[d], target.starts[d])
        count, written = counts[len(offsets)], [target.buffer.data]
        s.sweep(count, written, lambda i: nest([*offsets, i]), limit, is_backward)

    nest([])


def _level(region: Region) -> int:
    scope = region.buffer.scope()
    return 2 if scope.startswith("local") else int(scope.startswith("shared"))


def _move(s: Expressions, e: Any, fold: str = "", swaps: bool = False) -> None:
    """Of two regions that differ, the one nearer the registers has the say, as in TileLang."""
    target = _region(s, e.args[1])
    if fold and callee(e.args[0]) != "region":
        value, counts = s.evaluate(e.args[0]), [target.extents[d] for d in target.long]
        _sweep(
            s,
            target,
            counts,
            lambda at: s.update(fold, target.buffer, target.at(s, target.long, at), value),
        )
        return
    source = _region(s, e.args[0])
    order = list(range(len(source.extents)))
    if swaps or e.annotations.get("transpose"):
        order[-2:] = order[:-3:-1]
    along = [d for d in order if d in source.long]
    if len(along) != len(target.long):
        s.refuse(
            f"the regions of {source.buffer.name} and {target.buffer.name} must have equally many "
            f"extents other than 1, but have {len(along)} and {len(target.long)}"
        )
    given, room = [source.extents[d] for d in along], [target.extents[d] for d in target.long]
    counts = given if _level(source) >= _level(target) else room
    if callee(e) == "ascend_copy":
        counts = [s.binary("min", *pair) for pair in zip(given, room, strict=True)]
    if source.buffer.data in s.homes:
        sizes = [int(source.buffer.shape[d]) for d in along]
        counts = [
            s.binary("min", count, size) if count.known is None else count
            for count, size in zip(counts, sizes, strict=True)
        ]

    def body(offsets: list[Tile]) -> None:
        value = _read(s, source.buffer, source.at(s, along, offsets))
        put = functools.partial(s.update, fold) if fold else s.store
        put(target.buffer, target.at(s, target.long, offsets), value)

    _sweep(s, target, counts, body, source)


def _fill_with(s: Expressions, target: Region, value: Tile) -> None:
    counts = [target.extents[d] for d in target.long]
    _sweep(
        s, target, counts, lambda at: s.store(target.buffer, target.at(s, target.long, at), value)
    )


def _fill(s: Expressions, e: Any) -> None:
    _fill_with(s, _region(s, e.args[0]), s.evaluate(e.args[1]))


def _axes(s: Expressions, e: Any, extents: Sequence[Tile]) -> list[Axis]:
    if s.axes:
        s.refuse(f"T.{callee(e)} inside T.Parallel is not supported")
    if not all(extent.known and extent.known > 0 for extent in extents):
        s.refuse(f"T.{callee(e)} needs regions whose extents are positive constants")
    return [Axis(extent.known or 0) for extent in extents]


def _last(s: Expressions, region: Region, axes: Sequence[Axis]) -> list[Tile]:
    """The indices that lay axes along a region's last dimensions."""
    rank = len(region.starts)
    return region.at(s, range(rank - len(axes), rank), [s.positions(axis) for axis in axes])


def _get(s: Expressions, region: Region, axes: Sequence[Axis]) -> Tile:
    with s.only(axes=axes):
        return _read(s, region.buffer, _last(s, region, axes))


def _put(s: Expressions, region: Region, axes: Sequence[Axis], value: Tile) -> None:
    with s.only(axes=axes):
        s.store(region.buffer, _last(s, region, axes), value)


def _gemm(s: Expressions, e: Any) -> None:
    a, b, c = (_region(s, region) for region in list(e.args)[:3])
    turns_a, turns_b = bool(e.args[3].value), bool(e.args[4].value)
    m, n, k = _axes(s, e, [*c.extents[-2:], a.extents[-2 if turns_a else -1]])
    left, right = (
        _get(s, a, (k, m) if turns_a else (m, k)),
        _get(s, b, (n, k) if turns_b else (k, n)),
    )
    types = left.dtype, right.dtype, (dtype := str(c.buffer.dtype))
    if any(map(is_integer, types)) and types != ("int8", "int8", "int32"):
        s.refuse("T.gemm of {} and {} into {} is not supported".format(*types))
    real = s.all_of(s.unpadded([k]))
    factors = [
        s.spread(s.select(real, tile, s.constant(0, tile.dtype)), axes)
        for tile, axes in ((left, (m, k)), (right, (k, n)))
    ]

    def multiply(start: Tile) -> None:
        operands = [*factors, s.operand(start, (m, n))]
        product = s.result(s.append("dot", operands), s.element(dtype), shape_of((m, n)))
        _put(s, c, (m, n), s.adopt(product, dtype, (m, n)))

    s.branch(
        s.condition(e.args[9]),
        lambda: multiply(s.constant(0, dtype)),
        lambda: multiply(_get(s, c, (m, n))),
    )


def _reduce(s: Expressions, e: Any) -> None:
    source, target, spelled, dimension, clears = (
        _region(s, e.args[0]),
        _region(s, e.args[1]),
        *list(e.args)[2:5],
    )
    fold, dtype = FOLDS[spelled.value], str(target.buffer.dtype)
    if e.annotations.get("nan_propagate") and fold in ("max", "min") and not is_integer(dtype):
        fold += "imum"
    axes = _axes(s, e, source.extents)
    value = s.cast(_get(s, source, axes), dtype)
    value = absolute(s, value) if spelled.value.startswith("abs") else value
    along = axes.pop(int(dimension))
    value = s.reduce(fold, value, [along])
    if len(target.extents) > len(axes):
        axes.insert(int(dimension), Axis(1))
    if not clears.value:
        value = s.binary(fold, _get(s, target, axes), value)
    _put(s, target, axes, value)


def _scan(s: Expressions, e: Any, fold: str) -> None:
    source, target = _region(s, e.args[0]), _region(s, e.args[1])
    axes = _axes(s, e, source.extents)
    along = axes[int(e.args[2])]
    order = {axis: s.positions(axis) for axis in axes}
    if e.args[3].value:
        order[along] = s.binary("sub", s.constant(along.extent - 1), order[along])
    value = s.gather(s.cast(_get(s, source, axes), str(target.buffer.dtype)), order)
    _put(s, target, axes, s.gather(s.scan(fold, value, along), order))


def _im2col(s: Expressions, e: Any) -> None:
    """A row for each place of the window, and a column for each of its taps and channels."""
    image, target = _region(s, e.args[0]).buffer, _region(s, e.args[1])
    row_tile, column_tile, taps, stride, dilation, padding = map(s.evaluate, list(e.args)[2:8])
    axes = _axes(s, e, target.extents[-2:])
    _, *sides, n_channels = (s.evaluate(extent) for extent in image.shape)
    row, column = (
        s.binary("add", s.binary("mul", tile, axis.extent), s.positions(axis))
        for tile, axis in zip((row_tile, column_tile), axes, strict=True)
    )
    window = s.binary("add", s.binary("mul", s.binary("sub", taps, 1), dilation), 1)
    slack = s.binary("sub", s.binary("mul", padding, 2), window)
    indices, tap = [s.floored("rem", column, n_channels)], s.floored("div", column, n_channels)
    for side in reversed(sides):
        n_places = s.binary("add", s.floored("div", s.binary("add", side, slack), stride), 1)
        place = s.binary("mul", s.floored("rem", row, n_places), stride)
        shift = s.binary("mul", s.floored("rem", tap, taps) if len(indices) == 1 else tap, dilation)
        indices.insert(0, s.binary("sub", s.binary("add", place, shift), padding))
        row, tap = s.floored("div", row, n_places), s.floored("div", tap, taps)
    with s.only(axes=axes):
        value = s.load(image, [row, *indices])
    _put(s, target, axes, value)


def _start_reducer(s: Expressions, e: Any) -> None:
    target = _region(s, e.args[0])
    identity = s.identity(s.reducers[target.buffer.data], str(target.buffer.dtype))
    _fill_with(s, target, s.evaluate(e.args[1]) if len(e.args) > 1 else identity)


def _update_reducer(s: Expressions, e: Any) -> None:
    target, value = e.args
    s.update(s.reducers[target.buffer.data], target.buffer, s.indices(target), s.evaluate(value))


OPERATORS: dict[str, Callable[[Expressions, Any], None]] = {
    **dict.fromkeys(["copy", "async_copy", "ascend_copy", "finalize_reducer_v2"], _move),
    **{f"atomic{name}": functools.partial(_move, fold=name) for name in ("add", "max", "min")},
    **dict.fromkeys(["gemm", "wgmma_gemm"], _gemm),
    "cummax": functools.partial(_scan, fold="max"),
    "cumsum": functools.partial(_scan, fold="add"),
    "fill": _fill,
    "im2col": _im2col,
    "reduce": _reduce,
    "reducer_init": _start_reducer,
    "reducer_update": _update_reducer,
    "transpose": functools.partial(_move, swaps=True),
}


def perform(s: Expressions, e: Any) -> None:
    name = callee(e)
    if others := set(map(str, e.annotations)) - _HINTS - _UNDERSTOOD.get(name, set()):
        if "dual_dst_ctl" in others:
            s.refuse("T.dual_copy is not supported; use T.copy, which the compiler splits itself")
        s.refuse(
            f"T.{name.removeprefix('ascend_')} with {', '.join(sorted(others))} is not supported"
        )
    OPERATORS[name](s, e)
