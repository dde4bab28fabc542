"""One call of a public function: its checked arguments, its outputs and its errors."""

import re
from ctypes import addressof, byref, c_char
from operator import index
from typing import Any, Generic, TypeAlias

from .._abi import Error
from .._checks import MAX_INT32, boolean
from .._errors import (
    BY_STATUS,
    ArgumentTypeError,
    IndexRangeError,
    InvalidArgumentError,
    IsotileError,
)
from . import _handle
from ._abi import F32, I32
from ._kinds import KINDS, Kind, find_kind
from ._types import BYTES, NARROWED, ONLY, ArrayT, Types

_borrow = (c_char * 0).from_buffer


class Operand(Generic[ArrayT]):
    """An isotile_view, with the array that keeps it alive and the name to blame it by."""

    __slots__ = ("address", "array", "length", "name", "type", "view")

    def __init__(self, address: int, length: int, type: int, array: Any, name: str) -> None:
        self.address = address
        self.length = length
        self.type = type
        self.array: ArrayT = array
        self.name = name
        self.view = address, length, type

    def part(self, first: int, length: int) -> "View":
        address = self.address + first * BYTES[self.type]
        return Operand(address, length, self.type, self.array, self.name)

    def overlaps(self, other: "View") -> bool:
        end = self.address + self.length * BYTES[self.type]
        other_end = other.address + other.length * BYTES[other.type]
        return max(self.address, other.address) < min(end, other_end)


View: TypeAlias = Operand[Any]

ABSENT: View = Operand(0, 0, 0, None, "")


def scratch(element: int, length: int, name: str = "") -> View:
    """Zeroed memory that the caller never sees."""
    memory = bytearray(length * BYTES[element])
    return Operand(addressof(_borrow(memory)), length, element, memory, name)


