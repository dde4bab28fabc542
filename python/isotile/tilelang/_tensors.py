"""Accesses to global memory. As in TileLang, one outside its tensor does not happen."""

from collections.abc import Sequence
from typing import NamedTuple

from ._lanes import Tile, axes_of, is_unsigned, limits, n_bits
from ._scope import Scope


class Tensor(NamedTuple):
    pointer: Tile
    dtype: str
    shape: list[Tile]
    strides: list[Tile]
    safe_value: Tile  # what a load outside it gives


def _stored_type(dtype: str) -> str:
    return "uint8" if dtype == "bool" else dtype


def advance(s: Scope, pointer: Tile, offset: Tile, dtype: str) -> Tile:
    if offset.known == 0:
        return pointer
    return s.apply("addptr", [pointer, offset], "handle", [n_bits(_stored_type(dtype)) // 8])


def _reach(s: Scope, tensor: Tensor, indices: Sequence[Tile]) -> tuple[Tile, list[Tile]]:
    """The addresses, and the conditions under which they are inside the tensor."""
    pointer, inside = tensor.pointer, []
    dimensions = zip(indices, tensor.shape, tensor.strides, strict=True)
    for index, extent, stride in sorted(dimensions, key=lambda d: [a.age for a in d[0].axes]):
        if index.dtype not in ("int32", "int64"):
            index = s.cast(index, "int32" if n_bits(index.dtype) < 32 else "int64")
        inside += s.within(index, extent)
        is_small = extent.range[1] * max(map(abs, stride.range)) <= limits("int32")[1]
        if not is_small and stride.known != 1:
            index = s.cast(index, "int64")
        pointer = advance(s, pointer, s.binary("mul", index, stride), tensor.dtype)
    return pointer, inside


def load(s: Scope, tensor: Tensor, indices: Sequence[Tile]) -> Tile:
    pointer, inside = _reach(s, tensor, indices)
    # A condition on other axes alone would only make the same element be loaded many times.
    own = set(axes_of([pointer, *indices]))
    asked = [c for c in s.conditions if not c.axes or own & set(c.axes)]
    mask = s.all_of([*s.unpadded(a for a in s.axes if a in own), *asked, *inside])
    axes, dtype = axes_of([pointer, mask]), _stored_type(tensor.dtype)
    fill = s.cast(tensor.safe_value, dtype).value
    op = s.append("load", [s.spread(pointer, axes), s.operand(mask, axes), fill])
    loaded = Tile(s.result(op, s.element(dtype), s.shape(axes)), dtype, axes)
    return s.cast(loaded, tensor.dtype)


def store(s: Scope, tensor: Tensor, indices: Sequence[Tile], value: Tile) -> None:
    pointer, inside = _reach(s, tensor, indices)
    axes = axes_of([pointer, value, *inside, *s.conditions])
    mask = s.all_of([*s.unpadded(axes), *s.conditions, *inside])
    value = s.cast(value, _stored_type(tensor.dtype))
    s.append("store", [s.spread(pointer, axes), s.operand(mask, axes), s.operand(value, axes)])


def atomic(s: Scope, name: str, tensor: Tensor, indices: Sequence[Tile], value: Tile) -> Tile:
    """Each lane does its own, even where all have the same address and value."""
    if tensor.dtype == "bool" or tensor.dtype.startswith("float8"):
        s.refuse(f"an atomic on {tensor.dtype} is not supported")
    pointer, inside = _reach(s, tensor, indices)
    axes = tuple(axis for axis in s.axes if axis.extent > 1)
    mask, given = s.operand(s.all_of([s.active(), *inside]), axes), s.operand(value, axes)
    name = "u" + name if name in ("min", "max") and is_unsigned(tensor.dtype) else name
    op = s.append("atomic", [s.spread(pointer, axes), mask, given, given], [name])
    return Tile(s.result(op, given.element, s.shape(axes)), tensor.dtype, axes)
