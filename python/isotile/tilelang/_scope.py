"""Control flow, across which the contents of mutable buffers become SSA values."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ._ir import Block, Op, Slot, Value
from ._lanes import Axis, Lanes, Tile, axes_of, shape_of

# A parallel loop that is longer, or has no known limit, runs in pieces.
_MOST_LANES = 1 << 20
_PIECE = 128

Body = Callable[[], object]


class Scope(Lanes):
    """Buffers are known by their data, which their views share."""

    def __init__(self) -> None:
        super().__init__()
        self.axes: tuple[Axis, ...] = ()  # of the parallel loops around this place
        self.conditions: tuple[Tile, ...] = ()  # under which a lane is active, padding apart
        self.homes: dict[Any, tuple[Axis, ...]] = {}  # a buffer's own axes
        self.contents: dict[Any, Tile] = {}
        self.private: set[Any] = set()  # scalars of which each lane has its own

    @property
    def n_lanes(self) -> int:
        return math.prod(shape_of(self.axes))

    @contextlib.contextmanager
    def only(self, *conditions: Tile, axes: Iterable[Axis] = ()) -> Iterator[None]:
        """Masks the accesses inside, and adds axes."""
        outer = self.axes, self.conditions
        self.axes += tuple(axes)
        self.conditions += tuple(c for c in conditions if c.known != 1)
        yield
        self.axes, self.conditions = outer

    @contextlib.contextmanager
    def one_lane(self) -> Iterator[None]:
        outer = self.axes, self.conditions
        self.axes = self.conditions = ()
        yield
        self.axes, self.conditions = outer

    def active(self) -> Tile:
        return self.all_of([*self.unpadded(self.axes), *self.conditions])

    def undefined(self, dtype: str, why: str) -> Tile:
        """A value that the kernel is refused for using."""
        value = Value(self.element(dtype), objection=self.place.refusal(why))
        return Tile(value, dtype)

    def branch(self, condition: Tile, then: Body, otherwise: Body = lambda: None) -> None:
        if condition.known is not None:
            (then if condition.known else otherwise)()
        elif condition.axes:
            self._mask_both(condition, then, otherwise)
        else:
            self._choose(condition, then, otherwise)

    def _mask_both(self, condition: Tile, then: Body, otherwise: Body) -> None:
        before = {key: tile for key, tile in self.contents.items() if key in self.private}
        with self.only(condition):
            then()
        chosen = {key: self.contents[key] for key in before}
        self.contents |= before
        with self.only(self.negation(condition)):
            otherwise()
        for key, tile in chosen.items():
            self.contents[key] = self.select(condition, tile, self.contents[key])

    def _choose(self, condition: Tile, then: Body, otherwise: Body) -> None:
        op = self.append("if", [condition.value], blocks=[Block(), Block()])
        before, ends = self.contents, []
        for block, body in zip(op.blocks, (then, otherwise), strict=True):
            self.contents = dict(before)
            with self.inside(block):
                body()
            ends.append(self.contents)
        self.contents = before
        for key, old in before.items():
            if all(end[key] is old for end in ends):
                continue
            axes = axes_of(end[key] for end in ends)
            slot = Slot(op, old.value.element, self.shape(axes))
            for block, end in zip(op.blocks, ends, strict=True):
                with self.inside(block):
                    slot.yields[block] = self.spread(end[key], axes)
            before[key] = Tile(slot.result, old.dtype, axes)

    def _repeat(
        self, name: str, operands: list[Value], steps: dict[Block, Body], written: Iterable[Any]
    ) -> None:
        """Carries the buffers that are written through each of a loop's blocks."""
        own = {key: self.homes[key] for key in written if key in self.contents}
        axes = {
            key: tuple(a for a in (self.axes if key in self.private else home) if a.extent > 1)
            for key, home in own.items()
        }
        firsts = {key: self.spread(self.contents[key], axes[key]) for key in own}
        op: Op = self.append(name, operands, blocks=list(steps))
        slots = {key: Slot(op, v.element, v.shape, v) for key, v in firsts.items()}
        before = self.contents

        def holding(value_of: Callable[[Slot], Value]) -> dict[Any, Tile]:
            return before | {
                key: Tile(value_of(slot), before[key].dtype, axes[key])
                for key, slot in slots.items()
            }

        for block, step in steps.items():
            self.contents = holding(lambda slot: slot.arguments[block])  # noqa: B023
            with self.inside(block):
                step()
                for key, slot in slots.items():
                    slot.yields[block] = self.spread(self.contents[key], axes[key])
        self.contents = holding(lambda slot: slot.result)

    def loop(self, count: Tile, written: Iterable[Any], body: Callable[[Tile], object]) -> None:
        """Counts from zero. Lanes with a smaller count than others sit the last turns out."""
        highest = count.range[1] - 1
        if highest < 0:
            return
        zero, one = self.constant(0, count.dtype), self.constant(1, count.dtype)
        if count.known == 1:
            body(zero)
            return
        counter = Tile(Value(count.value.element), count.dtype, bounds=(0, highest))
        end = count
        if count.axes:
            counts = self.select(self.all_of(self.conditions), count, zero)
            end = self.reduce("max", counts, counts.axes)

        def turn() -> None:
            goes_on = self.binary("lt", counter, count) if count.axes else self.constant(1, "bool")
            self.branch(goes_on, lambda: body(counter))

        operands = [zero.value, end.value, one.value]
        self._repeat("for", operands, {Block([counter.value]): turn}, written)

    def loop_while(self, test: Callable[[], Tile], written: Iterable[Any], body: Body) -> None:
        head = Block()

        def decide() -> None:
            if (condition := test()).axes:
                self.refuse("a while loop that differs between T.Parallel's lanes is not supported")
            head.yields = [condition.value]

        self._repeat("while", [], {head: decide, Block(): body}, written)

    def sweep(
        self,
        count: Tile,
        written: Iterable[Any],
        body: Callable[[Tile], object],
        limit: int | None = None,
        is_backward: Tile | None = None,
    ) -> None:
        """A parallel loop from zero. Iterations from `limit` on are known to do nothing. If it
        runs in pieces, `is_backward` has the last one come first."""
        extent = count.range[1] if limit is None else min(count.range[1], limit)
        room = max(_MOST_LANES // self.n_lanes, 1)

        def lanes(axis: Axis, first: Tile) -> None:
            index = self.binary("add", first, self.cast(self.positions(axis), count.dtype))
            with self.only(self.binary("lt", index, count), axes=[axis]):
                body(index)

        if extent > room:
            axis = Axis(min(room, _PIECE))
            last = self.floored("div", self.binary("sub", count, 1), self.constant(axis.extent))

            def turn(piece: Tile) -> None:
                if is_backward:
                    piece = self.select(is_backward, self.binary("sub", last, piece), piece)
                lanes(axis, self.binary("mul", piece, axis.extent))

            self.loop(self.binary("add", last, 1), written, turn)
        elif extent > 0:
            lanes(Axis(extent), self.constant(0, count.dtype))
