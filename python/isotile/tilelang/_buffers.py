"""Shared, fragment and local buffers. Each holds a tile, and a write makes a new one."""

import math
from collections.abc import Sequence
from typing import Any

from ._lanes import Axis, Tile, axes_of, dense_strides, n_bits, shape_of
from ._scope import Scope
from ._tir import tir


def _extents(s: Scope, buffer: Any) -> list[int]:
    if not all(isinstance(n, tir.IntImm) and n.value > 0 for n in buffer.shape):
        s.refuse(f"the shape of {buffer.name} must be positive constants, but is {buffer.shape}")
    return [n.value for n in buffer.shape]


def allocate(s: Scope, buffer: Any) -> None:
    axes = s.homes[buffer.data] = tuple(map(Axis, _extents(s, buffer)))
    s.shape(axes)
    s.contents[buffer.data] = Tile(s.constant(0, str(buffer.dtype)).value, str(buffer.dtype))
    if buffer.scope() in ("local", "local.var") and all(axis.extent == 1 for axis in axes):
        s.private.add(buffer.data)


def _reshaped(s: Scope, tile: Tile, old: Sequence[Axis], new: Sequence[Axis]) -> Tile:
    if old is new or not tile.axes:
        return tile
    if all(axis.extent == axis.size for axis in (*old, *new)):
        value = s.view(s.spread(tile, old), shape_of(new), 0, dense_strides(shape_of(new)))
        return s.adopt(value, tile.dtype, new)
    flat = s.flattened([s.positions(axis) for axis in new], [axis.extent for axis in new])
    return s.gather(tile, s.unflattened(flat, old))


def _seen(s: Scope, buffer: Any) -> tuple[tuple[Axis, ...], Tile]:
    """The axes and the contents of a buffer, which may be a view with another shape or type."""
    home, tile, extents = s.homes[buffer.data], s.contents[buffer.data], _extents(s, buffer)
    strides = [getattr(stride, "value", None) for stride in buffer.strides]
    s.element(dtype := str(buffer.dtype))
    if (
        n_bits(dtype) != n_bits(tile.dtype)
        or math.prod(extents) != math.prod(axis.extent for axis in home)
        or strides not in ([], dense_strides(extents))
        or getattr(buffer.elem_offset, "value", None) != 0
    ):
        s.refuse(f"the view {buffer.name} must be dense, whole, and keep the size of the elements")
    axes = home if extents == [axis.extent for axis in home] else tuple(map(Axis, extents))
    if buffer.data not in s.private:
        tile = _reshaped(s, tile, home, axes)
    return axes, s.reinterpret(tile, dtype)


def read(s: Scope, buffer: Any, indices: Sequence[Tile]) -> Tile:
    axes, tile = _seen(s, buffer)
    return (
        tile if buffer.data in s.private else s.gather(tile, dict(zip(axes, indices, strict=True)))
    )


def _solve(
    s: Scope, axes: Sequence[Axis], indices: Sequence[Tile]
) -> tuple[dict[Axis, Tile], list[Tile]] | None:
    """For each element of a buffer, the lane whose indices reach it, and whether there is one.
    None unless the indices are linear, and each step is larger than all that the smaller ones span.
    """
    lanes: dict[Axis, Tile] = {}
    hits = []
    for own, index in zip(axes, indices, strict=True):
        if not index.linear:
            return None
        start, steps = index.linear
        rest = s.binary("sub", s.positions(own), s.cast(start, "int32"))
        unsolved = []
        for axis, step in steps.items():
            if axis in lanes:
                rest = s.binary("sub", rest, s.binary("mul", lanes[axis], step))
            elif step:
                rest = s.binary("sub", rest, min(step, 0) * (axis.extent - 1))
                unsolved.append((axis, abs(step)))
        unsolved.sort(key=lambda pair: -pair[1])
        if unsolved:
            hits.append(s.binary("le", s.constant(0), rest))
        for i, (axis, step) in enumerate(unsolved):
            if step <= sum(size * (other.extent - 1) for other, size in unsolved[i + 1 :]):
                return None
            lane, rest = s.binary("div", rest, step), s.binary("rem", rest, step)
            hits.append(s.binary("lt", lane, axis.extent))
            is_reversed = steps[axis] < 0
            lanes[axis] = (
                s.binary("sub", s.constant(axis.extent - 1), lane) if is_reversed else lane
            )
        hits.append(s.binary("eq", rest, 0))
    return lanes, hits


def _scatter(
    s: Scope, buffer: Any, indices: Sequence[Tile], value: Tile, fold: str, active: Tile
) -> None:
    """Lane by lane, which takes a pass over the buffer for each."""
    axes = axes_of([*indices, value, active])

    def turn(counter: Tile) -> None:
        lane = s.unflattened(counter, axes)
        is_active, element, *at = (s.gather(tile, lane) for tile in (active, value, *indices))
        with s.only(is_active):
            write(s, buffer, at, element, fold)

    with s.one_lane():
        s.loop(s.constant(math.prod(axis.extent for axis in axes)), [buffer.data], turn)


def write(s: Scope, buffer: Any, indices: Sequence[Tile], value: Tile, fold: str = "") -> None:
    """Stores the active lanes' values, or with `fold` combines them with what is there."""
    axes, old = _seen(s, buffer)
    if buffer.data in s.private:
        new = s.binary(fold, old, value) if fold else value
    else:
        active = s.all_of(s.conditions)
        if fold:
            value = s.select(active, value, s.identity(fold, value.dtype))
            value = s.reduce(fold, value, [a for a in s.axes if a not in axes_of(indices)])
            active = s.constant(1, "bool")
        solved = _solve(s, axes, indices)
        varying = axes_of([value, active, *(indices if fold else ())])
        if not solved or not solved[0].keys() >= set(varying):
            _scatter(s, buffer, indices, value, fold, active)
            return
        lanes, hits = solved
        new = s.gather(value, lanes)
        new = s.binary(fold, old, new) if fold else new
        new = s.select(s.all_of([*hits, s.gather(active, lanes)]), new, old)
        new = _reshaped(s, new, axes, s.homes[buffer.data])
    s.contents[buffer.data] = s.reinterpret(new, s.contents[buffer.data].dtype)
