"""The Ascend compiler's results in modelled time: what the passes gain, and how near the cost model
is to published measurements. Nothing here depends on this machine's speed.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import itertools
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from programs import ROOT, make_plain_parser

sys.path.extend([str(ROOT / "examples"), str(ROOT / "tests" / "support")])
import triton_backend  # noqa: F401 (lets Triton find the checkout's back end)

# isort: split
import triton
import triton.language as tl
import triton_kernels as kernels
from triton_kernels.matmul import grouped_tile

from isotile.triton import Simulation, passes, settings, simulations

CHIPS = "ascend-a2", "ascend-950"
HALF, FP8 = torch.float16, torch.float8_e4m3fn

# DeepGEMM-Ascend's README, for a 950DT with 32 cores: the type, M, N, K and microseconds.
PUBLISHED_GEMMS = [
    (torch.bfloat16, 4096, 7168, 16384, 2229.9),
    (FP8, 4096, 2112, 7168, 156.9),
    (FP8, 4096, 576, 7168, 54.6),
    (FP8, 128, 7168, 16384, 54.8),
    (FP8, 128, 4096, 7168, 19.0),
    (FP8, 128, 576, 7168, 10.1),
]


@triton.jit
def gemm_kernel(
    a, b, out, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):
    """a[M, K] times the transpose of b[N, K], as the published kernels take them."""
    i, j = grouped_tile(tl.program_id(0), tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N), GROUP=4)
    rows = (i * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    cols = (j * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        depth = k + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * K + depth[None, :], (rows < M) & (depth < K)[None, :], 0.0)
        right = tl.load(b + cols * K + depth[:, None], (cols < N) & (depth < K)[:, None], 0.0)
        sums = tl.dot(left, right, sums)
    tl.store(out + rows * N + cols, sums, (rows < M) & (cols < N))


@triton.jit
def exp_kernel(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.exp(tl.load(x + at)))


def gemm(dtype: torch.dtype, m: int, n: int, k: int, blocks: tuple[int, ...]) -> None:
    a, b = torch.empty(m, k, dtype=dtype), torch.empty(n, k, dtype=dtype)
    out = torch.empty(m, n, dtype=torch.bfloat16)
    n_tiles = triton.cdiv(m, blocks[0]) * triton.cdiv(n, blocks[1])
    gemm_kernel[(n_tiles,)](a, b, out, m, n, k, *blocks)


def attention(n_heads: int, length: int, blocks: tuple[int, int]) -> None:
    q, k, v = torch.empty(3, 1, n_heads, length, 128, dtype=HALF)
    kernels.attention(q, k, v, blocks=blocks)


SUBJECTS: dict[str, Callable[[], object]] = {
    "Exp": lambda: exp_kernel[(4096,)](*torch.empty(2, 1 << 24), 4096),
    "SwiGLU": lambda: kernels.swiglu(*torch.empty(2, 1 << 24, dtype=HALF)),
    "Softmax": lambda: kernels.softmax(torch.empty(4096, 4096, dtype=HALF)),
    "Matmul": lambda: kernels.matmul(
        torch.empty(2048, 2048, dtype=HALF), torch.empty(2048, 2048, dtype=HALF), (128, 256, 128)
    ),
    "Attention": partial(attention, 10, 2048, (128, 128)),
}


def model(
    launch: Callable[[], object], chip: str, n_groups: int | None = None, **options: Any
) -> Simulation:
    with (
        settings(target=chip, **options),
        simulations(timing_only=True, n_groups=n_groups, step_limit=2**40) as runs,
    ):
        launch()
    return runs[0]


@cache
def microseconds(subject: str, chip: str, **options: Any) -> float:
    return model(SUBJECTS[subject], chip, **options).microseconds


def table(*rows: list[str]) -> None:
    heading, *body = rows
    for row in heading, ["---"] + ["---:"] * (len(heading) - 1), *body:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def quoted(names: str) -> str:
    return " and ".join(f"`{name}`" for name in names.split(","))


def gains() -> None:
    """The time without each pass, as a multiple of the time with all."""
    columns = list(itertools.product(list(SUBJECTS)[1:], CHIPS))
    optional = [name for name, is_optional in passes(CHIPS[0]) if is_optional]
    rows = [["All passes, µs", *(f"{microseconds(*column):.0f}" for column in columns)]]
    for off in optional:
        ratios = (microseconds(*column, disable=off) / microseconds(*column) for column in columns)
        rows.append([f"Without {quoted(off)}", *(f"{ratio:.2f}" for ratio in ratios)])
    table(["", *(f"{subject}, {chip[7:].upper()}" for subject, chip in columns)], *rows)


def overlap() -> None:
    """The whole of A2 is bound by its bandwidth on these, so one group is shown as well."""
    rows = []
    for subject, off in (
        ("Exp", "multibuffer"),
        ("SwiGLU", "multibuffer"),
        ("Attention", "pipeline,split"),
    ):
        for where, n_groups in ("whole chip", None), ("one group", 1):
            times = [partial(microseconds, subject, chip, n_groups=n_groups) for chip in CHIPS]
            ratios = (f"{time(disable=off) / time():.2f}" for time in times)
            rows.append([f"{subject} with {quoted(off)}, {where}", *ratios])
    table(["Gain", *CHIPS], *rows)


def modes() -> None:
    choices: dict[str, dict[str, Any]] = {
        "Off": {"disable": "pipeline"},
        **{f"`{mode}`": {"pipeline": mode} for mode in ("unroll", "skew", "dynamic", "auto")},
        "`auto`, with `reassociate`": {"reassociate": True},
    }
    rows = (
        [name, *(f"{microseconds('Attention', chip, **options):.0f}" for chip in CHIPS)]
        for name, options in choices.items()
    )
    table(["Pipelining of attention, µs", *CHIPS], *rows)


def fastest_gemm(chip: str, dtype: torch.dtype, m: int, n: int, k: int) -> tuple[Simulation, str]:
    """Tiles are chosen as an autotuner would, among those that give each core at most 64."""
    trials = []
    for sides in itertools.product((16, 32, 64, 128, 256), repeat=2):
        n_tiles = triton.cdiv(m, sides[0]) * triton.cdiv(n, sides[1])
        if sides[0] > m or n_tiles > 64 * 32 or (n_tiles > 256 and min(sides) < 128):
            continue
        blocks = *sides, min(2048, 65536 // max(sides) // dtype.itemsize)
        trials.append((model(partial(gemm, dtype, m, n, k, blocks), chip), blocks))
    run, blocks = min(trials, key=lambda trial: trial[0].microseconds)
    return run, " × ".join(map(str, blocks))


def cube() -> None:
    rows = []
    for chip in CHIPS:
        run, blocks = fastest_gemm(chip, HALF, 5120, 5120, 16384)
        rows.append([chip, blocks, f"{run.microseconds:.0f}", f"{run.utilisation['cube.M']:.0%}"])
    table(["f16 5120 × 5120 × 16384", "Tile", "µs", "Cube busy"], *rows)


def calibration() -> None:
    def row(name: str, tile: str, published: float, run: Simulation) -> list[str]:
        error = run.microseconds / published - 1
        return [name, tile, f"{published:.1f}", f"{run.microseconds:.1f}", f"{error:+.0%}"]

    rows = []
    for dtype, m, n, k, published in PUBLISHED_GEMMS:
        run, blocks = fastest_gemm("ascend-950", dtype, m, n, k)
        name = f"950, {'fp8' if dtype == FP8 else 'bf16'} GEMM {m} × {n} × {k}"
        rows.append(row(name, blocks, published, run))
    # Triton-Ascend's cost model lists the first, and TileLang-Ascend's examples the second.
    run = model(partial(attention, 8, 192, (64, 64)), "ascend-a2")
    rows.append(row("A2, attention, 8 heads of 192 tokens", "64 × 64", 32.0, run))
    run = model(partial(attention, 12, 32768, (128, 256)), "ascend-a3", reassociate=True)
    rows.append(row("A3, attention, 12 heads of 32,768 tokens", "128 × 256", 46643, run))
    table(["Kernel", "Tile", "Published, µs", "Modelled, µs", "Error"], *rows)


def main() -> None:
    parts = {part.__name__: part for part in (gains, overlap, modes, cube, calibration)}
    parser = make_plain_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    os.environ["ISOTILE_LIBRARY"] = str(args.build / "libisotile.so")
    os.environ["TRITON_DEFAULT_BACKEND"] = "isotile"
    print("All times are modelled.\n")
    for name in args.parts:
        parts[name]()


if __name__ == "__main__":
    main()
