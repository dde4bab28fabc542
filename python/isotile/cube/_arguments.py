"""The tensors of a call, checked as isotile.ops checks them."""

from typing import Any

import torch
from torch import Tensor

from ..ops._abi import F16, F32, I8
from ..ops._call import Call, begin
from ..ops._types import Types, types

# What the cube unit multiplies.
FACTORS = types(F32, F16, I8)
SUMMANDS = FACTORS | {"bool": I8}

_SIGNED = {torch.bool: torch.int8, torch.uint8: torch.int8, torch.uint32: torch.int32}
_MODEL = torch.empty(0, device="cpu")


def begin_call(function: str) -> Call[Tensor]:
    return begin(function, _MODEL)


def read(call: Call[Tensor], name: str, tensor: Any, accepted: Types) -> Tensor:
    """The elements as a contiguous vector. Booleans become int8, and indices int32."""
    if not isinstance(tensor, Tensor):
        raise call.wrong_type(name, "a torch tensor", type(tensor).__name__)
    vector: Tensor = call.read(name, tensor, accepted).array.detach().view(-1)
    return vector.view(_SIGNED.get(vector.dtype, vector.dtype))


def check_equally_long(call: Call[Tensor], **vectors: Tensor) -> None:
    (a, first), (b, second) = vectors.items()
    if len(first) != len(second):
        raise call.invalid(
            f"{a} has {len(first)} elements and {b} has {len(second)}, but they must be "
            "equally long"
        )


def sum_dtype(x: Tensor) -> torch.dtype:
    return torch.float32 if x.is_floating_point() else torch.int32
