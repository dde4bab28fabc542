"""The calls of a public function: their checked arguments, their outputs and their errors.

A call on a short array spends most of its time here. So reading or making an array is one method of
its kind's subclass, and whatever is rare has a method of its own.
"""

import re
from abc import ABC, abstractmethod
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
from ._abi import F32
from ._kinds import find_kind
from ._types import BYTES, NARROWED, ONLY, ArrayT, Types

_borrow = (c_char * 0).from_buffer


class Operand(Generic[ArrayT]):
    """An isotile_view, with the array that keeps it alive and the name to blame it by.

    Its maker sets the fields, since an __init__ would double the cost.
    """

    __slots__ = ("address", "array", "length", "name", "type")

    address: int
    length: int
    type: int
    array: ArrayT
    name: str

    def part(self, first: int, length: int) -> "View":
        address = self.address + first * BYTES[self.type]
        return _view(address, length, self.type, self.array, self.name)

    def overlaps(self, other: "View") -> bool:
        end = self.address + self.length * BYTES[self.type]
        other_end = other.address + other.length * BYTES[other.type]
        return max(self.address, other.address) < min(end, other_end)


View: TypeAlias = Operand[Any]


def _view(address: int, length: int, element: int, array: Any, name: str) -> View:
    view: View = Operand()
    view.address, view.length, view.type = address, length, element
    view.array, view.name = array, name
    return view


ABSENT = _view(0, 0, 0, None, "")


def scratch(element: int, length: int, name: str = "") -> View:
    """Zeroed memory that the caller never sees."""
    memory = bytearray(length * BYTES[element])
    return _view(addressof(_borrow(memory)), length, element, memory, name)


def _wrong_type(function: str, name: str, wanted: str, found: str) -> ArgumentTypeError:
    return ArgumentTypeError(f"{function}: {name} must be {wanted}, not {found}")


class Call(ABC, Generic[ArrayT]):
    """Outputs are of the subclass's kind, and messages begin with the name of `function`.

    It never changes, so all calls of a function on one type of array share it.
    """

    __slots__ = ("function",)

    def __init__(self, function: str) -> None:
        self.function = function

    def invalid(self, message: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.function}: {message}")

    def wrong_type(self, name: str, wanted: str, found: str) -> ArgumentTypeError:
        return _wrong_type(self.function, name, wanted, found)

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
        if type(value) is int and lowest <= value <= highest:
            return value
        if type(value) is bool:
            raise self.wrong_type(name, "an integer", "bool")
        try:
            number = index(value)
        except TypeError:
            raise self.wrong_type(name, "an integer", type(value).__name__) from None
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
            if type(value) is int:
                return float(value)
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
        number = value if type(value) is float else self.real(name, value)
        if sum_type != F32 and not number.is_integer():
            raise self.invalid(f"{name} must be a whole number for integer data, not {number}")
        return number

    # What each kind of array provides

    @abstractmethod
    def read(self, name: str, array: Any, accepted: Types) -> View:
        """The elements in row-major order. They are copied only if C cannot read them in place.

        Only here may the array be of another kind.
        """

    @abstractmethod
    def new(
        self, element: int, length: int, shape: tuple[int, ...] | None = None
    ) -> Operand[ArrayT]:
        """An output, by default with one axis."""

    @abstractmethod
    def dtype_name(self, array: Any) -> str | None:
        """None for a dtype that no operator takes."""

    @abstractmethod
    def fault(self, array: Any) -> str | None:
        """Why not even a copy can be read, as the rest of a sentence about the array."""

    @abstractmethod
    def write_fault(self, array: Any) -> str | None:
        """Why it must not be written. Without a reason, it is noted as changed."""

    @abstractmethod
    def packed(self, array: Any, dtype: str | None = None) -> Any:
        """A copy that C can read."""

    @abstractmethod
    def shorten(self, array: Any, length: int) -> None:
        """Cuts a new vector down, in place."""

    @abstractmethod
    def is_column_major(self, array: Any) -> bool:
        """Whether the last two strides of these m x m matrices are 1 and m."""

    # Arrays

    def _read_copy(self, name: str, array: Any, accepted: Types, length: int) -> View:
        """Refuses or copies an array that cannot be read as it is."""
        element = accepted.get(self.dtype_name(array) or "")
        if element is None:
            raise self.wrong_dtype(name, array.dtype, accepted)
        if length > MAX_INT32:
            raise self._too_long(name, length)
        if fault := self.fault(array):
            raise self.invalid(f"{name} {fault}")
        if element != NARROWED:
            return self.read(name, self.packed(array), accepted)
        if length:
            self._check_narrowing(name, array)
        return self.read(name, self.packed(array, "int32"), accepted)

    def _check_narrowing(self, name: str, array: Any) -> None:
        for extreme in int(array.min()), int(array.max()):
            if not -MAX_INT32 <= extreme <= MAX_INT32:
                error = InvalidArgumentError if name == "indptr" else IndexRangeError
                raise error(f"{self.function}: {name} holds {extreme}, which is out of range")

    def _too_long(self, name: str, length: int) -> InvalidArgumentError:
        return self.invalid(f"{name} has {length} elements, but must have fewer than 2**31")

    def write(self, name: str, array: Any, element: int, length: int) -> Operand[ArrayT]:
        """An output that the caller gave."""
        out = self.read(name, array, ONLY[element])
        if out.length != length:
            raise self.invalid(f"{name} has {out.length} elements, but the result has {length}")
        if out.array is not array:
            raise self.invalid(
                f"{name} must be contiguous, aligned and in native byte order, and not a negated "
                "view; pass a copy"
            )
        if fault := begin(self.function, array).write_fault(array):
            raise self.invalid(f"{name} {fault}")
        return out

    def check_apart(self, out: View, *inputs: View) -> None:
        for other in inputs:
            if out.overlaps(other):
                raise self.invalid(f"{out.name} overlaps {other.name}; pass a copy of one of them")

    # The library

    def run(
        self,
        operator: str,
        args: bytes,
        indptr: View = ABSENT,
        columns: View = ABSENT,
        indices: View = ABSENT,
    ) -> None:
        """The operands are those that the library's messages may name, by their names in C."""
        handle = _handle.current or _handle.get()
        if handle.functions[operator](handle.pointer, args, None):
            self.repeat(operator, args, indptr=indptr, columns=columns, indices=indices)

    def repeat(self, operator: str, *arguments: object, **fields: View) -> None:
        """Runs what has failed again, with room for a message, which costs as much as a call."""
        handle, error = _handle.get(), Error()
        if status := handle.functions[operator](handle.pointer, *arguments, byref(error)):
            message = error.message.decode(errors="replace")
            message = re.sub(r"^isotile_\w+: ", "", message)
            names = {field: view.name for field, view in fields.items() if view is not ABSENT}
            message = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), message)
            raise BY_STATUS.get(status, IsotileError)(f"{self.function}: {message}")


_CALLS: dict[type, dict[str, Call[Any]]] = {}


def begin(function: str, like: ArrayT, name: str = "x") -> Call[ArrayT]:
    """The Call whose outputs are of the kind of `like`, which is the argument `name`."""
    try:
        return _CALLS[type(like)][function]
    except KeyError:
        kind = find_kind(type(like))
    if kind is None:
        raise _wrong_type(function, name, "a NumPy array or a torch tensor", type(like).__name__)
    return _CALLS.setdefault(type(like), {}).setdefault(function, kind(function))
