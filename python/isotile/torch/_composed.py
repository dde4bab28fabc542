"""Operators that run on the device as several native ones."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

aten = torch.ops.aten

# For these, torch's own decompositions need only native operators.
_DECOMPOSED = (
    aten._log_softmax_backward_data,
    aten._softmax_backward_data,
    aten.binary_cross_entropy_backward,
    aten.elu_backward,
    aten.gelu_backward,
    aten.hardsigmoid_backward,
    aten.hardswish_backward,
    aten.hardtanh_backward,
    aten.leaky_relu_backward,
    aten.mse_loss,
    aten.mse_loss_backward,
    aten.native_dropout_backward,
    aten.native_layer_norm_backward,
    aten.nll_loss_backward,
    aten.nll_loss_forward,
    aten.softplus_backward,
)


def _sign(x: Tensor) -> Tensor:
    if x.is_complex():
        return torch.where(x == 0, x, x / x.abs())
    return x.clone() if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _is_infinity(sign: int, x: Tensor) -> Tensor:
    return x == sign * math.inf


def _dot(a: Tensor, b: Tensor) -> Tensor:
    if a.dim() != 1 or b.dim() != 1:
        raise RuntimeError(f"1D tensors expected, but got {a.dim()}D and {b.dim()}D tensors")
    return torch.mm(a[None], b[:, None])[0, 0].clone()


def _mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return torch.mm(matrix, vector.unsqueeze(-1)).squeeze(1)


def _baddbmm(addend: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    product = torch.bmm(a, b).mul_(alpha)
    return product.add_(addend, alpha=beta) if beta else product


def _fill(x: Tensor, value: Tensor) -> Tensor:
    if value.dim() != 0:
        raise RuntimeError(
            f"fill_ only supports 0-dimension value tensor but got tensor with {value.dim()} "
            "dimensions."
        )
    return x.fill_(value.item()) if value.is_cpu else x.copy_(value)


def _masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return x.copy_(torch.where(mask, _fill(x.new_empty(()), value), x))


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
    return (x * kept).mul_(1 / (1 - p) if p < 1 else 0), kept


def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    loss = (target - 1) * (-x).log1p().clamp_min(-100) - target * x.log().clamp_min(-100)
    loss = loss if weight is None else loss * weight
    return loss.mean() if reduction == 1 else loss.sum() if reduction else loss


def _embedding_backward(
    gradient: Tensor, indices: Tensor, n_rows: int, padding: int, is_scaled_by_frequency: bool
) -> Tensor:
    width, picks = gradient.shape[-1], indices.reshape(-1)
    table = gradient.new_zeros(n_rows, width)
    table.index_add_(0, picks, gradient.reshape(len(picks), width))
    if is_scaled_by_frequency:
        counts = picks.new_zeros(n_rows).index_add_(0, picks, torch.ones_like(picks))
        table /= counts.clamp_min(1)[:, None]
    if padding >= 0:
        table[padding].zero_()
    return table


def _whole_indices(x: Tensor, indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    """One for each axis so far, on x's device. A mask becomes the places that it names."""
    found: list[Tensor | None] = []
    for index in indices:
        if index is None:
            found.append(None)
        elif not index.is_cpu and index.device != x.device:
            raise RuntimeError(
                "indices should be either on cpu or on the same device as the indexed tensor "
                f"({x.device})"
            )
        elif index.dtype in (torch.bool, torch.uint8):
            if index.shape != x.shape[len(found) :][: index.dim()]:
                raise IndexError(
                    f"The shape of the mask {list(index.shape)} does not match the shape of the "
                    f"indexed tensor {list(x.shape)} at index {len(found)}"
                )
            found += index.nonzero().to(x.device).unbind(1)
        elif index.dtype in (torch.int32, torch.int64):
            found.append(index.to(x.device, torch.int64))
        else:
            raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    if len(found) > x.dim():
        raise IndexError(f"too many indices for tensor of dimension {x.dim()} (got {len(found)})")
    return found


def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """Selects from the indexed axes as one. A place outside any becomes -1, which is a fault."""
    given = {axis: i for axis, i in enumerate(_whole_indices(x, indices)) if i is not None}
    axes, flat = list(given), None
    for axis, index in given.items():
        length = x.shape[axis]
        index = torch.where(index < 0, index + length, index)
        if flat is not None:
            index = torch.where(
                (flat < 0) | (index < 0) | (index >= length), -1, flat * length + index
            )
        flat = index
    assert flat is not None
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    last = first + len(axes)
    rows = x.movedim(axes, list(range(first, last)))
    shape = *rows.shape[:first], *flat.shape, *rows.shape[last:]
    return rows.flatten(first, last - 1).index_select(first, flat.reshape(-1)).view(shape)


@functools.cache
def kernels() -> dict[Any, Callable[..., Any]]:
    return {op.default: decomposition_table[op.default] for op in _DECOMPOSED} | {
        aten.baddbmm.default: _baddbmm,
        aten.binary_cross_entropy.default: _binary_cross_entropy,
        aten.dot.default: _dot,
        aten.embedding_dense_backward.default: _embedding_backward,
        aten.fill_.Tensor: _fill,
        aten.hardtanh.default: lambda x, low=-1, high=1: x.clamp(low, high),
        aten.index.Tensor: _index,
        aten.isnan.default: lambda x: x != x,
        aten.isneginf.default: functools.partial(_is_infinity, -1),
        aten.isposinf.default: functools.partial(_is_infinity, 1),
        aten.masked_fill_.Tensor: _masked_fill,
        aten.mv.default: _mv,
        aten.native_dropout.default: _dropout,
        aten.rsub.Tensor: lambda x, other, *, alpha=1: torch.sub(other, x, alpha=alpha),
        aten.sgn.default: _sign,
        aten.sign.default: _sign,
    }


def register(library: Any) -> None:
    """Dynamo must not trace a kernel that runs between its graphs."""
    for op, kernel in kernels().items():
        library.impl(op, torch.compiler.disable(kernel), "PrivateUse1")  # type: ignore[no-untyped-call]
