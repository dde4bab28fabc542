"""Where TileLang's own ways to compile are sent to isotile."""

import importlib
from typing import Any

from tilelang.autotuner.tuner import AutoTuneImpl

from ._kernel import Kernel
from ._tuning import call_tuned

_jit = importlib.import_module("tilelang.jit")  # the attribute of that name is the decorator


def _compile(func: Any = None, out_idx: Any = None, **for_other_back_ends: Any) -> Kernel:
    return Kernel(func, out_idx)


_REPLACEMENTS = (_jit, "cached", _compile), (AutoTuneImpl, "__call__", call_tuned)
_ORIGINALS = [(owner, name, getattr(owner, name)) for owner, name, _ in _REPLACEMENTS]


def activate() -> None:
    """Makes tilelang.jit, tilelang.compile and tilelang.autotune give isotile's kernels, whatever
    target they name. Kernels that a function has already given stay as they are."""
    for owner, name, replacement in _REPLACEMENTS:
        setattr(owner, name, replacement)


def deactivate() -> None:
    """Gives TileLang its own compiler back."""
    for owner, name, original in _ORIGINALS:
        setattr(owner, name, original)
