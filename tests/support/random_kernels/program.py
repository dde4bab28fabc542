"""A whole kernel, with its grid and its arguments."""

import math
from dataclasses import dataclass

import numpy as np

from .statements import function_body
from .tensors import Tensor
from .values import COMBINERS
from .writer import PARAMETERS, Index, Scope, Writer

_GRIDS = (1,), (2,), (3,), (5,), (9,), (2, 2), (3, 2), (2, 1, 3), (2, 2, 2)
_HEADING = "import triton\nimport triton.language as tl"
_PROGRAM = (
    "(tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0)"
    " + tl.program_id(0)"
)


@dataclass
class Program:
    """`source` is a module, whose function `kernel` takes the tensors and then the numbers."""

    seed: int
    source: str
    grid: tuple
    tensors: dict  # by name: the type and the number of elements, or the name of the same tensor
    numbers: dict

    def arguments(self):
        """By name, in their order. The tensors are new, and the same at each call."""
        random, found = np.random.default_rng(self.seed), {}
        has_extremes = random.random() < 0.1
        for name, what in self.tensors.items():
            is_alias = isinstance(what, str)
            found[name] = found[what] if is_alias else Tensor.random(random, *what, has_extremes)
        return found | self.numbers


def _lay_out(w, n_programs):
    """The tensors, and the lines that move each pointer to offset 0 of the program's part."""
    tensors, lines = {}, []
    for buffer in w.buffers.values():
        origin = buffer.drift - buffer.low
        size = origin + buffer.high + buffer.drift + 1
        pitch = 0 if buffer.role == "in" else size
        tensors[buffer.name] = buffer.dtype, size + pitch * (n_programs - 1)
        lines.append(f"    {buffer.name} += pid * {pitch} + {origin}")
        if buffer.alias is not None:
            tensors[f"{buffer.name}_alias"] = buffer.name
            lines.append(f"    {buffer.name}_alias += pid * {pitch} + {origin + buffer.alias}")
    return tensors, lines


def generate(seed):
    w = Writer(seed)
    grid = w.choice(_GRIDS)
    n_programs = math.prod(grid)
    w.scopes = [Scope(Index("0", 0, 0), indices=[Index("pid", 0, n_programs - 1)])]
    function_body(w, w.randint(3, 10), [], 0.04)
    tensors, moves = _lay_out(w, n_programs)
    kernel = ["@triton.jit", f"def kernel({PARAMETERS}):", f"    pid = {_PROGRAM}"]
    parts = _HEADING, COMBINERS.strip(), *w.functions, "\n".join(kernel + moves + w.lines)
    source = "\n\n\n".join(parts).replace(PARAMETERS, ", ".join([*tensors, *w.numbers]))
    return Program(seed, source + "\n", grid, tensors, w.numbers)
