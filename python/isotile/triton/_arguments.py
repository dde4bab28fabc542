"""Python values as a kernel's parameters. Each takes eight bytes, with its bits at the low end."""

import math
import struct
from collections.abc import Callable, Iterator
from ctypes import c_float
from operator import index
from typing import Any, NamedTuple

from .._errors import ArgumentTypeError, InvalidArgumentError, UnsupportedError


class Kind(NamedTuple):
    """struct packs convert(value) by `code`."""

    code: str
    convert: Callable[[Any], Any]
    wanted: str


def _address(value: Any) -> int:
    if getattr(value, "is_cpu", False) and (address := value.data_ptr()):
        return address  # type: ignore[no-any-return]
    if value is None:
        return 0
    if not hasattr(value, "data_ptr"):
        if type(value) is not int:  # NumPy's arrays of one element also pass for integers
            raise TypeError
        return value
    device = getattr(value, "device", "cpu")
    if getattr(device, "type", device) != "cpu":
        raise InvalidArgumentError(
            f"is on the device {device}, but isotile's kernels run on the CPU; use .cpu()"
        )
    address = index(value.data_ptr())
    if not address and math.prod(getattr(value, "shape", [0])):
        raise InvalidArgumentError("has no memory, as happens while torch traces a function")
    return address


def is_on_npu(value: Any) -> bool:
    return getattr(getattr(value, "device", None), "type", None) == "npu"


def _single(value: Any) -> float:
    return c_float(value).value


def _half(value: Any) -> float:
    number = _single(value)
    return math.copysign(math.inf, number) if abs(number) >= 65520 else number


def _bfloat_bits(value: Any) -> int:
    number = _single(value)
    bits = int.from_bytes(struct.pack("<f", number), "little")
    return 0x7FC0 if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def _integer(code: str, lowest: int, highest: int) -> Kind:
    padding = "x" * (8 - struct.calcsize(f"<{code}"))
    return Kind(code + padding, index, f"an integer from {lowest} to {highest}")


def _signless(bits: int) -> Kind:
    lowest, highest = -(2 ** (bits - 1)), 2**bits - 1

    def convert(value: Any) -> int:
        if not lowest <= index(value) <= highest:
            raise OverflowError
        return index(value) & int(highest)

    return Kind("Q", convert, f"an integer from {lowest} to {highest}")


POINTER = Kind("Q", _address, "a tensor")
_CODES = {8: "b", 16: "h", 32: "i", 64: "q"}

# By the names in Triton's signatures, and in those of TTIR files.
_KINDS = {
    **{f"i{n}": _integer(c, -(2 ** (n - 1)), 2 ** (n - 1) - 1) for n, c in _CODES.items()},
    **{f"u{n}": _integer(c.upper(), 0, 2**n - 1) for n, c in _CODES.items()},
    **dict.fromkeys(["i1", "u1"], Kind("?7x", bool, "True or False")),
    **dict.fromkeys(["fp16", "f16"], Kind("e6x", _half, "a number")),
    "bf16": Kind("H6x", _bfloat_bits, "a number"),
    **dict.fromkeys(["fp32", "f32"], Kind("f4x", _single, "a number")),
    **dict.fromkeys(["fp64", "f64"], Kind("d", lambda value: value, "a number")),
}
_TTIR_KINDS = _KINDS | {f"i{bits}": _signless(bits) for bits in _CODES}

# What a conversion, or struct after it, raises over a value that does not suit.
REFUSALS = TypeError, ValueError, LookupError, AttributeError, OverflowError, struct.error


