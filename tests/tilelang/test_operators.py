"""T.copy, T.gemm, the reductions and the other operators on regions, against torch."""

import pytest
import tilelang.ascend.language as A
import tilelang.language as T
import torch
from torch.testing import assert_close

from isotile.tilelang import Kernel


def test_copies_take_slices_cast_and_stop_at_the_edges(everywhere):
    @T.prim_func
    def kernel(x: T.Tensor((3, 21, 10), "float32"), out: T.Tensor((21, 40), "float16")):
        with T.Kernel(2) as b:
            tile = T.alloc_shared((12, 24), "bfloat16")
            T.fill(tile, 7)
            T.copy(x[1, b * 12 : b * 12 + 12, 4:16], tile[:, 3:15])
            T.copy(x[2, b * 12 : b * 12 + 12, 0], tile[:, 23])
            T.copy(tile, out[b * 12, 20])
            T.copy(tile[:, 4:24], out[b * 12 : b * 12 + 12, 0:20])

    x, tile = torch.randn(3, 21, 10), torch.full((21, 24), 7.0)
    tile[:, 3:9], tile[:, 9:15], tile[:, 23] = x[1, :, 4:], 0, x[2, :, 0]
    wanted = torch.cat([tile[:, 4:], tile[:, :20]], 1).bfloat16().half()
    assert torch.equal(everywhere(Kernel(kernel, -1), x), wanted)


def test_regions_may_move_and_stretch_at_run_time(everywhere):
    @T.prim_func
    def kernel(x: T.Tensor((4, 16), "int32"), n: T.int32, out: T.Tensor((2, 300), "int32")):
        with T.Kernel(1):
            stages = T.alloc_shared((2, 16), "int32")
            T.annotate_safe_value({x: -1})
            T.clear(out)
            for k in T.Pipelined(n, num_stages=2):
                T.copy(x[k, :], stages[k % 2, :])
                T.copy(stages[k % 2, :], out[0, k * 16 : k * 16 + 16])
            T.fill(out[1, 0 : n * 50], 9)

    x, wanted = torch.arange(64).int().view(4, 16), torch.zeros(2, 300).int()
    wanted[0, :64], wanted[0, 64:80], wanted[1, :250] = x.flatten(), -1, 9
    assert torch.equal(everywhere(Kernel(kernel, -1), x, 5), wanted)


