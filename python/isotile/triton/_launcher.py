"""The launch of one compiled kernel."""

import contextlib
import dataclasses
import struct
import sys
from collections.abc import Callable
from ctypes import addressof, c_char, c_void_p, cast, sizeof
from operator import index
from typing import Any

from .._abi import Error
from .._errors import ArgumentTypeError, FindingError, InvalidArgumentError, UnsupportedError
from ..ops import _handle
from . import _abi
from ._arguments import POINTER, REFUSALS, Parameter, extent, is_on_npu, parameters
from ._kernel import Kernel
from ._settings import Settings
from ._simulation import Simulation
from ._simulator import simulate
from .ascend._launch import ACTING

_HEADER = _abi.LAUNCH_ARGS
_borrow = (c_char * 0).from_buffer


class _Printer:
    """Writes a kernel's lines. An exception cannot pass through C, so it waits for finish()."""

    def __init__(self) -> None:
        failures: list[BaseException] = []

        def write(context: object, line: bytes) -> None:
            try:
                if not failures:
                    print(line.decode(errors="backslashreplace"))
            except BaseException as error:
                failures.append(error)

        self._failures, self._callback = failures, _abi.PrintFn(write)
        self.address = cast(self._callback, c_void_p).value

    def finish(self) -> None:
        if self._failures:
            raise self._failures.pop()
        if sys.stdout is not None:
            sys.stdout.flush()


def _failure(status: int, error: Error, simulation: Simulation | None) -> Exception:
    failure = _abi.failure(status, error)
    if isinstance(failure, FindingError):
        failure.simulation = simulation
    return failure


