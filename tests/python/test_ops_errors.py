"""Bad input to the operators raises an error that names the function and the parameter."""

import contextlib
import inspect
import re

import numpy as np
import pytest
import scipy.sparse
import torch

import tcuscan_ops as tcu
from isotile import IsotileError, ops
from scan_cases import CASES, LOWER, UPPER, Data, as_tensors

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
H, F, MASK = np.ones(4, "f2"), np.ones(4, "f4"), np.int8([1, 0, 1, 0])
INDPTR, COLUMNS = np.int32([0, 1, 2, 3, 4]), np.int32([0, 1, 2, 3])
BAD = np.int32([0, 1, 2, 5])


@contextlib.contextmanager
def raises(builtin, function, words):
    with pytest.raises(builtin, match=f"^{function.__name__}: .*{words}") as caught:
        yield
    assert isinstance(caught.value, IsotileError)


def parameters(case):
    """Valid arguments, and the position and name of each."""
    arguments = case.arguments(Data(17, case.dtypes.split()[0]))
    names = inspect.signature(case.function).parameters
    names = ["values", "indptr", "columns", "x"] if case.name == "spmv" else list(names)
    return arguments, list(enumerate(names[: len(arguments)]))


def replaced(arguments, i, value):
    return *arguments[:i], value, *arguments[i + 1 :]


@each_case
def test_each_array_is_checked(case):
    arguments, names = parameters(case)
    for i, name in names:
        array = arguments[i]
        if not getattr(array, "ndim", 0):
            continue
        with raises(TypeError, case.function, f"{name} must be a NumPy array .* not list"):
            case.function(*replaced(arguments, i, array.tolist()))
        if name in ("upper", "lower_strict"):
            continue
        for convert in tuple, as_tensors:
            with raises(TypeError, case.function, f"{name} must be of dtype .*, not float64"):
                case.function(*convert(replaced(arguments, i, array.astype("f8"))))
        with raises(ValueError, case.function, f"{name} is on the device meta"):
            case.function(*replaced(arguments, i, torch.from_numpy(array).to("meta")))


@each_case
def test_other_types_are_refused_with_the_accepted_ones(case):
    accepted, arguments = case.dtypes.split(), parameters(case)[0]
    for dtype in sorted({"f4", "f2", "i8", "i4", "i2", "i1", "u4", "u1", "?"} - {*accepted}):
        with pytest.raises(TypeError, match=f"^{case.name}: .* not {np.dtype(dtype)}$") as caught:
            case.function(arguments[0].astype(dtype), *arguments[1:])
        named = set(re.findall(r"\w+", str(caught.value)))
        assert {np.dtype(code).name for code in accepted} <= named


def test_tile_sizes_must_be_positive_integers():
    n_checked = 0
    for case in CASES:
        arguments, names = parameters(case)
        for i, name in names:
            if name in ("S", "s", "tile", "t", "B", "w", "h", "bins", "num_samples"):
                n_checked += 1
                for value in 0, -1, 2**64 + 1:
                    with raises(ValueError, case.function, f"{name} must be from 1"):
                        case.function(*replaced(arguments, i, value))
                with raises(TypeError, case.function, f"{name} must be an integer"):
                    case.function(*replaced(arguments, i, 16.0))
    assert n_checked > 30


