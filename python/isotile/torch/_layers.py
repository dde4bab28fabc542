"""What some of torch's layers expect of any device that is not the CPU."""

from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Any:
    """This schema says that the statistics change, so a fallback brings them back."""
    if mean is None:
        return aten._native_batch_norm_legit.no_stats(x, weight, bias, *settings)
    return aten._native_batch_norm_legit.default(x, weight, bias, mean, variance, *settings)


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm_cell(
    from_input: Tensor,
    from_state: Tensor,
    cell: Tensor,
    input_bias: Any = None,
    state_bias: Any = None,
) -> tuple[Tensor, ...]:
    gates = _biased(from_input, input_bias) + _biased(from_state, state_bias)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def _gru_cell(
    from_input: Tensor,
    from_state: Tensor,
    state: Tensor,
    input_bias: Any = None,
    state_bias: Any = None,
) -> tuple[Tensor, ...]:
    a, b = _biased(from_input, input_bias).chunk(3, 1), _biased(from_state, state_bias).chunk(3, 1)
    reset, keep = (a[0] + b[0]).sigmoid(), (a[1] + b[1]).sigmoid()
    candidate = (a[2] + reset * b[2]).tanh()
    return candidate + keep * (state - candidate), state.new_empty(0)


def register(library: Any) -> None:
    library.impl("native_batch_norm", _batch_norm, "PrivateUse1")
    # The CPU has no such cells to fall back on. Autograd goes through their parts.
    for key in "PrivateUse1", "AutogradPrivateUse1":
        library.impl("_thnn_fused_lstm_cell", _lstm_cell, key)
        library.impl("_thnn_fused_gru_cell", _gru_cell, key)
    # This keeps TransformerEncoder from making nested tensors, which the device lacks.
    library.impl("_nested_tensor_from_mask_left_aligned", lambda x, mask: False, "PrivateUse1")
