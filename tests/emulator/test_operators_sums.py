"""The operators that add along axes, against NumPy, in both orders of summation."""

import os

import numpy as np
import pytest

import acl
from operator_cases import Exactly, check, integers, reals

BY_SHAPE = os.environ.get("ISOTILE_NPU_SUM_ORDER") == "shape"
X, K, GAMMA = reals(3, 7, 70), integers(3, 7, 70, limit=2**31), reals(70, seed=1)
MASKED = np.where(reals(3, 7, 70, seed=2) > 1, -np.inf, X * 20).astype(np.float32)
MASKED[0, 0] = -np.inf


def narrow(array, dtype="FLOAT"):
    return np.asarray(array).astype(acl.TYPES[dtype][1])


def wide(x, dtype):
    return x.astype(float if dtype in ("FLOAT", "DOUBLE") else np.int64)


def reduction(function):
    def reduce(x, dims, keeps, dtype):
        return narrow(function(wide(x, dtype), tuple(dims) or None, keepdims=keeps), dtype)

    return reduce


def norm(x, p, dims, keeps):
    sizes, how = abs(x.astype(float)), {"axis": tuple(dims) or None, "keepdims": keeps}
    if np.isinf(p):
        return narrow((np.max if p > 0 else np.min)(sizes, **how))
    return narrow(np.sum(sizes**p, **how) ** (1 / p) if p else np.sum(sizes != 0, **how))


def log_softmax(x, dim):
    shifted = x.astype(float) - x.max(dim, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))


def rms_norm(x, gamma, epsilon):
    axes = tuple(range(-gamma.ndim, 0))
    rstd = (np.mean(x.astype(float) ** 2, axes, keepdims=True) + epsilon) ** -0.5
    return narrow(x * rstd * gamma), Exactly(rstd)


def layer_norm(x, shape, weight, bias, epsilon):
    how = {"axis": tuple(range(-len(shape), 0)), "keepdims": True, "dtype": float}
    mean, rstd = x.mean(**how), (x.var(**how) + epsilon) ** -0.5
    y = (x - mean) * rstd * (1 if weight is None else weight) + (0 if bias is None else bias)
    return narrow(y), narrow(mean), narrow(rstd)


REFERENCES = {
    "ReduceSum": reduction(np.sum),
    "Mean": reduction(np.mean),
    "Norm": norm,
    "Cumsum": lambda x, dim, dtype: narrow(np.cumsum(wide(x, dtype), dim).reshape(x.shape), dtype),
    "Softmax": lambda x, dim: narrow(np.exp(log_softmax(x, dim))),
    "LogSoftmax": lambda x, dim: narrow(log_softmax(x, dim)),
    "RmsNorm": rms_norm,
    "AddRmsNorm": lambda a, b, gamma, epsilon: (*rms_norm(a + b, gamma, epsilon), a + b),
    "LayerNorm": layer_norm,
}

