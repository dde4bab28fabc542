"""Times the scan operators beside NumPy, torch and SciPy, which get as many threads as they use.

Contestants take turns, each for a run of calls, and a figure is the median of its runs. Every call
allocates its result, except in the comparison with memcpy.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy
import torch

from programs import ROOT, make_plain_parser
from timing import race

sys.path.insert(0, str(ROOT / "python"))
from isotile import ops
from isotile.ops import _handle

Call = Callable[[], object]
RNG = np.random.default_rng(0)


@dataclass
class Case:
    name: str
    ours: Call
    peers: dict[str, Call]


def values(dtype: str, n: int) -> Any:
    if dtype.startswith("float"):
        return RNG.standard_normal(n).astype(dtype)
    limits = np.iinfo(dtype)
    return RNG.integers(limits.min, limits.max, n, dtype, endpoint=True)


def scans(n: int) -> Iterator[Case]:
    for dtype, sums in ("float32", "float32"), ("float16", "float32"), ("int8", "int32"):
        x = values(dtype, n)
        yield Case(
            f"scan {dtype}",
            partial(ops.cumsum, x),
            {
                "NumPy": partial(np.cumsum, x, dtype=sums),
                "torch": partial(torch.cumsum, torch.from_numpy(x), 0, dtype=getattr(torch, sums)),
            },
        )


def selections(n: int) -> Iterator[Case]:
    for dtype, density in ("float32", 0.01), ("float32", 0.5), ("float32", 0.99), ("float16", 0.5):
        x, mask = values(dtype, n), RNG.random(n) < density
        tensors = torch.from_numpy(x), torch.from_numpy(mask)
        yield Case(
            f"compress {dtype}, {density:.0%} kept",
            partial(ops.compress, x, mask),
            {
                "NumPy x[mask]": partial(x.__getitem__, mask),
                "NumPy compress": partial(np.compress, mask, x),
                "torch": partial(torch.masked_select, *tensors),
            },
        )


def numpy_sort(x: Any) -> object:
    positions = np.argsort(x, kind="stable")
    return x[positions], positions


def numpy_top_k(x: Any, k: int) -> object:
    positions = np.argpartition(x, -k)[-k:]
    positions = positions[np.argsort(x[positions])[::-1]]
    return x[positions], positions


def orderings(n: int) -> Iterator[Case]:
    for dtype in "float16", "int16", "float32", "int32":
        x = values(dtype, n)
        stable = partial(torch.sort, torch.from_numpy(x), stable=True)
        peers: dict[str, Call] = {"NumPy": partial(numpy_sort, x), "torch": stable}
        yield Case(f"sort {dtype}", partial(ops.sort, x), peers)
    x = values("float32", n)
    yield Case(
        "sort float32, peer without positions", partial(ops.sort, x), {"NumPy": partial(np.sort, x)}
    )
    for dtype, k in ("float16", 64), ("float32", 64), ("float32", n // 16):
        x = values(dtype, n)
        yield Case(
            f"top-k {dtype}, k = {'64' if k == 64 else 'n / 16'}",
            partial(ops.topk, x, k),
            {
                "NumPy": partial(numpy_top_k, x, k),
                "torch": partial(torch.topk, torch.from_numpy(x), k),
            },
        )


def sparse_matrices(n: int) -> Iterator[tuple[str, Any]]:
    """Square, with n entries and 16 in the mean row."""
    m = n // 16
    banded = (np.arange(m)[:, None] + np.arange(-8, 8)).ravel() % m
    yield (
        "banded",
        scipy.sparse.csr_array(
            (values("float32", n), banded.astype("int32"), np.arange(0, n + 1, 16, dtype="int32")),
            (m, m),
        ),
    )
    weights = RNG.pareto(1.5, m) + 1
    indptr = np.r_[0, np.cumsum(RNG.multinomial(n, weights / weights.sum()))].astype("int32")
    columns = RNG.integers(0, m, n, "int32")
    yield "power law", scipy.sparse.csr_array((values("float32", n), columns, indptr), (m, m))


def products(n: int) -> Iterator[Case]:
    for name, a in sparse_matrices(n):
        a.sort_indices()
        x = values("float32", a.shape[1])
        indptr, columns, entries = map(torch.from_numpy, (a.indptr, a.indices, a.data))
        tensor = torch.sparse_csr_tensor(indptr, columns, entries, a.shape, check_invariants=False)
        yield Case(
            f"SpMV, {name}",
            partial(ops.spmv, a.data, a.indptr, a.indices, x),
            {"SciPy": partial(a.__matmul__, x), "torch": partial(tensor.mv, torch.from_numpy(x))},
        )
    sums = partial(np.add.reduceat, a.data, np.minimum(a.indptr[:-1], n - 1))
    yield Case("segment sum", partial(ops.segment_sum, a.data, a.indptr), {"NumPy": sums})


def others(n: int) -> Iterator[Case]:
    x = values("float32", n)
    yield Case(
        "histogram float32, 256 bins",
        partial(ops.histogram, x, 256),
        {
            "NumPy": partial(np.histogram, x, 256),
            "torch": partial(torch.histc, torch.from_numpy(x), 256),
        },
    )
    arrays = np.sort(values("int32", 1 << 16)), values("int32", n)
    yield Case(
        "searchsorted in 65,536",
        partial(ops.searchsorted, *arrays),
        {
            "NumPy": partial(np.searchsorted, *arrays),
            "torch": partial(torch.searchsorted, *map(torch.from_numpy, arrays), out_int32=True),
        },
    )
    matrices = values("float32", n).reshape(-1, 64, 64) / 64
    solve = partial(torch.linalg.solve_triangular, upper=False, unitriangular=True)
    yield Case(
        "triangular inverse, 64 x 64",
        partial(ops.tri_inverse, matrices),
        {"torch": partial(solve, torch.from_numpy(matrices), torch.eye(64))},
    )


GROUPS = {group.__name__: group for group in (scans, selections, orderings, products, others)}


def compare(groups: list[str], powers: list[int]) -> None:
    for power in powers:
        print(f"\n2^{power} elements{'':28}    isotile  fastest peer")
        for case in (case for group in groups for case in GROUPS[group](1 << power)):
            seconds = race({"isotile": case.ours} | case.peers)
            ours, peer = seconds.pop("isotile"), min(seconds, key=seconds.__getitem__)
            print(
                f"{case.name:40} {ours * 1e6:9.1f} us {seconds[peer] * 1e6:9.1f} us "
                f"{seconds[peer] / ours:6.2f} x {peer}"
            )


def compare_with_memcpy() -> None:
    x = values("float32", 1 << 24)
    out = np.ones_like(x)
    seconds = race(
        {
            "scan": partial(ops.cumsum, x, out=out),
            "memcpy": partial(np.copyto, out, x),
            "torch's copy on all threads": partial(
                torch.from_numpy(out).copy_, torch.from_numpy(x)
            ),
        }
    )
    print("\n2^24 float32, bytes read and written")
    for name, time_taken in seconds.items():
        print(
            f"{name:40} {2 * x.nbytes / time_taken / 1e9:6.1f} GB/s; "
            f"the scan has {time_taken / seconds['scan']:.0%} of it"
        )


def call_overhead(call: Call) -> float:
    """Seconds beyond the kernels, which are timed by repeating the call's entries into C."""
    handle = _handle.get()
    functions = handle.functions
    entries: list[Call] = []

    def note(function: Any, *arguments: object) -> object:
        entries.append(partial(function, *arguments))
        return function(*arguments)

    handle.functions = {name: partial(note, function) for name, function in functions.items()}
    kept = call()
    handle.functions = functions
    nothing = partial(functions["ops_threads"], handle.pointer)
    numbered = {str(i): entry for i, entry in enumerate(entries)}
    seconds = race({"call": call, "nothing": nothing, **numbered})
    del kept
    whole, crossing = seconds.pop("call"), seconds.pop("nothing")
    return whole - sum(entry - crossing for entry in seconds.values())


