"""Triton-Ascend's dialect, on stock Triton.

Each extension is written with the operations of plain TTIR, so every target computes the same bits.
Nothing is changed in Triton until enable() is called.
"""

import contextlib
import os
import sys

from ..._errors import UnsupportedError
from .._settings import parse_switch

VARIABLE = "ISOTILE_TRITON_ASCEND"

_is_enabled = False


def is_enabled() -> bool:
    return _is_enabled


def _set_enabled(value: bool) -> None:
    global _is_enabled
    _is_enabled = value


def enable() -> contextlib.ExitStack:
    """Closing the result takes back what this call did."""
    import triton  # the launcher reads this package, and works without Triton

    from .._stages import TRITON_VERSION

    if _is_enabled:
        return contextlib.ExitStack()
    if not triton.__version__.startswith(f"{TRITON_VERSION}."):
        raise UnsupportedError(
            f"Triton-Ascend's extensions need stock Triton {TRITON_VERSION}, and this is "
            f"{triton.__version__}; run: pip install 'isotile[triton]'"
        )
    from ._names import install

    with contextlib.ExitStack() as undo:
        install(undo)
        _set_enabled(True)
        undo.callback(_set_enabled, False)
        return undo.pop_all()


class _ImportWatcher:
    """Finds no module. It learns from the next import that Triton's front end has been loaded."""

    is_waiting = True

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if (
            self.is_waiting
            and {"language", "CompilationError"} <= vars(sys.modules["triton"]).keys()
        ):
            self.is_waiting = False
            enable()


def enable_after_triton() -> None:
    """Follows the variable. Triton loads its back ends before the language that is extended."""
    if parse_switch(VARIABLE, os.environ[VARIABLE]):
        sys.meta_path.insert(0, _ImportWatcher())