@pytest.mark.parametrize(
    ("builtin", "function", "arguments", "words"),
    [
        (IndexError, tcu.run_mc_gather, (F, BAD, 16), r"idx\[3\].* 5"),
        (IndexError, tcu.run_mc_gather, (F, -COLUMNS, 16), r"idx\[1\].* -1"),
        (IndexError, tcu.run_mc_gather, (F[:0], COLUMNS, 16), r"idx\[0\]"),
        (IndexError, tcu.run_gather_spmv, (F, BAD, 16), r"idx\[3\]"),
        (IndexError, tcu.run_csr_gather, (F, BAD, F), r"cols\[3\]"),
        (IndexError, tcu.run_seg_scan_mc_revert, (F, BAD, F), r"g\[3\]"),
        (IndexError, tcu.run_spmv, (H, INDPTR, BAD, H, 16), r"cols\[3\]"),
        (IndexError, ops.spmv, (F, INDPTR, np.uint32([0, 0, 0, 2**31]), F), r"columns\[3\]"),
        (IndexError, ops.take, (F, np.int64([2**32])), "indices holds 4294967296"),
        (IndexError, ops.take, (F, np.int64([-(2**32)])), "indices holds -4294967296"),
        (ValueError, tcu.run_compress, (H, MASK[:3], 16), "x has 4 .* mask has 3"),
        (ValueError, tcu.run_compress_ind, (H, INDPTR, MASK, 16), "indices has 5"),
        (ValueError, tcu.run_split_ind, (H, MASK, INDPTR, 16), "indices has 5"),
        (ValueError, tcu.run_seg_scan, (H, MASK[:3], 16), "f has 3"),
        (ValueError, tcu.run_seg_sum, (H, MASK[:3], 16), "f has 3"),
        (ValueError, tcu.run_add, (H, H[:3]), "y has 3"),
        (ValueError, tcu.run_csr_gather, (F[:3], COLUMNS, F), "vals has 3 .* cols has 4"),
        (ValueError, tcu.run_spmv, (H[:3], INDPTR, COLUMNS, H, 16), "vals has 3 .* cols has 4"),
        (ValueError, tcu.run_compress_pos, (H, MASK, 1, 16), "output_len is 1, but mask has 2"),
        (ValueError, tcu.run_compress_pos, (H, MASK, 3, 16), "output_len is 3, but mask has 2"),
        (ValueError, tcu.run_topk_fp16, (H, 5, 0, 0, 16), "k must be from 0 to 4"),
        (ValueError, tcu.run_topk_pivot_fp16, (H, 0), "k must be from 1 to 4"),
        (ValueError, ops.topk, (F.reshape(2, 2), 3), "k must be from 0 to 2"),
        (ValueError, tcu.run_count_if, (H, 0, 16, 6), "mode must be from 0 to 5"),
        (ValueError, tcu.run_copy, (np.broadcast_to(H[0], 2**31), 16), r"x has .* 2\*\*31"),
        (ValueError, ops.cumsum, (torch.ones(1).expand(2**31),), r"x has .* 2\*\*31"),
        (ValueError, tcu.run_histogram, (np.float16([1, np.nan]), 4), "finite"),
        (ValueError, ops.histogram, (np.float32([1, -np.inf]), 4), "finite"),
        (ValueError, tcu.run_seg_sum_single_cube, (H, UPPER, LOWER, BAD, 16), "starts"),
        (ValueError, tcu.run_complete_blocks, (F, F[:3], 16), "sums has 3"),
        (ValueError, tcu.run_complete_rows, (F, F[:0], 2, 2), "sums is empty"),
        (ValueError, tcu.run_block_scan, (H, UPPER[:0], LOWER), "upper must be square"),
        (ValueError, tcu.run_matmul_cce, (UPPER, UPPER[:, :3]), r"\(16, 16\) and \(16, 3\)"),
        (ValueError, tcu.run_tri_inv_col_sweep, (UPPER[:3],), "square"),
        (ValueError, tcu.run_scan_single_core, (MASK, 16, 0.5), "starting_sum must be a whole"),
        (ValueError, tcu.run_gen_lower, (4, "npu:0", torch.int8), "device must be the CPU"),
        (TypeError, tcu.run_gen_lower, (4, "cpu", torch.int32), "float16 or int8 .* not int32"),
        (TypeError, tcu.run_mc_gather, (F, BAD.astype("i8"), 16), "int32 or uint32, not int64"),
        (TypeError, tcu.run_spmv_v2, (F, INDPTR, COLUMNS, H, 16), "x must be of dtype float32"),
        (TypeError, tcu.run_where, (H, "1", 16), "pivot must be a number"),
        (TypeError, tcu.run_where, (H, H, 16), "pivot must be a number"),
        (TypeError, ops.cumsum, (np.ma.array(F),), "not MaskedArray"),
        (TypeError, ops.sort, (F, 0), "descending must be True or False"),
        (TypeError, ops.segment_sum, (F,), "either indptr or ends"),
        (TypeError, ops.count, (MASK, "<", 1), "not int8"),
        (TypeError, ops.spmv, (scipy.sparse.eye(4, format="csc"), F), "CSR"),
        (TypeError, ops.spmv, (torch.eye(4), F), "CSR"),
        (ValueError, ops.spmv, (scipy.sparse.eye(3, format="csr"), F), "x has 4 elements"),
        (ValueError, ops.cumsum, (F, 1), "axis must be from -1 to 0"),
        (ValueError, ops.cumsum, (torch.ones(3).to_sparse(),), "sparse"),
        (ValueError, ops.tri_inverse, (torch.eye(3).to_sparse(),), "sparse"),
        (ValueError, ops.select, (F, "=", 1), "comparison must be one of"),
        (ValueError, ops.searchsorted, (F, F, "up"), "side must be"),
    ],
)
def test_error(builtin, function, arguments, words):
    with raises(builtin, function, words):
        function(*arguments)


