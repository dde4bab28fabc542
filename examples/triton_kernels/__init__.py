"""Ordinary Triton kernels, a file for each subject, with host functions on torch tensors.

Nothing here refers to isotile: Triton picks the back end. The host functions trust their callers
to give shapes that agree. Kernels carry no annotations but `tl.constexpr`, because Triton reads
annotations as types to compile for.
"""

from .add import add
from .argmax import argmax
from .attention import attention
from .cumsum import cumsum
from .dropout import dropout
from .great_circle import great_circle
from .grouped_gemm import grouped_gemm
from .histogram import histogram
from .int8_matmul import int8_matmul
from .layer_norm import layer_norm, layer_norm_backward
from .matmul import matmul
from .moe import moe
from .paged_attention import paged_attention
from .persistent_matmul import persistent_matmul
from .rms_norm import rms_norm
from .rope import rope
from .softmax import softmax
from .sort import sort
from .spmv import spmv
from .swiglu import swiglu

__all__ = [
    "add",
    "argmax",
    "attention",
    "cumsum",
    "dropout",
    "great_circle",
    "grouped_gemm",
    "histogram",
    "int8_matmul",
    "layer_norm",
    "layer_norm_backward",
    "matmul",
    "moe",
    "paged_attention",
    "persistent_matmul",
    "rms_norm",
    "rope",
    "softmax",
    "sort",
    "spmv",
    "swiglu",
]
