"""The operators of isotile.cube agree with NumPy, SciPy and isotile.ops on the CPU target."""

import numpy as np
import pytest
import scipy.sparse
import torch

from isotile import ArgumentTypeError, IndexRangeError, InvalidArgumentError, cube, ops
from isotile.cube import Plan
from isotile.triton import settings

ALGORITHMS = "scan_u", "scan_uc", "scan_ul1", "mcscan", "multi_cube", "vector"
LENGTHS = 0, 1, 15, 16, 17, 255, 256, 257, 1023, 1025, 3072, 9001
SMALL = Plan(tile=16, blocks=3, chunk=2000)


@pytest.fixture(autouse=True)
def checked():
    """A stray access raises, and a missing store leaves a NaN or the largest integer."""
    torch.set_deterministic_debug_mode("error")
    torch.manual_seed(0)
    with settings(target="interpreter", check_bounds=True):
        yield
    torch.set_deterministic_debug_mode("default")


def whole_numbers(shape, dtype):
    """Such that every sum is exact."""
    limit = 128 if dtype == torch.int8 else 8
    return torch.randint(-limit, limit, shape).to(dtype)


def assert_equal(found, wanted, dtype):
    assert found.dtype == dtype
    np.testing.assert_array_equal(found.numpy().astype(np.float64), wanted, strict=True)


def sum_dtype(dtype):
    return torch.float32 if dtype.is_floating_point else torch.int32


@pytest.mark.parametrize("dtype", [torch.float16, torch.int8], ids=str)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_scans_and_totals_of_small_integers_are_exact(algorithm, dtype):
    for n in LENGTHS:
        x = whole_numbers((n,), dtype)
        for blocks in 1, 3:
            plan = Plan(algorithm=algorithm, tile=16, blocks=blocks, chunk=7000)
            wanted = x.double().numpy().cumsum() - 7
            assert_equal(cube.cumsum(x, start=-7, plan=plan), wanted, sum_dtype(dtype))
            assert cube.total(x, plan=plan).item() == x.double().sum().item()


@pytest.mark.parametrize(
    ("algorithm", "tile", "dtype", "error"),
    [
        ("scan_u", 128, torch.float16, 1e-3),
        ("mcscan", 32, torch.float32, 1e-3),
        ("scan_ul1", 32, torch.float32, 1e-3),
        ("multi_cube", 64, torch.float16, 0.1),  # it rounds the rows' totals to float16
    ],
    ids=str,
)
def test_scans_of_random_floats_are_close(algorithm, tile, dtype, error):
    x = torch.randn(40_001).to(dtype)
    found = cube.cumsum(x, plan=Plan(algorithm=algorithm, tile=tile, blocks=2))
    np.testing.assert_allclose(found, x.double().numpy().cumsum(), rtol=0, atol=error)


def test_the_largest_tile_of_the_most_negative_bytes_is_exact():
    x = torch.full((128 * 128 + 1,), -128, dtype=torch.int8)
    found = cube.cumsum(x, plan=Plan(algorithm="scan_ul1", tile=128))
    assert_equal(found, x.double().numpy().cumsum(), torch.int32)


def test_integer_sums_wrap():
    x = torch.ones(300, dtype=torch.bool)
    for start in 2**31 - 100, 2**32 + 5:
        assert torch.equal(cube.cumsum(x, start=start, plan=SMALL), ops.cumsum(x, start=start))


def test_a_large_row_does_not_round_away_those_before_it():
    x = torch.full((64,), 2.0**-20, dtype=torch.float16)
    x[31] = 60_000
    assert cube.cumsum(x, plan=SMALL)[30] == 31 * 2.0**-20


def test_only_scan_ul1_rounds_the_totals_of_rows():
    x = torch.zeros(32, dtype=torch.float16)
    x[0], x[1] = 2048, 1
    assert cube.cumsum(x, plan=Plan(tile=16))[-1] == 2049
    assert cube.cumsum(x, plan=Plan(algorithm="scan_ul1", tile=16))[-1] == 2048


