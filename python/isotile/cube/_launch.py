"""Declaring and launching this package's kernels."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN202

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..triton import settings

STRIP = 1024  # the elements that a program of an elementwise kernel takes


def kernel(function: Callable[..., None]) -> Any:
    """triton.jit, without a new compilation for each kind of length or alignment."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.annotation is p.empty]
    return triton.jit(function, do_not_specialize=names)


def launch(jitted: Any, n_programs: int, *arguments: object, **constants: object) -> None:
    """No argument may reach an element that the kernel writes through another."""
    if n_programs:
        with settings(disjoint_tensors=True):
            jitted[(n_programs,)](*arguments, **constants)


def launch_strips(jitted: Any, length: int, *arguments: object, **constants: object) -> None:
    launch(jitted, triton.cdiv(length, STRIP), *arguments, length, STRIP=STRIP, **constants)


@triton.jit
def strip(length, STRIP: tl.constexpr):
    """The indices and the mask of a program that launch_strips has started."""
    i = tl.program_id(0) * STRIP + tl.arange(0, STRIP)
    return i, i < length


@triton.jit
def comparable(integers):
    """Floats that compare with small numbers as these do. A2's vector unit compares only floats."""
    return integers.to(tl.float32)


@functools.cache
def constant_matrices(side: int, dtype: torch.dtype) -> Tensor:
    """U, L and J: ones on and above the diagonal, below it, and everywhere.

    The cube core loads them by itself. Made in a kernel, they would come from a vector core.
    """
    ones = torch.ones(side, side, dtype=dtype, device="cpu")
    return torch.stack([ones.triu(), ones.tril(-1), ones])
