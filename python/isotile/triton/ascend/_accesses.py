"""Loads and stores as Triton-Ascend has them: with the block pointers that Triton has dropped."""

import math
from typing import Any

from triton.language import core

from ._tiles import along, axis_of, both, builtin, plain, shape_of


class BlockPointerType(core.base_type):  # type: ignore[misc]
    def __init__(self, base: Any, block_shape: list[int]) -> None:
        self.base, self.block_shape = base, block_shape
        self.element_ty = core.block_type(base.element_ty, block_shape)
        rank = len(block_shape)
        self._parts = [base, *[core.int64] * (2 * rank), *[core.int32] * rank]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlockPointerType) and self.mangle() == other.mangle()

    def __str__(self) -> str:
        return f"block pointer to {self.element_ty}"

    def mangle(self) -> str:
        return f"B{self.base.mangle()}{self.element_ty.mangle()}"

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        out += [part.to_ir(builder) for part in self._parts]

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple["BlockPointer", int]:
        parts = [core.tensor(handles[cursor + i], part) for i, part in enumerate(self._parts)]
        return BlockPointer(parts, self.block_shape), cursor + len(parts)


class BlockPointer(core.base_value):  # type: ignore[misc]
    """Its parts are scalars: the base, then for each axis the extents, strides and offsets."""

    def __init__(self, parts: list[Any], block_shape: list[int]) -> None:
        self.parts, self.dtype = parts, parts[0].dtype
        self.type = BlockPointerType(self.dtype, block_shape)

    def _set_name(self, builder: Any, name: str) -> None:
        """The parts keep their own, since a kernel's parameters may be among them."""

    def _flatten_ir(self, handles: list[Any]) -> None:
        handles += [part.handle for part in self.parts]

    @builtin
    def advance(self, offsets: Any, _semantic: Any = None) -> "BlockPointer":
        shape = self.type.block_shape
        steps = _integers(_semantic, "advance: offsets", offsets, len(shape), core.int32)
        kept, old = self.parts[: -len(shape)], self.parts[-len(shape) :]
        new = [_semantic.add(a, b, False) for a, b in zip(old, steps, strict=True)]
        return BlockPointer(kept + new, shape)

    @builtin
    def store(self, value: Any, _semantic: Any = None, **options: Any) -> Any:
        return store(self, value, **options, _semantic=_semantic)

    def elements(self, s: Any, boundary_check: Any) -> tuple[Any, Any]:
        """A tile of pointers, and its mask or None."""
        shape, pointers, mask = self.type.block_shape, self.parts[0], None
        checked = {
            axis_of("boundary_check", self.type.element_ty, a) for a in _listed(boundary_check)
        }
        for axis, size in enumerate(shape):
            extent, stride, offset = self.parts[1 + axis :: len(shape)]
            index = s.add(s.cast(s.arange(0, size), core.int64), s.cast(offset, core.int64), False)
            index = along(s, index, len(shape), axis)
            pointers = s.add(pointers, s.mul(index, stride, False), False)
            if axis in checked:
                mask = both(s, mask, s.and_(s.greater_equal(index, 0), s.less_than(index, extent)))
        return pointers, mask


def _listed(given: Any) -> list[Any]:
    given = plain(given)
    if isinstance(given, list | tuple | core.tuple):
        return [plain(entry) for entry in given]
    return [] if given is None else [given]


def _integers(s: Any, blamed: str, given: Any, rank: int, dtype: Any) -> list[Any]:
    entries = [s.to_tensor(entry) for entry in _listed(given)]
    if len(entries) != rank or not all(entry.type.is_int() for entry in entries):
        raise ValueError(f"{blamed} must be {rank} integers, one for each axis of the block")
    return [s.cast(entry, dtype) for entry in entries]


@builtin
def make_block_ptr(
    base: Any,
    shape: Any,
    strides: Any,
    offsets: Any,
    block_shape: Any,
    order: Any,
    _semantic: Any = None,
) -> BlockPointer:
    extents, parts = _listed(block_shape), [_semantic.to_tensor(base)]
    if not parts[0].type.is_ptr():
        raise TypeError(f"make_block_ptr: base must be one pointer, and not {parts[0].type}")
    if not all(isinstance(extent, int) for extent in extents):
        raise TypeError("make_block_ptr: block_shape must hold constants")
    if sorted(_listed(order)) != list(range(len(extents))):
        raise ValueError(f"make_block_ptr: order must name each of the {len(extents)} axes once")
    for name, given, dtype in (
        ("shape", shape, core.int64),
        ("strides", strides, core.int64),
        ("offsets", offsets, core.int32),
    ):
        parts += _integers(_semantic, f"make_block_ptr: {name}", given, len(extents), dtype)
    return BlockPointer(parts, extents)


@builtin
def advance(base: Any, offsets: Any, _semantic: Any = None) -> BlockPointer:
    if not isinstance(base, BlockPointer):
        raise TypeError("advance moves what make_block_ptr gives; add to other pointers")
    return base.advance(offsets, _semantic=_semantic)


for _function in advance, BlockPointer.advance:
    core.must_use_result("It gives a new block pointer, and leaves the old one.")(_function)


def _refuse_mixture(name: str, pointer: Any, masks: list[Any], checks: list[Any]) -> None:
    if isinstance(pointer, BlockPointer) and any(plain(given) is not None for given in masks):
        raise ValueError(f"{name}: a block pointer takes boundary_check in place of a mask")
    if not isinstance(pointer, BlockPointer) and any(given not in (None, "") for given in checks):
        raise ValueError(f"{name}: boundary_check and padding_option are for block pointers")


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    volatile: Any = False,
    care_padding: Any = True,
    _semantic: Any = None,
) -> Any:
    """Masked elements are zeros without `other`, also for those who do not care."""
    padding = plain(padding_option)
    _refuse_mixture("load", pointer, [mask, other], [*_listed(boundary_check), padding])
    if isinstance(pointer, BlockPointer):
        allowed = ["zero", "nan"] if pointer.dtype.element_ty.is_floating() else ["zero"]
        if padding and padding not in allowed:
            raise ValueError(f"load: padding_option must be one of {allowed}, not {padding!r}")
        pointer, mask = pointer.elements(_semantic, boundary_check)
        other = math.nan if padding == "nan" and mask is not None else None
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
    return core.load(pointer, mask, other, **hints, volatile=volatile, _semantic=_semantic)


@builtin
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    _semantic: Any = None,
) -> Any:
    _refuse_mixture("store", pointer, [mask], _listed(boundary_check))
    if isinstance(pointer, BlockPointer):
        value, block = _semantic.to_tensor(value), pointer.type.element_ty
        is_own_type = value.dtype == block.scalar or block.scalar.is_bool()
        if not is_own_type or shape_of(value) not in ([], shape_of(block)):
            raise TypeError(f"store: a {pointer.type} cannot take {value.type}")
        pointer, mask = pointer.elements(_semantic, boundary_check)
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
    return core.store(pointer, value, mask, **hints, _semantic=_semantic)
