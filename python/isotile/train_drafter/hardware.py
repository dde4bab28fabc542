"""What makes PyTorch quick on this processor."""

import torch

_SHAPE_STEP = 16


def fast_dtype() -> torch.dtype:
    """BF16 where the processor multiplies it. Elsewhere it would be emulated, and slow."""
    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if is_native else torch.float32


def autocast(dtype: torch.dtype) -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16)


def padded(n_rows: int) -> int:
    """oneDNN compiles a kernel for each new shape, so a few rows more are cheaper."""
    return -(-n_rows // _SHAPE_STEP) * _SHAPE_STEP


def trimmed(n_rows: int) -> int:
    """As padded(), where rows may be dropped."""
    return n_rows // _SHAPE_STEP * _SHAPE_STEP or n_rows
