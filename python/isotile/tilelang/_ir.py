"""A program in the tile compiler's IR, and its text without the work that nothing needs."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ._source import NOWHERE, Place

Shape = tuple[int, ...]

_HAS_EFFECT = "store", "atomic", "assert", "print"


@dataclass(eq=False)
class Value:
    element: str
    shape: Shape = ()
    origin: "Op | Slot | None" = None
    literal: str = ""  # a constant stands where it is used
    objection: Exception | None = None  # raised if the kernel turns out to need this value


@dataclass(eq=False)
class Block:
    arguments: list[Value] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)
    ops: list["Op"] = field(default_factory=list)
    known: dict[object, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Op:
    name: str
    operands: Sequence[Value]
    place: Place
    attributes: Sequence[int | str] = ()
    text: str | None = None
    result: Value | None = None
    blocks: Sequence[Block] = ()
    slots: list["Slot"] = field(default_factory=list)


class Slot:
    """A value that a loop carries or a branch gives. All its parts stay or go together."""

    def __init__(self, op: Op, element: str, shape: Shape, first: Value | None = None) -> None:
        self.op, self.first = op, first
        self.result = Value(element, shape, self)
        self.arguments = {block: Value(element, shape, self) for block in op.blocks if first}
        self.yields: dict[Block, Value] = {}
        op.slots.append(self)


class Builder:
    def __init__(self) -> None:
        self.place = NOWHERE
        self.body = Block()
        self._open = [self.body]
        self._literals: dict[tuple[str, str], Value] = {}

    def literal(self, element: str, text: str) -> Value:
        return self._literals.setdefault((element, text), Value(element, literal=text))

    def append(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: Sequence[int | str] = (),
        text: str | None = None,
        blocks: Sequence[Block] = (),
    ) -> Op:
        op = Op(name, operands, self.place, attributes, text, blocks=blocks)
        self._open[-1].ops.append(op)
        return op

    def result(self, op: Op, element: str, shape: Shape) -> Value:
        op.result = Value(element, shape, op)
        return op.result

    def pure(
        self,
        name: str,
        operands: Sequence[Value],
        element: str,
        shape: Shape = (),
        attributes: Sequence[int | str] = (),
        text: str | None = None,
    ) -> Value:
        """An operation without effects, unless an equal one is already in sight."""
        key = name, tuple(operands), element, shape, tuple(attributes), text
        for block in self._open:
            if key in block.known:
                return block.known[key]
        value = self.result(self.append(name, operands, attributes, text), element, shape)
        self._open[-1].known[key] = value
        return value

    @contextlib.contextmanager
    def inside(self, block: Block, *, is_sealed: bool = False) -> Iterator[None]:
        """A sealed block does not see the values around it."""
        outer = self._open
        self._open = [block] if is_sealed else [*outer, block]
        yield
        self._open = outer


def _effects(block: Block) -> Iterator[Op]:
    for op in block.ops:
        inner = [effect for nested in op.blocks for effect in _effects(nested)]
        if inner or op.name in _HAS_EFFECT:
            yield from (op, *inner)


def _needed(body: Block) -> set[object]:
    found: set[object] = set()
    waiting: list[Op | Slot | Value | None] = [*_effects(body)]
    while waiting:
        if (item := waiting.pop()) in found:
            continue
        found.add(item)
        if isinstance(item, Op):
            waiting += [*item.operands, *(value for b in item.blocks for value in b.yields)]
        elif isinstance(item, Slot):
            waiting += [item.op, item.first, *item.yields.values()]
        elif item:
            if item.objection:
                raise item.objection
            waiting.append(item.origin)
    return found


def quoted(text: str) -> str:
    data = text.replace("\0", " ").encode(errors="replace")
    return (
        '"'
        + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data)
        + '"'
    )


class _Printer:
    def __init__(self, body: Block) -> None:
        self._needed = _needed(body)
        self._numbers: dict[Value, int] = {}
        self._file = ""

    def _use(self, value: Value) -> str:
        if value.literal:
            return value.literal if value.element == "i1" else f"{value.element} {value.literal}"
        return f"%{self._numbers.setdefault(value, len(self._numbers))}"

    def _uses(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._use, values))

    def definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(
            f"{self._use(v)}: {v.element}{list(v.shape) if v.shape else ''}" for v in values
        )

    def _location(self, place: Place) -> str:
        if not place.line:
            return ""
        file, self._file = "" if place.file == self._file else quoted(place.file), place.file
        return f"@{file}{place.line}:{place.column}"

    def _op(self, op: Op, indent: str) -> str:
        slots = [slot for slot in op.slots if slot in self._needed]
        results = [op.result] if op.result else [slot.result for slot in slots]
        parts = [
            f"{self.definitions(results)} =" if results else "",
            op.name,
            self._uses([*op.operands, *(slot.first for slot in slots if slot.first)]),
            f"<{', '.join(map(str, op.attributes))}>" if op.attributes else "",
            "" if op.text is None else quoted(op.text),
            self._location(op.place),
        ]
        for block in op.blocks:
            arguments = [*block.arguments, *(s.arguments[block] for s in slots if s.first)]
            parts.append(f"({self.definitions(arguments)})" if arguments else "")
            parts.append(self.block(block, [slot.yields[block] for slot in slots], indent))
        return " ".join(filter(None, parts))

    def block(self, block: Block, carried: list[Value], indent: str) -> str:
        lines = [self._op(op, indent + "  ") for op in block.ops if op in self._needed]
        lines.append(f"yield {self._uses([*block.yields, *carried])}".rstrip())
        return "{\n" + "".join(f"{indent}  {line}\n" for line in lines) + indent + "}"


def text_of(name: str, parameters: Sequence[tuple[str, Value]], body: Block) -> str:
    printer = _Printer(body)
    listed = ", ".join(f"{printer.definitions([v])} {quoted(shown)}" for shown, v in parameters)
    head = f"kernel {quoted(name)} ({listed})" if listed else f"kernel {quoted(name)}"
    return f"tile 1\n{head} {printer.block(body, [], '')}\n"