class Call(Generic[ArrayT]):
    """Outputs are of the kind of `like`, and messages begin with the name of `function`."""

    __slots__ = ("function", "kind")

    def __init__(self, function: str, like: ArrayT, name: str = "x") -> None:
        self.function = function
        self.kind = KINDS.get(type(like)) or self.kind_of(name, like)

    def invalid(self, message: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.function}: {message}")

    def wrong_type(self, name: str, wanted: str, found: str) -> ArgumentTypeError:
        return ArgumentTypeError(f"{self.function}: {name} must be {wanted}, not {found}")

    def wrong_dtype(self, name: str, dtype: object, accepted: Types) -> ArgumentTypeError:
        *others, last = accepted
        wanted = f"{', '.join(others)} or {last}" if others else last
        return self.wrong_type(name, f"of dtype {wanted}", str(dtype).removeprefix("torch."))

    def unequal(self, a: View, b: View) -> InvalidArgumentError:
        return self.invalid(
            f"{a.name} has {a.length} elements and {b.name} has {b.length}, but they must be "
            "equally long"
        )

    # Scalars

    def integer(self, name: str, value: Any, lowest: int = 1, highest: int = MAX_INT32) -> int:
        if type(value) is not int:
            if type(value) is bool:
                raise self.wrong_type(name, "an integer", "bool")
            try:
                value = index(value)
            except TypeError:
                raise self.wrong_type(name, "an integer", type(value).__name__) from None
        number: int = value
        if not lowest <= number <= highest:
            shown = "so large a number" if number.bit_length() > 128 else number
            raise self.invalid(f"{name} must be from {lowest} to {highest}, not {shown}")
        return number

    def boolean(self, name: str, value: Any) -> bool:
        return value if type(value) is bool else boolean(f"{self.function}: {name}", value)

    def real(self, name: str, value: Any) -> float:
        if type(value) is float:
            return value
        try:
            number = value.item() if hasattr(value, "item") else value
            if not isinstance(number, str | bytes | bytearray):
                return float(number)
        except OverflowError:
            raise self.invalid(f"{name} is too large for a float") from None
        except (TypeError, ValueError, RuntimeError):
            pass
        raise self.wrong_type(name, "a number", type(value).__name__)

    def term(self, name: str, value: Any, sum_type: int) -> float:
        """A number that enters a sum of this type."""
        number = self.real(name, value)
        if sum_type != F32 and not number.is_integer():
            raise self.invalid(f"{name} must be a whole number for integer data, not {number}")
        return number

    # Arrays

    def kind_of(self, name: str, array: object) -> Kind:
        kind = KINDS.get(type(array)) or find_kind(type(array))
        if kind is None:
            raise self.wrong_type(name, "a NumPy array or a torch tensor", type(array).__name__)
        return kind

    def read(self, name: str, array: Any, accepted: Types) -> View:
        """The elements in row-major order. They are copied only if C cannot read them in place."""
        kind = KINDS.get(type(array)) or self.kind_of(name, array)
        try:
            element = accepted[kind.NAMES[array.dtype]]
        except KeyError:
            raise self.wrong_dtype(name, array.dtype, accepted) from None
        address, length = kind.locate(array)
        if length > MAX_INT32:
            raise self._too_long(name, length)
        if address is None or element == NARROWED:
            return self._read_copy(name, array, kind, element, length)
        return Operand(address, length, element, array, name)

    def _read_copy(self, name: str, array: Any, kind: Kind, element: int, length: int) -> View:
        if fault := kind.fault(array):
            raise self.invalid(f"{name} {fault}")
        if element == NARROWED and length:
            self._check_narrowing(name, array)
        copy = kind.packed(array, "int32" if element == NARROWED else None)
        return Operand(kind.locate(copy)[0] or 0, length, element or I32, copy, name)

    def _check_narrowing(self, name: str, array: Any) -> None:
        for extreme in int(array.min()), int(array.max()):
            if not -MAX_INT32 <= extreme <= MAX_INT32:
                error = InvalidArgumentError if name == "indptr" else IndexRangeError
                raise error(f"{self.function}: {name} holds {extreme}, which is out of range")

    def _too_long(self, name: str, length: int) -> InvalidArgumentError:
        return self.invalid(f"{name} has {length} elements, but must have fewer than 2**31")

    def new(
        self, element: int, length: int, shape: tuple[int, ...] | None = None
    ) -> Operand[ArrayT]:
        """An output, by default with one axis."""
        if length > MAX_INT32:
            raise self._too_long("the result", length)
        array, address = self.kind.empty((length,) if shape is None else shape, element, length)
        return Operand(address, length, element, array, "the result")

    def write(self, name: str, array: Any, element: int, length: int) -> Operand[ArrayT]:
        """An output that the caller gave."""
        out, kind = self.read(name, array, ONLY[element]), KINDS[type(array)]
        if out.length != length:
            raise self.invalid(f"{name} has {out.length} elements, but the result has {length}")
        if out.array is not array:
            raise self.invalid(
                f"{name} must be contiguous, aligned and in native byte order, and not a negated "
                "view; pass a copy"
            )
        if fault := kind.write_fault(array):
            raise self.invalid(f"{name} {fault}")
        return out

    def check_apart(self, out: View, *inputs: View) -> None:
        for other in inputs:
            if out.overlaps(other):
                raise self.invalid(f"{out.name} overlaps {other.name}; pass a copy of one of them")

    # The library

    def run(self, operator: str, *arguments: object, **fields: View) -> None:
        """`fields` has the operands that the library's messages may name, by their names in C."""
        handle = _handle.current or _handle.get()
        function = handle.functions[operator]
        # Room for a message costs as much as a small call, so only a failure is repeated with it.
        if function(handle.pointer, *arguments, None) and (
            status := function(handle.pointer, *arguments, byref(error := Error()))
        ):
            message = error.message.decode(errors="replace")
            message = re.sub(r"^isotile_\w+: ", "", message)
            names = {field: operand.name for field, operand in fields.items()}
            message = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), message)
            raise BY_STATUS.get(status, IsotileError)(f"{self.function}: {message}")
