"""Checks of arguments. ctypes wraps integers and cuts strings at a NUL without a word, so every
value passes through one of these first. Each takes the name to blame and gives the plain value."""

import json
import os
from array import array
from collections.abc import Iterable, Mapping, Set
from typing import Any

from ._errors import ArgumentTypeError, InvalidArgumentError

MAX_INT32 = 2**31 - 1
MAX_UINT64 = 2**64 - 1


def plain(value: Any) -> Any:
    """A scalar or array of NumPy or PyTorch as Python's own; anything else as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def wrong_type(name: str, wanted: str, value: object) -> ArgumentTypeError:
    return ArgumentTypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def _check_range(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        # Python refuses to spell an integer of thousands of digits.
        is_huge = isinstance(value, int) and value.bit_length() > 128
        shown = "so large a number" if is_huge else value
        raise InvalidArgumentError(f"{name} must be from {lowest} to {highest}, not {shown}")


def integer(name: str, value: object, lowest: int = 0, highest: int = MAX_UINT64) -> int:
    value = plain(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise wrong_type(name, "an integer", value)
    _check_range(name, value, lowest, highest)
    return int(value)


def real(name: str, value: object, lowest: float, highest: float) -> float:
    value = plain(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong_type(name, "a number", value)
    _check_range(name, value, lowest, highest)
    return float(value)


def boolean(name: str, value: object) -> bool:
    value = plain(value)
    if not isinstance(value, bool):
        raise wrong_type(name, "True or False", value)
    return value


def utf8(name: str, value: object) -> bytes:
    if not isinstance(value, str):
        raise wrong_type(name, "a string", value)
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(
            f"{name} has the lone surrogate U+{ord(value[error.start]):04X}, which is not text"
        ) from None


def _without_nul(name: str, encoded: bytes) -> bytes:
    if b"\0" in encoded:
        raise InvalidArgumentError(f"{name} cannot hold a NUL character")
    return encoded


def c_string(name: str, value: object) -> bytes:
    return _without_nul(name, utf8(name, value))


def json_text(name: str, value: object) -> bytes:
    def to_json_type(member: object) -> object:
        if isinstance(member, Mapping):
            return dict(member)
        if (converted := plain(member)) is member:
            raise wrong_type(f"a value in {name}", "of a type that JSON has", member)
        return converted

    try:
        spelled = json.dumps(value, ensure_ascii=False, allow_nan=False, default=to_json_type)
    except TypeError as error:
        raise ArgumentTypeError(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{name} cannot be written as JSON: {error}") from None
    return utf8(name, spelled)


def path(name: str, value: object) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, "a string or a path", value)
    try:
        return _without_nul(name, os.fsencode(value))
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{name} cannot be a file's name: {error}") from None


def items(name: str, value: object, wanted: str = "a list") -> list[Any]:
    """The members of anything that has them in an order."""
    value = plain(value)
    if isinstance(value, str | bytes | bytearray | Mapping | Set) or not isinstance(
        value, Iterable
    ):
        raise wrong_type(name, wanted, value)
    return list(value)


def token_ids(name: str, value: object) -> "array[int]":
    ids = items(name, value, "a list of token ids")
    if set(map(type, ids)) != {int} or min(ids) < 0 or max(ids) > MAX_INT32:
        ids = [integer(f"{name}[{i}]", token, 0, MAX_INT32) for i, token in enumerate(ids)]
    return array("i", ids)
