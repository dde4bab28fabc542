"""Checks Triton expressions against their known results, on all targets.

A table from expressions to their results becomes one kernel, because each compilation takes time.
"""

import importlib.util
import math
from typing import NamedTuple

import numpy as np
import torch

from chips import CHIPS, launched_kernels, pipe_text, running_instead
from isotile.triton import settings
from isotile.triton._settings import Settings

HEADER = """
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def plus(a, b):
    return a + b

@triton.jit
def larger(a, b):
    return tl.maximum(a, b)

@triton.jit
def extremes(low_a, high_a, low_b, high_b):
    return tl.minimum(low_a, low_b), tl.maximum(high_a, high_b)

@triton.jit
def compose(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b

@triton.jit
def order(a, b):
    if a < b:
        return -1
    elif a == b:
        return 0
    return 1

@triton.jit
def divide(a, b):
    return a // b, a % b
"""


class Near(NamedTuple):
    """A result that may be off by `ulps` units of the larger of itself and `floor`."""

    value: object
    ulps: float
    floor: float = 0.0


def tensor(value):
    return value if isinstance(value, torch.Tensor) else torch.from_numpy(np.array(value))


def bits(x):
    """All NaNs count as one."""
    integers = x.contiguous().view(getattr(torch, f"int{8 * x.itemsize}"))
    return integers.masked_fill(x.double().isnan(), -1) if x.is_floating_point() else integers


def offsets(shape):
    terms = [
        f"tl.arange(0, {n})[{', '.join(':' if j == i else 'None' for j in range(len(shape)))}]"
        f" * {math.prod(shape[i + 1 :])}"
        for i, n in enumerate(shape)
    ]
    return " + ".join(terms) or "0"


def wrong_places(got, want):
    if not isinstance(want, Near):
        return bits(got) != bits(tensor(want))
    info, got, exact = torch.finfo(got.dtype), got.double(), tensor(want.value).double()
    slack = want.ulps * info.eps * exact.abs().clamp(min=max(want.floor, info.tiny))
    is_near = exact.isfinite() & ((got - exact).abs() <= slack)
    return ~(is_near | (got == exact) | (got.isnan() & exact.isnan()))


def check_table(folder, table, **inputs):
    """Each input is a tile of its name, and `name_at` points to it."""
    inputs = {name: tensor(value).contiguous() for name, value in inputs.items()}
    wanted = [tensor(want.value if isinstance(want, Near) else want) for want in table.values()]
    lines = [f"def kernel({''.join(f'{name}_at, ' for name in inputs)}outs):"]
    lines += [f"{name} = tl.load({name}_at + {offsets(x.shape)})" for name, x in inputs.items()]
    for i, (expression, want) in enumerate(zip(table, wanted, strict=True)):
        lines.append(f"tl.store(outs[{i}] + {offsets(want.shape)}, {expression})")
    path = folder / "table.py"
    path.write_text(f"{HEADER}\n@triton.jit\n" + "\n    ".join(lines) + "\n")
    spec = importlib.util.spec_from_file_location("table", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))

    compiled, interpreted = run_on_both_targets(
        lambda outs: module.kernel[(1,)](*inputs.values(), tuple(outs)),
        [torch.full(want.shape, 3).to(want.dtype) for want in wanted],
    )
    faults = []
    for i, (expression, want) in enumerate(table.items()):
        for source, other, wrong in (
            ("the reference", wanted[i], wrong_places(compiled[i], want)),
            ("the interpreter", interpreted[i], wrong_places(compiled[i], interpreted[i])),
        ):
            for at in wrong.flatten().nonzero()[:1, 0].tolist():
                ours, theirs = compiled[i].flatten()[at].item(), other.flatten()[at].item()
                faults.append(f"{expression} at {at} is {ours}, but {source} has {theirs}")
    assert not faults, "\n".join(faults)


def run_on_both_targets(launch, outputs):
    """The simulated chips must also agree with the interpreter."""
    copies, *on_chips = ([out.clone() for out in outputs] for _ in range(1 + len(CHIPS)))
    launch(outputs)
    with settings(target="interpreter"):
        with launched_kernels() as kernels:
            launch(copies)
        for chip, results in zip(CHIPS, on_chips, strict=True):
            with running_instead(
                kernels, [pipe_text(k, Settings(chip, "scalar")) for k in kernels]
            ):
                launch(results)
            for i, (got, wanted) in enumerate(zip(results, copies, strict=True)):
                assert torch.equal(bits(got), bits(wanted)), f"result {i} differs on {chip}"
    return outputs, copies


def launch_on_both_targets(kernel, grid, *args):
    """Gives the arguments as the kernel leaves them, on which the targets must agree."""
    tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
    rest = args[len(tensors) :]
    compiled, interpreted = run_on_both_targets(
        lambda outs: kernel[grid](*outs, *rest), [x.clone() for x in tensors]
    )
    for ours, theirs in zip(compiled, interpreted, strict=True):
        assert torch.equal(bits(ours), bits(theirs))
    return compiled


def normals(dtype, *shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).to(getattr(torch, dtype))
