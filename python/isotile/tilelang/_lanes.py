"""Arithmetic on tiles whose axes have names.

All iterations of a parallel loop are computed at once, as the lanes of an axis. An axis is padded
to a power of two. The padding holds anything, so whoever lets it out of a tile must mask it.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from ._ir import Block, Builder, Op, Shape, Value

ELEMENTS = {
    "bool": "i1",
    **{f"{sign}int{bits}": f"i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3": "f8e4",
    "float8_e4m3fn": "f8e4",
    "float8_e5m2": "f8e5",
    "custom[tfloat32]": "f32",
    "custom[tfloat32]32": "f32",
    "handle": "ptr",
}
MAX_ELEMENTS = 1 << 24

_UNSIGNED_FORMS = "div", "rem", "min", "max", "shr", "lt", "le"
_COMPARISONS = "eq", "ne", "lt", "le"

Range = tuple[int, int]


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint", "bool"))


def is_unsigned(dtype: str) -> bool:
    return dtype.startswith(("uint", "bool"))


def n_bits(dtype: str) -> int:
    element = ELEMENTS[dtype]
    return {"ptr": 64, "f8e4": 8, "f8e5": 8}.get(element) or int(element.lstrip("bfi"))


def limits(dtype: str) -> Range:
    span = 1 << n_bits(dtype)
    return (0, span - 1) if is_unsigned(dtype) else (-span // 2, span // 2 - 1)


@dataclass(frozen=True, eq=False)
class Axis:
    extent: int
    age: int = field(default_factory=itertools.count().__next__)

    @property
    def size(self) -> int:
        return 1 << (self.extent - 1).bit_length()


def shape_of(axes: Iterable[Axis]) -> Shape:
    return tuple(axis.size for axis in axes)


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[i + 1 :]) for i in range(len(shape))]


@dataclass(frozen=True, eq=False)
class Tile:
    """A value with one of TIR's types. It is the same along all axes but its own."""

    value: Value
    dtype: str
    axes: tuple[Axis, ...] = ()
    bounds: Range | None = None  # of an integer, outside the padding
    line: "tuple[Tile, dict[Axis, int]] | None" = None  # a scalar, plus a step along each axis

    @property
    def range(self) -> Range:
        return self.bounds or limits(self.dtype)

    @property
    def known(self) -> int | None:
        return self.bounds[0] if self.bounds and self.bounds[0] == self.bounds[1] else None

    @property
    def linear(self) -> "tuple[Tile, dict[Axis, int]] | None":
        return self.line if self.axes else (self, {})


def axes_of(tiles: Iterable[Tile]) -> tuple[Axis, ...]:
    return tuple(sorted({axis for tile in tiles for axis in tile.axes}, key=lambda a: a.age))


def _range_of(name: str, x: Range, y: Range) -> Range | None:
    """What the result would lie in if integers did not wrap."""
    (a, b), (c, d) = x, y
    if name in ("lt", "le"):
        return int(b + (name == "lt") <= c), int(a + (name == "lt") <= d)
    if name in ("eq", "ne"):
        must, may = a == b == c == d, a <= d and c <= b
        return (int(must), int(may)) if name == "eq" else (int(not may), int(not must))
    if name in ("add", "sub"):
        return (a + c, b + d) if name == "add" else (a - d, b - c)
    if name == "mul":
        return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
    if name in ("min", "max"):
        return (min(a, c), min(b, d)) if name == "min" else (max(a, c), max(b, d))
    if name == "div" and a >= 0 and c > 0:
        return a // d, b // c
    if name == "rem" and a >= 0 and c > 0:
        return (a % c, b % c) if c == d and a // c == b // c else (0, min(b, d - 1))
    if name == "shr" and 0 <= c == d < 64:
        return a >> c, b >> c
    if name == "and" and c >= 0:
        return 0, d if a < 0 else min(b, d)
    return None


def _fitting(bounds: Range | None, dtype: str) -> Range | None:
    lowest, highest = limits(dtype)
    return bounds if bounds and lowest <= bounds[0] and bounds[1] <= highest else None