def test_views_give_their_logical_result():
    x = whole_numbers((30, 40), torch.float16).requires_grad_()
    for view in x.T, x[3:, 1::2], x.view(-1)[1:], x[2, 3]:
        wanted = view.detach().double().numpy().cumsum()
        assert_equal(cube.cumsum(view, plan=SMALL), wanted, torch.float32)


@pytest.mark.parametrize(
    ("algorithm", "dtype"),
    [("scan_u", torch.float16), ("scan_ul1", torch.int8), ("vector", torch.float16)],
    ids=str,
)
def test_each_row_is_scanned_by_itself(algorithm, dtype):
    for shape in (0, 5), (0, 2000), (3, 0), (1,), (17, 1), (2, 9, 33), (3, 1024), (2, 1301):
        x = whole_numbers(shape, dtype)
        found = cube.cumsum_rows(x, plan=Plan(algorithm=algorithm, tile=16))
        assert_equal(found, x.double().numpy().cumsum(-1), sum_dtype(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.int32], ids=str)
def test_split_and_compress_keep_the_order(dtype):
    for n in 0, 1, 17, 2049:
        x = torch.randperm(n).to(dtype)
        bytes_ = (torch.randint(256, (n,)) * torch.randint(2, (n,))).to(torch.uint8)
        for mask in bytes_, bytes_ != 0, torch.zeros(n, dtype=torch.bool), torch.ones(n).bool():
            kept, rest = x[mask != 0], x[mask == 0]
            assert torch.equal(cube.compress(x, mask, plan=SMALL), kept)
            values, n_true = cube.split(x, mask, plan=SMALL)
            assert torch.equal(values, torch.cat([kept, rest])) and n_true == len(kept)


@pytest.mark.parametrize("dtype", [torch.float16, torch.int16], ids=str)
def test_sort_is_stable_and_orders_every_bit_pattern(dtype):
    special = torch.tensor([0, -0x8000, 0x7C00, -0x400, 0x7E00, -1, 0x7FFF, 1])
    pool = torch.cat([special, torch.randint(-(2**15), 2**15, (200,))]).to(torch.int16)
    for n in 0, 1, 2100:
        x = pool[torch.randint(len(pool), (n,))].view(dtype)
        (values, positions), wanted = cube.sort(x, plan=SMALL), ops.sort(x)
        assert values.dtype == dtype and torch.equal(positions, wanted[1])
        assert torch.equal(values.view(torch.int16), wanted[0].view(torch.int16))


@pytest.mark.parametrize("dtype", [torch.float16, torch.int8], ids=str)
def test_segment_sums_and_products_agree_with_scipy(dtype):
    for n_rows, n in (0, 0), (3, 0), (1, 1), (40, 17), (2049, 2500):
        cuts = torch.randint(n + 1, (n_rows + 1,)).sort().values
        cuts[0], cuts[-1] = 0, n
        values, x = whole_numbers((n,), dtype), whole_numbers((50,), dtype)
        values[:1] = x[:1] = -128
        columns = torch.randint(50, (n,), dtype=torch.int32)
        columns[:1] = 0
        parts = values.double().numpy(), columns.numpy(), cuts.numpy()
        matrix = scipy.sparse.csr_array(parts, shape=(n_rows, 50))
        found = cube.segment_sum(values, cuts, plan=SMALL)
        assert_equal(found, matrix @ np.ones(50), sum_dtype(dtype))
        found = cube.spmv(values, cuts, columns, x, plan=SMALL)
        assert_equal(found, matrix @ x.double().numpy(), sum_dtype(dtype))


def test_products_are_not_rounded_to_float16():
    x, zero = torch.tensor([2047.0]).half(), torch.tensor([0])
    assert cube.spmv(x, torch.tensor([0, 1]), zero, x, plan=SMALL).item() == 2047**2


