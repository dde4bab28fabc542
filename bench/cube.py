"""Models the scans of isotile.cube beside the vector-only scan, and the operators built on them.

Every time comes from the simulator's cost model and includes the overhead of each launch. Each
algorithm, the baseline too, gets the best of its plans for that chip and length.
"""

import itertools
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_args

import torch

from programs import ROOT, make_plain_parser

sys.path.append(str(ROOT / "tests" / "support"))
import triton_backend  # noqa: F401 (lets Triton find the checkout's back end)

# isort: split
from isotile import cube
from isotile.cube import Plan
from isotile.cube._plan import Algorithm
from isotile.triton import settings, simulations


class Chip(NamedTuple):
    n_groups: int
    gm_bytes_per_us: float


CHIPS = {"ascend-a2": Chip(20, 1.6e6), "ascend-950": Chip(32, 3.5e6)}
ALGORITHMS = sorted(get_args(Algorithm), key=lambda name: name != "vector")
DTYPES = torch.float16, torch.int8


def microseconds(call: Callable[[], object], n_groups: int, timing_only: bool = True) -> float:
    with simulations(timing_only=timing_only, n_groups=n_groups) as runs:
        call()
    return sum(run.microseconds for run in runs)


def fastest(function: Callable[..., object], algorithm: Any, n_groups: int) -> tuple[float, Plan]:
    """Tries each tile with a block for each cube core or vector core."""
    plans = [
        Plan(algorithm=algorithm, tile=tile, blocks=blocks)
        for tile, blocks in itertools.product((32, 64, 128), (n_groups, 2 * n_groups))
    ]
    times = {plan: microseconds(partial(function, plan=plan), n_groups) for plan in plans}
    best = min(times, key=times.__getitem__)
    return times[best], best


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def compare_scans(chip: Chip, n_groups: int, n: int) -> None:
    """The share of GM counts each element as read once and written once."""
    print_header("Type", "Algorithm", "Tile", "Blocks", "us", "Over vector", "Share of GM")
    for dtype in DTYPES:
        x = torch.zeros(n, dtype=dtype)
        results = {name: fastest(partial(cube.cumsum, x), name, n_groups) for name in ALGORITHMS}
        results["the default plan"] = microseconds(partial(cube.cumsum, x), n_groups), Plan()
        for name, (time, plan) in results.items():
            share = n * (x.element_size() + 4) / time / chip.gm_bytes_per_us
            figures = f"{time:.1f}", f"{results['vector'][0] / time:.2f}", f"{share:.0%}"
            print_row(name_of(dtype), name, plan.tile, plan.blocks, *figures)


def scan_on_one_group(chip: Chip) -> None:
    print("\nA scan of 2^20 elements on one group of cores")
    compare_scans(chip, 1, 1 << 20)


def scan_on_the_chip(chip: Chip) -> None:
    print(f"\nA scan of 2^24 elements on {chip.n_groups} groups")
    compare_scans(chip, chip.n_groups, 1 << 24)


def compare_operators(chip: Chip) -> None:
    """The time of a gather or scatter depends on its addresses, so those run with real values."""
    torch.manual_seed(0)
    n, large = 1 << 20, torch.zeros(1 << 24, dtype=torch.float16)
    x, mask = torch.randn(n).half(), torch.rand(n) < 0.5
    indptr, columns = torch.arange(0, n + 1, 32), torch.randint(4096, (n,))
    regular: dict[str, Callable[..., object]] = {
        "cumsum_rows, 2^14 x 2^10": partial(cube.cumsum_rows, large.view(-1, 1 << 10)),
        "cumsum_rows, 2^8 x 2^16": partial(cube.cumsum_rows, large.view(-1, 1 << 16)),
        "total, 2^24": partial(cube.total, large),
    }
    irregular: dict[str, Callable[..., object]] = {
        "compress, 2^20": partial(cube.compress, x, mask),
        "split, 2^20": partial(cube.split, x, mask),
        "sort, 2^20": partial(cube.sort, x),
        "segment_sum, 2^15 rows of 32": partial(cube.segment_sum, x, indptr),
        "spmv, 2^15 rows of 32": partial(cube.spmv, x, indptr, columns, x[:4096]),
    }
    print(f"\nOperators on float16, on {chip.n_groups} groups")
    print_header("Operator", "vector, us", "scan_u, us", "Over vector")
    for name, function in (regular | irregular).items():
        times = []
        for algorithm in "vector", "scan_u":
            if name in regular:
                time = fastest(function, algorithm, chip.n_groups)[0]
            else:
                plan = fastest(partial(cube.cumsum, mask), algorithm, chip.n_groups)[1]
                time = microseconds(partial(function, plan=plan), chip.n_groups, timing_only=False)
            times.append(time)
        print_row(name, f"{times[0]:.1f}", f"{times[1]:.1f}", f"{times[0] / times[1]:.2f}")


def time_inverses(chip: Chip) -> None:
    print(f"\ntri_inverse of 640 float16 matrices on {chip.n_groups} groups")
    print_header("Side", "us")
    for side in 16, 32, 64, 128:
        x = torch.zeros(640, side, side, dtype=torch.float16)
        print_row(side, f"{microseconds(partial(cube.tri_inverse, x), chip.n_groups):.1f}")


PARTS = {
    "group": scan_on_one_group,
    "chip": scan_on_the_chip,
    "operators": compare_operators,
    "inverse": time_inverses,
}


def main() -> None:
    parser = make_plain_parser(__doc__)
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=list(CHIPS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    os.environ["ISOTILE_LIBRARY"] = str(options.build / "libisotile.so")
    os.environ["TRITON_DEFAULT_BACKEND"] = "isotile"
    for name in options.chips:
        print(f"\n== {name}; all times are modelled ==")
        with settings(target=name):
            for part in options.parts:
                PARTS[part](CHIPS[name])


if __name__ == "__main__":
    main()