class Lanes(Builder):
    def refuse(self, what: str) -> NoReturn:
        raise self.place.refusal(what)

    def element(self, dtype: str) -> str:
        return ELEMENTS.get(dtype) or self.refuse(f"the type {dtype} is not supported")

    def shape(self, axes: Sequence[Axis]) -> Shape:
        if math.prod(shape := shape_of(axes)) > MAX_ELEMENTS:
            self.refuse(f"a tile of {list(shape)} has more than {MAX_ELEMENTS} elements")
        return shape

    def constant(self, number: float, dtype: str = "int32") -> Tile:
        element = self.element(dtype)
        if not is_integer(dtype):
            spelled = repr(float(number))
            if math.isnan(number):
                return self.cast(Tile(self.literal("f32", "0x7fc00000"), "float32"), dtype)
            if element == "f8e5" and math.isinf(number):  # as a number it would saturate
                spelled = "0x7c" if number > 0 else "0xfc"
            return Tile(self.literal(element, spelled), dtype)
        lowest, highest = limits(dtype)
        number = (int(number) - lowest) % (highest - lowest + 1) + lowest
        spelled = str(bool(number)).lower() if dtype == "bool" else str(number)
        return Tile(self.literal(element, spelled), dtype, bounds=(number, number))

    def positions(self, axis: Axis) -> Tile:
        if axis.extent == 1:
            return self.constant(0)
        value = self.pure("iota", [], "i32", (axis.size,), (0, 1))
        return Tile(value, "int32", (axis,), (0, axis.extent - 1), (self.constant(0), {axis: 1}))

    def unpadded(self, axes: Iterable[Axis]) -> list[Tile]:
        """The conditions that leave out the padding."""
        return [
            self.binary("lt", replace(self.positions(axis), bounds=None), axis.extent)
            for axis in axes
            if axis.extent < axis.size
        ]

    def view(self, value: Value, shape: Shape, offset: int, strides: Sequence[int]) -> Value:
        strides = [stride * (n > 1) for n, stride in zip(shape, strides, strict=True)]
        dense = [stride * (n > 1) for n, stride in zip(shape, dense_strides(shape), strict=True)]
        if shape == value.shape and not offset and strides == dense:
            return value
        return self.pure("view", [value], value.element, shape, (offset, *strides))

    def _layout(self, tile: Tile) -> tuple[Value, int, dict[Axis, int]]:
        """Looks through a view, so that views of views do not pile up."""
        op = tile.value.origin
        if isinstance(op, Op) and op.name == "view":
            offset, *strides = map(int, op.attributes)
            return op.operands[0], offset, dict(zip(tile.axes, strides, strict=True))
        return tile.value, 0, dict(zip(tile.axes, dense_strides(tile.value.shape), strict=True))

    def spread(self, tile: Tile, axes: Sequence[Axis]) -> Value:
        """The tile with exactly these axes, in this order. They include its own."""
        source, offset, strides = self._layout(tile)
        return self.view(source, self.shape(axes), offset, [strides.get(a, 0) for a in axes])

    def operand(self, tile: Tile, axes: Sequence[Axis]) -> Value:
        return self.spread(tile, axes) if tile.axes else tile.value

    def adopt(self, value: Value, dtype: str, axes: Sequence[Axis]) -> Tile:
        """Names a value's axes, and drops those of extent 1."""
        kept = tuple(axis for axis in axes if axis.extent > 1)
        return Tile(self.view(value, shape_of(kept), 0, dense_strides(shape_of(kept))), dtype, kept)

    def gather(self, tile: Tile, indices: Mapping[Axis, Tile]) -> Tile:
        """The tile at an index along each of its axes. One outside it gives any element."""
        if not tile.axes:
            return tile
        chosen = [indices[axis] for axis in tile.axes]
        axes = axes_of(chosen)
        lines = [index.linear for index in chosen]
        if all(line and line[0].known is not None for line in lines):
            source, offset, old = self._layout(tile)
            strides = dict.fromkeys(axes, 0)
            for along, (start, steps) in zip(tile.axes, filter(None, lines), strict=True):
                offset += old[along] * (start.known or 0)
                for axis, step in steps.items():
                    strides[axis] += old[along] * step
            spans = [stride * (axis.size - 1) for axis, stride in strides.items()]
            first, last = (offset + sum(end(span, 0) for span in spans) for end in (min, max))
            if first >= 0 and last < math.prod(source.shape):
                value = self.view(source, self.shape(axes), offset, list(strides.values()))
                return Tile(value, tile.dtype, axes)
        flat = self.flattened(chosen, tile.value.shape)
        lanes = axes or (Axis(1),)
        operands = tile.value, self.spread(flat, lanes)
        taken = self.pure("take", operands, tile.value.element, shape_of(lanes))
        return self.adopt(taken, tile.dtype, lanes)

    def flattened(self, indices: Sequence[Tile], shape: Sequence[int]) -> Tile:
        flat = self.constant(0)
        for index, stride in zip(indices, dense_strides(shape), strict=True):
            flat = self.binary("add", flat, self.binary("mul", self.cast(index, "int32"), stride))
        return flat

    def unflattened(self, flat: Tile, axes: Sequence[Axis]) -> dict[Axis, Tile]:
        strides = dense_strides([axis.extent for axis in axes])
        return {
            axis: self.binary("rem", self.binary("div", flat, stride), axis.extent)
            for axis, stride in zip(axes, strides, strict=True)
        }

    def apply(
        self,
        name: str,
        tiles: Sequence[Tile],
        dtype: str | None = None,
        attributes: Sequence[int] = (),
        text: str | None = None,
    ) -> Tile:
        """An elementwise operation. By default it has the type of its last operand."""
        axes, dtype = axes_of(tiles), dtype or tiles[-1].dtype
        operands = [self.operand(tile, axes) for tile in tiles]
        value = self.pure(name, operands, self.element(dtype), shape_of(axes), attributes, text)
        return Tile(value, dtype, axes)

    def binary(self, name: str, x: Tile, other: Tile | float) -> Tile:
        y = other if isinstance(other, Tile) else self.constant(other, x.dtype)
        if y.dtype != x.dtype:
            wider = max(x.dtype, y.dtype, key=n_bits)
            x, y = self.cast(x, wider), self.cast(y, wider)
        dtype = "bool" if name in _COMPARISONS else x.dtype
        if x.dtype == "handle":
            self.refuse("arithmetic on pointers is not supported")
        if x.dtype == "bool" and name in ("add", "sub"):
            self.refuse("a sum or difference of booleans is not supported; cast them to integers")
        if not is_integer(x.dtype):
            return self.apply(name, [x, y], dtype)
        bounds = _fitting(_range_of(name, x.range, y.range), dtype)
        if bounds and bounds[0] == bounds[1]:
            return self.constant(bounds[0], dtype)
        neutral = {"add": 0, "sub": 0, "or": 0, "mul": 1, "div": 1}.get(name)
        neutral = 1 if (name, dtype) == ("and", "bool") else neutral
        if neutral is not None and y.known == neutral:
            return x
        if neutral is not None and x.known == neutral and name not in ("sub", "div"):
            return y
        prefix = "u" * (is_unsigned(x.dtype) and name in _UNSIGNED_FORMS)
        result = self.apply(prefix + name, [x, y], dtype)
        return replace(result, bounds=bounds, line=self._line(name, x, y) if result.axes else None)

    def _line(self, name: str, x: Tile, y: Tile) -> tuple[Tile, dict[Axis, int]] | None:
        if not x.linear or not y.linear or n_bits(x.dtype) < 32:
            return None
        (start, steps), (other, others) = x.linear, y.linear
        if name in ("add", "sub"):
            sign = 1 if name == "add" else -1
            steps = {a: steps.get(a, 0) + sign * others.get(a, 0) for a in steps | others}
        elif name == "mul" and (factor := x.known or y.known):
            steps = {axis: step * factor for axis, step in (steps | others).items()}
        else:
            return None
        return self.binary(name, start, other), steps

    def floored(self, name: str, x: Tile, y: Tile) -> Tile:
        """The "div" or "rem" that rounds down, where the IR's rounds towards zero."""
        if x.range[0] >= 0 and y.range[0] >= 0:
            return self.binary(name, x, y)
        if y.known and y.known > 0 and y.known.bit_count() == 1:
            if name == "div":
                return self.binary("shr", x, y.known.bit_length() - 1)
            return self.binary("and", x, y.known - 1)
        rest = self.binary("rem", x, y)
        signs_differ = self.binary("lt", self.binary("xor", rest, y), 0)
        is_off = self.binary("and", self.binary("ne", rest, 0), signs_differ)
        if name == "div":
            return self.binary("sub", self.binary("div", x, y), self.cast(is_off, x.dtype))
        return self.select(is_off, self.binary("add", rest, y), rest)

    def cast(self, x: Tile, dtype: str) -> Tile:
        if x.dtype == dtype:
            return x
        if "handle" in (x.dtype, dtype):
            self.refuse("a cast of a pointer is not supported")
        if dtype == "bool":
            return self.binary("ne", x, 0)
        if x.known is not None and (is_integer(dtype) or abs(x.known) <= 256):
            return self.constant(x.known, dtype)
        if self.element(dtype) == x.value.element:
            result = Tile(x.value, dtype, x.axes)
        else:
            has_no_sign = is_unsigned(x.dtype if is_integer(x.dtype) else dtype)
            result = self.apply("uconvert" if has_no_sign else "convert", [x], dtype)
        if is_integer(x.dtype) and is_integer(dtype) and _fitting(x.range, dtype):
            line = (self.cast(x.line[0], dtype), x.line[1]) if x.line and x.bounds else None
            return replace(result, bounds=x.range, line=line)
        return result

    def reinterpret(self, x: Tile, dtype: str) -> Tile:
        if self.element(dtype) == x.value.element:
            return Tile(x.value, dtype, x.axes)
        if n_bits(dtype) != n_bits(x.dtype):
            self.refuse(f"reading {x.dtype} as {dtype}, which has another size, is not supported")
        return self.apply("bitcast", [x], dtype)

    def select(self, condition: Tile, x: Tile, y: Tile) -> Tile:
        if condition.known is not None or x is y:
            return x if condition.known else y
        result = self.apply("select", [condition, x, y])
        if x.bounds and y.bounds:
            return replace(result, bounds=(min(x.bounds + y.bounds), max(x.bounds + y.bounds)))
        return result

    def negation(self, condition: Tile) -> Tile:
        if condition.known is not None:
            return self.constant(not condition.known, "bool")
        op = condition.value.origin
        if isinstance(op, Op) and op.name in ("lt", "le") and op.operands[0].element[0] == "i":
            # The opposite comparison can still become the box of a block access.
            name = "le" if op.name == "lt" else "lt"
            value = self.pure(name, op.operands[::-1], "i1", condition.value.shape)
            return Tile(value, "bool", condition.axes)
        return self.binary("xor", condition, 1)

    def all_of(self, conditions: Iterable[Tile]) -> Tile:
        both = functools.partial(self.binary, "and")
        return functools.reduce(both, conditions, self.constant(1, "bool"))

    def within(self, index: Tile, extent: Tile | int) -> list[Tile]:
        zero = self.constant(0, index.dtype)
        return [self.binary("le", zero, index), self.binary("lt", index, extent)]

    def identity(self, name: str, dtype: str) -> Tile:
        """What changes nothing in a fold."""
        ends = limits(dtype) if is_integer(dtype) else (-math.inf, math.inf)
        ends = (-448, 448) if self.element(dtype) == "f8e4" else ends  # it has no infinity
        return self.constant({"max": ends[0], "min": ends[1], "and": -1}.get(name[:3], 0), dtype)

    def _masked(self, name: str, tile: Tile, axis: Axis) -> Tile:
        skips_nan = name in ("max", "min") and not is_integer(tile.dtype)
        fill = self.constant(math.nan, tile.dtype) if skips_nan else self.identity(name, tile.dtype)
        return self.select(self.all_of(self.unpadded([axis])), tile, fill)

    def _combiner(self, name: str, dtype: str) -> Block:
        block = Block([Value(self.element(dtype)), Value(self.element(dtype))])
        with self.inside(block, is_sealed=True):
            block.yields = [self.binary(name, *(Tile(v, dtype) for v in block.arguments)).value]
        return block

    def reduce(self, name: str, tile: Tile, along: Iterable[Axis]) -> Tile:
        for axis in (axis for axis in along if axis.extent > 1):
            tile = self._masked(name, tile, axis)
            axes = tile.axes if axis in tile.axes else (*tile.axes, axis)
            kept = tuple(other for other in axes if other is not axis)
            combiner = self._combiner(name, tile.dtype)
            op = self.append(
                "reduce", [self.spread(tile, axes)], [axes.index(axis)], None, [combiner]
            )
            tile = Tile(self.result(op, tile.value.element, shape_of(kept)), tile.dtype, kept)
        return tile

    def scan(self, name: str, tile: Tile, axis: Axis) -> Tile:
        if axis.extent == 1:
            return tile
        axes = *(other for other in tile.axes if other is not axis), axis
        value = self.spread(self._masked(name, tile, axis), axes)
        if (name, value.element) == ("add", "f32"):
            op = self.append("prefix_sum", [value])
        else:
            op = self.append("scan", [value], blocks=[self._combiner(name, tile.dtype)])
        return Tile(self.result(op, value.element, value.shape), tile.dtype, axes)