@pytest.mark.parametrize("indptr", [[], [0], [1, 4], [0, 3], [0, 5], [0, 3, 2, 4], [0, -1, 4]])
def test_indptr_must_rise_from_zero_to_the_length(indptr):
    with raises(ValueError, tcu.run_seg_sum_single_core, "indptr"):
        tcu.run_seg_sum_single_core(H, np.int32(indptr), 16)
    with raises(ValueError, tcu.run_spmv, "indptr"):
        tcu.run_spmv(H, np.int32(indptr), COLUMNS, H, 16)


def test_scalars_of_spmv_must_suit_it():
    with raises(ValueError, ops.spmv, "y is needed"):
        ops.spmv(F, INDPTR, COLUMNS, F, beta=1)
    with raises(ValueError, ops.spmv, "alpha must be a whole number"):
        ops.spmv(MASK, INDPTR, COLUMNS, MASK, alpha=0.5)


def test_refused_call_leaves_its_output_unchanged():
    y = np.full(4, 7, "f4")
    with raises(IndexError, ops.spmv, "columns"):
        ops.spmv(F, INDPTR, BAD, F, y=y)
    with raises(ValueError, ops.spmv, "indptr"):
        ops.spmv(F, np.int32([0, 1, 3, 2, 4]), COLUMNS, F, y=y)
    with raises(ValueError, ops.spmv, "y overlaps x"):
        ops.spmv(F, INDPTR, COLUMNS, y, y=y)
    with raises(ValueError, ops.cumsum, "out overlaps x"):
        ops.cumsum(y[:3], out=y[1:])
    with raises(ValueError, ops.cumsum, "out overlaps x"):
        ops.cumsum(y.view("f2")[:4], out=y)
    with raises(ValueError, ops.cumsum, "out has the shape"):
        ops.cumsum(F.reshape(2, 2), 0, out=y)
    assert y.tolist() == [7] * 4


@pytest.mark.parametrize(
    ("builtin", "out", "words"),
    [
        (TypeError, np.zeros(4, "f2"), "float32, not float16"),
        (ValueError, np.zeros(5, "f4"), "has 5 elements"),
        (ValueError, np.zeros(8, "f4")[::2], "contiguous"),
        (ValueError, torch.zeros(8)[::2], "contiguous"),
        (ValueError, np.zeros(4, np.dtype("f4").newbyteorder()), "byte order"),
        (ValueError, np.frombuffer(bytes(16), "f4"), "read-only"),
        (ValueError, torch.zeros(4, requires_grad=True), "requires grad"),
    ],
)
def test_unfit_output_is_refused(builtin, out, words):
    with raises(builtin, ops.cumsum, f"out .*{words}"):
        ops.cumsum(F, out=out)
    with raises(builtin, tcu.run_spmv_v2, f"y .*{words}"):
        tcu.run_spmv_v2(F, INDPTR, COLUMNS, F, 16, y=out)
    assert not out.any()


def test_tensor_without_memory_is_refused():
    with raises(ValueError, ops.cumsum, "no memory"):
        torch.vmap(ops.cumsum)(torch.ones(2, 3))


def test_only_upstreams_keywords_are_keywords():
    with_keywords = {
        name.removeprefix("run_")
        for name in tcu.__all__
        for parameter in inspect.signature(getattr(tcu, name)).parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    }
    assert with_keywords == {
        *("scan_single_core", "seg_sum_multi_core", "seg_sum_multi_cube", "spmv_v2"),
        *("spmv_v2_multi_cube", "searchsorted", "topk_pivot_fp16", "diff"),
    }


def test_refused_setting_leaves_the_old_one():
    before = ops.get_isa(), ops.get_num_threads()
    with pytest.raises(ValueError, match="from 1"):
        ops.set_num_threads(0)
    with pytest.raises(IsotileError, match="abacus"):
        ops.set_isa("abacus")
    assert (ops.get_isa(), ops.get_num_threads()) == before
