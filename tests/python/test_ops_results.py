"""Every function of isotile.ops and tcuscan_ops agrees with NumPy, SciPy or torch."""

import enum
import operator

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch

import scan_references as ref
import tcuscan_ops as tcu
from isotile import ops
from scan_cases import CASES, LOWER, UPPER, Data, as_tensors, assert_equal, bits

LENGTHS = 0, 1, 15, 16, 17, 1023, 1024, 1025, 300_001
COMPARISONS = {"<": "lt", ">": "gt", "==": "eq", "<=": "le", ">=": "ge", "!=": "ne"}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@pytest.fixture(autouse=True)
def settings():
    ops.set_num_threads(2)
    yield
    ops.set_num_threads(None)
    ops.set_isa(None)


def test_every_function_has_a_case_and_a_docstring():
    public = {*ops.__all__, *tcu.__all__} - {"run_gen_lower"}
    assert {case.name for case in CASES} == {n for n in public if n[:4] not in ("get_", "set_")}
    assert len(tcu.__all__) == 52 and all(case.function.__doc__ for case in CASES)


@each_case
def test_result_equals_the_reference(case):
    for dtype in case.dtypes.split():
        for n in LENGTHS:
            arguments = case.arguments(Data(n, dtype))
            expected = case.reference(*arguments)
            assert_equal(case.function(*arguments), expected)
            assert_equal(case.function(*as_tensors(arguments)), expected, torch.Tensor)


@each_case
def test_bits_do_not_depend_on_threads_or_instruction_set(case, isas):
    for dtype in case.dtypes.split()[:2]:
        arguments, results = case.arguments(Data(300_002, dtype, exact=False)), []
        for isa in isas:
            ops.set_isa(isa)
            for n_threads in 1, 2, 7:
                ops.set_num_threads(n_threads)
                assert (ops.get_isa(), ops.get_num_threads()) == (isa, n_threads)
                results.append(bits(case.function(*arguments)))
        assert results.count(results[0]) == len(results)


def test_worked_examples():
    x, f = np.float16([3, 1, 4, 1, 5, 9, 2, 6]), np.int8([0, 0, 1, 0, 0, 1, 0, 0])
    scans, starts = np.float32([3, 4, 4, 5, 5, 14, 2, 8]), np.int32([0, 2, 2, 5])
    for result, expected in [
        (tcu.run_seg_scan(x, f, 16), [3, 4, 4, 5, 10, 9, 11, 17]),
        (tcu.run_seg_sum(x, f, 16), [8, 15]),
        (ops.segment_sum(x, ends=f), [8, 15]),
        (tcu.run_seg_sum_single_cube(x, UPPER, LOWER, starts, 16), [4, 0, 10, 17]),
        (tcu.run_split(x, f, 16), [4, 9, 3, 1, 1, 5, 2, 6]),
        (tcu.run_where(x, 5, 16), [4, 5, 7]),
        (tcu.run_radix_sort(x, 16)[1], [1, 3, 6, 0, 2, 4, 7, 5]),
        (tcu.run_reduce_tiles(x, 3, 4), [8, 15, 8, 0]),
        (tcu.run_histogram(x, 4), [3, 2, 2, 1]),
        (tcu.run_complete_rows(scans, np.float32([9, 22]), 2, 2), [3, 4, 8, 9, 14, 23, 25, 31]),
        (tcu.run_gather_spmv(x.astype("f4"), np.int32([0, 2, 8]), 16), [0, 1, 6]),
        (tcu.run_simple_pad(x, 3), [2, 6, 0]),
    ]:
        assert result.tolist() == expected


