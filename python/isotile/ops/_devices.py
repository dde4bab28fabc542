"""Lets a function on CPU arrays take npu tensors, by computing on copies of them."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._errors import InvalidArgumentError

Function = TypeVar("Function", bound=Callable[..., Any])


def _moved(result: Any, device: Any, originals: dict[int, Any]) -> Any:
    if isinstance(result, tuple):
        return tuple(_moved(part, device, originals) for part in result)
    if id(result) in originals:
        return originals[id(result)]
    return result.to(device) if hasattr(result, "is_cpu") else result


def _through_cpu(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    import torch

    from ..torch import _native

    tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor)]
    devices = sorted({str(x.device) for x in tensors})
    if not any(device.startswith("npu") for device in devices):
        return function(*args, **kwargs)
    if len(devices) > 1:
        raise InvalidArgumentError(
            f"{function.__name__}: the tensors must be on one device, but are on "
            + " and ".join(devices)
        )
    _native.shim.shim_count_fallback(
        f"{function.__module__.partition('.')[0]}::{function.__name__}".encode()
    )
    with torch.inference_mode(False):  # for a version, which tells whether a copy is written
        copies = {id(x): x.detach().cpu().requires_grad_(x.requires_grad) for x in tensors}
    result = function(
        *(copies.get(id(x), x) for x in args),
        **{k: copies.get(id(x), x) for k, x in kwargs.items()},
    )
    for tensor in tensors:
        if copies[id(tensor)]._version:
            tensor.copy_(copies[id(tensor)])
    return _moved(result, devices[0], {id(copies[id(x)]): x for x in tensors})


def accepting_npu(function: Function) -> Function:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if "isotile.torch" in sys.modules:
            return _through_cpu(function, args, kwargs)
        return function(*args, **kwargs)

    return cast(Function, wrapper)
