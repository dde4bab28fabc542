"""Random kernels in which dots and vector work feed each other through for, while and if.

They have few types and plain accesses, so that a chip's cores have much to hand to each other.
"""

import random

from .program import Program

N_PLACES = 8  # tiles in a program's part of each tensor
SIDES = (16, 16, 32, 32, 64)


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice = self.random.choice
        is_large = self.random.random() < 0.06
        self.m, self.n = (self.choice((64, 128, 256) if is_large else SIDES) for _ in range(2))
        self.n = self.m if self.random.random() < 0.4 else self.n
        self.place = max(self.m, self.n, 64) ** 2
        self.deepest = 1 if is_large else 3
        self.lines, self.n_names = [], 0
        self.tiles, self.counters = ["a", "b", "c"], ["pid"]

    def line(self, depth, text):
        self.lines.append("    " * (depth + 1) + text)

    def name(self, letter):
        self.n_names += 1
        return f"{letter}{self.n_names}"

    def tile(self):
        return self.choice([self.tiles[-1], self.tiles[-1], self.choice(self.tiles)])

    def pointers(self, tensor, n_rows, n_columns):
        place = f"({self.choice(self.counters)} + {self.random.randrange(N_PLACES)}) % {N_PLACES}"
        rows, columns = f"tl.arange(0, {n_rows})[:, None]", f"tl.arange(0, {n_columns})[None, :]"
        strides = self.choice([(n_columns, 1)] * 3 + [(1, n_rows)])
        pointers = f"{tensor} + {place} * {self.place} + {rows} * {strides[0]}"
        mask = self.choice([None, None, f"{rows} < edge", f"{columns} < edge"])
        return f"{pointers} + {columns} * {strides[1]}", mask

    def load(self, tensor, n_rows, n_columns):
        pointers, mask = self.pointers(tensor, n_rows, n_columns)
        return f"tl.load({pointers}, {mask}, 0.0)" if mask else f"tl.load({pointers})"

    def factor(self, dtype, shape):
        ways = [self.load(dtype, *shape), f"tl.trans({self.load(dtype, *shape[::-1])})"]
        if shape == (self.m, self.n):
            ways += [f"{self.tile()}.to(tl.{dtype})"] * 3
            ways += [f"tl.maximum({self.tile()}, 0.0).to(tl.{dtype})"]
        if shape == (self.n, self.m):
            ways += [f"tl.trans({self.tile()}.to(tl.{dtype}))"]
        return self.choice(ways)

    def dot(self, target):
        dtype, k = self.choice(["float16", "float32"]), self.choice([self.n, self.n, self.m, 16])
        start = self.choice([None, None, target, target, self.tile(), f"{target} * row[:, None]"])
        left, right = self.factor(dtype, (self.m, k)), self.factor(dtype, (k, self.n))
        return f"tl.dot({left}, {right}, {start})"

    def vector_work(self):
        x, y = self.tile(), self.choice(self.tiles)
        return self.choice(
            [
                f"tl.exp(-tl.abs({x} - row[:, None]))",
                f"{x} / (1 + tl.abs({x}))",
                f"{x} * 0.125 + {y} * 0.25",
                f"tl.minimum({x} * 0.1 + column[None, :], 1.0)",
                f"tl.where({x} > total, {y}, 0.5)",
                f"tl.cumsum({x}, {self.choice([0, 1])}) * 0.01",
                f"tl.trans({x})" if self.m == self.n else x,
                y,
                f"tl.zeros(({self.m}, {self.n}), tl.float32)",
                self.load(self.choice(["float32", "float32", "out"]), self.m, self.n),
            ]
        )

    def assign(self, depth):
        target = self.choice(self.tiles)
        value = self.dot(target) if self.random.random() < 0.5 else self.vector_work()
        if self.random.random() < 0.5:
            self.tiles.append(target := self.name("t"))
        self.line(depth, f"{target} = {value}")

    def reduce(self, depth):
        name, axis = self.choice([("row", 1), ("row", 1), ("column", 0), ("total", None)])
        fold = f"tl.{self.choice(['max', 'min', 'sum'])}({self.tile()}, {axis}) * 0.01"
        self.line(depth, f"{name} = {self.choice([fold, f'{name} * 0.5 + {fold}'])}")

    def store(self, depth):
        tensor = self.choice(["out", "out", "out_half"])
        pointers, mask = self.pointers(tensor, self.m, self.n)
        self.line(depth, f"tl.store({pointers}, {self.tile()}, {mask})")

    def like_attention(self, depth):
        scores, weights, target = self.name("t"), self.name("t"), self.choice(self.tiles)
        loads = (self.load("float16", *shape) for shape in ((self.m, 16), (16, self.n)))
        self.line(depth, f"{scores} = tl.dot({', '.join(loads)})")
        self.line(depth, f"{weights} = tl.exp(-tl.abs({scores}))")
        product = f"tl.dot({weights}.to(tl.float16), {self.load('float16', self.n, self.n)}"
        ways = (
            f"{product}, {target})",
            f"{target} * 0.5 + {product})",
            f"{product}, {target} * 0.5)",
        )
        self.line(depth, f"{target} = {self.choice(ways)}")
        self.tiles += [scores, weights]

    def control(self, depth):
        counter, n_trips = self.name("i"), f"(trips + {self.choice(self.counters)}) % {6 - depth}"
        kind = self.choice(["for", "for", "for", "while", "if", "if"])
        if kind == "if":
            parity = f"{self.choice(self.counters)} % 2 == 0"
            self.line(depth, f"if {self.choice([parity, parity, 'total > 0.01'])}:")
            self.block(depth + 1)
            if self.random.random() < 0.6:
                self.line(depth, "else:")
                self.block(depth + 1)
            return
        if kind == "while":
            self.line(depth, f"{counter} = 0")
        heading = f"{counter} in range({n_trips})" if kind == "for" else f"{counter} < {n_trips}"
        self.line(depth, f"{kind} {heading}:")
        self.counters.append(counter)
        self.block(depth + 1)
        self.counters.pop()
        if kind == "while":
            self.line(depth + 1, f"{counter} += 1")

    def block(self, depth):
        n_outer = len(self.tiles)
        kinds = self.assign, self.reduce, self.store, self.like_attention, self.control
        weights = 6, 1.5, 1.5, 1, (4 if depth == 0 else 1.5) * (depth < self.deepest)
        for kind in self.random.choices(kinds, weights, k=self.random.randint(1, 4) + (depth == 0)):
            kind(depth)
        if len(self.tiles) > n_outer:
            kept = self.choice(self.tiles[:n_outer])
            self.line(depth, f"{kept} = {kept} * 0.5 + {self.tiles[-1]} * 0.01")
        del self.tiles[n_outer:]


