"""The back end that runs stock Triton's kernels on CPU tensors.

Triton finds it through an entry point, so a program need not import it. This module has the
settings, the way to the Ascend simulator, Triton-Ascend's extensions, and activate() for machines
that also have a GPU.

Every `import triton` imports this module, `compiler` and `driver`, whichever Triton that is and
whichever device it will use. So they import little, and the rest waits for the first kernel.
"""

# Triton imports `compiler` and `driver` and looks inside them. Had one of them begun that import,
# Triton would find it empty.
try:
    import triton as _triton
except ModuleNotFoundError as error:
    if error.name != "triton":
        raise
    _triton = None  # the settings, the launcher and the simulator also serve isotile.tilelang

from contextlib import ExitStack
from typing import TYPE_CHECKING

__all__ = [
    "Finding",
    "PipeProgram",
    "Simulation",
    "activate",
    "enable_ascend_extensions",
    "passes",
    "settings",
    "simulations",
]


def activate() -> None:
    """Sends this process's later launches to isotile, even if it has a GPU.

    triton.runtime.driver.reset_active() undoes it.
    """
    if _triton is None:
        raise ModuleNotFoundError(
            "isotile.triton needs Triton; run: pip install 'isotile[triton]'", name="triton"
        )
    from .._errors import UnsupportedError
    from .driver import NAME, Driver

    if not any(found.driver is Driver for found in _triton.backends.backends.values()):
        raise UnsupportedError(
            f"Triton has not found the back end {NAME!r}; install isotile with pip, and leave "
            "TRITON_BACKENDS_IN_TREE unset"
        )
    _triton.runtime.driver.set_active(Driver())


def enable_ascend_extensions() -> ExitStack:
    """Gives Triton the dialect of Triton-Ascend, for the whole process. Call it before importing
    the kernels. As a context manager, the result takes that back at the end of its block."""
    from .ascend import enable

    return enable()


if TYPE_CHECKING:
    from ._kernel import passes
    from ._pipe_program import PipeProgram
    from ._settings import settings
    from ._simulation import Finding, Simulation
    from ._simulator import simulations
else:

    def __getattr__(name: str) -> object:
        homes = {
            **dict.fromkeys(["Finding", "Simulation"], "._simulation"),
            "PipeProgram": "._pipe_program",
            "passes": "._kernel",
            "settings": "._settings",
            "simulations": "._simulator",
        }
        if name not in homes:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(homes[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
