"""The device as Triton sees it. Every `import triton` runs this module."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from triton.backends.driver import DriverBase

NAME = "isotile"
WARP_SIZE = 32  # means nothing here, but host code divides by it

_C_TYPES = {
    **{f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}_t" for bits in (8, 16, 32, 64)},
    **dict.fromkeys(["i1", "u1"], "bool"),
    **dict.fromkeys(["fp16", "bf16"], "uint16_t"),
    **dict.fromkeys(["fp32", "f32"], "float"),
    "fp64": "double",
}


class Driver(DriverBase):  # type: ignore[misc]
    """Libraries make the driver just to see what it is, so its parts are loaded on first use."""

    @classmethod
    def is_active(cls) -> bool:
        if chosen := os.environ.get("TRITON_DEFAULT_BACKEND"):
            return chosen == NAME
        from triton.backends import backends

        if any(other.driver is not cls and other.driver.is_active() for other in backends.values()):
            return False
        # In torch.compile's workers, Triton can miss a GPU that torch sees.
        torch = sys.modules.get("torch")
        return torch is None or not torch.cuda.is_available()

    @functools.cached_property
    def utils(self) -> Any:
        from . import _device

        return _device

    @functools.cached_property
    def launcher_cls(self) -> Any:
        from ._launcher import launcher_of

        return launcher_of

    @functools.cached_property
    def get_current_device(self) -> Callable[[], int]:
        from ._settings import current_device

        return current_device

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        from ._settings import current

        return GPUTarget(NAME, current().as_arch(), WARP_SIZE)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def map_python_to_cpp_type(self, ty: str) -> str:
        return "void *" if ty.startswith("*") else _C_TYPES[ty]

    def get_benchmarker(self) -> Any:
        return self.utils.benchmark

    def get_device_interface(self) -> Any:
        return self.utils

    def get_empty_cache_for_benchmark(self) -> Any:
        return self.utils.cache_filler()

    def clear_cache(self, cache: Any) -> None:
        self.utils.fill_cache(cache)


# If a later Triton adds an abstract method, `import triton` must not fail over this class.
Driver.__abstractmethods__ = frozenset()