def test_scan_of_the_harmonic_series_has_known_bits():
    z = ops.cumsum(np.float32(1) / np.arange(1, 5001, dtype="f4")).view("u4")
    assert z[[15, 1023, 1024, 4999]].tolist() == [0x40585DDE, 0x40F04B29, 0x40F05327, 0x4111831B]
    assert z.sum(dtype="u4") == 0x3A578CE3


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_float_scans_add_in_their_fixed_order(dtype):
    for n in LENGTHS:
        x = Data(n, dtype).keys()
        assert bits(ops.cumsum(x, start=0.1)) == bits(ref.ordered_cumsum(x, 0.1))
    rows = x[:9000].reshape(3, 3000)
    expected = np.stack([ref.ordered_cumsum(row) for row in rows])
    assert_equal(ops.cumsum(rows, 1), expected)
    assert_equal(ops.block_sum(rows, 3000), expected[:, -1])


def test_a_large_segment_does_not_spoil_later_ones():
    x, indptr = np.float32([1e30, 1e30, 1, 2]), np.int32([0, 2, 4])
    assert ops.segment_sum(x, indptr)[1] == 3
    assert ops.spmv(x, indptr, np.zeros(4, "i4"), np.ones(1, "f4"))[1] == 3


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3, None])
@pytest.mark.parametrize("shape", [(3, 17, 5), (2, 0, 3)])
def test_any_axis(axis, shape):
    x = Data(1, "f4").x(*shape)
    t, dim = (torch.from_numpy(x).flatten(), 0) if axis is None else (torch.from_numpy(x), axis)
    values, positions = t.sort(dim=dim, descending=True, stable=True)
    values, positions, k = values.numpy(), positions.int().numpy(), t.shape[dim] // 2
    best = tuple(np.take(part, np.arange(k), dim) for part in (values, positions))
    for array in x, torch.from_numpy(x):
        assert_equal(ops.cumsum(array, axis), x.cumsum(axis), type(array))
        assert_equal(ops.sort(array, True, axis=axis), (values, positions), type(array))
        assert_equal(ops.argsort(array, True, axis=axis), positions, type(array))
        assert_equal(ops.topk(array, k, axis=axis), best, type(array))


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_cumsum_writes_into_out_or_in_place(axis, convert):
    x = Data(1, "f4").x(33, 65)
    expected, x, out = x.cumsum(axis).tobytes(), convert(x), convert(np.empty_like(x))
    assert ops.cumsum(x, axis, out=out) is out and bits(out) == [expected]
    assert ops.cumsum(x, axis, out=x) is x and bits(x) == [expected]


def test_results_take_the_shape_of_indices_and_values():
    x, indices = np.float32([1, 3, 5]), np.array([[2, 0], [1, 1]])
    assert_equal(ops.take(x, indices), x[indices])
    assert_equal(ops.searchsorted(x, x[indices]), indices.astype("i4"))


@pytest.mark.parametrize("case", [c for c in CASES if c.reference.__name__ == "spmv"])
def test_spmv_scales_and_accumulates(case):
    for dtype in case.dtypes.split():
        arguments = case.arguments(Data(1025, dtype))
        z = case.reference(*arguments)
        assert_equal(case.function(*arguments, alpha=2), 2 * z)
        y = np.arange(len(z), dtype=z.dtype)
        expected = 2 * z - 3 * y
        assert case.function(*arguments, alpha=2, beta=-3, y=y) is y
        assert_equal(y, expected)
        y = torch.full((len(z),), np.nan).view(torch.from_numpy(z).dtype)
        assert_equal(case.function(*as_tensors(arguments), y=y), z, torch.Tensor)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", ["bcsstk13", "cryg2500", "jagmesh7", "lp_afiro"])
