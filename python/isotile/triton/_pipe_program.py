"""A pipe program that was saved or written by hand, launched without Triton's compiler."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from .. import _checks
from .._errors import InvalidArgumentError, KernelFormatError, StorageError
from ._arguments import POINTER, Parameter, parameters_of_types
from ._kernel import Kernel
from ._launcher import Launcher
from ._settings import Settings, current
from ._simulation import Simulation

_BEGINNING = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|//[^\r\n]*[\r\n])*pipe ")


class _Array:
    """A NumPy array, with what the launcher asks of a tensor. Its elements are bytes."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape = (*array.shape, array.itemsize)

    def data_ptr(self) -> int:
        address, is_read_only = self._array.__array_interface__["data"]
        if is_read_only:
            raise InvalidArgumentError("is read-only, and a program may write to it; use .copy()")
        return int(address)

    def stride(self) -> tuple[int, ...]:
        return (*self._array.strides, 1)

    def element_size(self) -> int:
        return 1


def _as_tensor(value: Any) -> Any:
    is_array = hasattr(value, "__array_interface__") and hasattr(value, "__len__")
    return _Array(value) if is_array else value


class PipeProgram:
    """`program[grid](*args)` runs it on the simulator of its chip, and gives the Simulation.

    A pointer takes a CPU tensor or a NumPy array. With npu tensors, the launch goes to their
    stream and gives None. `file_name` is what messages call the text.
    """

    def __init__(self, text: str | bytes, *, file_name: str = "pipe program") -> None:
        text = text if isinstance(text, bytes) else _checks.utf8("PipeProgram: text", text)
        _checks.c_string("PipeProgram: file_name", file_name)
        if b"\0" in text[:4]:
            raise KernelFormatError(f"{file_name} is UTF-16 or no text; save it as UTF-8")
        if not _BEGINNING.match(text):
            raise KernelFormatError(
                f"{file_name} does not begin like a pipe program, with `pipe 1`"
            )
        self._text = text
        self._kernel = kernel = Kernel(file_name, text, Settings("", current().isa))
        self.name, self.target = kernel.name, kernel.target
        self._parameters: list[Parameter] = [
            p._replace(part=_as_tensor) if p.kind is POINTER else p
            for p in parameters_of_types(self.name, kernel.parameter_names, kernel.parameter_types)
        ]
        # By check_bounds. They are kept because each loads the program on an NPU for good.
        self._launchers: dict[bool, Launcher] = {}

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "PipeProgram":
        name = _checks.path("PipeProgram.open: path", path)
        shown = name.decode(errors="replace")
        try:
            with open(name, "rb") as file:
                text = file.read()
        except OSError as error:
            raise StorageError(f"cannot read {shown}: {error.strerror}") from None
        return cls(text, file_name=shown)

    @property
    def parameters(self) -> list[tuple[str, str]]:
        """The name and the type of each, such as ("x", "ptr")."""
        return list(zip(self._kernel.parameter_names, self._kernel.parameter_types, strict=True))

    def __repr__(self) -> str:
        return f"<PipeProgram {self.name!r} for {self.target}>"

    def __getitem__(self, grid: int | Sequence[int]) -> Callable[..., Simulation]:
        sizes = list(grid) if isinstance(grid, Sequence) else [grid]
        if not 1 <= len(sizes) <= 3:
            raise InvalidArgumentError(f"{self.name}: a grid has 1 to 3 sizes, not {len(sizes)}")
        x, y, z = [*sizes, 1, 1][:3]

        def launch(*args: Any) -> Any:
            launcher = self._launcher(current().check_bounds)
            return launcher(x, y, z, None, self._kernel, None, None, None, None, *args)

        return launch

    def _launcher(self, checks_bounds: bool) -> Launcher:
        if checks_bounds not in self._launchers:
            settings, text = Settings(self.target, check_bounds=checks_bounds), self._text
            everything = list(range(len(self._parameters)))
            self._launchers[checks_bounds] = Launcher(
                self.name, self._parameters, settings, True, [everything], lambda _: text
            )
        return self._launchers[checks_bounds]
