"""What torch.autocast("npu") does to an operator's arguments. The lists follow CUDA's."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_KEY = "AutocastPrivateUse1"
_KEYS = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))

_LOWERED = """
    addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d.input conv_transpose3d.input convolution einsum gru_cell linalg_multi_dot
    linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell
    scaled_dot_product_attention"""
_IN_FLOAT = """
    acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
    dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss kl_div l1_loss layer_norm log
    log10 log1p log2 logsumexp margin_ranking_loss mse_loss multi_margin_loss
    multilabel_margin_loss native_layer_norm nll_loss nll_loss2d pdist poisson_nll_loss pow.Scalar
    pow.Tensor_Scalar pow.Tensor_Tensor reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss
    soft_margin_loss softplus tan triplet_margin_loss"""
# In float too, unless the caller names a type.
_IN_FLOAT_BY_DEFAULT = """
    cumprod cumsum linalg_vector_norm log_softmax.int prod prod.dim_int softmax.int sum
    sum.dim_IntList"""
_WIDENED = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot"


def _is_eligible(value: Any) -> bool:
    is_real = isinstance(value, Tensor) and value.is_floating_point()
    return is_real and value.dtype != torch.float64 and value.device.type == "npu"


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list | tuple):
        return [_cast(item, dtype) for item in value]
    return value.to(dtype) if _is_eligible(value) else value


def _lowered(args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.dtype | None:
    return torch.get_autocast_dtype("npu")


def _in_float(args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.dtype | None:
    return torch.float32


def _in_float_by_default(args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.dtype | None:
    is_named = any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))
    return None if is_named else torch.float32


def _widened(args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.dtype | None:
    return torch.float32 if len({x.dtype for x in args if _is_eligible(x)}) > 1 else None


def _run(op: Any, policy: Callable[..., torch.dtype | None], *args: Any, **kwargs: Any) -> Any:
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        if dtype := policy(args, kwargs):
            args, kwargs = _cast(args, dtype), {k: _cast(v, dtype) for k, v in kwargs.items()}
        return op(*args, **kwargs)


def register(library: Any, everything: Any) -> None:
    everything.fallback(torch.library.fallthrough_kernel, _KEY)
    for names, policy in (
        (_LOWERED, _lowered),
        (_IN_FLOAT, _in_float),
        (_IN_FLOAT_BY_DEFAULT, _in_float_by_default),
        (_WIDENED, _widened),
    ):
        for name in names.split():
            packet, _, overload = name.partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            library.impl(op, functools.partial(_run, op, policy), _KEY)
