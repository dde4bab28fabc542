"""Ordinary TileLang kernels, one in each of its styles.

Nothing here refers to isotile. Call isotile.tilelang.activate() before the first of them.
"""

from .attention import attention
from .gemm import gemm
from .softmax import softmax

__all__ = ["attention", "gemm", "softmax"]