def test_real_matrices(test_data, name):
    read = scipy.io.mmread(test_data / "matrices" / f"{name}.mtx")
    a = scipy.sparse.csr_array(read, dtype="f4")
    x = Data(a.shape[1], "f4").keys()
    y, exact = ops.spmv(a, x), a.astype("f8")
    bound = np.diff(a.indptr) * 2.0**-24 * (abs(exact) @ abs(x))
    assert (abs(y - exact @ x) <= bound).all()
    assert_equal(tcu.run_spmv_v2(a.data, a.indptr, a.indices, x, 32), y)
    tensor = torch.from_numpy(a.toarray()).to_sparse_csr()
    assert_equal(ops.spmv(tensor, torch.from_numpy(x)), y, torch.Tensor)
    chains = [row.cumsum()[-1] if len(row) else 0 for row in np.split(a.data, a.indptr[1:-1])]
    assert_equal(ops.segment_sum(a.data, a.indptr), np.float32(chains))


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_nans_infinities_and_zeros(dtype):
    nan, inf = np.nan, np.inf
    x = np.array([0.0, nan, -inf, -0.0, 1, -nan, inf], dtype)
    assert ops.argsort(x).tolist() == [5, 2, 3, 0, 4, 6, 1]
    assert ops.topk(x, 7)[1].tolist() == [1, 6, 4, 0, 3, 2, 5]
    assert bits(ops.compress(x, np.ones(7, bool))) == bits(x)
    for sign, name in COMPARISONS.items():
        for pivot in 0.0, inf, nan:
            passes = getattr(operator, name)(x, pivot)
            assert_equal(ops.flatnonzero(x, sign, pivot), ref.positions(passes))
            assert ops.count(x, sign, pivot) == passes.sum()
    for side in "left", "right":
        expected = np.searchsorted(np.sort(x), x, side).astype("i4")
        assert_equal(ops.searchsorted(np.sort(x), x, side), expected)

    terms = np.array([-0.0, 1, inf, 1, -inf, 1], dtype)
    np.testing.assert_array_equal(ops.cumsum(terms), [0, 1, inf, inf, nan, nan])
    assert not np.signbit(ops.cumsum(terms)[0])
    restarted = ops.segmented_cumsum(terms, np.int8([0, 0, 0, 0, 0, 1]))
    np.testing.assert_array_equal(restarted, [0, 1, inf, inf, nan, 1])
    assert np.signbit(restarted[0])
    sums = ops.segment_sum(terms, np.int32([0, 1, 5, 6]))
    np.testing.assert_array_equal(sums, [0, nan, 1])
    assert not np.signbit(sums[0])


def test_constant_input_lands_in_the_last_bin():
    assert tcu.run_histogram(np.full(9, 2, "f2"), 3).tolist() == [0, 0, 9]


def test_scalars_may_be_tensors_or_enums():
    x = torch.tensor([3, 1, 4, 1, 5], dtype=torch.float16)
    modes = enum.IntEnum("Mode", list(COMPARISONS.values()), start=0)
    for mode in modes:
        expected = getattr(operator, mode.name)(x, 3).sum().item()
        assert tcu.run_count_if(x, x[0], np.int64(16), mode).tolist() == [expected]
    assert tcu.run_topk_fp16(x, torch.tensor(2), x.min(), x.max(), 16)[0].tolist() == [5, 4]


def test_inverses_of_transposed_views():
    x = Data(1, "f2").keys(3, 17, 17) / 8
    lower = np.linalg.inv(np.eye(17) + np.tril(x, -1))
    np.testing.assert_allclose(ops.tri_inverse(x), lower, atol=1e-5)
    for stored in x, torch.from_numpy(x):
        view, logical = stored.swapaxes(1, 2), x.swapaxes(1, 2).copy()
        for as_stored in tcu.run_tri_inv_col_sweep, tcu.run_tri_inv_cube_col_sweep:
            assert_equal(as_stored(view), as_stored(x), type(view))
        for plain in tcu.run_triu_inv_rec_unroll, ops.tri_inverse:
            assert_equal(plain(view), plain(logical), type(view))
        assert_equal(ops.tri_inverse(view, True), ops.tri_inverse(logical, True), type(view))


@pytest.mark.parametrize("m", [0, 1, 17])
@pytest.mark.parametrize("name", ["float16", "int8"])
def test_gen_lower(m, name):
    expected = np.greater_equal.outer(np.arange(m), np.arange(m)).astype(name)
    assert_equal(tcu.run_gen_lower(m, None, getattr(np, name)), expected)
    tensor = tcu.run_gen_lower(m, torch.device("cpu"), getattr(torch, name))
    assert_equal(tensor, expected, torch.Tensor)
