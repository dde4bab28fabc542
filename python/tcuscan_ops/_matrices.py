"""Dense matrices. The inverses ignore the diagonal and the other triangle."""

import sys
from math import isqrt, prod
from typing import Any, SupportsIndex

from isotile import ArgumentTypeError, InvalidArgumentError, _checks
from isotile.ops import _primitives
from isotile.ops._abi import F32, UPPER
from isotile.ops._call import Call, begin
from isotile.ops._devices import accepting_npu
from isotile.ops._types import Array, ArrayT

from ._arguments import HALF, HALF_BYTE, HALF_SINGLE


def _as_stored(call: Call[ArrayT], x: ArrayT) -> ArrayT:
    """Upstream ignores strides, and its callers pass transposed views because of that."""
    return x.swapaxes(-1, -2) if call.is_column_major(x) else x


def _invert_upper(call: Call[ArrayT], x: ArrayT, shape: tuple[int, ...]) -> ArrayT:
    shape = (prod(shape[:-2]), *shape[-2:])
    return _primitives.tri_inverse(call, call.read("x", x, HALF), F32, shape, UPPER)


def run_gen_lower(m: SupportsIndex, device: Any, dtype: Any, /) -> Any:
    """An m x m matrix of float16 or int8, with ones on and below the diagonal.

    A dtype of torch gives a tensor, and one of NumPy an array. `device` is the CPU, None, or
    for a tensor an NPU.
    """
    if str(device).partition(":")[0] == "npu" and "isotile.torch" in sys.modules:
        return run_gen_lower(m, None, dtype).to(device)
    m = _checks.integer("run_gen_lower: m", m, 0, isqrt(_checks.MAX_INT32))
    if device is not None and str(device).partition(":")[0] != "cpu":
        raise InvalidArgumentError(f"run_gen_lower: device must be the CPU, not {device}")
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    name = repr(dtype)
    if torch and isinstance(dtype, torch.dtype):
        name = name.removeprefix("torch.")
        if name in HALF_BYTE:
            return torch.ones(m, m, dtype=dtype, device="cpu").tril_()
    elif numpy and isinstance(dtype, numpy.dtype | type):
        name = numpy.dtype(dtype).name
        if name in HALF_BYTE:
            return numpy.tri(m, dtype=name)
    raise ArgumentTypeError(
        f"run_gen_lower: dtype must be float16 or int8 of NumPy or torch, not {name}"
    )


@accepting_npu
def run_matmul_cce(a: ArrayT, b: Array, /) -> ArrayT:
    """a @ b.T for float16 matrices [M, K] and [N, K], added up in float32 and rounded once."""
    call = begin("run_matmul_cce", a, "a")
    left, right = call.read("a", a, HALF), call.read("b", b, HALF)
    a_shape, b_shape = tuple(a.shape), tuple(b.shape)
    if len(a_shape) != 2 or a_shape[1:] != b_shape[1:]:
        raise call.invalid(
            f"a and b must have the shapes [M, K] and [N, K], not {a_shape} and {b_shape}"
        )
    return _primitives.matmul(call, left, right, a_shape[0], b_shape[0], a_shape[1])


@accepting_npu
def run_tri_inv_col_sweep(x: ArrayT, /) -> ArrayT:
    """Inverts the identity plus the part below the diagonal of each matrix of x [..., m, m].

    x is float16 or float32, and every step is rounded to that type. A transposed view, whose last
    two strides are 1 and m, is read as it is stored.
    """
    call = begin("run_tri_inv_col_sweep", x)
    shape = _primitives.square_shape(call, x)
    matrices = call.read("x", _as_stored(call, x), HALF_SINGLE)
    return _primitives.tri_inverse(call, matrices, matrices.type, shape, 0)


@accepting_npu
def run_tri_inv_cube_col_sweep(x: ArrayT, /) -> ArrayT:
    """The same as run_triu_inv_rec_unroll, but a transposed view is read as it is stored."""
    call = begin("run_tri_inv_cube_col_sweep", x)
    shape = _primitives.square_shape(call, x)
    return _invert_upper(call, _as_stored(call, x), shape)


@accepting_npu
def run_triu_inv_rec_unroll(x: ArrayT, /) -> ArrayT:
    """Inverts the identity plus the part above the diagonal of each float16 matrix of x.

    The result is float32 [batch, m, m].
    """
    call = begin("run_triu_inv_rec_unroll", x)
    return _invert_upper(call, x, _primitives.square_shape(call, x))
