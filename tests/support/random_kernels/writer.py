"""The state of a kernel while it is written: its lines, its parameters and what is in scope."""

import contextlib
import math
import random
from dataclasses import dataclass, field
from typing import NamedTuple

BITS = {"int1": 1, "float8e4nv": 8, "float8e5": 8, "bfloat16": 16}
BITS |= {f"{sign}int{n}": n for sign in ("", "u") for n in (8, 16, 32, 64)}
BITS |= {f"float{n}": n for n in (16, 32, 64)}
EXTENTS = 1, 2, 4, 8, 16, 32, 64
MOST_ELEMENTS = 4096

# Stands for all of the kernel's parameters, which are not known before its end.
PARAMETERS = "<parameters>"


def is_float(dtype):
    return "float" in dtype


def is_fp8(dtype):
    return dtype.startswith("float8")


@dataclass(eq=False)
class Value:
    """A variable that may hold anything of its type. The shape of a scalar is ()."""

    name: str
    dtype: str
    shape: tuple
    is_used: bool = False

    def use(self):
        self.is_used = True
        return self.name


class Index(NamedTuple):
    """An expression of integers, which lie from `low` to `high` wherever they are not masked."""

    text: str
    low: int
    high: int


@dataclass(eq=False)
class Buffer:
    """A tensor that grows to hold whatever the kernel may touch. Each program of the grid has a
    part of its own, unless the role is "in", which is only read."""

    role: str
    dtype: str
    low: int = 0
    high: int = 0
    drift: int = 0  # how far all the steps of its pointers can take one of them
    alias: int | None = None  # where a second parameter points, if there is one

    @property
    def name(self):
        return f"{self.role}_{self.dtype}"

    def reach(self, low, high):
        self.low, self.high = min(self.low, low), max(self.high, high)


@dataclass
class Scope:
    """`trip` numbers the runs of a block within one program."""

    trip: Index
    values: list = field(default_factory=list)
    indices: list = field(default_factory=list)
    places: list = field(default_factory=list)
    assigned: list = field(default_factory=list)


class Writer(random.Random):
    """A kernel keeps to a few extents and types, so that its values often fit each other."""

    def __init__(self, seed):
        super().__init__(seed)
        self.extents = self.choices(EXTENTS, (2, 2, 3, 4, 5, 3, 2), k=self.randint(1, 3))
        self.dtypes = self.sample(sorted(BITS), self.randint(1, 3))
        self.dtypes += self.choice([["float32"] * 2, ["int32"], ["float32", "int32"]])
        self.shapes = []
        self.lines, self.functions, self.scopes = [], [], []
        self.buffers, self.numbers = {}, {}
        self.n_names = self.n_calls = 0

    def chance(self, probability):
        return self.random() < probability

    def pick(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def recent(self, items):
        return items[-1 - int(len(items) * self.random() ** 2)]

    def shape(self, lowest_rank=0):
        known = [shape for shape in self.shapes if len(shape) >= lowest_rank]
        if known and self.chance(0.75):
            return self.choice(known)
        while True:
            rank = self.pick({0: 1, 1: 4, 2: 7, 3: 3})
            shape = tuple(self.extent() for _ in range(rank))
            if rank >= lowest_rank and math.prod(shape) <= MOST_ELEMENTS:
                self.shapes += [shape] * (rank > 0)
                return shape

    def extent(self):
        return self.choice(self.extents if self.chance(0.8) else EXTENTS)

    def dtype(self, suits=lambda dtype: True):
        own = [dtype for dtype in self.dtypes if suits(dtype)]
        return self.choice(own or [dtype for dtype in sorted(BITS) if suits(dtype)])

    def buffer(self, role, dtype):
        return self.buffers.setdefault((role, dtype), Buffer(role, dtype))

    def number(self, value):
        """A constant, or a parameter with this value."""
        if self.chance(0.5):
            return str(value) if value >= 0 else f"({value})"
        name = f"n{value}".replace("-", "_minus_")
        self.numbers[name] = value
        return name

    def name(self, prefix):
        self.n_names += 1
        return f"{prefix}{self.n_names}"

    @property
    def scope(self):
        return self.scopes[-1]

    def visible(self, kind):
        return [item for scope in self.scopes for item in getattr(scope, kind)]

    def line(self, text):
        self.lines.append("    " * len(self.scopes) + text)

    def let(self, prefix, text):
        """A variable that no other statement picks."""
        name = self.name(prefix)
        self.line(f"{name} = {text}")
        return name

    def define(self, text, dtype, shape):
        return self.declare(self.let("v", text), dtype, shape)

    def declare(self, name, dtype, shape):
        self.scope.values.append(Value(name, dtype, tuple(shape)))
        return self.scope.values[-1]

    @contextlib.contextmanager
    def block(self, heading, trip=None):
        """`trip` counts from 0 if the block is a loop's."""
        self.line(heading)
        runs, start = self.scope.trip, len(self.lines)
        if trip:
            n = trip.high + 1
            runs = Index(f"({runs.text} * {n} + {trip.text})", 0, (runs.high + 1) * n - 1)
        self.scopes.append(Scope(runs))
        yield
        if len(self.lines) == start:
            self.line("pass")
        assigned = self.scopes.pop().assigned
        self.scope.assigned += assigned
        for value in assigned:
            value.is_used = False