CASES = [
    *(
        (name, X / 8, dims, keeps, "FLOAT")
        for name in ("ReduceSum", "Mean")
        for dims, keeps in [([-1], True), ([1], False), ([2, 0], True), ([0, 1], False)]
    ),
    ("ReduceSum", X[0] / 8, [], False, "FLOAT"),
    ("ReduceSum", reals(), [], False, "FLOAT"),
    ("ReduceSum", reals(3, 0), [1], False, "FLOAT"),
    ("ReduceSum", reals(2, 1, 3, 2, 1, 2, 2, 3), [0, 3, 7], True, "FLOAT"),
    ("ReduceSum", X > 0, [2], False, "INT32"),
    *(("ReduceSum", K, [0, 2], False, dtype) for dtype in ("INT32", "INT64", "DOUBLE")),
    ("Mean", K, [1], False, "DOUBLE"),
    *(("Norm", X, p, [-1], True) for p in (2.0, 1, 0, 3.0, np.inf, -np.inf)),
    ("Norm", X, 2.0, [0, 1], False),
    *(("Cumsum", X / 8, dim, "FLOAT") for dim in (0, 1, -1)),
    *(("Cumsum", K, -1, dtype) for dtype in ("INT32", "INT64", "DOUBLE")),
    ("Cumsum", X > 0, 1, "INT32"),
    ("Cumsum", reals(), 0, "FLOAT"),
    *((name, x, d) for name in ("Softmax", "LogSoftmax") for x in (X, MASKED) for d in (1, -1)),
    ("Softmax", reals(40, 1001), -1),
    ("RmsNorm", X, GAMMA, 1e-5),
    ("RmsNorm", X, reals(7, 70, seed=1), 0.5),
    ("RmsNorm", reals(1000, 70), GAMMA, 1e-5),
    ("RmsNorm", reals(0, 70), GAMMA, 1e-5),
    ("AddRmsNorm", X, reals(3, 7, 70, seed=2), GAMMA, 1e-5),
    ("LayerNorm", X + 3, [70], GAMMA, reals(70, seed=2), 1e-5),
    ("LayerNorm", X, [7, 70], None, reals(7, 70, seed=2), 0.5),
    ("LayerNorm", X, [70], None, None, 1e-5),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_operator_agrees_with_numpy(npu, case):
    check(npu, case[0], case[1:], REFERENCES[case[0]])


def test_outputs_may_have_the_shapes_that_clients_give_them(npu):
    x, y, rstd = npu.tensor(np.float32([[3, 4]])), npu.empty([1, 2]), npu.empty([1])
    npu.run("RmsNorm", x, npu.tensor(np.ones(2, np.float32)), 0.0, y, rstd)
    assert rstd.read() == pytest.approx([0.2828427])
    npu.run("LayerNorm", x, [2], None, None, 0.0, y, None, None)
    assert y.read().tolist() == [[-1, 1]]
    npu.run("ReduceSum", x, [0, 1], False, "FLOAT", rstd)
    assert rstd.read().tolist() == [7]


WIDTH = 777
ROW_OPERATORS = {  # the arguments after x, given a row of ones and places for results
    "ReduceSum": lambda ones, y, z, each: ([1], True, "FLOAT", each),
    "Mean": lambda ones, y, z, each: ([1], True, "FLOAT", each),
    "Norm": lambda ones, y, z, each: (1.0, [1], True, each),
    "Cumsum": lambda ones, y, z, each: (1, "FLOAT", y),
    "Softmax": lambda ones, y, z, each: (1, y),
    "LogSoftmax": lambda ones, y, z, each: (1, y),
    "RmsNorm": lambda ones, y, z, each: (ones, 1e-5, y, each),
    "AddRmsNorm": lambda ones, y, z, each: (ones, ones, 1e-5, y, each, z),
    "LayerNorm": lambda ones, y, z, each: ([WIDTH], None, None, 1e-5, y, each, None),
}


def run_on_rows(npu, name, x):
    y, z, each = npu.empty(x.shape), npu.empty(x.shape), npu.empty([len(x), 1])
    ones = npu.tensor(np.ones(WIDTH, np.float32))
    npu.run(name, npu.tensor(x), *ROW_OPERATORS[name](ones, y, z, each))
    return np.hstack([y.read(), each.read()])


@pytest.mark.parametrize("name", ROW_OPERATORS)
def test_a_row_depends_on_its_batch_only_when_sums_go_by_shape(npu, name):
    x = reals(200, WIDTH)
    whole = run_on_rows(npu, name, x)
    for n_rows in (20, 199):
        assert np.array_equal(run_on_rows(npu, name, x[:n_rows]), whole[:n_rows]) != BY_SHAPE
    assert np.array_equal(run_on_rows(npu, name, x[::-1].copy())[::-1], whole)


@pytest.mark.skipif(BY_SHAPE, reason="the order is already by shape")
class TestFromTheDefaultOrder:
    def test_sums_ascend_in_float(self, npu):
        x = reals(9, WIDTH)
        running = np.cumsum(x, 1, np.float32)
        assert np.array_equal(run_on_rows(npu, "Cumsum", x)[:, :-1], running)
        assert np.array_equal(run_on_rows(npu, "ReduceSum", x)[:, -1], running[:, -1])
        assert np.array_equal(
            run_on_rows(npu, "LayerNorm", x)[:, -1], running[:, -1] / np.float32(WIDTH)
        )

    def test_all_holds_with_sums_by_shape_and_a_strict_checker(self):
        acl.run_with_settings(__file__, "test", sum_order="shape", check="strict", threads=3)
