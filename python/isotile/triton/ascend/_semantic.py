"""Triton's operations as the dialect has them. Above all, none may see a tile's padding."""

import math
from typing import Any, Generic, TypeVar

from triton.language import core
from triton.language.semantic import TritonSemantic

from ._tiles import (
    both,
    filled,
    flipped,
    is_element,
    is_padded,
    padded,
    padded_shape,
    positions,
    refuse_padding,
    seen_as,
    shape_of,
    with_padding,
)

T = TypeVar("T")


def _runs(shape: list[int]) -> list[int]:
    """Merges each axis without padding into the one before it, which moves no element."""
    runs = [1]
    for extent in shape:
        if padded(extent) == extent or runs == [1]:
            runs[-1] *= extent
        else:
            runs.append(extent)
    return runs


class Semantic(TritonSemantic[T], Generic[T]):  # type: ignore[misc]
    """It is generic because Triton derives Gluon's from whatever has its class's place."""

    def arange(self, start: Any, end: Any, *, ret_ty: Any = None) -> Any:
        if ret_ty or not (isinstance(start, int) and isinstance(end, int) and start < end):
            return super().arange(start, end, ret_ty=ret_ty)
        return seen_as(super().arange(start, start + padded(end - start)), [end - start])

    def reshape(self, input: Any, dst_shape: Any, can_reorder: bool) -> Any:
        old, new = shape_of(input), core._unwrap_shape(dst_shape)
        if math.prod(old) != math.prod(new) or not is_padded(old):
            return super().reshape(input, dst_shape, can_reorder)
        whole = with_padding(input)
        if _runs(old) != _runs(new):
            whole = self.gather(self._flat(whole), self._flat(self._sources(old, new)), 0)
        return seen_as(super().reshape(whole, padded_shape(new), False), new)

    def _flat(self, x: Any) -> Any:
        return super().reshape(with_padding(x), [math.prod(padded_shape(x.shape))], False)

    def _sources(self, old: list[int], new: list[int]) -> Any:
        """Where each element of a reshaped tile lies in the flat old one, with its padding."""
        number, runs = 0, _runs(new)
        for axis, extent in enumerate(runs):
            number = self.add(self.mul(number, extent, False), positions(self, runs, axis), False)
        source, runs = number, _runs(old)
        for axis in range(1, len(runs)):  # each step along an axis skips the next one's padding
            skipped = (padded(runs[axis]) - runs[axis]) * math.prod(padded_shape(runs[axis + 1 :]))
            n_steps = self.floordiv(number, math.prod(runs[axis:]))
            source = self.add(source, self.mul(n_steps, skipped, False), False)
        return source

    def cat(self, lhs: Any, rhs: Any, can_reorder: bool) -> Any:
        if is_padded(shape_of(lhs)) or is_padded(shape_of(rhs)):
            return core.cat(lhs, rhs, _semantic=self)
        return super().cat(lhs, rhs, can_reorder)

    def _truth(self, x: Any) -> Any:
        return x if x.dtype.is_bool() or x.dtype.is_ptr() else self.not_equal(x, 0)

    def logical_and(self, input: Any, other: Any) -> Any:
        return super().logical_and(self._truth(input), self._truth(other))

    def logical_or(self, input: Any, other: Any) -> Any:
        return super().logical_or(self._truth(input), self._truth(other))

    def _masked(self, x: Any, mask: Any) -> Any:
        return both(self, mask, is_element(self, shape_of(x)))

    def load(self, ptr: Any, mask: Any, other: Any, *rest: Any) -> Any:
        if mask is not None and ptr.type.is_block():  # either may widen the pointers
            ptr = self.broadcast_tensors(ptr, mask, *([] if other is None else [other]))[0]
        if mask is not None or other is None:
            mask = self._masked(ptr, mask)
        return super().load(ptr, mask, other, *rest)

    def store(self, ptr: Any, val: Any, mask: Any, *rest: Any) -> Any:
        return super().store(ptr, val, self._masked(ptr, mask), *rest)

    def _atomic_typechecking_impl(self, ptr: Any, val: Any, mask: Any, op: str) -> Any:
        ptr, val, mask = super()._atomic_typechecking_impl(ptr, val, mask, op)
        return ptr, val, self._masked(ptr, mask)

    def device_assert(self, cond: Any, msg: str, mask: Any) -> Any:
        if mask is not None:
            cond, mask = self.broadcast_impl_value(cond, mask)
        return super().device_assert(cond, msg, self._masked(cond, mask))

    def histogram(self, input: Any, num_bins: int, mask: Any) -> Any:
        counts = super().histogram(input, padded(num_bins), self._masked(input, mask))
        return seen_as(counts, [num_bins])

    def dot(self, lhs: Any, rhs: Any, *rest: Any) -> Any:
        if (rank := len(lhs.shape)) == len(rhs.shape) >= 2:
            lhs, rhs = filled(self, lhs, 0, [rank - 1]), filled(self, rhs, 0, [rank - 2])
        return super().dot(lhs, rhs, *rest)

    def _str_to_dot_input_precision(self, input_precision: str) -> Any:
        is_ascends = input_precision.lower() == "hf32"
        return super()._str_to_dot_input_precision("ieee" if is_ascends else input_precision)

    def associative_scan(self, inputs: Any, axis: int, build_region: Any, reverse: bool) -> Any:
        """Forwards, a scan comes to the padding last."""
        if not reverse or not is_padded(shape_of(inputs[0])[axis:][:1]):
            return super().associative_scan(inputs, axis, build_region, reverse)
        turned = [flipped(self, x, axis) for x in inputs]
        results = super().associative_scan(turned, axis, build_region, False)
        return tuple(flipped(self, x, axis) for x in results)

    def atomic_cas(self, ptr: Any, *rest: Any) -> Any:
        refuse_padding("atomic_cas", shape_of(ptr))
        return super().atomic_cas(ptr, *rest)

    def atomic_poll(self, ptr: Any, *rest: Any) -> Any:
        refuse_padding("atomic_poll", shape_of(ptr))
        return super().atomic_poll(ptr, *rest)

    def dot_scaled(self, lhs: Any, lhs_scale: Any, lhs_format: Any, rhs: Any, *rest: Any) -> Any:
        refuse_padding("dot_scaled", shape_of(lhs), shape_of(rhs))
        return super().dot_scaled(lhs, lhs_scale, lhs_format, rhs, *rest)

    def make_tensor_descriptor(
        self, base: Any, shape: Any, strides: Any, block_shape: Any, *rest: Any
    ) -> Any:
        refuse_padding("make_tensor_descriptor", core._unwrap_shape(block_shape))
        return super().make_tensor_descriptor(base, shape, strides, block_shape, *rest)