@pytest.mark.parametrize(
    ("sides", "upper", "dtype", "error"),
    [
        ((0, 1, 15, 16), False, torch.float32, 1e-6),
        ((17, 32), True, torch.float16, 1e-3),
        ((65, 128), True, torch.float32, 1e-5),
    ],
    ids=str,
)
def test_the_triangular_inverse_agrees_with_numpy(sides, upper, dtype, error):
    for m in sides:
        x = (0.1 * torch.randn(2, 1, m, m)).to(dtype)
        used = x.triu(1) if upper else x.tril(-1)
        found = cube.tri_inverse(x.masked_fill(used == 0, torch.nan).where(x != 0, 0), upper)
        wanted = np.linalg.inv(np.eye(m) + used.double().numpy())
        assert found.dtype == torch.float32
        np.testing.assert_allclose(found, wanted, rtol=0, atol=error)


def test_the_inverse_of_all_ones_is_exact():
    """The powers in the product formula are at their largest here."""
    wanted = np.eye(128) - np.eye(128, k=1)
    assert_equal(cube.tri_inverse(torch.ones(128, 128), upper=True), wanted, torch.float32)


X, INDPTR = torch.ones(4, dtype=torch.float16), torch.tensor([0, 4])
COLUMNS = torch.tensor([0, 1, 2, 3])
TYPE, VALUE = ArgumentTypeError, InvalidArgumentError


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cube.cumsum(np.ones(3)), TYPE, "cumsum: x must be a torch tensor, not ndarray"),
        (lambda: cube.total(X.double()), TYPE, "float32, float16, int8 or bool, not float64"),
        (lambda: cube.cumsum(X.to("meta")), VALUE, "x is on the device meta"),
        (lambda: cube.cumsum(X.char(), start=0.5), VALUE, "start must be a whole number"),
        (lambda: cube.cumsum(X, plan="mcscan"), TYPE, "plan must be an isotile.cube.Plan"),
        (lambda: cube.cumsum_rows(X[0]), VALUE, "x must have an axis"),
        (lambda: Plan(algorithm="fast"), VALUE, "algorithm must be one of scan_u, "),
        (lambda: Plan(tile=48), VALUE, "tile must be 16, 32, 64 or 128, not 48"),
        (lambda: Plan(blocks=0), VALUE, "blocks must be from 1 to 512, not 0"),
        (lambda: Plan(chunk=1.5), TYPE, "chunk must be an integer"),
        (lambda: cube.split(X, X[1:] > 0), VALUE, "x has 4 elements and mask has 3"),
        (lambda: cube.compress(X, X), TYPE, "mask must be of dtype bool, int8 or uint8"),
        (lambda: cube.sort(X.float()), TYPE, "float16 or int16, not float32"),
        (lambda: cube.segment_sum(X, INDPTR[:0]), VALUE, "indptr is empty"),
        (lambda: cube.segment_sum(X, INDPTR + 1), VALUE, "from 0 to 4, but runs from 1 to 5"),
        (lambda: cube.segment_sum(X, torch.tensor([0, 9, 4])), VALUE, "from 9 to 4 at row 1"),
        (lambda: cube.spmv(X, INDPTR, COLUMNS + 1, X), IndexRangeError, r"columns\[3\] is 4"),
        (lambda: cube.spmv(X, INDPTR, COLUMNS - 1, X), IndexRangeError, r"columns\[0\] is -1"),
        (lambda: cube.spmv(X, INDPTR, COLUMNS[1:], X), VALUE, "columns has 3"),
        (lambda: cube.spmv(X, INDPTR, COLUMNS, X.float()), TYPE, "x must be of dtype float16"),
        (lambda: cube.spmv(X, INDPTR, COLUMNS, X[None]), VALUE, "x must be a vector"),
        (lambda: cube.tri_inverse(X), VALUE, "x must hold square matrices"),
        (lambda: cube.tri_inverse(torch.ones(129, 129)), VALUE, "side 129, but the most is 128"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_only_importing_the_package_needs_torch(script):
    output = script("""
        import sys
        sys.modules["torch"] = None
        import isotile
        try:
            import isotile.cube
        except ModuleNotFoundError as error:
            print(error)
    """)
    assert "pip install 'isotile[triton,torch]'" in output
