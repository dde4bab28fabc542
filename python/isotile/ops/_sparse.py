"""Operators that read through indices."""

from typing import Any, SupportsFloat, overload

from .._errors import ArgumentTypeError
from . import _primitives
from ._call import Call, begin
from ._types import ANY_INDICES, KEYS, NUMBERS, ONLY, Array, ArrayT


@overload
def spmv(
    values: Array,
    indptr: Array,
    columns: Array,
    x: ArrayT,
    /,
    *,
    alpha: SupportsFloat = 1.0,
    beta: SupportsFloat = 0.0,
    y: ArrayT | None = None,
) -> ArrayT: ...


@overload
def spmv(
    matrix: Any,
    x: ArrayT,
    /,
    *,
    alpha: SupportsFloat = 1.0,
    beta: SupportsFloat = 0.0,
    y: ArrayT | None = None,
) -> ArrayT: ...


def spmv(*arrays: Any, alpha: SupportsFloat = 1.0, beta: SupportsFloat = 0.0, y: Any = None) -> Any:
    """alpha * A @ x + beta * y, as spmv(values, indptr, columns, x) or spmv(matrix, x).

    `matrix` is a SciPy CSR matrix or a torch sparse CSR tensor. x has the type of the values.
    Floats give float32, and integers give int32, which wraps. If `y` is given, the result is
    written into it, and with a beta of zero it is not read.
    """
    if len(arrays) == 4:
        values, indptr, columns, x = arrays
    elif len(arrays) == 2:
        matrix, x = arrays
    else:
        raise ArgumentTypeError(
            "spmv: give either values, indptr, columns and x, or a matrix and x"
        )
    call = begin("spmv", x)
    if x.ndim != 1:
        raise call.invalid(f"x must be a vector, but has the shape {tuple(x.shape)}")
    if len(arrays) == 2:
        values, indptr, columns = _parts(call, matrix, len(x))
    entries = call.read("values", values, NUMBERS)
    return _primitives.spmv(
        call,
        entries,
        call.read("indptr", indptr, ANY_INDICES),
        call.read("columns", columns, ANY_INDICES),
        call.read("x", x, ONLY[entries.type]),
        alpha,
        beta,
        y,
    )


def _parts(call: Call[Any], matrix: Any, n_columns: int) -> tuple[Any, ...]:
    is_scipy = getattr(matrix, "format", None) == "csr"
    if not is_scipy and str(getattr(matrix, "layout", "")) != "torch.sparse_csr":
        wanted = "a SciPy CSR matrix or a torch sparse CSR tensor"
        raise call.wrong_type("matrix", wanted, type(matrix).__name__)
    if matrix.shape[1:] != (n_columns,):
        raise call.invalid(
            f"matrix has the shape {tuple(matrix.shape)}, but x has {n_columns} elements"
        )
    if is_scipy:
        return matrix.data, matrix.indptr, matrix.indices
    return matrix.values(), matrix.crow_indices(), matrix.col_indices()


def take(x: ArrayT, indices: Array) -> ArrayT:
    """The elements of the flattened array at `indices`, in their shape. None may be negative."""
    call = begin("take", x)
    values, places = call.read("x", x, KEYS), call.read("indices", indices, ANY_INDICES)
    return _primitives.gather(call, values, places, shape=tuple(indices.shape))
