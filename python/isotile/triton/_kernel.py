"""The tile compiler's functions on a kernel's text."""

import itertools
import weakref
from ctypes import c_bool, c_void_p, sizeof, string_at

from . import _abi
from ._settings import Settings


def passes(target: str = "cpu") -> list[tuple[str, bool]]:
    """A target's passes in their order: each one's name, and whether `disable` may name it."""
    found, is_optional = [], c_bool()
    for index in itertools.count():
        if (name := _abi.functions().pass_name(target.encode(), index, is_optional)) is None:
            break
        found.append((name.decode(), is_optional.value))
    return found


def _options(name: str, settings: Settings) -> _abi.KernelOptions:
    return _abi.KernelOptions(
        size=sizeof(_abi.KernelOptions),
        source_name=f"{name}.ttir".encode(errors="replace"),
        target=settings.target.encode(),
        isa=settings.isa.encode(),
        disable=settings.disable.encode() or None,
        last_pass=settings.last_pass.encode() or None,
        flags=_abi.CHECK_BOUNDS if settings.check_bounds else 0,
    )


def translate(name: str, text: bytes, settings: Settings) -> str:
    """The IR after `last_pass`, or without that the target's source."""
    functions, result = _abi.functions(), c_void_p()
    _abi.call(functions.kernel_translate, text, len(text), _options(name, settings), result)
    try:
        return string_at(result).decode(errors="replace")
    finally:
        functions.free(result)


class Kernel:
    """An isotile_kernel, which its last reference closes."""

    def __init__(self, name: str, text: bytes, settings: Settings) -> None:
        if settings.target != "interpreter":
            settings = settings._replace(last_pass="")
        functions, self.pointer = _abi.functions(), c_void_p()
        weakref.finalize(self, functions.kernel_close, self.pointer).atexit = False
        _abi.call(functions.kernel_compile, text, len(text), _options(name, settings), self.pointer)
        info = _abi.KernelInfo(size=sizeof(_abi.KernelInfo))
        functions.kernel_describe(self.pointer, info)
        self.parameter_types = [t.decode() for t in info.parameter_types[: info.n_parameters]]
        self.scratch_bytes: int = info.scratch_bytes