def generate_mixed(seed):
    w = _Writer(seed)
    m, n, n_programs = w.m, w.n, w.choice([1, 2, 3, 5])
    part = (N_PLACES + 4) * w.place
    for line in (
        "pid = tl.program_id(0)",
        f"out += pid * {part}",
        f"out_half += pid * {part}",
        f"a = tl.zeros(({m}, {n}), tl.float32)",
        f"b = {w.load('float32', m, n)}",
        f"c = tl.full(({m}, {n}), 0.5, tl.float32)",
        f"row = tl.full(({m},), 0.25, tl.float32)",
        f"column = tl.zeros(({n},), tl.float32)",
        "total = 0.0",
    ):
        w.line(0, line)
    w.block(0)
    everything = f"tl.arange(0, {m})[:, None] * {n} + tl.arange(0, {n})[None, :]"
    for i, value in enumerate(["a", "b", "c", "row[:, None] + column[None, :] + total"]):
        w.line(0, f"tl.store(out + {(N_PLACES + i) * w.place} + {everything}, {value})")
    tensors = {dtype: (dtype, N_PLACES * w.place) for dtype in ("float16", "float32")}
    tensors |= {"out": ("float32", n_programs * part), "out_half": ("float16", n_programs * part)}
    numbers = {"trips": w.random.randint(2, 7), "edge": w.choice([0, 3, 17, 33, 61, 300])}
    heading = f"@triton.jit\ndef kernel({', '.join([*tensors, *numbers])}):"
    source = "\n".join(["import triton\nimport triton.language as tl\n\n", heading, *w.lines, ""])
    return Program(seed, source, (n_programs,), tensors, numbers)