class Parameter(NamedTuple):
    """One parameter of the TTIR. It is the argument at `position`, or the `part` of that."""

    name: str
    kind: Kind
    position: int
    part: Callable[[Any], Any] | None = None

    def value(self, argument: Any) -> Any:
        return self.part(argument) if self.part else argument

    def converter(self) -> Callable[[Any], Any]:
        part, convert = self.part, self.kind.convert
        return (lambda argument: convert(part(argument))) if part else convert

    def check(self, kernel: str, argument: Any) -> None:
        """Explains why an argument cannot be packed, if this is the one."""
        blamed = f"{kernel}: {self.name}"
        try:
            value = self.value(argument)
        except REFUSALS:
            raise ArgumentTypeError(
                f"{blamed} is missing from the {type(argument).__name__} that was given"
            ) from None
        try:
            struct.pack(f"<{self.kind.code}", self.kind.convert(value))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{blamed} {error}") from None
        except REFUSALS:
            message = f"{blamed} must be {self.kind.wanted}, not"
            if isinstance(value, int):
                shown = "so large a number" if value.bit_length() > 128 else value
                raise InvalidArgumentError(f"{message} {shown}") from None
            raise ArgumentTypeError(f"{message} {type(value).__name__}") from None


def extent(tensor: Any) -> tuple[int, int]:
    """The bytes that a view spans. Zeros if it does not say."""
    begin = _address(tensor)
    if not all(hasattr(tensor, name) for name in ("shape", "stride", "element_size")):
        return 0, 0
    if 0 in tensor.shape:
        return begin or 1, begin or 1
    reaches = [(n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    before, after = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
    return begin + before * tensor.element_size(), begin + (after + 1) * tensor.element_size()


def _descriptor_parts(rank: int) -> Iterator[tuple[str, Kind, Callable[[Any], Any]]]:
    """The parameters that Triton's passes put in a host descriptor's place."""

    def axes(field: str, kind: str) -> Iterator[tuple[str, Kind, Callable[[Any], Any]]]:
        def axis(i: int) -> Callable[[Any], Any]:
            return lambda descriptor: getattr(descriptor, field)[i]

        return ((f".{field}[{i}]", _KINDS[kind], axis(i)) for i in range(rank))

    yield ".base", POINTER, lambda descriptor: descriptor.base
    yield from axes("shape", "i64")
    yield from axes("strides", "i64")
    yield ".padding", _KINDS["u1"], lambda descriptor: descriptor.padding == "nan"
    yield ".round_f32_to_tf32", _KINDS["u1"], lambda descriptor: descriptor.round_f32_to_tf32
    yield from axes("shape", "i32")
    yield from axes("strides", "i64")


def _member(path: tuple[int, ...], then: Callable[[Any], Any] | None = None) -> Any:
    def member(argument: Any) -> Any:
        for step in path:
            argument = argument[step]
        return then(argument) if then else argument

    return member if path else then


def parameters_of_types(kernel: str, names: list[str], types: list[str]) -> list[Parameter]:
    """The parameters that the library describes."""
    kinds = _TTIR_KINDS | {"ptr": POINTER}
    for name, spelled in zip(names, types, strict=True):
        if spelled not in kinds:
            raise UnsupportedError(f"{kernel}: {name} cannot be a scalar of type {spelled}")
    return [Parameter(name, kinds[types[i]], i) for i, name in enumerate(names)]


def parameters(source: Any) -> list[Parameter]:
    """The parameters of an ASTSource or an IRSource. Positions count constexpr arguments too."""
    is_python = hasattr(source, "fn")
    kinds = _KINDS if is_python else _TTIR_KINDS
    constants = getattr(source, "constants", {})

    def visit(name: str, path: tuple[int, ...], spelled: Any) -> Iterator[Parameter]:
        if path in constants or spelled == "constexpr":
            return
        if isinstance(spelled, tuple):
            for i, member in enumerate(spelled):
                yield from visit(f"{name}[{i}]", (*path, i), member)
        elif spelled.startswith("tensordesc"):
            rank = spelled.partition("[")[2].partition("]")[0].count(",") + 1
            for suffix, kind, part in _descriptor_parts(rank):
                yield Parameter(name + suffix, kind, path[0], _member(path[1:], part))
        elif spelled.startswith("*") or spelled in kinds:
            yield Parameter(name, kinds.get(spelled, POINTER), path[0], _member(path[1:]))
        else:
            raise UnsupportedError(f"{source.name}: {name} cannot be a scalar of type {spelled}")

    found: list[Parameter] = []
    for position, key in enumerate(source.fn.arg_names if is_python else source.signature):
        name = key if is_python else f"argument {key}"
        found += visit(name, (position,), source.signature.get(key, "constexpr"))
    return found
