"""The compiler as Triton sees it. Every `import triton` runs this module."""

import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from triton.backends.compiler import BaseBackend

from .driver import NAME


class Backend(BaseBackend):  # type: ignore[misc]
    @property
    def binary_ext(self) -> str:
        from ._stages import binary_ext

        return binary_ext(self.target.arch)

    @staticmethod
    def supports_target(target: Any) -> bool:
        return bool(target.backend == NAME)

    def hash(self) -> str:
        from ._stages import cache_key

        return cache_key(self.target.arch)

    def parse_options(self, options: dict[str, Any]) -> Any:
        from ._options import Options

        return Options(self.target, options)

    def add_stages(self, stages: dict[str, Any], options: Any, language: Any = None) -> None:
        from ._stages import Pipeline

        stages.update(Pipeline(options.settings(), language).stages(self.binary_ext))

    def load_dialects(self, context: Any) -> None:
        pass

    def get_module_map(self) -> dict[str, ModuleType]:
        from triton.language.extra.cuda import libdevice  # the tile compiler knows its symbols

        return {"triton.language.extra.libdevice": libdevice}

    def get_codegen_implementation(self, options: Any) -> dict[str, Callable[..., Any]]:
        return {"min_dot_size": lambda lhs, rhs: (1, 1, 1)}

    def pack_metadata(self, metadata: Any) -> tuple[()]:
        return ()


# If a later Triton adds an abstract method, `import triton` must not fail over this class.
Backend.__abstractmethods__ = frozenset()

if os.environ.get("ISOTILE_TRITON_ASCEND"):
    from .ascend import enable_after_triton

    enable_after_triton()
