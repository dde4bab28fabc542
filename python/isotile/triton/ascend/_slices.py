"""Parts of tiles. An offset is a constant or a scalar, and sizes and strides are constants."""

from typing import Any, NamedTuple

from triton.language import core

from ._tiles import (
    along,
    axis_of,
    both,
    builtin,
    flipped,
    padded,
    padded_shape,
    plain,
    resized,
    seen_as,
    shape_of,
    taken,
    with_padding,
)


class _Range(NamedTuple):
    axis: int
    offset: Any
    size: int
    stride: int

    @property
    def is_constant(self) -> bool:
        return isinstance(self.offset, int)

    @property
    def is_front(self) -> bool:
        return self.is_constant and (self.offset, self.stride) == (0, 1)


def _per_axis(name: str, what: str, x: Any, given: Any) -> list[Any]:
    if not isinstance(x, core.tensor) or not x.type.is_block():
        raise TypeError(f"{name} works on a tile, and not on a scalar")
    given = plain(given)
    if not isinstance(given, list | tuple | core.tuple) or len(given) != len(x.shape):
        raise ValueError(
            f"{name}: {what} must be a tuple with an entry for each axis of the tile, whose shape "
            f"is {shape_of(x)}"
        )
    return [plain(entry) for entry in given]


def _constants(name: str, what: str, x: Any, given: Any, lowest: int) -> list[int]:
    entries = _per_axis(name, what, x, given)
    if not all(isinstance(entry, int) and entry >= lowest for entry in entries):
        shown = ", ".join(
            "a run-time value" if isinstance(e, core.tensor) else repr(e) for e in entries
        )
        raise ValueError(f"{name}: {what} must be constants from {lowest} on, but are ({shown})")
    return entries


def _ranges(s: Any, name: str, x: Any, offsets: Any, sizes: Any, strides: Any) -> list[_Range]:
    """Those that leave something out, and the constant ones first, since they cost nothing."""
    ranges = []
    for axis, offset, size, stride in zip(
        range(len(getattr(x, "shape", ()))),
        _per_axis(name, "the offsets", x, offsets),
        _constants(name, "the sizes", x, sizes, 1),
        _constants(name, "the strides", x, strides, int(name == "insert_slice")),
        strict=True,
    ):
        extent = shape_of(x)[axis]
        if isinstance(offset, core.tensor) and offset.type.is_int():
            offset = s.cast(offset, core.int32)
        elif not isinstance(offset, int):
            raise TypeError(f"{name}: the offset along axis {axis} must be one integer")
        elif offset < 0 or offset + (size - 1) * stride >= extent:
            raise ValueError(
                f"{name} reaches from {offset} to {offset + (size - 1) * stride} along axis "
                f"{axis}, which has {extent} elements"
            )
        ranges.append(_Range(axis, offset, size, stride if size > 1 else 1))
    partial = [r for r in ranges if not (r.is_front and r.size == shape_of(x)[r.axis])]
    return sorted(partial, key=lambda r: not r.is_constant)


def _extract(s: Any, x: Any, ranges: list[_Range]) -> Any:
    for r in ranges:
        if r.is_front and padded(r.size) == padded(shape_of(x)[r.axis]):
            x = seen_as(x, resized(shape_of(x), r.axis, r.size))
        else:
            indices = s.add(s.mul(s.arange(0, r.size), r.stride, False), r.offset, False)
            x = taken(s, x, indices, r.axis)
    return x


@builtin
def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> Any:
    return _extract(
        _semantic, ful, _ranges(_semantic, "extract_slice", ful, offsets, sizes, strides)
    )


@builtin
def get_element(src: Any, indice: Any, _semantic: Any = None) -> Any:
    ones = [1] * len(_per_axis("get_element", "the indices", src, indice))
    ranges = _ranges(_semantic, "get_element", src, indice, ones, ones)
    return _semantic.unsplat(_extract(_semantic, src, ranges))


def _repeated(s: Any, x: Any, axis: int, extent: int) -> Any:
    """Lays copies of a tile, each with its padding, end to end along an axis."""
    shape, whole = resized(shape_of(x), axis, extent), s.expand_dims(with_padding(x), axis)
    n_copies = padded(extent) // shape_of(whole)[axis + 1]
    copies = s.broadcast_impl_shape(whole, resized(shape_of(whole), axis, n_copies))
    return seen_as(s.reshape(copies, padded_shape(shape), False), shape)


@builtin
def insert_slice(
    ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None
) -> Any:
    """Moves the part to its place in a tile of the whole's shape, and chooses between the two."""
    s, inside = _semantic, None
    ranges = _ranges(s, "insert_slice", ful, offsets, sizes, strides)
    sub, shape = s.to_tensor(sub), shape_of(ful)
    if (sub.dtype, shape_of(sub)) != (ful.dtype, core._unwrap_shape(sizes)):
        raise ValueError(
            f"insert_slice: the part must be {ful.dtype} of shape {core._unwrap_shape(sizes)}, but "
            f"is {sub.dtype} of shape {shape_of(sub)}"
        )
    for r in ranges:
        place = s.arange(0, shape[r.axis])
        is_own = s.and_(
            s.greater_equal(place, r.offset),
            s.less_than(place, s.add(r.offset, r.size * r.stride, False)),
        )
        index = s.sub(place, r.offset, False)
        if r.stride > 1:
            is_own = s.and_(is_own, s.equal(s.mod(index, r.stride), 0))
            index = s.floordiv(index, r.stride)
        if r.is_constant and r.stride == 1 and r.offset % padded(r.size) == 0:
            sub = _repeated(s, sub, r.axis, shape[r.axis])
        elif r.size > 1:
            sub = taken(s, sub, index, r.axis)
        inside = both(s, inside, along(s, is_own, len(shape), r.axis))
    return sub if inside is None else s.where(inside, sub, ful)


@builtin
def flip(ptr: Any, dim: Any = -1, _semantic: Any = None) -> Any:
    return flipped(_semantic, ptr, axis_of("flip", ptr, -1 if plain(dim) is None else dim))
