"""The tile compiler's functions on a kernel's text."""

import itertools
import weakref
from ctypes import c_bool, c_void_p, sizeof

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


def _options(file_name: str, settings: Settings) -> _abi.KernelOptions:
    return _abi.KernelOptions(
        size=sizeof(_abi.KernelOptions),
        source_name=file_name.encode(errors="replace"),
        target=settings.target.encode() or None,
        isa=settings.isa.encode(),
        disable=settings.disable.encode() or None,
        last_pass=settings.last_pass.encode() or None,
        flags=_abi.CHECK_BOUNDS * settings.check_bounds
        | _abi.REASSOCIATE * settings.reassociate
        | _abi.DISJOINT_TENSORS * settings.disjoint_tensors,
        pipeline=settings.pipeline.encode() or None,
        vector_mode=settings.vector_mode.encode() or None,
        n_slots=settings.slots,
    )


def translate(file_name: str, text: bytes, settings: Settings) -> str:
    """The IR after `last_pass`, or without that the target's source."""
    options = _options(file_name, settings)
    return _abi.call_for_text(_abi.functions().kernel_translate, text, len(text), options)


class Kernel:
    """An isotile_kernel, which its last reference closes. `file_name` is for messages."""

    def __init__(self, file_name: str, text: bytes, settings: Settings) -> None:
        if settings.target != "interpreter":
            settings = settings._replace(last_pass="")
        functions, self.pointer = _abi.functions(), c_void_p()
        weakref.finalize(self, functions.kernel_close, self.pointer).atexit = False
        options = _options(file_name, settings)
        _abi.call(functions.kernel_compile, text, len(text), options, self.pointer)
        info = _abi.KernelInfo(size=sizeof(_abi.KernelInfo))
        functions.kernel_get_info(self.pointer, info)
        self.name: str = info.name.decode(errors="replace")
        self.target: str = info.target.decode()
        self.is_for_chip = self.target in _abi.chips()
        self.parameter_types = [t.decode() for t in info.parameter_types[: info.n_parameters]]
        self.parameter_names = [
            name.decode(errors="replace") if name else f"argument {i}"
            for i, name in enumerate(info.parameter_names[: info.n_parameters])
        ]
        self.scratch_bytes: int = info.scratch_bytes
