"""The settings that decide what a kernel is compiled to.

Triton keeps a kernel's compilations by device id, so each combination of settings is a device of
its own. The ids are negative, because a process that also uses a GPU has taken those from zero.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from .. import _checks
from .._errors import InvalidArgumentError
from ..ops import _handle
from . import _abi

try:
    from triton._C import libtriton
except ModuleNotFoundError:
    libtriton = None


class Settings(NamedTuple):
    target: str
    isa: str = ""
    disable: str = ""
    check_bounds: bool = False
    last_pass: str = ""
    # Only for a chip. The library has the defaults.
    pipeline: str = ""
    vector_mode: str = ""
    slots: int = 0
    reassociate: bool = False
    disjoint_tensors: bool = False

    @property
    def is_for_chip(self) -> bool:
        return self.target in _abi.chips()

    def as_arch(self) -> str:
        """The `arch` of Triton's target, such as "cpu:isa=avx2:check_bounds=1"."""
        chosen: dict[str, Any] = {k: 1 if v is True else v for k, v in self._asdict().items()}
        return ":".join([chosen.pop("target"), *(f"{k}={v}" for k, v in chosen.items() if v)])

    @classmethod
    def from_arch(cls, arch: object) -> "Settings":
        target, *parts = str(arch).split(":")
        chosen = {name: value for name, _, value in (part.partition("=") for part in parts)}
        if not chosen.keys() <= set(cls._fields[1:]):
            raise InvalidArgumentError(f'{arch!r} is not an arch of isotile; try "cpu"')
        return cls(
            _name("the arch", target),
            _isa(_name("isa", chosen.get("isa", ""))),
            _names("disable", chosen.get("disable", "")),
            parse_switch("check_bounds", chosen.get("check_bounds", "")),
            _name("last_pass", chosen.get("last_pass", "")),
            *(parse(name, chosen.get(name, "")) for name, parse in _FOR_CHIPS.items()),
        )


def _name(blamed: str, value: object) -> str:
    """Only the form is checked here. The library knows which names exist."""
    if not isinstance(value, str):
        raise _checks.wrong_type(blamed, "a string", value)
    if not re.fullmatch(r"[\w.-]*", value.strip(), re.ASCII):
        raise InvalidArgumentError(f"{blamed} must be a name, not {value!r}")
    return value.strip()


def _names(blamed: str, value: object) -> str:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, Iterable):
        raise _checks.wrong_type(blamed, "a string or a list of strings", value)
    return ",".join(sorted({_name(f"each pass in {blamed}", name) for name in names} - {""}))


def parse_switch(blamed: str, text: str) -> bool:
    if text.strip() not in ("", "0", "1"):
        raise InvalidArgumentError(f"{blamed} must be 0 or 1, not {text!r}")
    return text.strip() == "1"


def _slots(blamed: str, value: object) -> int:
    return _checks.integer(blamed, value, 1, _checks.MAX_INT32)


def _spelled_slots(blamed: str, text: str) -> int:
    if not re.fullmatch(r"\d{0,9}", text.strip(), re.ASCII):
        raise InvalidArgumentError(f"{blamed} must be a number of slots, not {text!r}")
    return _slots(blamed, int(text)) if text.strip() else 0


# How to read each from a text, in the order of Settings.
_FOR_CHIPS: dict[str, Any] = {
    "pipeline": _name,
    "vector_mode": _name,
    "slots": _spelled_slots,
    "reassociate": parse_switch,
    "disjoint_tensors": parse_switch,
}
_CHIP_VARIABLES = [f"ISOTILE_{name.upper()}" for name in _FOR_CHIPS]


def _isa(name: str) -> str:
    """Names even the default, since machines may share Triton's cache."""
    handle = _handle.Handle(1, name.encode())
    return str(handle.functions["ops_isa"](handle.pointer).decode())


_overrides: ContextVar[tuple[tuple[str, Any], ...]] = ContextVar("isotile.triton", default=())


def current() -> Settings:
    chosen = dict(_overrides.get())

    def variable(setting: str, parse: Any) -> Any:
        name = f"ISOTILE_{setting.upper()}"
        return chosen[setting] if setting in chosen else parse(name, os.environ.get(name, ""))

    target = variable("target", _name) or "cpu"
    return Settings(
        target,
        _isa(chosen.get("isa") or (_handle._isa or b"").decode()),
        variable("disable", _names),
        variable("check_bounds", parse_switch),
        chosen.get("last_pass", ""),
        *(variable(name, parse) for name, parse in _FOR_CHIPS.items() if target in _abi.chips()),
    )


# os.environ takes a microsecond to miss a variable.
_getenv = getattr(libtriton, "getenv", os.getenv)

_new_ids = itertools.count(-1, -1)
_ids_by_settings: dict[Settings, int] = {}
_ids_by_source: dict[tuple[object, ...], int] = {}


def current_device() -> int:
    """Runs at every launch, so it parses only what it has not seen before."""
    overrides, target = _overrides.get(), _getenv("ISOTILE_TARGET")
    source = (
        overrides,
        target,
        tuple(map(_getenv, _CHIP_VARIABLES)) if overrides or target else None,
        _handle._isa,
        _getenv("ISOTILE_ISA"),
        _getenv("ISOTILE_DISABLE"),
        _getenv("ISOTILE_CHECK_BOUNDS"),
    )
    device = _ids_by_source.get(source)
    if device is None:
        device = _ids_by_source[source] = _ids_by_settings.setdefault(current(), next(_new_ids))
    return device


def of_device(device: object) -> Settings:
    """Host code also names devices by torch's indices, and means the current one."""
    return next((found for found, id in _ids_by_settings.copy().items() if id == device), current())


@contextlib.contextmanager
def settings(
    *,
    target: str | None = None,
    isa: str | None = None,
    disable: str | Iterable[str] | None = None,
    check_bounds: bool | None = None,
    last_pass: str | None = None,
    pipeline: str | None = None,
    vector_mode: str | None = None,
    slots: int | None = None,
    reassociate: bool | None = None,
    disjoint_tensors: bool | None = None,
) -> Iterator[None]:
    """Overrides the environment for the launches that this thread makes inside the block.

    None leaves a setting as it is, so blocks nest. With `last_pass`, a compiled kernel's
    asm["tile"] is the IR after that pass, and that is what the target "interpreter" runs. The
    settings after it matter only to the Ascend targets.
    """
    chosen = dict(_overrides.get())
    for name, value, check in (
        ("target", target, _name),
        ("isa", isa, _name),
        ("disable", disable, _names),
        ("check_bounds", check_bounds, _checks.boolean),
        ("last_pass", last_pass, _name),
        ("pipeline", pipeline, _name),
        ("vector_mode", vector_mode, _name),
        ("slots", slots, _slots),
        ("reassociate", reassociate, _checks.boolean),
        ("disjoint_tensors", disjoint_tensors, _checks.boolean),
    ):
        if value is not None:
            chosen[name] = check(f"settings: {name}", value)
    token = _overrides.set(tuple(chosen.items()))
    try:
        yield
    finally:
        _overrides.reset(token)
