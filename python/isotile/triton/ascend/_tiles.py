"""Tiles of any extents, while a kernel is traced.

TTIR has only powers of two. So a tile has its own shape in Python, and in TTIR the next power of
two along each axis. The padding comes after the elements, and holds whatever the operations leave
there. `s` is always Triton's semantic, which builds the operations.
"""

from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from triton.language import core

P = ParamSpec("P")
R = TypeVar("R")

plain = core._unwrap_if_constexpr


def builtin(function: Callable[P, R]) -> Callable[P, R]:
    """Triton gives such a function `_semantic`, and `_generator` if it has that parameter."""
    return core.builtin(function)  # type: ignore[no-any-return]


def padded(extent: int) -> int:
    return 1 << (extent - 1).bit_length()


def padded_shape(shape: Iterable[Any]) -> list[Any]:
    """What is no extent at all stays, for Triton to refuse."""
    return [padded(n) if isinstance(n, int) and n > 0 else n for n in map(plain, shape)]


def shape_of(x: Any) -> list[int]:
    return [plain(extent) for extent in x.shape]


def is_padded(shape: list[int]) -> bool:
    return padded_shape(shape) != shape


def refuse_padding(name: str, *shapes: list[int]) -> None:
    for shape in filter(is_padded, shapes):
        raise NotImplementedError(
            f"isotile has {name} only for extents that are powers of two, and not for {shape}"
        )


def resized(shape: list[int], axis: int, extent: int) -> list[int]:
    return [*shape[:axis], extent, *shape[axis + 1 :]]


def seen_as(x: Any, shape: list[int]) -> Any:
    """The same value in TTIR, with more or less of it called padding."""
    return core.tensor(x.handle, core.block_type(x.dtype, shape)) if shape else x


def with_padding(x: Any) -> Any:
    return seen_as(x, padded_shape(x.shape))


def along(s: Any, row: Any, rank: int, axis: int) -> Any:
    """Gives a tile of one axis all the others, with an extent of 1."""
    for other in range(rank):
        row = row if other == axis else s.expand_dims(row, other)
    return row


def positions(s: Any, shape: list[int], axis: int) -> Any:
    return along(s, s.arange(0, shape[axis]), len(shape), axis)


def both(s: Any, mask: Any, other: Any) -> Any:
    """None is a mask that leaves all elements."""
    return other if mask is None else mask if other is None else s.and_(mask, other)


def is_element(s: Any, shape: list[int], axes: Iterable[int] | None = None) -> Any:
    """The mask that leaves out the padding along these axes, or None if there is none."""
    mask = None
    for axis in range(len(shape)) if axes is None else axes:
        if padded(shape[axis]) != shape[axis]:
            mask = both(s, mask, s.less_than(positions(s, shape, axis), shape[axis]))
    return None if mask is None else s.broadcast_impl_shape(mask, shape)


def filled(s: Any, x: Any, number: float, axes: Iterable[int] | None = None) -> Any:
    mask = is_element(s, shape_of(x), axes)
    return x if mask is None else s.where(mask, x, s.full(shape_of(x), number, x.dtype))


def taken(s: Any, x: Any, indices: Any, axis: int) -> Any:
    """What lies at a row of indices along one axis. They wrap around the padded extent."""
    shape = resized(shape_of(x), axis, shape_of(indices)[0])
    return s.gather(x, s.broadcast_impl_shape(along(s, indices, len(shape), axis), shape), axis)


def flipped(s: Any, x: Any, axis: int) -> Any:
    extent = shape_of(x)[axis]
    return taken(s, x, s.sub(extent - 1, s.arange(0, extent), False), axis)


def axis_of(name: str, x: Any, axis: Any) -> int:
    rank, axis = len(x.shape), plain(axis)
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise ValueError(f"{name}: a tile of shape {shape_of(x)} has no axis {axis}")
    return axis % rank
