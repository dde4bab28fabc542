"""One compilation, in the stages whose results Triton caches and shows in a kernel's `asm`."""

import functools
import hashlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir, passes

from .. import _abi, _library
from .._errors import KernelFormatError, UnsupportedError
from ._kernel import Kernel, translate
from ._settings import Settings

TRITON_VERSION = "3.9"
MAX_SHARED_BYTES = 2**31 - 1

# What a GPU back end runs before it assigns layouts. Descriptors become pointers and masks.
_PASSES = (
    (passes.common, "add_inliner"),
    (passes.ttir, "add_rewrite_tensor_descriptor_to_pointer"),
    (passes.common, "add_canonicalizer"),
    (passes.ttir, "add_combine"),
    (passes.ttir, "add_reorder_broadcast"),
    (passes.common, "add_cse"),
    (passes.common, "add_symbol_dce"),
    (passes.ttir, "add_loop_unroll"),
)

# Triton hands load_binary nothing but the binary, so a last comment carries the settings.
_TRAILER = b"\n// isotile "


def binary_ext(arch: object) -> str:
    """What Triton caches is a chip's pipe program, since the compiler has searched for that, or
    else TTIR in the generic form. Machine code is in isotile's own cache."""
    return "pipebin" if Settings.from_arch(arch).is_for_chip else "generic"


def _load(name: str, text: bytes, settings: Settings) -> Kernel:
    return Kernel(f"{name}.pipe" if settings.is_for_chip else f"{name}.ttir", text, settings)


def load_binary(name: str, binary: bytes) -> Kernel:
    text, found, arch = binary.rpartition(_TRAILER)
    if not found:
        raise KernelFormatError("a kernel in Triton's cache is damaged; empty that cache")
    return _load(name, text, Settings.from_arch(arch.decode(errors="replace").strip()))


@functools.cache
def _build_id() -> str:
    digest = hashlib.sha256(_abi.functions().version())
    for path in Path(_library.load()._name), *sorted(Path(__file__).parent.rglob("*.py")):
        if path.is_file():  # the library is not if the loader's search found it
            digest.update(path.read_bytes())
    return digest.hexdigest()


def cache_key(arch: object) -> str:
    """The C compiler is no part of it, because Triton stores no machine code."""
    return f"{_build_id()}-{Settings.from_arch(arch).as_arch()}"


def _generic_form(module: Any) -> bytes:
    # The binding has no switch for this form, but MLIR falls back on it for a module that does not
    # verify, and a module's attribute without a dot in its name does not.
    module.set_attr("generic", ir.builder(module.context).get_unit_attr())
    return str(module).encode()


class Pipeline:
    def __init__(self, settings: Settings, language: Any) -> None:
        if not triton.__version__.startswith(f"{TRITON_VERSION}."):
            warnings.warn(
                f"isotile is made for Triton {TRITON_VERSION}, and this is {triton.__version__}",
                stacklevel=1,
            )
        if getattr(language, "name", "TRITON") != "TRITON":
            raise UnsupportedError("isotile compiles Triton kernels, but not Gluon ones")
        self._settings = settings
        self._name, self._text = "", b""

    def stages(self, binary_ext: str) -> dict[str, Callable[[Any, dict[str, Any]], Any]]:
        stages: dict[str, Callable[[Any, dict[str, Any]], Any]] = {"ttir": self._simplify}
        if self._settings.last_pass:
            stages["tile"] = functools.partial(self._translate, self._settings)
        if self._settings.target == "cpu" or self._settings.is_for_chip:
            to_the_end = functools.partial(self._translate, self._settings._replace(last_pass=""))
            stages["pipe" if self._settings.is_for_chip else "c"] = to_the_end
        return stages | {binary_ext: self._compile}

    def _simplify(self, module: Any, metadata: dict[str, Any]) -> Any:
        manager = ir.pass_manager(module.context)
        manager.enable_debug()
        for group, name in _PASSES:
            getattr(group, name)(manager)
        manager.run(module, "make_ttir")
        return module

    def _read(self, module: Any) -> None:
        """Only the first stage after `ttir` is given the module, and all of them need it."""
        if not self._text:
            self._name = module.get_entry_func_name()
            self._text = _generic_form(module)

    def _translate(self, settings: Settings, previous: Any, metadata: dict[str, Any]) -> str:
        self._read(previous)
        return translate(f"{self._name}.ttir", self._text, settings)

    def _compile(self, previous: Any, metadata: dict[str, Any]) -> bytes:
        self._read(previous)
        text: bytes = previous.encode() if self._settings.is_for_chip else self._text
        kernel = _load(self._name, text, self._settings)
        metadata["name"] = self._name
        metadata["shared"] = min(max(kernel.scratch_bytes, 1), MAX_SHARED_BYTES)  # a divisor
        metadata["parameter_types"] = kernel.parameter_types
        metadata["has_print"] = b"tt.print" in self._text
        return text + _TRAILER + self._settings.as_arch().encode() + b"\n"
