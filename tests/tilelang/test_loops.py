"""Parallel and serial loops, conditions, variables and expressions, against torch."""

import pytest
import tilelang
import tilelang.language as T
import torch
from torch.testing import assert_close

from isotile.tilelang import Kernel, settings


def test_parallel_broadcasts_gathers_and_guards(everywhere):
    @T.prim_func
    def kernel(
        x: T.Tensor((10, 7), "float32"),
        rows: T.Tensor((9,), "int64"),
        keep: T.Tensor((7,), "bool"),
        out: T.Tensor((9, 7), "float32"),
    ):
        with T.Kernel(2, threads=64) as b:
            bias = T.alloc_shared((7,), "float32")
            T.use_swizzle(4)
            T.annotate_layout({bias: T.Layout((7,), lambda i: 6 - i)})
            T.copy(x[-1, :], bias)
            T.sync_threads()
            for i, j in T.Parallel(5, 7, coalesced_width=1):
                row = b * 5 + i
                if keep[j] and row != 2:
                    out[row, j] = x[rows[row], j] + bias[6 - j] + x[row, j - 1]
                else:
                    out[row, j] = T.if_then_else(j > 0, bias[j - 1], row)

    x, rows = torch.randn(10, 7), torch.tensor([3, 3, 0, 9, 10, -1, 2**40, 1, 5])
    keep = torch.tensor([1, 0, 1, 1, 0, 1, 1]).bool()
    gathered = x[rows.clamp(0, 9)] * ((rows >= 0) & (rows < 10))[:, None]
    chosen = gathered + x[-1].flip(0) + torch.cat([torch.zeros(9, 1), x[:9, :-1]], 1)
    other = torch.cat([torch.arange(9.0)[:, None], x[-1, :-1].expand(9, 6)], 1)
    wanted = torch.where(keep & (torch.arange(9) != 2)[:, None], chosen, other)
    assert torch.equal(everywhere(Kernel(kernel, -1), x, rows, keep), wanted)


