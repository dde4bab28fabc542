"""What each pass for Ascend makes of a kernel. Every launch here is also compared with the
reference interpreter, and must be free of findings."""

import re

import pytest
import torch
import triton
import triton.language as tl

from chips import CHIPS
from isotile import KernelResourcesError
from isotile.triton import settings, simulations
from kernel_cases import kernels

A2, A950 = CHIPS
each_chip = pytest.mark.parametrize("chip", CHIPS)


def run(chip, kernel, grid, *args, n_groups=None, **options):
    """Gives the pipe program."""

    def launch():
        copies = [arg.clone() if isinstance(arg, torch.Tensor) else arg for arg in args]
        return kernel[grid](*copies), [x for x in copies if isinstance(x, torch.Tensor)]

    with settings(target="interpreter"):
        _, wanted = launch()
    with settings(target=chip, **options), simulations(n_groups=n_groups):
        compiled, got = launch()
    tolerance = 1e-4 if options.get("reassociate") else 0
    torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance)
    return compiled.asm["pipe"]


def cores(text):
    return re.findall(r"core <(\w+)>", text)


def spaces(text):
    return set(re.findall(r"buffer <(\w+)", text))


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


@triton.jit
def square(p, SIDE: tl.constexpr):
    return p + tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def rectified_product(a, b, out):
    sums = tl.dot(tl.load(square(a, 32)), tl.load(square(b, 32)))
    tl.store(square(out, 32), tl.maximum(sums, 0.0).to(tl.float16))


@each_chip
def test_a_kernel_gets_only_the_cores_that_it_needs(chip):
    x, a = normal(70), normal(32, 32, dtype=torch.float16)
    assert cores(run(chip, add, (2,), x, x, x, 70, 64)) == ["vector"]
    assert cores(run(chip, rectified_product, (1,), a, a, a)) == ["cube"]
    assert len(cores(run(chip, rectified_product, (1,), a, a, a, disable="fold"))) > 1


@triton.jit
def count_visits(visits):
    at = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0)
    at += tl.program_id(0)
    tl.store(visits + at, tl.load(visits + at) + at + 1)


@pytest.mark.parametrize("grid", [(0,), (1,), (41,), (70000,), (3, 5, 7)])
def test_each_program_of_any_grid_runs_once(grid):
    run(A2, count_visits, grid, torch.zeros(70001, dtype=torch.int32))


@triton.jit
def dot_or_vector_work(a, out, n):
    x = tl.load(square(a, 32))
    sums = tl.zeros((32, 32), tl.float32)
    for i in range(n):
        if i % 3 != 1:  # noqa: SIM108 (a branch, where `where` would compute both)
            sums = tl.dot(x, x, sums)
        else:
            sums = tl.exp(-tl.abs(sums))
    tl.store(square(out, 32), sums)


@pytest.mark.parametrize("n", [0, 2, 5])
def test_cube_and_vector_meet_in_the_workspace_only_on_a2(n):
    args = dot_or_vector_work, (1,), normal(32, 32), normal(32, 32), n
    assert "gm" in spaces(run(A2, *args))
    assert "gm" not in spaces(run(A950, *args))


@each_chip
def test_auto_takes_the_fastest_pipelining(chip):
    def microseconds(**options):
        with settings(target=chip, **options), simulations(timing_only=True, n_groups=1) as runs:
            kernels.attention(*torch.empty(3, 1, 1, 512, 64, dtype=torch.float16), blocks=(64, 64))
        return runs[0].microseconds

    forced = [microseconds(pipeline=mode) for mode in ("unroll", "skew", "dynamic")]
    assert microseconds() <= 1.05 * min(forced) < microseconds(disable="pipeline")


@triton.jit
def scaled_rows(a, scales, out, n_rows):
    rows = tl.arange(0, 64)[:, None]
    sums = tl.dot(tl.load(square(a, 64)), tl.load(square(a, 64)))
    tl.store(square(out, 64), sums * tl.load(scales + rows, rows < n_rows), rows < n_rows)


@each_chip
@pytest.mark.parametrize("n_rows", [0, 1, 2, 33, 63, 64, 99])
def test_the_vector_cores_share_any_extent(chip, n_rows):
    a = normal(64, 64)
    text = run(chip, scaled_rows, (1,), a, normal(64), a, n_rows, pipeline="skew")
    assert "1:2" in text
    assert "f32[32, 64] = buffer <ub" in text


