"""Times the example Triton kernels beside torch on as many threads, and Triton's own interpreter.

Contestants take turns, each for a run of calls, and a figure is the median of its runs. Every call
allocates its result. All data is float32. The caches of Triton and isotile start empty.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from programs import ROOT, make_plain_parser
from timing import race

sys.path.extend([str(ROOT / "examples"), str(ROOT / "tests" / "support")])
import triton_backend  # noqa: F401 (lets Triton find the checkout's back end)

# isort: split
import triton
import triton_kernels as kernels
from triton_kernels.add import add_kernel

from isotile import ops
from kernel_cases import CASES

Shape = tuple[int, ...]


@dataclass
class Subject:
    ours: Callable[..., torch.Tensor]
    eager: Callable[..., torch.Tensor]
    argument_shapes: Callable[[Shape], list[Shape]]
    shapes: list[Shape]  # Triton's interpreter gets the first
    with_compiled: bool = True

    def inputs(self, shape: Shape) -> list[torch.Tensor]:
        torch.manual_seed(0)
        return [torch.randn(one) for one in self.argument_shapes(shape)]

    def check(self, contestant: Callable[..., torch.Tensor], inputs: list[torch.Tensor]) -> None:
        got, wanted = contestant(*inputs), self.eager(*inputs)
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-5 * float(wanted.abs().max()))


ROWS: list[Shape] = [(512, 1024), (4096, 1024), (1024, 4096), (1823, 781)]
HEADS: list[Shape] = [(1, 8, 512, 64), (1, 8, 2048, 64), (1, 8, 1024, 128), (2, 6, 777, 64)]

SUBJECTS = {
    "softmax": Subject(kernels.softmax, lambda x: x.softmax(1), lambda shape: [shape], ROWS),
    "layer_norm": Subject(
        lambda x, weight, bias: kernels.layer_norm(x, weight, bias)[0],
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        lambda shape: [shape, shape[1:], shape[1:]],
        ROWS,
    ),
    "swiglu": Subject(
        kernels.swiglu, lambda gate, up: functional.silu(gate) * up, lambda shape: [shape] * 2, ROWS
    ),
    "matmul": Subject(
        kernels.matmul,
        torch.matmul,
        lambda mnk: [(mnk[0], mnk[2]), (mnk[2], mnk[1])],
        [(1024, 1024, 1024), (1000, 900, 1100)],
        with_compiled=False,
    ),
    **{
        name: Subject(
            partial(kernels.attention, causal=causal),
            partial(functional.scaled_dot_product_attention, is_causal=causal),
            lambda shape: [shape] * 3,
            HEADS,
            with_compiled=False,
        )
        for name, causal in (("attention", False), ("causal_attention", True))
    },
}


def label(name: str, shape: Shape) -> str:
    return f"{name:17}{' x '.join(map(str, shape)):20}"


def compare_with_torch(names: list[str]) -> None:
    print(f"\n{'':37}   isotile {'torch eager':>20} {'torch.compile':>20}")
    for name in names:
        subject = SUBJECTS[name]
        contestants = {"isotile": subject.ours, "eager": subject.eager}
        if subject.with_compiled:
            contestants["compiled"] = torch.compile(subject.eager, dynamic=False)
        for shape in subject.shapes:
            inputs = subject.inputs(shape)
            for contestant in contestants.values():
                subject.check(contestant, inputs)
            seconds = race({who: partial(call, *inputs) for who, call in contestants.items()})
            ours = seconds.pop("isotile")
            peers = (f"{peer * 1e6:9.0f} us {peer / ours:5.2f} x" for peer in seconds.values())
            print(f"{label(name, shape)}{ours * 1e6:7.0f} us", *peers, flush=True)


def time_subjects(names: list[str]) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for name in names:
        subject = SUBJECTS[name]
        inputs = subject.inputs(subject.shapes[0])
        subject.check(subject.ours, inputs)
        seconds |= race({name: partial(subject.ours, *inputs)})
    return seconds


def smallest_calls() -> dict[str, Callable[[], object]]:
    return {
        name: partial(case.ours, *case.make_inputs(*case.sizes[0])) for name, case in CASES.items()
    }


def time_first_calls(names: list[str]) -> dict[str, float]:
    """The kernels of the tests, then those timed here, whose tiles are larger."""
    calls = smallest_calls()
    for name in names:
        subject = SUBJECTS[name]
        shape = subject.shapes[0]
        calls[label(name, shape).rstrip()] = partial(subject.ours, *subject.inputs(shape))
    seconds = {}
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        seconds[name] = time.perf_counter() - start
    return seconds


JOBS = {job.__name__: job for job in (time_subjects, time_first_calls)}


def in_new_process(job: Callable[..., object], names: list[str], **environment: str) -> Any:
    build = str(Path(os.environ["ISOTILE_LIBRARY"]).parent)
    command = [sys.executable, __file__, "--build", build, "--job", job.__name__, "--subjects"]
    return json.loads(subprocess.check_output(command + names, env=os.environ | environment))


def caches_in(folder: str) -> dict[str, str]:
    return {"TRITON_CACHE_DIR": f"{folder}/triton", "ISOTILE_CACHE": f"{folder}/isotile"}


def compare_with_interpreter(names: list[str]) -> None:
    print(f"\n{'':37}   isotile  Triton's interpreter")
    theirs = in_new_process(time_subjects, names, TRITON_INTERPRET="1")
    for name, ours in time_subjects(names).items():
        print(
            f"{label(name, SUBJECTS[name].shapes[0])}{ours * 1e6:7.0f} us "
            f"{theirs[name] * 1e3:10.0f} ms {theirs[name] / ours:5.0f} x"
        )


def show_overheads(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        empty, filled = (
            in_new_process(time_first_calls, names, **caches_in(folder)) for _ in range(2)
        )
        os.environ.update(caches_in(folder))
        later = race(smallest_calls(), n_rounds=3)
        x = torch.ones(3)
        launch = race({"": lambda: add_kernel[(1,)](x, x, x, 3, BLOCK=16)})[""]
    print(
        "\nA host function's first call, and later ones on a tiny input. Row 1 also starts Triton."
    )
    print(f"{'':37} empty caches  from disk      later")
    for name in empty:
        last = f"{later[name] * 1e6:7.0f} us" if name in later else ""
        print(f"{name:37} {empty[name] * 1e3:9.0f} ms {filled[name] * 1e3:7.0f} ms {last}")
    print(f"\nA cached launch, without a host function: {launch * 1e6:.1f} us")


PARTS = {
    "torch": compare_with_torch,
    "interpreter": compare_with_interpreter,
    "overheads": show_overheads,
}


def main() -> None:
    parser = make_plain_parser(__doc__)
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ["ISOTILE_LIBRARY"] = str(options.build / "libisotile.so")
    os.environ["TRITON_DEFAULT_BACKEND"] = "isotile"
    torch.set_num_threads(ops.get_num_threads())
    if options.job:
        print(json.dumps(JOBS[options.job](options.subjects)))
        return
    versions = ", ".join(f"{peer.__name__} {peer.__version__}" for peer in (triton, torch, np))
    print(f"{ops.get_isa()}, {ops.get_num_threads()} threads; {versions}")
    print("A factor is the peer's time over isotile's.")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(caches_in(folder))
            PARTS[part](options.subjects)


if __name__ == "__main__":
    main()
