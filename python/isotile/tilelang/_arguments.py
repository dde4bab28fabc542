"""A call's tensors against the shapes that the function declares, and its results."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import tilelang.language as T
import torch
from tilelang import tvm

from .._errors import ArgumentTypeError, InvalidArgumentError, KernelAssertionError
from ._export import Exported
from ._lanes import is_integer, limits
from ._tir import nodes, tir


class Plan(NamedTuple):
    """What follows from the arguments' shapes and integers."""

    sizes: list[int]
    layouts: dict[int, tuple[list[int], list[int], torch.dtype]]  # of tensors to make, by position
    grids: list[list[int]]


def _dense(shape: Sequence[int]) -> list[int]:
    return list(torch.empty(list(shape), device="meta").stride())


def _torch_type(buffer: Any) -> torch.dtype:
    dtype: torch.dtype = T.dtype(buffer.dtype).as_torch()
    return dtype


class Binder:
    def __init__(self, exported: Exported, results: list[int]) -> None:
        self._exported, self._results = exported, results
        self._inputs = [p for i, p in enumerate(exported.parameters) if i not in results]
        self._is_tensor = [isinstance(p, tir.Buffer) for p in self._inputs]
        self._is_integer = [
            isinstance(p, tir.Var) and is_integer(str(p.dtype)) for p in self._inputs
        ]
        self._plan = functools.lru_cache(256)(self._make_plan)

    def bind(self, given: Sequence[Any]) -> tuple[list[Any], list[list[int]]]:
        """The arguments of the launches, new tensors included, and the grid of each."""
        if len(given) != len(self._inputs):
            wanted = f"{len(self._inputs)} arguments ({', '.join(p.name for p in self._inputs)})"
            raise ArgumentTypeError(f"{self._exported.name} takes {wanted}, not {len(given)}")
        plan = self._plan(tuple(map(self._outline, range(len(given)), given)))
        arguments = list(given)
        for position, (shape, strides, dtype) in plan.layouts.items():
            arguments.insert(
                position, torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            )
        return arguments + plan.sizes, plan.grids

    def _blame(self, parameter: Any) -> str:
        return f"{self._exported.name}: {parameter.name}"

    def _outline(self, i: int, value: Any) -> Any:
        if self._is_tensor[i]:
            if not isinstance(value, torch.Tensor):
                raise ArgumentTypeError(
                    f"{self._blame(self._inputs[i])} must be a tensor, not {type(value).__name__}"
                )
            if value.layout != torch.strided or value.is_neg():
                raise InvalidArgumentError(
                    f"{self._blame(self._inputs[i])} does not hold its elements plainly; use "
                    f"{'.resolve_neg()' if value.is_neg() else '.to_dense()'}"
                )
            return tuple(value.shape), value.stride(), value.dtype
        try:
            return int(operator.index(value)) if self._is_integer[i] else None
        except TypeError:
            raise ArgumentTypeError(
                f"{self._blame(self._inputs[i])} must be an integer, not {type(value).__name__}"
            ) from None

    def _make_plan(self, outlines: tuple[Any, ...]) -> Plan:
        exported, known = self._exported, _Known(self._exported.name)
        tensors = []
        for parameter, outline in zip(self._inputs, outlines, strict=True):
            if isinstance(outline, int):
                known.set(parameter, outline)
            elif outline:
                if outline[2] != _torch_type(parameter):
                    raise ArgumentTypeError(
                        f"{self._blame(parameter)} must hold {_torch_type(parameter)}, not "
                        f"{outline[2]}"
                    )
                if len(outline[0]) != len(parameter.shape):
                    raise InvalidArgumentError(
                        f"{self._blame(parameter)} must have the shape {list(parameter.shape)}, "
                        f"not {list(outline[0])}"
                    )
                tensors.append((parameter, *outline[:2]))
        known.solve(
            [pair for b, shape, _ in tensors for pair in zip(b.shape, shape, strict=True)],
            [pair for b, _, strides in tensors for pair in zip(b.strides, strides, strict=False)],
        )
        for tensor in tensors:
            self._check(known, *tensor)
        for condition, message in exported.assertions:
            if not known.value(condition):
                raise KernelAssertionError(f"{exported.name}: {condition} does not hold: {message}")
        made = [*enumerate(exported.parameters + exported.workspaces)]
        return Plan(
            [known.value(size) for size in exported.sizes],
            {
                i: (*known.layout(buffer), _torch_type(buffer))
                for i, buffer in made
                if i in self._results or i >= len(exported.parameters)
            },
            [[max(known.value(n), 0) for n in launch.grid] for launch in exported.launches],
        )

    def _check(self, known: "_Known", buffer: Any, shape: Any, strides: Any) -> None:
        wanted, wanted_strides = known.layout(buffer)
        if wanted != list(shape):
            raise InvalidArgumentError(
                f"{self._blame(buffer)} must have the shape {wanted}, not {list(shape)}"
            )
        triples = zip(shape, strides, wanted_strides, strict=True)
        if 0 not in shape and any(n > 1 and found != stride for n, found, stride in triples):
            raise InvalidArgumentError(
                f"{self._blame(buffer)} must have the strides {wanted_strides}, not "
                f"{list(strides)}; use .contiguous(), or declare it as a T.StridedTensor"
            )


class _Known:
    """The values of the function's integer variables in one call."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._values: dict[Any, Any] = {}

    def set(self, variable: Any, value: int) -> None:
        lowest, highest = limits(str(variable.dtype))
        if not lowest <= value <= highest:
            raise InvalidArgumentError(
                f"{self._name}: {variable.name} is {value}, which does not fit {variable.dtype}"
            )
        self._values[variable] = tir.const(value, variable.dtype)

    def solve(self, *groups: list[tuple[Any, int]]) -> None:
        """From expressions and their values: first lone variables, then those like `2 * n + 1`."""
        for pairs in groups:
            for e, value in sorted(pairs, key=lambda pair: not isinstance(pair[0], tir.Var)):
                free = [n for n in nodes(e) if isinstance(n, tir.Var) and n not in self._values]
                if len(free) == 1 and (line := tvm.arith.detect_linear_equation(e, free)):
                    factor, rest = map(self.value, line)
                    if factor:
                        self.set(free[0], max((value - rest) // factor, 0))

    def value(self, e: Any) -> int:
        found = e
        if not isinstance(e, tir.IntImm):
            found = tvm.arith.Analyzer().simplify(tir.stmt_functor.substitute(e, self._values))
        if not isinstance(found, tir.IntImm):
            raise InvalidArgumentError(f"{self._name}: the arguments do not tell what {found} is")
        return int(found.value)

    def layout(self, buffer: Any) -> tuple[list[int], list[int]]:
        shape = [self.value(extent) for extent in buffer.shape]
        if min(shape, default=0) < 0:
            raise InvalidArgumentError(f"{self._name}: {buffer.name} would have the shape {shape}")
        return shape, [self.value(stride) for stride in buffer.strides] or _dense(shape)
