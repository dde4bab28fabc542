"""Turns the arguments of update_weights() into an isotile_update."""

import ctypes
import os
from collections.abc import Iterable, Mapping, Set
from typing import Any

from . import _abi, _checks
from ._errors import ArgumentTypeError, InvalidArgumentError

Weights = str | os.PathLike[str] | bytes | Mapping[str, Any] | Iterable[tuple[str, Any]]

# By the names that PyTorch and NumPy give them. Beside the floats, models have tables of integers,
# masks, and quantised codes.
_TYPES = {
    "float32": b"F32",
    "float16": b"F16",
    "bfloat16": b"BF16",
    "int64": b"I64",
    "int32": b"I32",
    "int8": b"I8",
    "uint8": b"U8",
    "bool": b"BOOL",
    "float8_e4m3fn": b"F8_E4M3",
}


def _on_host(name: str, value: Any) -> tuple[Any, int]:
    """A contiguous array, which is a copy only where that is needed, and its address."""
    if hasattr(value, "data_ptr"):
        try:
            value = value.detach().cpu().resolve_neg().contiguous()
            return value, value.data_ptr()
        except RuntimeError as error:
            raise InvalidArgumentError(f"the tensor {name} cannot be read: {error}") from None
    if not hasattr(value, "__array_interface__"):
        raise _checks.wrong_type(f"the tensor {name}", "of PyTorch or NumPy", value)
    value = value.astype(value.dtype.newbyteorder("="), order="C", copy=False)
    return value, value.__array_interface__["data"][0]


def _describe(pair: object, arrays: list[object]) -> _abi.Tensor:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise _checks.wrong_type("each of the weights", "a pair of a name and a tensor", pair)
    name = _checks.c_string("a tensor's name", pair[0])
    array, address = _on_host(pair[0], pair[1])
    kind = str(array.dtype).removeprefix("torch.")
    if kind not in _TYPES:
        raise ArgumentTypeError(
            f"the tensor {pair[0]} has the type {kind}; convert it to float32, float16 or bfloat16"
        )
    arrays.append(array)
    shape = (ctypes.c_uint64 * array.ndim)(*array.shape)
    return _abi.Tensor(name, _TYPES[kind], shape, array.ndim, address, array.nbytes)


def _config_text(config: Any) -> bytes:
    config = config.to_dict() if hasattr(config, "to_dict") else config
    if not isinstance(config, Mapping):
        raise _checks.wrong_type("lora_config", "a LoraConfig or a dict", config)
    listed = {key: list(each) if isinstance(each, Set) else each for key, each in config.items()}
    return _checks.json_text("lora_config", listed)


class Update:
    """It keeps the arrays alive that its struct points into."""

    def __init__(self, weights: Any, lora: object, lora_config: object) -> None:
        self.struct = struct = _abi.Update()
        self._arrays: list[object] = []
        if isinstance(weights, str | os.PathLike):
            struct.model = _checks.path("weights", weights)
        elif isinstance(weights, bytes):
            self._arrays.append(weights)
            struct.safetensors = ctypes.cast(ctypes.c_char_p(weights), ctypes.c_void_p)
            struct.safetensors_bytes = len(weights)
        elif isinstance(weights, Iterable):
            pairs = weights.items() if isinstance(weights, Mapping) else weights
            tensors = [_describe(pair, self._arrays) for pair in pairs]
            struct.tensors, struct.n_tensors = (_abi.Tensor * len(tensors))(*tensors), len(tensors)
        elif weights is not None:
            raise _checks.wrong_type("weights", "a path, a state dict or named tensors", weights)
        if lora is not None:
            struct.lora = _checks.path("lora", lora)
        if lora_config is not None:
            struct.lora_config = _config_text(lora_config)
