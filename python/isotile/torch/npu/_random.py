"""The default generators, one for each device."""

import functools
from collections.abc import Iterable

import torch
from torch import Tensor

from .. import _native
from ._devices import Device, index_of


@functools.cache
def generators() -> tuple[torch.Generator, ...]:
    return tuple(map(torch.ops.isotile.default_generator, range(_native.n_devices)))


def manual_seed(seed: int) -> None:
    if generators():
        generators()[index_of(None)].manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    for generator in generators():
        generator.manual_seed(int(seed))


def seed() -> None:
    if generators():
        generators()[index_of(None)].seed()


def seed_all() -> None:
    if generators():
        manual_seed_all(generators()[0].seed())


def initial_seed() -> int:
    return generators()[index_of(None)].initial_seed()


def get_rng_state(device: Device = "npu") -> Tensor:
    return generators()[index_of(device)].get_state()


def set_rng_state(new_state: Tensor, device: Device = "npu") -> None:
    generators()[index_of(device)].set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    return [generator.get_state() for generator in generators()]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