@triton.jit
def summed_both_ways(a, out):
    sums = tl.dot(tl.load(square(a, 32)), tl.load(square(a, 32)))
    tl.store(square(out, 32), tl.cumsum(tl.cumsum(sums, 0), 1))


def test_without_a_parallel_axis_the_second_vector_core_at_most_signals():
    args = summed_both_ways, (1,), normal(32, 32), normal(32, 32)
    assert cores(run(A950, *args, pipeline="skew")) == ["cube", "vector0"]
    text = run(A2, *args, pipeline="skew")
    assert "1:1" in text
    assert not re.search(r"^ +(V|MTE2|MTE3) ", text.partition("core <vector1>")[2], re.MULTILINE)


@triton.jit
def folded_columns(a, out, TAKES_MAX: tl.constexpr):
    sums = tl.cumsum(tl.dot(tl.load(square(a, 64)), tl.load(square(a, 64))), 1)
    tl.store(out + tl.arange(0, 64), tl.max(sums, 0) if TAKES_MAX else tl.sum(sums, 0))


@each_chip
def test_a_reduced_axis_is_split_only_where_that_keeps_the_bits_or_is_allowed(chip):
    args = chip, folded_columns, (1,), normal(64, 64) / 8, normal(64)
    assert "1:2" in run(*args, True, pipeline="skew")
    assert "1:1" in run(*args, False, pipeline="skew")
    assert "1:2" in run(*args, False, pipeline="skew", reassociate=True)


@each_chip
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("blocks", [(32, 64, 16), (256, 256, 256)], ids=str)
def test_ragged_and_transposed_factors(chip, dtype, blocks):
    a, b = normal(17, 5, dtype=dtype), normal(5, 33, dtype=dtype)
    with settings(target="cpu"):
        wanted = kernels.matmul(a, b, (16, 16, 16))
    with settings(target=chip):
        assert torch.equal(kernels.matmul(a, b, blocks), wanted)
        assert torch.equal(kernels.matmul(a.T.contiguous().T, b.T.contiguous().T, blocks), wanted)


@triton.jit
def exp_of_fma(a, b, c, out):
    at = tl.arange(0, 1024)
    tl.store(out + at, tl.exp(tl.load(a + at) * tl.load(b + at) + tl.load(c + at)))


def test_fused_work_loads_each_register_once_and_stores_one():
    args = exp_of_fma, (1,), *normal(4, 1024)
    text = run(A950, *args)
    assert re.findall(r"V %\d+(?:\[%\d+\])? <- group <(.*)>", text) == ["simd, 64, 16, 64"]
    assert text.count("vload") == 3
    assert run(A950, *args, disable="fuse").count("group <simd") == 3
    assert "group" not in run(A2, *args)


@triton.jit
def embed(table, ids, out):
    rows, columns = tl.arange(0, 16), tl.arange(0, 32)[None, :]
    found = tl.load(table + tl.load(ids + rows)[:, None] * 32 + columns)
    tl.store(out + rows[:, None] * 32 + columns, tl.exp(found))


def test_a_gather_agrees_in_all_vector_modes():
    args = embed, (1,), normal(50, 32), torch.arange(16, dtype=torch.int32) * 7 % 50, normal(16, 32)
    for mode, kinds in ("simd", {"simd"}), ("simt", {"simt"}), ("mixed", {"simd", "simt"}):
        assert set(re.findall(r"group <(\w+)", run(A950, *args, vector_mode=mode))) == kinds


@triton.jit
def sum_some(x, out, n_outer, n_inner):
    at = tl.arange(0, 64)
    total = tl.zeros((64,), tl.float32)
    for i in range(n_outer):
        j = 0
        while j < n_inner:
            if (i + j) % 3 != 0:
                total = total * 0.5 + tl.load(x + (i * n_inner + j) * 64 + at)
            j += 1
        tl.store(out + (tl.program_id(0) * n_outer + i) * 64 + at, total)


@each_chip
@pytest.mark.parametrize("n_slots", [1, 2, 3, 4])
def test_slots_take_turns_through_conditions_and_odd_trip_counts(chip, n_slots):
    for trips in (3, 5), (5, 3), (2, 9), (3, 0):
        args = sum_some, (5,), normal(30, 64), normal(30, 64), *trips
        text = run(chip, *args, n_groups=1, slots=n_slots)
        assert max(map(int, re.findall(r"buffer <ub, \d+, (\d+)>", text))) == n_slots


