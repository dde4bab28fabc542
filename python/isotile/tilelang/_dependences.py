"""Whether the iterations of a loop may run all at once.

Two different iterations are written down as formulas, and Z3, which TileLang brings along, looks
for an element that one writes and the other touches. All but integer arithmetic stays an unknown
function of its operands.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import z3

from ._expressions import Expressions
from ._lanes import Tile, is_integer, is_unsigned
from ._source import Place, place_of
from ._tir import callee, changed_by, contribution, kind, tir, written

_EFFORT = 2_000_000  # in Z3's own units, so that the answer does not depend on the machine

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Min": lambda a, b: z3.If(a < b, a, b),
    "Max": lambda a, b: z3.If(a < b, b, a),
    "And": lambda a, b: z3.If(z3.And(a != 0, b != 0), 1, 0),
    "Or": lambda a, b: z3.If(z3.Or(a != 0, b != 0), 1, 0),
}
_COMPARISONS = {
    name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")
}
_DIVISIONS = {"FloorDiv": operator.truediv, "FloorMod": operator.mod}


def _wrapped(term: Any, dtype: Any) -> Any:
    """Signed integers of 32 bits or more are taken not to overflow, as in C."""
    span, has_sign = 1 << dtype.bits, not is_unsigned(str(dtype))
    if has_sign and dtype.bits >= 32:
        return term
    return (term + span // 2) % span - span // 2 if has_sign else term % span


class Access(NamedTuple):
    buffer: Any
    indices: list[Any]
    guards: list[Any]
    role: str  # "read", "write" or "atomic"
    value: Any  # that a write stores, if that is known
    is_opaque: bool  # its indices are only known at run time
    place: Place


class _Iteration:
    def __init__(self, problem: "_Problem", loop: Any, place: Place) -> None:
        self.accesses: list[Access] = []
        self._problem, self._place = problem, place
        self._names: dict[Any, tuple[Any, bool]] = {}
        self._guards: list[Any] = []
        self._is_opaque = False
        self._run(loop)
        self.counter = self._names[loop.loop_var][0]

    def _fresh(self, first: Any, count: Any) -> Any:
        number = z3.FreshInt(ctx=self._problem.context)
        self._guards += [first <= number, number < first + count]
        return number

    def _unknown(self, name: object, operands: list[Any]) -> Any:
        self._is_opaque = True
        return self._problem.unknown(name, operands)

    def _from_end(self, index: Any, extent: Any) -> Any:
        """Only an index that is certainly negative counts from the end. A serial loop can afford
        to assume that all do, since a false conflict only leaves it serial."""
        if not self._problem.is_parallel:
            return z3.If(index < 0, index + self._term(extent), index)
        is_certain = not self._problem.is_possible(*self._guards, index >= 0)
        return index + self._term(extent) if is_certain else index

    def _access(self, node: Any, role: str, extents: Any = (), value: Any = None) -> list[Any]:
        was_opaque, self._is_opaque = self._is_opaque, False
        indices = [self._term(index) for index in node.indices]
        is_opaque, self._is_opaque = self._is_opaque, was_opaque
        if node.buffer.data in self._problem.shared:
            reached = list(map(self._from_end, indices, node.buffer.shape))
            for d, extent in enumerate(extents):
                reached[d] = self._fresh(reached[d], self._term(extent))
            guards = list(self._guards)
            self.accesses.append(
                Access(node.buffer, reached, guards, role, value, is_opaque, self._place)
            )
        return indices

    def _call(self, e: Any, name: str) -> Any:
        arguments = list(e.args)
        if name == "region":
            self._access(arguments[0], "read" if changed_by(e) is None else "write", arguments[2:])
        elif name in ("access_ptr", "reducer_update") and kind(arguments[0]) == "BufferLoad":
            self._access(arguments[0], "atomic")
            self._term(arguments[1])
        elif name == "if_then_else":
            holds, depth = self._term(arguments[0]) != 0, len(self._guards)
            sides = []
            for guard, side in (holds, arguments[1]), (z3.Not(holds), arguments[2]):
                self._guards.append(guard)
                sides.append(self._term(side))
                del self._guards[depth:]
            return z3.If(holds, *sides)
        elif (operands := [self._term(a) for a in arguments]) and not name.startswith("atomic"):
            return self._unknown(name, operands)
        return self._unknown(object(), [])

    def _term(self, e: Any) -> Any:
        name, context = kind(e), self._problem.context
        if isinstance(e, tir.Var):
            if isinstance(waiting := self._problem.variables.get(e), tir.PrimExpr):
                return self._term(waiting)
            term, is_opaque = self._names.get(e) or (self._problem.outer(e), False)
            self._is_opaque |= is_opaque
            return term
        if name == "IntImm":
            return z3.IntVal(e.value, context)
        if name == "BufferLoad":
            indices = self._access(e, "read")
            changes = e.buffer.data in self._problem.written
            return self._unknown(object() if changes else e.buffer, indices)
        if name == "Call":
            return self._call(e, callee(e))
        if name == "Ramp":
            lane = self._fresh(0, self._term(e.lanes))
            return self._term(e.base) + lane * self._term(e.stride)
        if name == "Let":
            self._bind(e.var, e.value)
            return self._term(e.body)
        if name in ("FloatImm", "StringImm"):
            return self._unknown(repr(e.value), [])
        fields = "condition", "true_value", "false_value", "value", "a", "b"
        children = [getattr(e, field) for field in fields if hasattr(e, field)]
        terms = [self._term(child) for child in children]
        if not all(is_integer(str(node.dtype)) for node in (e, *children)):
            return self._unknown((name, str(e.dtype)), terms)
        if name == "Mul" and not any(z3.is_int_value(term) for term in terms):
            self._is_opaque = True
        if name in _ARITHMETIC:
            return _wrapped(_ARITHMETIC[name](*terms), e.dtype)
        if name in _COMPARISONS or name == "Not":
            return z3.If(terms[0] == 0 if name == "Not" else _COMPARISONS[name](*terms), 1, 0)
        if name in _DIVISIONS and z3.is_int_value(terms[1]) and terms[1].as_long() > 0:
            return _DIVISIONS[name](*terms)
        if name == "Broadcast" or (name == "Cast" and e.dtype.bits >= 32):
            return terms[0] if name == "Broadcast" else _wrapped(terms[0], e.dtype)
        return self._unknown((name, str(e.dtype)), terms)

    def _bind(self, variable: Any, e: Any) -> None:
        was_opaque, self._is_opaque = self._is_opaque, False
        self._names[variable] = self._term(e), self._is_opaque
        self._is_opaque = was_opaque

    def _run(self, statement: Any) -> None:
        name, depth = kind(statement), len(self._guards)
        self._place = place_of(statement, self._place)
        if name == "For":
            counter = self._fresh(self._term(statement.min), self._term(statement.extent))
            self._names[statement.loop_var] = counter, False
        elif name == "Bind":
            self._bind(statement.var, statement.value)
        elif name == "BufferStore":
            added = contribution(statement, self._problem.reducers)
            value = self._term(statement.value if added is None else added)
            self._access(statement, "write" if added is None else "atomic", value=value)
        elif name == "Evaluate":
            self._term(statement.value)
        elif name in ("While", "AssertStmt"):
            self._term(statement.condition)
        elif name == "IfThenElse":
            holds = self._term(statement.condition) != 0
            for guard, side in (holds, statement.then_case), (z3.Not(holds), statement.else_case):
                self._guards.append(guard)
                if side is not None:
                    self._run(side)
                del self._guards[depth:]
        for inner in getattr(statement, "seq", ()):
            self._run(inner)
        for field in "block", "body":
            if hasattr(statement, field):
                self._run(getattr(statement, field))
        del self._guards[depth:]


class _Problem:
    def __init__(self, s: Expressions, loop: Any) -> None:
        self.context = z3.Context()
        self.written = set(written(loop))
        self.shared = {data for data in self.written if data not in s.private}
        self.is_parallel = loop.kind == tir.ForKind.PARALLEL
        self.solver = z3.SimpleSolver(ctx=self.context)
        self.solver.set("rlimit", _EFFORT)
        self.variables, self.reducers = s.variables, s.reducers
        self._numbers: dict[object, int] = {}

    def is_possible(self, *clauses: Any) -> bool:
        return bool(self.solver.check(*clauses) != z3.unsat)

    def unknown(self, name: object, operands: list[Any]) -> Any:
        number = self._numbers.setdefault((name, len(operands)), len(self._numbers))
        sorts = [z3.IntSort(self.context)] * (len(operands) + 1)
        return z3.Function(f"f{number}", *sorts)(*operands)

    def outer(self, variable: Any) -> Any:
        """What the loop finds outside itself is the same in both iterations."""
        term, tile = self.unknown(variable, []), self.variables.get(variable)
        if isinstance(tile, Tile) and tile.bounds:
            if tile.known is not None:
                return z3.IntVal(tile.known, self.context)
            self.solver.add(tile.bounds[0] <= term, term <= tile.bounds[1])
        return term


def _flat(problem: _Problem, access: Access) -> Any:
    flat = z3.IntVal(0, problem.context)
    for index, extent in zip(access.indices, access.buffer.shape, strict=True):
        size = extent.value if kind(extent) == "IntImm" else problem.unknown(object(), [])
        flat = flat * size + index
    return flat


def find_conflict(s: Expressions, loop: Any) -> Access | None:
    """A write that another iteration may meet. The user answers for it that a parallel loop's
    stores do not collide where their indices are only known at run time, as in a scatter."""
    problem = _Problem(s, loop)
    one, other = _Iteration(problem, loop, s.place), _Iteration(problem, loop, s.place)
    problem.solver.add(one.counter != other.counter)
    for a, b in itertools.product(one.accesses, other.accesses):
        if a.role == "read" or not a.buffer.data.same_as(b.buffer.data):
            continue
        if a.role == b.role == "atomic":
            continue
        clauses = [*a.guards, *b.guards]
        if a.role == b.role:
            if problem.is_parallel and (a.is_opaque or b.is_opaque):
                continue
            if a.value is not None and b.value is not None:
                clauses.append(a.value != b.value)
        if a.buffer.same_as(b.buffer):
            pairs = list(zip(a.indices, b.indices, strict=True))
            if any(i.eq(one.counter) and j.eq(other.counter) for i, j in pairs):
                continue
            clauses += [i == j for i, j in pairs]
        elif a.buffer.dtype == b.buffer.dtype and a.buffer.scope() != "global":
            clauses.append(_flat(problem, a) == _flat(problem, b))
        if problem.is_possible(*clauses):
            return a
    return None
