"""The inverse of a unit triangular matrix, by products alone."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN202

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..ops._primitives import square_shape
from ..ops._types import FLOATS
from ._arguments import begin_call, read
from ._launch import comparable, kernel, launch
from ._plan import TILES


@kernel
def _invert(x, out, m, M: tl.constexpr, UPPER: tl.constexpr):
    """Each product works on all the blocks along the diagonal at once."""
    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, M)[None, :]
    begin, at, inside = tl.program_id(0) * m * m, rows * m + columns, (rows < m) & (columns < m)
    is_used = comparable(columns - rows if UPPER else rows - columns) > 0
    minus_n = tl.where(is_used, -tl.load(x + begin + at, inside, 0), 0)
    distance = comparable(rows ^ columns)  # below 2^k in the diagonal's blocks of side 2^k

    # In blocks of 16, (I + N)^-1 = (I - N)(I + N^2)(I + N^4)(I + N^8).
    power = tl.where(distance < 16, minus_n, 0)
    inverse = tl.where(distance == 0, 1, power).to(tl.float32)
    for _ in tl.static_range(3):
        power = tl.dot(power, power).to(power.dtype)
        inverse = tl.dot(inverse.to(power.dtype), power, inverse)

    # [[A, B], [0, D]]^-1 has -A^-1 B D^-1 beside A^-1 and D^-1, and so has its transpose.
    for bit in tl.static_range(4, 7):
        if 1 << bit < M:
            beside = tl.where((distance >= 1 << bit) & (distance < 2 << bit), minus_n, 0)
            blocks = inverse.to(power.dtype)
            inverse = tl.dot(tl.dot(blocks, beside).to(power.dtype), blocks, inverse)
    tl.store(out + begin + at, inverse, inside)


def tri_inverse(x: Tensor, upper: bool = False) -> Tensor:
    """The float32 inverse of the identity plus the part of x below the diagonal, or above it.

    x has the shape [..., m, m], with m up to 128. Its diagonal and its other triangle are not used.
    The factors of every product are rounded to the type of x, which is float16 or float32.
    """
    call = begin_call("tri_inverse")
    values, upper = read(call, "x", x, FLOATS), call.boolean("upper", upper)
    m = square_shape(call, x)[-1]
    if m > TILES[-1]:
        raise call.invalid(
            f"x holds matrices of side {m}, but the most is {TILES[-1]}; "
            "use isotile.ops.tri_inverse"
        )
    out = values.new_empty(x.shape, dtype=torch.float32)
    if m:
        side = max(TILES[0], triton.next_power_of_2(m))
        launch(_invert, len(values) // m**2, values, out, m, M=side, UPPER=upper)
    return out
