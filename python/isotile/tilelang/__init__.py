"""Runs stock TileLang's kernels on CPU tensors, also for the simulated Ascend chips.

    import isotile.tilelang

    isotile.tilelang.activate()  # from here on, @tilelang.jit compiles with isotile

TileLang only traces a kernel. Its TIR is exported to the tile compiler's IR, and from there takes
the way of a Triton kernel, with the same settings. Triton itself is not needed.
"""

import warnings

try:
    import tilelang as _tilelang
except ModuleNotFoundError as error:
    if error.name != "tilelang":
        raise
    raise ModuleNotFoundError(
        "isotile.tilelang needs TileLang; run: pip install 'isotile[tilelang]'", name="tilelang"
    ) from None

_MADE_FOR = "0.1.16"
if _tilelang.__version__.partition("+")[0].partition(".post")[0] != _MADE_FOR:
    warnings.warn(
        f"isotile is made for TileLang {_MADE_FOR}, and this is {_tilelang.__version__}",
        stacklevel=2,
    )

# ruff: noqa: E402
from ..triton import Finding, PipeProgram, Simulation, passes, settings, simulations
from ._hooks import activate, deactivate
from ._kernel import Kernel
from ._source import keep_callers_lines as _keep_callers_lines

__all__ = [
    "Finding",
    "Kernel",
    "PipeProgram",
    "Simulation",
    "activate",
    "deactivate",
    "passes",
    "settings",
    "simulations",
]

_keep_callers_lines()
