"""Launches on the simulator: their options, and who gets their simulations."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from ctypes import byref, c_void_p, sizeof
from typing import NamedTuple

from .. import _checks
from . import _abi, _timing
from ._kernel import Kernel
from ._simulation import Simulation, format_of


class _Block(NamedTuple):
    flags: int = 0
    n_groups: int = 0
    step_limit: int = 0
    collectors: tuple[list[Simulation], ...] = ()


_NO_BLOCK = _Block()
_block = ContextVar("isotile.triton.simulations", default=_NO_BLOCK)


@contextlib.contextmanager
def simulations(
    *,
    timing_only: bool = False,
    timeline: bool = False,
    n_groups: int | None = None,
    step_limit: int | None = None,
) -> Iterator[list[Simulation]]:
    """Gives a list that collects a Simulation for each launch that this thread makes on the
    simulator inside the block, failed ones too.

    `timing_only` computes no tiles and writes nothing. `timeline` keeps what a trace and a report
    need. An inner block adds its options to an outer one's, and both lists get its launches.
    """

    def count(name: str, value: int | None, otherwise: int) -> int:
        return otherwise if value is None else _checks.integer(f"simulations: {name}", value, 1)

    outer = _block.get()
    runs: list[Simulation] = []
    inner = _Block(
        outer.flags
        | _abi.TIMING_ONLY * _checks.boolean("simulations: timing_only", timing_only)
        | _abi.KEEP_TIMELINE * _checks.boolean("simulations: timeline", timeline),
        count("n_groups", n_groups, outer.n_groups),
        count("step_limit", step_limit, outer.step_limit),
        (*outer.collectors, runs),
    )
    token = _block.set(inner)
    try:
        yield runs
    finally:
        _block.reset(token)


def simulate(kernel: Kernel, args: int, error: int) -> tuple[int, Simulation | None]:
    """Takes the addresses of an isotile_launch_args and an isotile_error, and gives the status.
    There is no simulation if the launch could not begin."""
    block, pointer = _block.get(), c_void_p()
    options = _abi.SimulateOptions(
        sizeof(_abi.SimulateOptions), block.flags, block.step_limit, block.n_groups
    )
    if trace := os.environ.get("ISOTILE_TRACE"):
        format_of("ISOTILE_TRACE", trace)
        options.flags |= _abi.KEEP_TIMELINE
    status = _abi.functions().kernel_simulate(kernel.pointer, args, options, byref(pointer), error)
    if not pointer:
        return status, None
    simulation = Simulation(pointer)
    for runs in block.collectors:
        runs.append(simulation)
    _timing.note_launch(simulation)
    if trace:
        simulation.save(trace)
    return status, simulation
