"""Puts the extensions where Triton-Ascend has them. Every change to Triton is made here."""

import math
import sys
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.language import core, semantic, standard

from ..._errors import UnsupportedError
from . import _accesses, _folds, _hints, _launch, _missing, _numbers, _slices
from ._missing import missing
from ._semantic import Semantic
from ._tiles import padded_shape

_SLICES = {
    "insert_slice": _slices.insert_slice,
    "extract_slice": _slices.extract_slice,
    "get_element": _slices.get_element,
    "flip": _slices.flip,
}
_FINITE = {name: _numbers.LIBDEVICE[name] for name in ("isfinited", "finitef")}
_EXTENSION = {
    **_SLICES,
    **_FINITE,
    "atan2": _numbers.LIBDEVICE["atan2"],
    "sort": _folds.sort,
    "cast": _numbers.cast,
    "compile_hint": _hints.compile_hint,
    "multibuffer": _hints.multibuffer,
    "parallel": core.range,
}
_LIBDEVICE = {**_numbers.LIBDEVICE, "flip": _slices.flip, **missing(_missing.LIBDEVICE)}
_MATH = _numbers.MATH | {name: _numbers.LIBDEVICE[name] for name in ("tanh", "rint", "atan2")}

# Parents come first.
_MODULES: dict[str, dict[str, Any]] = {
    "triton.language.extra.cann": {},
    "triton.language.extra.cann.extension": _EXTENSION | missing(_missing.EXTENSION),
    "triton.language.extra.cann.libdevice": _LIBDEVICE,
    "triton.language.extra.ascend": {},
    "triton.language.extra.ascend.libdevice": _LIBDEVICE,
    "triton.extension": {},
    "triton.extension.buffer": {},
    "triton.extension.buffer.language": missing(_missing.BUFFERS),
}

# Older releases have the extensions in triton.language itself.
_LANGUAGE = {
    **{
        name: stand_in
        for name, stand_in in missing(_missing.EXTENSION).items()
        if name.startswith(("sync_block_", "index_", "gather_"))
    },
    **_EXTENSION,
    **_MATH,
    "reduce": _folds.reduce,
    "max": _folds.greatest,
    "topk": _folds.topk,
    "load": _accesses.load,
    "store": _accesses.store,
    "make_block_ptr": _accesses.make_block_ptr,
    "advance": _accesses.advance,
}
_METHODS = {
    **{name: f for name, f in _LANGUAGE.items() if name in vars(core.tensor)},
    **_SLICES,
    **_FINITE,
    "tanh": _MATH["tanh"],
    "to": _numbers.cast,
}

_validate_block_shape, _create_broadcast = core.validate_block_shape, ir.builder.create_broadcast
_init_config, _autotune = triton.Config.__init__, triton.autotune


def _count_elements(shape: Any) -> int:
    _validate_block_shape(padded_shape(shape))
    return int(math.prod(shape))


def _padded_type(block: Any, builder: Any) -> Any:
    return builder.get_block_ty(block.element_ty.to_ir(builder), padded_shape(block.shape))


def _padded_broadcast(builder: Any, value: Any, shape: Any) -> Any:
    return _create_broadcast(builder, value, padded_shape(shape))


def _config(self: Any, kwargs: dict[str, Any], *args: Any, **given: Any) -> None:
    options = {name: given.pop(name) for name in _launch.ACTING + _launch.IGNORED if name in given}
    _init_config(self, kwargs | options, *args, **given)


def _tune(configs: Any, *args: Any, auto_prof_dir: Any = None, hints: Any = None, **kw: Any) -> Any:
    if hints or not configs:
        raise UnsupportedError(
            "Triton-Ascend's autotuner can invent configurations, from hints or from an empty "
            "list, but isotile's cannot; list them in configs"
        )
    return _autotune(configs, *args, **kw)


_CHANGES: list[tuple[Any, dict[str, Any]]] = [
    (tl, _LANGUAGE),
    (tl.math, _MATH),
    (core.tensor, _METHODS),
    (core.range, {"__init__": _hints.init_range}),
    (core, {"reduce": _folds.reduce, "validate_block_shape": _count_elements}),
    (standard, {"_pick_sum_dtype": _folds.pick_sum_dtype}),
    (core.block_type, {"to_ir": _padded_type}),
    (ir.builder, {"create_broadcast": _padded_broadcast}),
    (semantic, {"TritonSemantic": Semantic}),
    (triton.Config, {"__init__": _config}),
    (triton, {"autotune": _tune}),
]


def _change(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


def install(undo: ExitStack) -> None:
    for owner, members in _CHANGES:
        for name, value in members.items():
            _change(undo, owner, name, value)
    for name, members in _MODULES.items():
        sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=not members))
        undo.callback(sys.modules.pop, name)
        vars(sys.modules[name]).update(members)
        parent, _, child = name.rpartition(".")
        _change(undo, sys.modules[parent], child, sys.modules[name])
