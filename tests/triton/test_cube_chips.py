"""The kernels of isotile.cube give the interpreter's bits compiled for the CPU and for each chip.

A finding of the simulator would raise from its launch.
"""

import functools

import pytest
import torch

from isotile import cube
from isotile.cube import Plan
from isotile.triton import settings, simulations

SMALL = Plan(tile=16, blocks=3)


def random(shape, dtype):
    generator = torch.Generator().manual_seed(0)
    if dtype.is_floating_point:
        return torch.randn(shape, generator=generator).to(dtype)
    return torch.randint(-128, 128, shape, generator=generator).to(dtype)


def scan(algorithm, tile, dtype, blocks=2):
    """Two chunks, with blocks of several tiles, a part of one, and a part of a row."""
    n = blocks * min(12 * tile**2, 3 << 14)
    plan = Plan(algorithm=algorithm, tile=tile, blocks=blocks, chunk=n)
    return lambda: [cube.cumsum(random((n + 5 * tile + 3,), dtype), start=3, plan=plan)]


def spmv(dtype):
    indptr, columns = torch.tensor([0, 0, 7, 300, 300, 531]), torch.arange(531) * 7 % 40
    return [cube.spmv(random((531,), dtype), indptr, columns, random((40,), dtype), plan=SMALL)]


HALF, BYTE = torch.float16, torch.int8
CASES = {
    "scan_u": scan("scan_u", 16, HALF),
    "scan_u of bytes": scan("scan_u", 16, BYTE),
    "scan_u of large tiles": scan("scan_u", 128, HALF, blocks=1),
    "scan_uc": scan("scan_uc", 32, HALF),
    "scan_ul1": scan("scan_ul1", 32, HALF),
    "mcscan": scan("mcscan", 32, BYTE),
    "multi_cube": scan("multi_cube", 64, HALF),
    "vector": scan("vector", 16, HALF),
    "short rows": lambda: [cube.cumsum_rows(random((19, 53), HALF), plan=SMALL)],
    "total": lambda: [cube.total(random((2003,), HALF), plan=SMALL)],
    "compress": lambda: [cube.compress(random((601,), HALF), random((601,), BYTE) > 0, plan=SMALL)],
    "sort": lambda: cube.sort(random((531,), HALF), plan=SMALL),
    "spmv of bytes": lambda: spmv(BYTE),
    "inverse": lambda: [cube.tri_inverse(random((2, 37, 37), HALF) / 8)],
}


def bits(name):
    torch.set_deterministic_debug_mode("error")  # which poisons new tensors
    try:
        return [result.numpy().tobytes() for result in CASES[name]()]
    finally:
        torch.set_deterministic_debug_mode("default")


@functools.cache
def reference(name):
    with settings(target="interpreter"):
        return bits(name)


@pytest.mark.thinned
@pytest.mark.parametrize("target", ["cpu", "ascend-a2", "ascend-950"])
@pytest.mark.parametrize("name", CASES)
def test_every_target_gives_the_same_bits(name, target):
    with settings(target=target), simulations() as runs:
        assert bits(name) == reference(name)
    assert bool(runs) == (target != "cpu")
