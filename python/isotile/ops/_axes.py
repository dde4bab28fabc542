"""Work along any axis, for operators that know only contiguous rows."""

from typing import Any

from ._call import Call, View
from ._types import ArrayT, Types


def read_rows(
    call: Call[Any], x: Any, accepted: Types, axis: Any
) -> tuple[View, tuple[int, ...], int]:
    """Gives x with `axis` swapped to the end, its shape then, and the axis to swap back, or -1.

    An axis of None flattens x.
    """
    if axis is None or (type(axis) is int and axis == -1 and x.ndim == 1):
        rows = call.read("x", x, accepted)
        return rows, (rows.length,), -1
    n_axes = x.ndim
    if not n_axes:
        call.integer("axis", axis, -1, 0)
        return call.read("x", x, accepted), (1,), -1
    axis = call.integer("axis", axis, -n_axes, n_axes - 1) % n_axes
    if axis == n_axes - 1:
        return call.read("x", x, accepted), tuple(x.shape), -1
    if fault := call.fault(x):
        raise call.invalid(f"x {fault}")
    x = x.swapaxes(axis, -1)
    return call.read("x", x, accepted), tuple(x.shape), axis


def swap_back(call: Call[ArrayT], rows: ArrayT, axis: int) -> ArrayT:
    swapped: ArrayT = call.packed(rows.swapaxes(axis, -1))
    return swapped