@pytest.mark.parametrize("shape", [(8, 16), (6, 12)])
def test_views_and_transposition(everywhere, shape):
    m, n = shape

    @T.prim_func
    def kernel(x: T.Tensor(shape, "float32"), out: T.Tensor((n // 2, 2 * m), "int32")):
        with T.Kernel(1):
            tile = T.alloc_shared(shape, "float32")
            turned = T.alloc_shared((n // 2, 2 * m), "int32")
            T.copy(x, tile)
            bits = T.view(tile, (2 * m, n // 2), "int32")
            T.clear(bits[1, :])
            T.transpose(bits, turned)
            T.copy(turned, out)

    x = torch.randn(shape)
    wanted = x.clone().view(torch.int32).view(2 * m, n // 2)
    wanted[1] = 0
    assert torch.equal(everywhere(Kernel(kernel, -1), x), wanted.T)


@pytest.mark.parametrize(
    ("turns_a", "turns_b", "dtype", "sums", "sizes"),
    [
        (False, True, "bfloat16", "float32", (32, 16, 64)),
        (True, False, "float32", "float32", (24, 40, 48)),
        (True, True, "int8", "int32", (16, 48, 32)),
        (False, False, "float8_e4m3fn", "float32", (1, 16, 32)),
    ],
)
def test_gemm_transposes_and_clears(everywhere, turns_a, turns_b, dtype, sums, sizes):
    m, n, k = sizes
    a_shape, b_shape = (k, m) if turns_a else (m, k), (n, k) if turns_b else (k, n)

    @T.prim_func
    def kernel(
        a: T.Tensor((3, *a_shape), dtype),
        b: T.Tensor((3, *b_shape), dtype),
        out: T.Tensor((m, n), sums),
    ):
        with T.Kernel(1):
            left, right = T.alloc_shared(a_shape, dtype), T.alloc_shared(b_shape, dtype)
            c = T.alloc_fragment((m, n), sums)
            T.fill(left, 1)  # which also reaches the padding
            T.fill(c, 5)
            for step in T.Pipelined(3, num_stages=3):
                T.copy(a[step, :, :], left)
                T.copy(b[step, :, :], right)
                T.gemm(left, right, c, turns_a, turns_b, clear_accum=step == 1)
            T.copy(c, out)

    a, b = (torch.randint(-4, 5, (3, *s)).to(getattr(torch, dtype)) for s in (a_shape, b_shape))
    products = (a.double().mT if turns_a else a.double()) @ (
        b.double().mT if turns_b else b.double()
    )
    assert torch.equal(everywhere(Kernel(kernel, -1), a, b).double(), products[1:].sum(0))


def test_gemm_on_parts_ignores_what_surrounds_them(everywhere):
    @T.prim_func
    def kernel(a: T.Tensor((32, 32), "float16"), out: T.Tensor((32, 32), "float32")):
        with T.Kernel(1):
            tile, c = T.alloc_shared((32, 32), "float16"), T.alloc_fragment((32, 32), "float32")
            T.copy(a, tile)
            T.fill(c, 1)
            T.gemm(tile[0:16, 0:24], tile[0:24, 8:24], c[16:32, 0:16])
            T.copy(c, out)

    a, wanted = torch.randint(-4, 5, (32, 32)).half(), torch.ones(32, 32)
    a[24:], a[:, 24:] = torch.nan, torch.inf
    wanted[16:, :16] += a[:16, :24].float() @ a[:24, 8:24].float()
    assert torch.equal(everywhere(Kernel(kernel, -1), a), wanted)


def test_ascend_dialect(everywhere):
    @A.prim_func
    def kernel(
        a: A.Tensor((64, 64), "bfloat16"),
        b: A.Tensor((48, 64), "bfloat16"),
        out: A.Tensor((64, 48), "float32"),
    ):
        with A.Kernel(3) as core:
            left, right = A.alloc_l1((16, 32), "bfloat16"), A.alloc_l1((48, 32), "bfloat16")
            sums, ub = A.alloc_l0c((16, 48), "float32"), A.alloc_shared((16, 48), "float32")
            for tile in A.Persistent([4], 3, core):
                for k in A.Pipelined(2, num_stages=2):
                    A.copy(a[tile * 16, k * 32], left)
                    A.copy(b[0, k * 32], right, l2_cache_ctrl="NOTALLOC_KEEP")
                    A.gemm(left, right, sums, transpose_B=True, clear_accum=k == 0)
                A.copy(sums, ub)
                with A.SimtVF(threads=128):
                    for i, j in A.Parallel(16, 48):
                        ub[i, j] = A.max(ub[i, j], 0)
                A.copy(ub, out[tile * 16, 0])

    a, b = torch.randint(-4, 5, (64, 64)).bfloat16(), torch.randint(-4, 5, (48, 64)).bfloat16()
    assert torch.equal(everywhere(Kernel(kernel, -1), a, b), (a.float() @ b.float().T).relu())


@pytest.mark.parametrize(("dtype", "dim"), [("float32", 1), ("int32", 0)])
def test_reductions_leave_out_the_padding(everywhere, dtype, dim):
    @T.prim_func
    def kernel(x: T.Tensor((12, 12), dtype), out: T.Tensor((7, 12), dtype)):
        with T.Kernel(1):
            tile, part = T.alloc_shared((12, 12), dtype), T.alloc_fragment((12,), dtype)
            for i, j in T.Parallel(12, 12):
                tile[i, j] = x[i, j] - 50
            for row, fold in enumerate([T.reduce_max, T.reduce_min, T.reduce_sum]):
                fold(tile, part, dim)
                T.copy(part, out[row, :])
                T.fill(part, -45)
                fold(tile, part, dim, clear=False)
                T.copy(part, out[3 + row, :])
            T.reduce_absmax(tile, part, dim)
            T.copy(part, out[6, :])

    x = torch.randint(-9, 9, (12, 12)).to(getattr(torch, dtype))
    y = x - 50
    high, low, total = y.amax(dim), y.amin(dim), y.sum(dim)
    wanted = [high, low, total, high.clamp(min=-45), low.clamp(max=-45), total - 45, -low]
    assert torch.equal(everywhere(Kernel(kernel, -1), x), torch.stack(wanted).to(x.dtype))


@pytest.mark.parametrize(("dtype", "dim"), [("float32", 0), ("int32", 1)])
def test_scans(everywhere, dtype, dim):
    @T.prim_func
    def kernel(x: T.Tensor((6, 20), dtype), out: T.Tensor((3, 6, 20), dtype)):
        with T.Kernel(1):
            tile, sums = T.alloc_fragment((6, 20), dtype), T.alloc_fragment((6, 20), dtype)
            T.copy(x, tile)
            for row in (0, 1):
                T.cumsum(tile, sums, dim, reverse=bool(row))
                T.copy(sums, out[row, :, :])
            T.cummax(tile, dim=dim)
            T.copy(tile, out[2, :, :])

    x = torch.randint(-9, 9, (6, 20)).to(getattr(torch, dtype))
    wanted = torch.stack([x.cumsum(dim), x.flip(dim).cumsum(dim).flip(dim), x.cummax(dim)[0]])
    assert torch.equal(everywhere(Kernel(kernel, -1), x), wanted.to(x.dtype))


def test_atomics_and_reducers(everywhere):
    @T.prim_func
    def kernel(x: T.Tensor((3, 5, 12), "int32"), out: T.Tensor((5, 12), "int32")):
        with T.Kernel(3) as b:
            tile, counts = T.alloc_shared((5, 12), "int32"), T.alloc_shared((12,), "int32")
            sums, row = T.alloc_reducer((12,), "int32"), T.alloc_fragment((12,), "int32")
            T.copy(x[b, :, :], tile)
            T.clear(counts)
            T.reducer_init(sums, 1)
            for i, j in T.Parallel(5, 12):
                T.atomic_max(out[0, j], tile[i, j])
                T.atomic_add(out[1, 0], 1)
                T.atomic_add(out[2, tile[i, j]], 1)
                T.atomic_add(counts[tile[i, j]], 1)
                if i > 0:
                    T.reducer_update(sums[j], tile[i, j])
            T.finalize_reducer(sums, row)
            T.atomic_add(out[3, :], counts)
            T.atomic_add(out[4, :], row)

    x, zeros = torch.randint(0, 12, (3, 5, 12)).int(), torch.zeros(5, 12).int()
    counts = x.flatten().bincount(minlength=12)
    wanted = [x.amax((0, 1)), torch.eye(12)[0] * 180, counts, counts, x[:, 1:].sum((0, 1)) + 3]
    assert torch.equal(everywhere(Kernel(kernel), x, zeros), torch.stack(wanted).int())


def test_im2col(everywhere):
    @T.prim_func
    def kernel(image: T.Tensor((2, 7, 6, 4), "float32"), out: T.Tensor((12, 36), "float32")):
        with T.Kernel(2, 3) as (row, column):
            tile = T.alloc_shared((8, 16), "float32")
            T.im2col(image, tile, row, column, 3, 2, 2, 1)
            T.copy(tile, out[row * 8, column * 16])

    image = torch.randn(2, 7, 6, 4)
    taps = torch.nn.functional.unfold(image.permute(0, 3, 1, 2), 3, 2, 1, 2)
    wanted = taps.view(2, 4, 9, 6).permute(0, 3, 2, 1).reshape(12, 36)
    assert_close(everywhere(Kernel(kernel, -1), image), wanted, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:alloc_reducer")
def test_older_reducer_and_tests_of_rows_in_a_kernel_without_a_grid(everywhere):
    @T.prim_func
    def kernel(x: T.Tensor((3, 6), "int32"), out: T.Tensor((3, 3), "int32")):
        with T.Kernel(threads=1):
            sums = T.alloc_reducer((3,), "int32", replication="all")
            T.clear(sums)
            for i, j in T.Parallel(3, 6):
                sums[i] += x[i, j]
            T.finalize_reducer(sums)
            T.copy(sums, out[0, :])
            for i in T.serial(3):
                out[1, i] = T.any_of(x[i, :])
                out[2, i] = T.all_of(x[i, :])
            T.atomic_add(out[0, T.get_thread_binding()], 100)

    x = torch.tensor([[0] * 6, [0, 0, 0, 0, 0, 4], [2] * 6]).int()
    assert everywhere(Kernel(kernel, -1), x).tolist() == [[100, 4, 12], [0, 1, 1], [0, 0, 1]]


def test_safe_value_holds_within_its_block(everywhere):
    @T.prim_func
    def kernel(x: T.Tensor((1,), "int32"), out: T.Tensor((2,), "int32")):
        with T.Kernel(1):
            with T.sblock("inner"):
                T.annotate_safe_value({x: 7})
                out[0] = x[1]
            out[1] = x[1]

    assert everywhere(Kernel(kernel, -1), torch.ones(1).int()).tolist() == [7, 0]


def test_long_copy_within_a_tensor_may_overlap(everywhere):
    n = T.dynamic("n")

    @T.prim_func
    def shift(source: T.int32, target: T.int32, x: T.Tensor((n,), "float32")):
        with T.Kernel(1):
            T.copy(x[source : source + n - 5], x[target : target + n - 5])

    kernel, x = Kernel(shift), torch.arange(300.0)
    assert torch.equal(everywhere(kernel, 0, 5, x), torch.cat([x[:5], x[:-5]]))
    assert torch.equal(everywhere(kernel, 5, 0, x), torch.cat([x[5:], x[-5:]]))


def test_padding_does_not_show_in_a_maximum_of_nans(everywhere):
    @T.prim_func
    def peaks(x: T.Tensor((2, 3), "float32"), out: T.Tensor((2,), "float32")):
        with T.Kernel(1):
            tile, peak = T.alloc_fragment((2, 3), "float32"), T.alloc_fragment((2,), "float32")
            T.copy(x, tile)
            T.reduce_max(tile, peak)
            T.copy(peak, out)

    out = everywhere(Kernel(peaks, 1), torch.tensor([[torch.nan] * 3, [-2, torch.nan, -3]]))
    assert out[0].isnan() and out[1] == -2