class Launcher:
    """Any thread may call it. A call's one buffer holds its isotile_launch_args, its arguments,
    their extents and its isotile_error, in that order."""

    def __init__(
        self,
        name: str,
        parameters: list[Parameter],
        settings: Settings,
        may_print: bool,
        arrangements: list[list[int]],
        compile_for_npu: Callable[[Settings], bytes] | None = None,
    ) -> None:
        """An arrangement is the positions of the arguments that a caller may give."""
        self._settings, self._compile_for_npu = settings, compile_for_npu
        self._npu_kernel: Any = None
        self._name, self._parameters, self._has_print = name, parameters, may_print
        self._checks_bounds = settings.check_bounds
        self._launch = _abi.functions().kernel_launch

        self._arguments = struct.Struct("<" + "".join(p.kind.code for p in parameters))
        self._extents = struct.Struct(f"{2 * len(parameters) * self._checks_bounds}P")
        self._extents_at = _HEADER.size + self._arguments.size
        self._error_at = self._extents_at + self._extents.size
        self._n_bytes = self._error_at + sizeof(Error)
        self._converters = {
            len(given): [(given.index(p.position), p.converter()) for p in parameters]
            for given in arrangements
        }

    def __call__(
        self,
        x: Any,
        y: Any,
        z: Any,
        stream: object,
        kernel: Kernel,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Any,
        exit_hook: Any,
        *args: Any,
    ) -> Simulation | None:
        memory = bytearray(self._n_bytes)
        try:
            converters = self._converters[len(args)]
            values = [convert(args[position]) for position, convert in converters]
            self._arguments.pack_into(memory, _HEADER.size, *values)
            if (index(x) | index(y) | index(z)) >> 31:
                raise OverflowError
        except REFUSALS:
            if not self._has_npu_tensor(args):
                self._explain((x, y, z), args)
                raise
            memory.clear()
        if not memory:
            self._launch_on_npu((x, y, z), args, launch_metadata, enter_hook, exit_hook)
            return None
        address = addressof(_borrow(memory))
        extents = 0
        if self._checks_bounds:
            self._extents.pack_into(memory, self._extents_at, *self._find_extents(args))
            extents = address + self._extents_at
        printer = _Printer() if self._has_print else None
        fields = address + _HEADER.size, len(values), extents, printer.address if printer else 0, 0
        _HEADER.pack_into(memory, 0, _HEADER.size, x, y, z, *fields)

        error, simulation = address + self._error_at, None
        if enter_hook is not None:
            enter_hook(launch_metadata)
        if kernel.is_for_chip:
            status, simulation = simulate(kernel, address, error)
        else:
            handle = _handle.current or _handle.get()
            status = self._launch(handle.pointer, kernel.pointer, address, error)
        if exit_hook is not None:
            exit_hook(launch_metadata)
        if printer:
            printer.finish()
        if status:
            raise _failure(status, Error.from_buffer(memory, self._error_at), simulation)
        return simulation

    def _has_npu_tensor(self, args: tuple[Any, ...]) -> bool:
        converters = self._converters.get(len(args), [])
        with contextlib.suppress(*REFUSALS):
            return self._compile_for_npu is not None and any(
                is_on_npu(parameter.value(args[at]))
                for parameter, (at, _) in zip(self._parameters, converters, strict=True)
            )
        return False

    def _launch_on_npu(
        self, grid: tuple[Any, ...], args: tuple[Any, ...], metadata: object, enter: Any, leave: Any
    ) -> None:
        from ._npu import NpuKernel

        assert self._compile_for_npu
        if self._npu_kernel is None:
            self._npu_kernel = NpuKernel(
                self._name, self._parameters, self._settings, self._compile_for_npu
            )
        arguments = [args[at] for at, _ in self._converters[len(args)]]
        if enter is not None:
            enter(metadata)
        self._npu_kernel.launch(self._checked_grid(grid), arguments)
        if leave is not None:
            leave(metadata)

    def _find_extents(self, args: tuple[Any, ...]) -> list[int]:
        ends: list[int] = []
        for parameter, (at, _) in zip(self._parameters, self._converters[len(args)], strict=True):
            ends += extent(parameter.value(args[at])) if parameter.kind is POINTER else (0, 0)
        return ends

    def _checked_grid(self, grid: tuple[Any, ...]) -> tuple[int, ...]:
        try:
            sizes = tuple(map(index, grid))
        except TypeError:
            raise ArgumentTypeError(
                f"{self._name}: the grid must hold integers, but is {grid}"
            ) from None
        if not all(0 <= size < 2**31 for size in sizes):
            raise InvalidArgumentError(
                f"{self._name}: each size of the grid must be from 0 to {2**31 - 1}, but it is "
                f"{sizes}"
            ) from None
        return sizes

    def _explain(self, grid: tuple[Any, ...], args: tuple[Any, ...]) -> None:
        self._checked_grid(grid)
        if len(args) not in self._converters:
            raise ArgumentTypeError(
                f"{self._name} takes {max(self._converters)} arguments, not {len(args)}"
            ) from None
        for parameter, (at, _) in zip(self._parameters, self._converters[len(args)], strict=True):
            parameter.check(self._name, args[at])


def launcher_of(source: Any, metadata: Any) -> Launcher:
    """For a kernel that Triton has compiled."""
    found = parameters(source)
    if [p.kind is POINTER for p in found] != [t == "ptr" for t in metadata.parameter_types]:
        raise UnsupportedError(
            f"{metadata.name}: the signature {source.signature} does not match the parameters of "
            f"the kernel, which are ({', '.join(metadata.parameter_types)})"
        )
    # Whoever calls a CompiledKernel may leave out all constants, or those that its signature
    # leaves out. The number of arguments tells which.
    names = list(source.fn.arg_names if hasattr(source, "fn") else source.signature)
    arrangements = [
        sorted({parameter.position for parameter in found}),
        [position for position, name in enumerate(names) if name in source.signature],
        list(range(len(names))),
    ]
    settings = Settings.from_arch(metadata.target.arch)

    def compile_for_npu(chosen: Settings) -> bytes:
        from triton import compile

        target = dataclasses.replace(metadata.target, arch=chosen.as_arch())
        options = {name: getattr(metadata, name, None) for name in ("debug", *ACTING)}
        return str(compile(source, target, options).asm["pipe"]).encode()

    return Launcher(
        metadata.name, found, settings, metadata.has_print, arrangements, compile_for_npu
    )
