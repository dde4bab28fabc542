"""Where TileLang's own ways to compile are sent to isotile."""

import importlib
import inspect
from typing import Any

from tilelang.autotuner.tuner import AutoTuneImpl

from .._errors import InvalidArgumentError, KernelResourcesError
from ._kernel import Kernel

_jit = importlib.import_module("tilelang.jit")  # the attribute of that name is the decorator


def _compile(func: Any = None, out_idx: Any = None, **for_other_back_ends: Any) -> Kernel:
    return Kernel(func, out_idx)


def _take_first_that_fits(tuner: Any, *args: Any, **given: Any) -> Any:
    """TileLang's tuner needs a device to measure on."""
    wants_kernel, function = given.pop("__return_kernel", False), tuner.jit_impl
    configs = tuner.configs
    if callable(configs):
        configs = configs(*args, **given) if inspect.signature(configs).parameters else configs()
    is_free = set(function.signature.parameters) - {
        *list(function.signature.parameters)[: len(args)]
    }
    failure: Exception = InvalidArgumentError("@tilelang.autotune was given no configuration")
    for config in configs:
        chosen = {name: value for name, value in config.items() if name in is_free} | given
        try:
            if function.initialize_jit_mode(*args, **chosen) == "eager" and not wants_kernel:
                return function(*args, **chosen)
            kernel = (function.compile if wants_kernel else function)(*args, **chosen)
            assert kernel.stages
        except KernelResourcesError as error:
            failure = error
        else:
            kernel.config = chosen
            return kernel
    raise failure


_REPLACEMENTS = (_jit, "cached", _compile), (AutoTuneImpl, "__call__", _take_first_that_fits)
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
