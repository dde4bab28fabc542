"""Scans as matrix products, and the operators built on them, as Triton kernels on torch tensors.

    from isotile import cube
    from isotile.triton import settings

    with settings(target="ascend-a2"):
        sums = cube.cumsum(x)

The algorithms are those of "Parallel Scan on Ascend AI Accelerators" (arXiv:2505.15112), made for
a chip whose cube unit is far faster than its vector units. A result has the same bits on every
target. On a CPU, isotile.ops is the fast way to get these results.
"""

try:
    import torch  # noqa: F401
    import triton  # noqa: F401
except ModuleNotFoundError as error:
    if error.name not in ("torch", "triton"):
        raise
    raise ModuleNotFoundError(
        "isotile.cube needs torch and Triton; run: pip install 'isotile[triton,torch]'",
        name=error.name,
    ) from None

from ._inverse import tri_inverse
from ._plan import Plan
from ._scans import cumsum, cumsum_rows, total
from ._segments import segment_sum, spmv
from ._splits import compress, sort, split

__all__ = [
    "Plan",
    "compress",
    "cumsum",
    "cumsum_rows",
    "segment_sum",
    "sort",
    "split",
    "spmv",
    "total",
    "tri_inverse",
]
