"""The operators' part of isotile.h.

An argument struct is packed into bytes, which takes a tenth of the time of filling a ctypes
structure. Each begins with its size; FIELDS has the rest.
"""

import ctypes
import functools
import struct
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from .._abi import Error, bind

F32, F16, I32, I16, I8, U32 = range(1, 7)
BY_MASK, LESS, GREATER, EQUAL, LESS_EQUAL, GREATER_EQUAL, NOT_EQUAL = range(7)
SCALED = ONE_BASED = SPLIT = REVERSED = AFTER_EQUALS = SUBTRACT = 1
UPPER, COLUMN_MAJOR = 1, 2

# The struct module's codes. "0P" pads to the alignment of a pointer.
_VIEW, _SIZE, _FLAGS, _REAL, _ENUM, _TEXT = "PNi0P", "N", "Q", "d", "i", "P"

FIELDS: dict[str, dict[str, str]] = {}


def _layout(name: str, views: str, **others: str) -> struct.Struct:
    FIELDS[name] = dict.fromkeys(views.split(), _VIEW) | others
    return struct.Struct(_SIZE + "".join(FIELDS[name].values()) + "0P")


OPTIONS = _layout("ops_options", "", isa=_TEXT, n_threads=_SIZE)
SCAN = _layout("scan_args", "x out", row_length=_SIZE, start=_REAL)
BLOCK_SUM = _layout("block_sum_args", "x out", block_length=_SIZE)
ADD_CARRY = _layout("add_carry_args", "x sums out", block_length=_SIZE, row_length=_SIZE)
SEGMENTED_SCAN = _layout("segmented_scan_args", "x starts out")
SEGMENTED_SUM = _layout("segmented_sum_args", "x indptr ends out")
SPMV = _layout("spmv_args", "values indptr columns x y", flags=_FLAGS, alpha=_REAL, beta=_REAL)
GATHER = _layout("gather_args", "x indices factors minuends out", flags=_FLAGS)
SELECT = _layout(
    "select_args", "x mask indices out out_indices", flags=_FLAGS, pivot=_REAL, comparison=_ENUM
)
ORDER = _layout("order_args", "x out positions", row_length=_SIZE, k=_SIZE, flags=_FLAGS)
HISTOGRAM = _layout("histogram_args", "x counts range")
SEARCH = _layout("search_args", "sorted values out", flags=_FLAGS)
TRI_INVERSE = _layout("tri_inverse_args", "x out", order=_SIZE, flags=_FLAGS)
ADD = _layout("add_args", "a b out", flags=_FLAGS)
MATMUL = _layout("matmul_args", "a b out", m=_SIZE, n=_SIZE, k=_SIZE)

_OPERATOR = [c_int, c_void_p, c_char_p, c_void_p]

# Each function's result and arguments. All of them let other threads run.
_FUNCTIONS: dict[str, list[Any]] = {
    "ops_open": [c_int, c_char_p, POINTER(c_void_p), POINTER(Error)],
    "ops_close": [None, c_void_p],
    "ops_isa": [c_char_p, c_void_p],
    "ops_threads": [c_size_t, c_void_p],
    "scan": _OPERATOR,
    "block_sum": _OPERATOR,
    "add_carry": _OPERATOR,
    "segmented_scan": _OPERATOR,
    "segmented_sum": _OPERATOR,
    "spmv": _OPERATOR,
    "gather": _OPERATOR,
    "select": [c_int, c_void_p, c_char_p, POINTER(c_size_t), c_void_p],
    "sort": _OPERATOR,
    "top_k": _OPERATOR,
    "histogram": _OPERATOR,
    "search_sorted": _OPERATOR,
    "tri_inverse": _OPERATOR,
    "add": _OPERATOR,
    "matmul": _OPERATOR,
}


@functools.cache
def functions() -> dict[str, Any]:
    """The library's functions by their names without the prefix."""
    return {name: bind(ctypes.CFUNCTYPE, name, types) for name, types in _FUNCTIONS.items()}
