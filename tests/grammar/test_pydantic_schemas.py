"""Schemas as Pydantic emits them: what they allow, Pydantic must read."""

import datetime
import enum
import ipaddress
import uuid
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest
from openai.lib._pydantic import to_strict_json_schema
from pydantic import BaseModel, Field


class Colour(str, enum.Enum):
    SWEET = "süß"
    QUOTED = 'a"b'


class Level(enum.IntEnum):
    LOW = -1
    HIGH = 10


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, ge=0, le=9)


class Dog(BaseModel):
    kind: Literal["dog", "puppy"] = "dog"
    colour: Colour = Field(Colour.SWEET, description="Beside a reference.")


class Tree(BaseModel):
    model_config = {"extra": "forbid"}
    label: str = Field(alias="the/label~", max_length=2)
    left: "Tree | None" = None
    rest: list["Tree"] = Field([], max_length=1)


class Sum(BaseModel):
    op: Literal["sum"] = "sum"
    term: Annotated["Sum | Leaf", Field(discriminator="op")]


class Leaf(BaseModel):
    op: Literal["leaf"] = "leaf"


# For each type, a value that must be allowed.
CASES = {
    "optional": (int | None, "null"),
    "union": (int | str | list[bool], "[true]"),
    "any": (Any, '{"a":[1.5]}'),
    "literal": (Literal["a", 1, True, None], "true"),
    "enum": (Colour, '"süß"'),
    "int_enum": (Level, "-1"),
    "tagged": (Annotated[Cat | Dog, Field(discriminator="kind")], '{"kind":"cat","lives":0}'),
    "tagged_recursive": (Sum, '{"op":"sum","term":{"op":"leaf"}}'),
    "recursive": (Tree, '{"the/label~":"é","left":null,"rest":[]}'),
    "dict": (dict[str, float], '{"b":1e-07,"a":2}'),
    "dict_of_enum": (dict[Colour, bool], '{"süß":true}'),
    "dict_of_uuid": (dict[uuid.UUID, None], "{}"),
    "dict_counted": (Annotated[dict[str, bool], Field(min_length=2)], '{"a":true,"b":true}'),
    "tuple": (tuple[int, str], '[1,"a"]'),
    "tuple_open": (tuple[int, ...], "[1,2,3]"),
    "tuple_empty": (tuple[()], "[]"),
    "datetime": (datetime.datetime, '"2024-02-29T23:59:59.123+05:30"'),
    "aware": (pydantic.AwareDatetime, '"2024-02-29T23:59:59Z"'),
    "date": (datetime.date, '"2000-02-29"'),
    "time": (datetime.time, '"08:30:00Z"'),
    "timedelta": (datetime.timedelta, '"P3DT12H30M5S"'),
    "uuid": (uuid.UUID, f'"{uuid.UUID(int=2**127)}"'),
    "uuid4": (pydantic.UUID4, f'"{uuid.UUID(int=7, version=4)}"'),
    "uuid6": (pydantic.UUID6, '"1ec9414c-232a-6b00-b3c8-9e6bdeced846"'),
    "uuid8": (pydantic.UUID8, '"1ec9414c-232a-8b00-b3c8-9e6bdeced846"'),
    "ipv4": (ipaddress.IPv4Address, '"192.0.2.1"'),
    "ipv6": (ipaddress.IPv6Address, '"2001:db8::1"'),
    "ip": (pydantic.IPvAnyAddress, '"2001:db8::1"'),
    "ipv4_interface": (ipaddress.IPv4Interface, '"192.0.2.1/24"'),
    "ipv6_interface": (ipaddress.IPv6Interface, '"2001:db8::1/64"'),
    "ip_interface": (pydantic.IPvAnyInterface, '"192.0.2.1/24"'),
    "url": (pydantic.AnyUrl, '"https://example.com:8080/a?b=c#d"'),
    "str": (Annotated[str, Field(min_length=2, max_length=4, pattern=r"^\w+-")], '"ab-é"'),
    "int": (Annotated[int, Field(gt=-7, lt=1000, multiple_of=7)], "994"),
    "float": (Annotated[float, Field(gt=0, lt=0.1)], "0.099"),
    "finite": (pydantic.FiniteFloat, "-1.5e300"),
}


@pytest.mark.parametrize("is_strict", [False, True], ids=["plain", "openai"])
@pytest.mark.parametrize("name", CASES)
def test_pydantic_reads_all_that_its_schema_allows(byte_vocabulary, name, is_strict):
    annotation, example = CASES[name]
    model = pydantic.create_model("Reply", x=(annotation, ...))
    schema = to_strict_json_schema(model) if is_strict else model.model_json_schema()
    grammar = byte_vocabulary.compile(json_schema=schema)
    assert grammar.accepts('{"x":' + example + "}")
    texts = list(filter(None, (grammar.sample(seed, 400) for seed in range(10))))
    assert texts
    for text in texts:
        model.model_validate_json(text)


# Some releases of Pydantic give the string a pattern such as this, and others leave it free.
@pytest.mark.parametrize("pattern", [None, r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"])
def test_a_decimal_is_a_number_or_a_string(byte_vocabulary, pattern):
    adapter = pydantic.TypeAdapter(Decimal)
    schema = adapter.json_schema()
    if pattern:
        schema["anyOf"][1]["pattern"] = pattern
    grammar = byte_vocabulary.compile(json_schema=schema)
    assert grammar.accepts("-12.5") and grammar.accepts('"-12.50"')
    for text in filter(None, (grammar.sample(seed, 100) for seed in range(60))):
        if pattern or text[0] != '"':
            adapter.validate_json(text)
