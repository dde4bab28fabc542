"""Scans, selection, ordering and sparse products on NumPy arrays and torch CPU tensors.

    from isotile import ops

    values, positions = ops.topk(ops.cumsum(x), 10)

A result is of the kind of array that was given, and has the same bits at any thread count and on
any instruction set. Contiguous input is not copied, calls release the GIL, and no gradients are
recorded. Importing this package imports neither NumPy nor torch.
"""

from ._handle import get_isa, get_num_threads, set_isa, set_num_threads
from ._matrices import tri_inverse
from ._ordering import argsort, histogram, searchsorted, sort, topk
from ._scans import block_sum, cumsum, segment_sum, segmented_cumsum
from ._selection import compress, count, flatnonzero, select, split
from ._sparse import spmv, take

__all__ = [
    "argsort",
    "block_sum",
    "compress",
    "count",
    "cumsum",
    "flatnonzero",
    "get_isa",
    "get_num_threads",
    "histogram",
    "searchsorted",
    "segment_sum",
    "segmented_cumsum",
    "select",
    "set_isa",
    "set_num_threads",
    "sort",
    "split",
    "spmv",
    "take",
    "topk",
    "tri_inverse",
]
