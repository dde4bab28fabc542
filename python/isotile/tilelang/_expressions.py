"""TIR's expressions as tiles."""

import math
from collections.abc import Sequence
from typing import Any

from . import _buffers, _tensors
from ._functions import FUNCTIONS
from ._lanes import Axis, Tile, is_integer
from ._scope import Scope
from ._tir import callee, kind, tir

_BINARY = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Min", "Max")},
    **{name: name.lower() for name in ("EQ", "NE", "LT", "LE")},
    "Mod": "rem",
}
_MIRRORED = {"GT": "lt", "GE": "le"}
_FLOORED = {"FloorDiv": "div", "FloorMod": "rem"}
_ATOMICS = {
    **{f"atomic_{n}{r}_elem_op": n for n in ("add", "max", "min", "or") for r in ("", "_ret")},
    "atomic_load_elem_op": "load",
    "atomic_store_elem_op": "exchange",
}

_THREAD_INDEX = (
    "a thread's index (T.get_thread_binding) is not supported, as a program has no threads here; "
    "use T.Parallel"
)


class Expressions(Scope):
    def __init__(self) -> None:
        super().__init__()
        self.variables: dict[Any, Any] = {}  # a tile, or an expression to evaluate at each use
        self.safe_values: dict[Any, Any] = {}
        self.reducers: dict[Any, str] = {}  # how each combines
        self.has_one_thread = False
        self.ramp: Tile | None = None  # within a store to a slice, the position in it

    def evaluate(self, e: Any) -> Tile:
        name = kind(e)
        if isinstance(e, (int, float)):
            return self.constant(e, "int64" if isinstance(e, int) else "float64")
        if isinstance(e, tir.Var):
            if e not in self.variables:
                self.refuse(f"{e.name} is neither an argument nor a size or stride of one")
            found = self.variables[e]
            return found if isinstance(found, Tile) else self.evaluate(found)
        if name in ("IntImm", "FloatImm"):
            return self.constant(e.value, str(e.dtype))
        if name in _BINARY:
            return self.binary(_BINARY[name], self.evaluate(e.a), self.evaluate(e.b))
        if name in _MIRRORED:
            return self.binary(_MIRRORED[name], self.evaluate(e.b), self.evaluate(e.a))
        if name in _FLOORED:
            return self._floored(_FLOORED[name], self.evaluate(e.a), self.evaluate(e.b))
        if name in ("And", "Or"):
            return self._logical(e, name.lower())
        if name == "Not":
            return self.negation(self.condition(e.a))
        if name == "Cast":
            return self._cast(e)
        if name == "Select":
            tiles = map(self.evaluate, (e.true_value, e.false_value))
            return self.select(self.condition(e.condition), *tiles)
        if name == "BufferLoad":
            return self.load(e.buffer, self.indices(e))
        if name == "Let":
            self.variables[e.var] = self.evaluate(e.value)
            return self.evaluate(e.body)
        if name == "Broadcast" and self.ramp:
            return self.evaluate(e.value)
        if name == "Ramp" and self.ramp:
            steps = self.binary("mul", self.ramp, self.evaluate(e.stride))
            return self.binary("add", self.evaluate(e.base), steps)
        if name == "Call":
            return self._call(e, callee(e))
        self.refuse(f"an expression of the kind {name} is not supported here")

    def condition(self, e: Any) -> Tile:
        return self.cast(self.evaluate(e), "bool")

    def _type(self, e: Any) -> str:
        return str(e.dtype.with_lanes(1) if self.ramp else e.dtype)

    def _cast(self, e: Any) -> Tile:
        if hints := dict(getattr(e, "annotations", None) or {}):
            self.refuse(f"a cast with {' and '.join(sorted(map(str, hints)))} is not supported")
        return self.cast(self.evaluate(e.value), self._type(e))

    def _floored(self, name: str, x: Tile, y: Tile) -> Tile:
        if "int" in x.dtype:
            return self.floored(name, x, y)
        quotient = self.apply("floor", [self.binary("div", x, y)])
        return quotient if name == "div" else self.binary("sub", x, self.binary("mul", quotient, y))

    def _logical(self, e: Any, name: str) -> Tile:
        left = self.condition(e.a)
        with self.only(left if name == "and" else self.negation(left)):
            return self.binary(name, left, self.condition(e.b))

    def _call(self, e: Any, name: str) -> Tile:
        arguments = list(e.args)
        if name == "if_then_else":
            condition = self.condition(arguments[0])
            with self.only(condition):
                chosen = self.evaluate(arguments[1])
            with self.only(self.negation(condition)):
                return self.select(condition, chosen, self.evaluate(arguments[2]))
        if name == "infinity":
            if is_integer(self._type(e)):
                self.refuse(f"{e.dtype} has no infinity; use T.max_value")
            return self.constant(math.inf, self._type(e))
        if name == "large_uint_imm":
            return self.constant(int(arguments[0]) | int(arguments[1]) << 32, self._type(e))
        if name == "reinterpret":
            return self.reinterpret(self.evaluate(arguments[0]), self._type(e))
        if name == "launch_thread_idx":
            return self.constant(0) if self.has_one_thread else self.refuse(_THREAD_INDEX)
        if name in ("any_of", "all_of"):
            return self._test_run(name, arguments[0].args[0], self.evaluate(arguments[1]).known)
        if name in _ATOMICS:
            return self._atomic(_ATOMICS[name], "_ret_" in name, *arguments)
        if name in ("call_extern", "call_pure_extern"):
            if arguments[0].value == "debug_print_buffer_value":
                self.refuse("T.print of a buffer is not supported; print its elements")
            self.refuse(f"the external function {arguments[0].value} is not supported")
        if name not in FUNCTIONS:
            self.refuse(f"T.{name.removesuffix('_elem_op')} is not supported")
        has_rounding = name.startswith("ieee_") and kind(arguments[-1]) == "StringImm"
        if has_rounding and (rounding := arguments.pop().value) != "rn":
            self.refuse(f'T.{name} with the rounding "{rounding}" is not supported')
        return self.cast(FUNCTIONS[name](self, *map(self.evaluate, arguments)), self._type(e))

    def _test_run(self, name: str, first: Any, count: int | None) -> Tile:
        """Of a whole buffer, or of a part of one row."""
        shape = [getattr(extent, "value", 0) for extent in first.buffer.shape]
        if self.axes or not count:
            self.refuse(f"T.{name} needs a constant extent, and must be outside T.Parallel")
        extents = shape if count == math.prod(shape) else [*(1 for _ in shape[1:]), count]
        axes = [Axis(extent) for extent in extents]
        pairs = zip(self.indices(first), axes, strict=True)
        with self.only(axes=axes):
            found = self.load(
                first.buffer, [self.binary("add", i, self.positions(a)) for i, a in pairs]
            )
        return self.reduce("or" if name == "any_of" else "and", self.cast(found, "bool"), axes)

    def _atomic(self, name: str, gives_old: bool, pointer: Any, value: Any, *order: Any) -> Tile:
        if callee(pointer) != "access_ptr" or kind(target := pointer.args[0]) != "BufferLoad":
            self.refuse("an atomic needs an element of a buffer")
        if not self.axes and not self.has_one_thread and (name == "add" or gives_old):
            self.refuse(
                f"T.atomic_{name} outside T.Parallel is not supported, as each of the program's "
                "threads would do it; put it in `for _ in T.Parallel(1)`"
            )
        if target.buffer.data in self.homes and (gives_old or name in ("load", "exchange")):
            self.refuse(f"this atomic is only supported on a tensor, not on {target.buffer.name}")
        given = self.constant(0) if name == "load" else self.evaluate(value)
        return self.update(name, target.buffer, self.indices(target), given)

    def indices(self, access: Any) -> list[Tile]:
        """As in TileLang, an index that is certainly negative counts from the end."""
        if getattr(access, "predicate", None) is not None:
            self.refuse("an access with a predicate is not supported")
        if sum(index.dtype.lanes > 1 for index in access.indices) > 1:
            self.refuse("a slice of several axes is only supported in T.copy and its like")
        found = [self.evaluate(index) for index in access.indices]
        return [
            self.binary("add", index, self.evaluate(extent)) if index.range[1] < 0 else index
            for index, extent in zip(found, access.buffer.shape, strict=True)
        ]

    def _tensor(self, buffer: Any) -> _tensors.Tensor:
        if buffer.data not in self.variables:
            self.refuse(f"{buffer.name}, a buffer in {buffer.scope()}, is not supported")
        self.element(dtype := str(buffer.dtype))
        shape = [self.evaluate(extent) for extent in buffer.shape]
        strides = [self.evaluate(stride) for stride in buffer.strides]
        if not strides:
            stride = self.constant(1)
            for extent in reversed(shape):
                strides.insert(0, stride)
                stride = self.binary("mul", self.cast(stride, "int64"), extent)
        offset = self.evaluate(buffer.elem_offset)
        pointer = _tensors.advance(self, self.evaluate(buffer.data), offset, dtype)
        return _tensors.Tensor(pointer, dtype, shape, strides, self.safe_value(buffer))

    def safe_value(self, buffer: Any) -> Tile:
        return self.cast(self.evaluate(self.safe_values.get(buffer.data, 0)), str(buffer.dtype))

    def load(self, buffer: Any, indices: Sequence[Tile]) -> Tile:
        if buffer.data in self.homes:
            return _buffers.read(self, buffer, indices)
        return _tensors.load(self, self._tensor(buffer), indices)

    def store(self, buffer: Any, indices: Sequence[Tile], value: Tile) -> None:
        value = self.cast(value, str(buffer.dtype))
        if buffer.data in self.homes:
            _buffers.write(self, buffer, indices, value)
        else:
            _tensors.store(self, self._tensor(buffer), indices, value)

    def update(self, name: str, buffer: Any, indices: Sequence[Tile], value: Tile) -> Tile:
        """Combines each lane's value with an element. A tensor gives what was there before."""
        value = self.cast(value, str(buffer.dtype))
        if name == "or" and "int" not in value.dtype and value.dtype != "bool":
            self.refuse(f"T.atomic_or on {value.dtype} is not supported")
        if buffer.data not in self.homes:
            return _tensors.atomic(self, name, self._tensor(buffer), indices, value)
        _buffers.write(self, buffer, indices, value, name)
        return value