def show_overheads() -> None:
    print(f"\n{'4,096 elements, beyond the kernel':40}     NumPy     torch")
    x, a = values("float32", 4096), next(sparse_matrices(4096))[1]
    calls: dict[str, tuple[Any, ...]] = {
        "cumsum": (x,),
        "compress": (x, x > 0),
        "sort": (x,),
        "topk": (x, 16),
        "spmv": (a.data, a.indptr, a.indices, x),
    }
    for name, arrays in calls.items():
        tensors = [torch.from_numpy(one) if isinstance(one, np.ndarray) else one for one in arrays]
        costs = [call_overhead(partial(getattr(ops, name), *given)) for given in (arrays, tensors)]
        print(f"{name:40} {costs[0] * 1e6:6.1f} us {costs[1] * 1e6:6.1f} us")


def main() -> None:
    parser = make_plain_parser(__doc__)
    parser.add_argument("--powers", type=int, nargs="*", default=[12, 16, 20, 24], help="of two")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse CSR tensor support")
    os.environ["ISOTILE_LIBRARY"] = str(options.build / "libisotile.so")
    torch.set_num_threads(ops.get_num_threads())
    versions = ", ".join(f"{peer.__name__} {peer.__version__}" for peer in (np, scipy, torch))
    print(f"{ops.get_isa()}, {ops.get_num_threads()} threads; {versions}")
    compare(options.groups, options.powers)
    compare_with_memcpy()
    show_overheads()


if __name__ == "__main__":
    main()
