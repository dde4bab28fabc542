"""@tilelang.autotune, by the modelled time on a chip and by the host's time elsewhere."""

import copy
import inspect
import math
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from tilelang.autotuner.capture import get_autotune_inputs
from tilelang.autotuner.tuner import _normalize_value

from .._errors import InvalidArgumentError
from ..triton import _settings
from ..triton._timing import Event
from ._kernel import Kernel

_MOST_RUNS = 10  # of a configuration on the host, unless they take the tuner's `rep` sooner
_UNMEASURED = (
    "{} has symbolic sizes or scalars, so @tilelang.autotune takes the first configuration that "
    "fits; to have them measured, use set_autotune_inputs or supply_prog"
)

Config = dict[str, Any]


def _candidates(tuner: Any, args: Sequence[Any], given: Config) -> list[Config]:
    """The distinct configurations, less what the call itself gives."""
    configs = tuner.configs
    if callable(configs):
        configs = configs(*args, **given) if inspect.signature(configs).parameters else configs()
    free = set(list(tuner.jit_impl.signature.parameters)[len(args) :]) - set(given)
    found: list[Config] = []
    for config in configs:
        if (own := {name: value for name, value in config.items() if name in free}) not in found:
            found.append(own)
    if not found:
        raise InvalidArgumentError("@tilelang.autotune was given no configuration")
    return found


def _inputs(tuner: Any, kernel: Kernel, own: Sequence[Any] | None) -> list[Any] | None:
    """None if nothing tells the symbolic sizes or the scalars."""
    if (inputs := get_autotune_inputs() or own) is not None:
        return list(inputs)
    profiler = kernel.get_profiler(tuner.supply_type)
    with torch.random.fork_rng(devices=[]):
        if tuner.supply_prog:
            return list(tuner.supply_prog(profiler._get_params()))
        try:
            return list(profiler._get_inputs())
        except ValueError:
            return None


def _copies(inputs: Sequence[Any]) -> list[Any]:
    return [copy.deepcopy(x.detach()) if isinstance(x, torch.Tensor) else x for x in inputs]


def _check(tuner: Any, kernel: Kernel, inputs: Sequence[Any]) -> None:
    if tuner.skip_check or not tuner.ref_prog:
        return
    profiler, inputs = kernel.get_profiler(), _copies(inputs)
    if tuner.manual_check_prog:
        profiler.manual_assert_close(tuner.ref_prog, inputs, tuner.manual_check_prog)
    else:
        limits = {name: getattr(tuner, name) for name in ("atol", "rtol", "max_mismatched_ratio")}
        profiler.assert_allclose(tuner.ref_prog, inputs, **limits)


def _milliseconds(tuner: Any, kernel: Kernel, inputs: Sequence[Any]) -> float:
    times: list[float] = []
    for _ in range(1 if _settings.current().is_for_chip else _MOST_RUNS):
        arguments, start, end = _copies(inputs), Event(), Event()
        start.record()
        kernel(*arguments)
        end.record()
        times.append(start.elapsed_time(end))
        if len(times) > 1 and sum(times) > tuner.rep:
            break
    return min(times)


def _search(
    tuner: Any, args: Sequence[Any], given: Config, wants_kernel: bool
) -> tuple[Config, float | None]:
    """As in TileLang, a configuration that fails in any way is left out."""
    function, candidates = tuner.jit_impl, _candidates(tuner, args, given)
    if len(candidates) == 1:
        return candidates[0], None
    best, least, failures = None, math.inf, []
    for config in candidates:
        chosen = config | given
        try:
            is_eager = function.initialize_jit_mode(*args, **chosen) == "eager"
            kernel = function.compile(*args, **chosen)
            assert kernel.stages
            is_call = is_eager and not wants_kernel
            own = [*function.func.parse_args(*args, **chosen)[1].values()] if is_call else None
            if (inputs := _inputs(tuner, kernel, own)) is None:
                warnings.warn(_UNMEASURED.format(kernel.name), stacklevel=3)
                return config, None
            _check(tuner, kernel, inputs)
            if (time := _milliseconds(tuner, kernel, inputs)) < least:
                best, least = config, time
        except Exception as error:
            failures.append(error)
    if best is None:
        raise failures[0]
    return best, least


def call_tuned(tuner: Any, *args: Any, **given: Any) -> Any:
    """Stands in for the call of TileLang's tuner, which needs a device to measure on."""
    wants_kernel, function = given.pop("__return_kernel", False), tuner.jit_impl
    named = dict(zip(function.signature.parameters, args, strict=False)) | given
    decisive = {name: x for name, x in named.items() if name not in (tuner.do_not_specialize or ())}
    key = _settings.current_device(), _normalize_value(decisive, sort_dict_items=True)
    if key not in tuner._tuner_cache:
        tuner._tuner_cache[key] = _search(tuner, args, given, wants_kernel)
    config, latency = tuner._tuner_cache[key]
    chosen = config | given
    if function.initialize_jit_mode(*args, **chosen) == "eager" and not wants_kernel:
        return function(*args, **chosen)
    kernel = (function.compile if wants_kernel else function)(*args, **chosen)
    kernel.config, kernel.latency = chosen, latency
    return kernel