STORES = {
    "strided": lambda i, j: (i, 2 * j + 1),
    "reversed": lambda i, j: (3 - i, 11 - j),
    "transposed": lambda i, j: (j, i),
    "merged": lambda i, j: (2, i * 4 + j),
    "sheared": lambda i, j: (i, i + j),
    "divided": lambda i, j: ((i * 3 + j) // 2, (i * 3 + j) % 2),
    "overlapping steps": lambda i, j: (0, 3 * i + 4 * j - 6),
}


@pytest.mark.parametrize("name", STORES)
def test_stores_reach_only_their_elements(everywhere, name):
    where = STORES[name]

    @T.prim_func
    def kernel(x: T.Tensor((3, 3), "int32"), out: T.Tensor((5, 12), "int32")):
        with T.Kernel(1):
            tile = T.alloc_shared((5, 12), "int32")
            T.fill(tile, -1)
            for i, j in T.Parallel(3, 3):
                if x[i, j] != 5 and where(i, j)[1] >= 0:
                    tile[where(i, j)] = x[i, j]
            T.copy(tile, out)

    x, wanted = torch.arange(9).int().view(3, 3), torch.full((5, 12), -1).int()
    for i, j in torch.cartesian_prod(torch.arange(3), torch.arange(3)).tolist():
        if x[i, j] != 5 and where(i, j)[1] >= 0:
            wanted[where(i, j)] = x[i, j]
    assert torch.equal(everywhere(Kernel(kernel, -1), x), wanted)


def test_iterations_may_share_a_buffer_but_no_element(everywhere):
    @T.prim_func
    def kernel(x: T.Tensor((4, 12), "float32"), out: T.Tensor((4, 12), "float32")):
        with T.Kernel(1):
            tile, last = T.alloc_shared((4, 12), "float32"), T.alloc_shared((4,), "float32")
            T.copy(x, tile)
            for i, j in T.Parallel(4, 6):
                low, high = tile[i, j], tile[i, j + 6]
                tile[i, j] = high
                tile[i, j + 6] = -low
                if j == 5:
                    last[i] = low
            for i in T.Parallel(4):
                for j in T.serial(1, 12):
                    tile[i, j] += tile[i, j - 1] + last[i]
            T.copy(tile, out)

    x = torch.randint(1, 9, (4, 12)).float()
    wanted = torch.cat([x[:, 6:], -x[:, :6]], 1).cumsum(1) + x[:, 5:6] * torch.arange(12)
    assert torch.equal(everywhere(Kernel(kernel, -1), x), wanted)


def test_each_lane_has_its_variables_and_its_trip_count(everywhere):
    @T.prim_func
    def kernel(
        ends: T.Tensor((7,), "int32"), x: T.Tensor((20,), "int32"), out: T.Tensor((6,), "int32")
    ):
        with T.Kernel(1):
            for i in T.Parallel(6):
                total = T.alloc_var("int32")
                if i % 2 == 0:  # noqa: SIM108
                    total = 100
                else:
                    total = 0
                for k in T.serial(ends[i], ends[i + 1]):
                    if x[k] == 13:
                        break
                    if x[k] == 2:
                        continue
                    total += x[k]
                out[i] = total

    ends = torch.tensor([0, 4, 4, 5, 11, 17, 20]).int()
    got = everywhere(Kernel(kernel, -1), ends, torch.arange(20).int())
    assert got.tolist() == [100 + 0 + 1 + 3, 0, 100 + 4, sum(range(5, 11)), 100 + 11 + 12, 54]


@T.macro
def halve(tile, n_halvings: T.Ref):
    for i in T.Parallel(8):
        tile[i] = tile[i] / 2
    n_halvings += 1


@pytest.mark.parametrize("n", [0, 3, 9])
def test_control_flow_carries_buffers(everywhere, n):
    @T.prim_func
    def kernel(x: T.Tensor((8,), "float32"), n: T.int32, out: T.Tensor((10,), "float32")):
        with T.Kernel(1):
            tile, count = T.alloc_fragment((8,), "float32"), T.alloc_var("int32", 0)
            steps = T.alloc_local((1,), "int32")
            T.copy(x, tile)
            for k in T.serial(n, 0, -2):
                if k > 3:
                    halve(tile, count)
                else:
                    tile[k] += 1
            steps[0] = 0
            while steps[0] < 100:
                if steps[0] * steps[0] > n:
                    break
                steps[0] += 1
            T.copy(tile, out[0])
            out[8], out[9] = count, steps[0]

    x = torch.randn(8)
    wanted, count = x.clone(), 0
    for k in range(n, 0, -2):
        if k > 3:
            wanted, count = wanted / 2, count + 1
        else:
            wanted[k] += 1
    got = everywhere(Kernel(kernel, -1), x, n)
    assert got.tolist() == [*wanted.tolist(), count, int(n**0.5) + 1]


def test_serial_loops_become_lanes_only_if_independent(everywhere):
    @T.prim_func
    def kernel(x: T.Tensor((16,), "int32"), out: T.Tensor((16,), "int32")):
        with T.Kernel(1):
            tile = T.alloc_shared((16,), "int32")
            for i in T.unroll(4):
                for j in T.vectorized(4):
                    tile[i * 4 + j] = x[j * 4 + i]
            for i in T.serial(15):
                tile[i + 1] += tile[i]
            out[0:8] = tile[8:16]
            out[8:16] = tile[0:8]

    x, compiled = torch.arange(16).int(), Kernel(kernel, -1)
    assert everywhere(compiled, x).tolist() == x.view(4, 4).T.flatten().cumsum(0).roll(8).tolist()
    assert compiled.asm["source"].count(" for ") == 2  # one is in the first line's comment


def test_parallel_loop_of_any_length(everywhere):
    n = T.dynamic("n")

    @T.prim_func
    def kernel(x: T.Tensor((2 * n + 1,), "float32"), out: T.Tensor((n,), "float32")):
        with T.Kernel(1):
            for i in T.Parallel(n):
                out[n - 1 - i] = x[2 * i + 1]

    compiled = Kernel(kernel, -1)
    for x in torch.randn(601), torch.randn(1):
        assert torch.equal(everywhere(compiled, x), x[1::2].flip(0))


INTEGERS = [
    (lambda a, b: a // b, torch.floor_divide),
    (lambda a, b: a % b, torch.remainder),
    (lambda a, b: a // 4 + a % 8, lambda a, b: a // 4 + a % 8),
    (T.truncdiv, lambda a, b: a.div(b, rounding_mode="trunc")),
    (T.truncmod, torch.fmod),
    (lambda a, b: (a >> 2) ^ (~b << 3) | (a & 5), lambda a, b: (a >> 2) ^ (~b << 3) | (a & 5)),
    (lambda a, b: T.clamp(T.abs(a), b, 20), lambda a, b: a.abs().maximum(b).clamp(max=20)),
    (lambda a, b: T.cast(a, "uint8") // 3, lambda a, b: a.byte() // 3),
    (lambda a, b: T.cast(a, "uint8") > T.cast(b, "uint8"), lambda a, b: a.byte() > b.byte()),
    (lambda a, b: T.cast(a, "uint32") >> 28, lambda a, b: (a.long() & 0xFFFFFFFF) >> 28),
    (lambda a, b: T.cast(a * 0.3, "int32"), lambda a, b: (a * 0.3).int()),
    (lambda a, b: T.cast(a & 6, "bool"), lambda a, b: (a & 6).bool()),
    (lambda a, b: T.clz(T.abs(b)), lambda a, b: 31 - b.abs().log2().floor()),
]
SAME_NAMES = "exp exp2 log log2 log10 log1p sqrt rsqrt sin cos tan tanh sinh erf asin atan sigmoid"
FLOATS = [
    *(
        (lambda a, b, n=n: getattr(T, n)(a), lambda a, b, n=n: getattr(torch, n)(a))
        for n in SAME_NAMES.split()
    ),
    *(
        (lambda a, b, n=n: getattr(T, n)(b), lambda a, b, n=n: getattr(torch, n)(b))
        for n in ("floor", "ceil", "trunc", "round", "abs")
    ),
    *((getattr(T, n), getattr(torch, n)) for n in ("pow", "atan2", "copysign", "hypot")),
    (lambda a, b: T.pow(b, 3), lambda a, b: b**3),
    (lambda a, b: getattr(T, "__exp")(b), lambda a, b: b.exp()),  # noqa: B009
    (lambda a, b: T.isinf(a / b), lambda a, b: (a / b).isinf()),
    (lambda a, b: T.isnan(T.sqrt(b)), lambda a, b: b.sqrt().isnan()),
]


@pytest.mark.parametrize("dtype", ["int32", "float32", "float16"])
def test_expressions(everywhere, dtype):
    cases = INTEGERS if dtype == "int32" else FLOATS

    @tilelang.jit(out_idx=-1)
    def build():
        @T.prim_func
        def kernel(
            a: T.Tensor((16,), dtype),
            b: T.Tensor((16,), dtype),
            out: T.Tensor((len(cases), 16), dtype),
        ):
            with T.Kernel(1):
                for i in T.Parallel(16):
                    for row, case in enumerate(cases):
                        out[row, i] = case[0](a[i], b[i])

        return kernel

    if dtype == "int32":
        a, b = torch.arange(-40, 40, 5).int(), torch.tensor([3, -3, 7, -5] * 4).int()
    else:
        a, b = torch.linspace(0.05, 0.95, 16), torch.arange(-4, 4, 0.5)
        a, b = a.to(getattr(torch, dtype)), b.to(getattr(torch, dtype))
    wanted = torch.stack([case[1](a, b).to(a.dtype) for case in cases])
    assert_close(everywhere(build(), a, b), wanted)


def test_constant_tile_with_a_zero_tail_is_stored_whole(everywhere):
    """gcc 12.2 once repeated its front throughout."""

    @T.prim_func
    def kernel(out: T.Tensor((16,), "int32")):
        with T.Kernel(1):
            tile = T.alloc_shared((16,), "int32")
            T.copy(out, tile)
            for i in T.Parallel(3):
                tile[2 * i] = i
            T.copy(tile, out)

    got = everywhere(Kernel(kernel), torch.full((16,), 9).int())
    assert got.tolist() == [0, 9, 1, 9, 2] + [9] * 11


def test_serial_loop_keeps_an_order_that_is_hard_to_see():
    @T.prim_func
    def kernel(x: T.Tensor((3, 8), "int32"), out: T.Tensor((3, 8), "int32")):
        with T.Kernel(1, threads=1):
            tile = T.alloc_shared((3, 8), "int32")
            T.clear(tile)
            for i in T.serial(8):
                tile[0, -1 - i] = tile[0, i] + 1
            for i in T.serial(7):
                if T.cast(i, "uint32") - T.uint32(9) > T.uint32(100):
                    tile[1, i + 1] = tile[1, i] + 1
            for i in T.serial(7):
                tile[2, i] = x[2, i] + 1
                out[2, i + 1] = tile[2, i]
            T.copy(tile[0:2, :], out[0:2, :])

    both = torch.zeros(3, 8, dtype=torch.int32)
    with settings(target="interpreter"):
        Kernel(kernel)(both, both)
    assert both.tolist() == [[2, 2, 2, 2, 1, 1, 1, 1], [*range(8)], [*range(8)]]