def test_tiles_too_large_for_ub_are_cut():
    text = run(A2, add, (2,), *normal(3, 70001), 70001, 65536)
    assert max(map(int, re.findall(r"f32\[(\d+)\] = buffer <ub", text))) <= 16384


def test_cut_tiles_are_read_before_an_overlapping_store():
    x = normal(65536 + 100)
    wanted = torch.cat([x[:100], 2 * x[:65536]])
    with settings(target=A2):
        add[(1,)](x, x, x[100:], 65536, 65536)
    assert torch.equal(x, wanted)


@triton.jit
def many_streams(x, out, n):
    at = tl.arange(0, 64)
    for i in range(n):
        for stream in tl.static_range(12):
            place = (i * 12 + stream) * 64 + at
            tl.store(out + place, tl.exp(tl.load(x + place)))


@each_chip
def test_more_streams_than_flag_ids(chip):
    args = many_streams, (1,), normal(5 * 12 * 64), normal(5 * 12 * 64), 5
    text = run(chip, *args, disjoint_tensors=True)
    ids = re.findall(r"_flag .*<\w+, \w+, (\d+)(?:, (\d+))?>", text)
    assert max(int(first) + int(count or 1) for first, count in ids) <= 7


@each_chip
def test_without_the_flags_pass_barriers_keep_the_order(chip):
    x = normal(70)
    text = run(chip, add, (2,), x, x, x, 70, 64, disable="flags")
    assert "_flag" not in text
    assert "barrier <ALL>" in text


@triton.jit
def strided_store(a, out, row_stride, column_stride, n_rows, SUMS_COLUMNS: tl.constexpr):
    sums = 2 * tl.dot(tl.load(square(a, 32)), tl.load(square(a, 32)))
    if SUMS_COLUMNS:  # which leaves only the inner axis to be split
        sums = tl.cumsum(sums, 0)
    at = tl.arange(0, 32)
    tl.store(out + (at % n_rows)[:, None] * row_stride + at[None, :] * column_stride, sums)


@each_chip
@pytest.mark.parametrize("sums_columns", [False, True])
def test_the_last_element_wins_where_the_halves_of_a_store_overlap(chip, sums_columns):
    for layout in (32, 2, 32), (0, 2, 32), (32, 0, 32), (2, 3, 32), (64, 2, 5), (64, 2, 32):
        args = strided_store, (1,), normal(32, 32), normal(64, 32), *layout, sums_columns
        assert "1:2" in run(chip, *args, pipeline="skew")


@triton.jit
def stream_k(a, partial, is_ready, out):
    sums = tl.dot(tl.load(square(a, 16)), tl.load(square(a, 16)))
    if tl.program_id(0) == 0:
        tl.store(square(partial, 16), sums)
        tl.atomic_xchg(is_ready, 1)
    else:
        while tl.load(is_ready, volatile=True) == 0:
            pass
        tl.store(square(out, 16), sums + tl.load(square(partial, 16)))


@each_chip
def test_a_volatile_load_of_a_flag_orders_what_follows(chip):
    run(chip, stream_k, (2,), *normal(2, 16, 16), torch.zeros(1, dtype=torch.int32), normal(16, 16))


@triton.jit
def inner_product(a, b, out, K: tl.constexpr):
    at = tl.arange(0, K)
    sums = tl.dot(tl.load(a + at[None, :]), tl.load(b + at[:, None]), out_dtype=tl.float64)
    tl.store(out + tl.zeros((1, 1), tl.int32), sums)


def test_a_large_tile_goes_to_the_workspace_once_for_a_loop_that_reads_it():
    a, b = normal(2, 32768, dtype=torch.float64)
    with simulations(step_limit=5_000_000):
        run(A2, inner_product, (1,), a, b, normal(1, dtype=torch.float64), 32768)


@triton.jit
def reverse_rows(x, N_ROWS: tl.constexpr):
    rows = ()
    for i in tl.static_range(N_ROWS):
        rows += (tl.load(x + i * 64 + tl.arange(0, 64)),)
    for i in tl.static_range(N_ROWS):
        tl.store(x + i * 64 + tl.arange(0, 64), rows[N_ROWS - 1 - i])


def test_a_refusal_counts_the_like_buffers_of_one_line():
    listed = r": 400 x f64\[64\] of 512 bytes at test_chip_passes\.py:\d+$"
    with settings(target=A2), pytest.raises(KernelResourcesError, match=listed):
        reverse_rows.warmup(torch.empty(1, dtype=torch.float64), 400, grid=(1,))
