"""The form that a reply must have."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Set
from typing import Any, Protocol

from . import _checks
from ._errors import ArgumentTypeError, InvalidArgumentError

# Those of a Pydantic model and of a TypeAdapter.
_SCHEMA_METHODS = "model_json_schema", "json_schema"


class SchemaSource(Protocol):
    """Pydantic's TypeAdapter, without importing it."""

    def json_schema(self) -> Mapping[str, Any]: ...


def _schema_method(value: object) -> Callable[[], object] | None:
    return next(filter(callable, (getattr(value, name, None) for name in _SCHEMA_METHODS)), None)


def _text(name: str, value: object) -> str:
    return _checks.c_string(name, value).decode()


def _file_text(name: str, value: object) -> str:
    """open() leaves a file's byte order mark in."""
    return _text(name, value).removeprefix("\ufeff")


def _schema(name: str, value: object) -> str:
    if method := _schema_method(value):
        value = method()
    if isinstance(value, Mapping):
        return _checks.json_text("the schema", value).decode()
    if not isinstance(value, str):
        raise _checks.wrong_type(name, "a dict, JSON text, a Pydantic model or TypeAdapter", value)
    return _file_text(name, value)


def _choices(name: str, value: object) -> tuple[str, ...]:
    texts = list(value) if isinstance(value, Set) else _checks.items(name, value, "a list of texts")
    if not texts:
        raise InvalidArgumentError(f"{name} needs at least one text")
    return tuple(_text(f"{name}[{i}]", text) for i, text in enumerate(texts))


_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "json": _schema,
    "regex": _text,
    "grammar": _file_text,
    "choice": _choices,
    "json_object": lambda name, value: _checks.boolean(name, value) or None,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class StructuredOutputsParams:
    """The form of a reply, under vLLM's names. Give exactly one.

    `json` is a JSON Schema: a dict, JSON text, a Pydantic model class or a TypeAdapter. It is kept
    as text. `regex` matches the whole reply, `grammar` is GBNF, `choice` lists the possible
    replies, and `json_object=True` asks for any JSON object.
    """

    json: Any = None
    regex: str | None = None
    grammar: str | None = None
    choice: Collection[str] | None = None
    json_object: bool | None = None

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(name, value))
        given = [name for name in _CHECKS if getattr(self, name) is not None]
        if len(given) != 1:
            raise InvalidArgumentError(
                f"structured outputs need exactly one of {', '.join(_CHECKS)}, but got "
                f"{' and '.join(given) or 'none'}"
            )


def read_structured_outputs(name: str, value: object) -> StructuredOutputsParams:
    """From itself, a dict of its fields, or what `json` takes from Pydantic."""
    if isinstance(value, StructuredOutputsParams):
        return value
    if _schema_method(value):
        return StructuredOutputsParams(json=value)
    if not isinstance(value, Mapping):
        wanted = "StructuredOutputsParams, a dict of its fields or a Pydantic model"
        raise _checks.wrong_type(name, wanted, value)
    for key in value:
        if key not in _CHECKS:
            raise ArgumentTypeError(
                f"the keys of {name} are {', '.join(_CHECKS)}, not {key!r}; a JSON Schema goes "
                "under 'json'"
            )
    return StructuredOutputsParams(**value)
