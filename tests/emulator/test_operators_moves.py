"""The operators that copy, fill, index and order, against NumPy."""

import numpy as np
import pytest

import acl
from operator_cases import check, integers, reals

X, K, EIGHT = reals(3, 5, 11), integers(3, 5, 11), reals(2, 1, 3, 2, 1, 2, 2, 3)
EMPTY, ONE, PICKS = reals(3, 0, 4), reals(), np.array([4, 0, 2], np.int32)
WILD = np.array([[0.0, -0.0, np.inf, np.nan, -np.inf, -np.nan, 1e-40, -1e-40, 0.0]], np.float32)


def pad(x, amounts, value=None):
    pairs = [(0, 0)] * (x.ndim - len(amounts) // 2) + np.reshape(amounts, (-1, 2))[::-1].tolist()
    how = {"mode": "reflect"} if value is None else {"constant_values": value}
    padded = np.pad(x, np.maximum(pairs, 0), **how)
    return padded[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pairs)]


def sliced(x, dim, start, end, step):
    return np.take(x, range(x.shape[dim])[start:end:step], dim) if x.size else x


def put(x, dim, index, values):
    x = x.copy()
    x[(slice(None),) * (dim % x.ndim) + (np.atleast_1d(index),)] = values
    return x


def take(x, dim, index):
    return np.take(x, index, dim)


def order(x, dim, descending):
    """NumPy sorts NaN last, and keeps ties in order."""
    if not descending:
        return np.argsort(x, dim, kind="stable")
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, kind="stable"), dim)


def topk(x, k, dim, largest, _):
    indices = np.take(order(x, dim, largest), range(k), dim)
    return np.take_along_axis(x, indices, dim), indices


REFERENCES = {
    "InplaceCopy": lambda x, source: np.broadcast_to(source, x.shape).astype(x.dtype),
    "InplaceFillScalar": np.full_like,
    "InplaceZero": np.zeros_like,
    "Arange": lambda *a: np.arange(*a, dtype=np.float32 if type(a[2]) is float else np.int64),
    "Cat": lambda parts, dim: np.concatenate([p for p in parts if p.shape != (0,)], dim),
    "Permute": np.transpose,
    "Slice": sliced,
    "Repeat": np.tile,
    "RepeatInterleaveIntWithDim": lambda x, repeats, dim, _: np.repeat(x, repeats, dim),
    "Roll": lambda x, shifts, dims: np.roll(x, shifts, dims or None),
    "Tril": lambda x, diagonal: np.tril(x, np.clip(diagonal, -99, 99)),
    "Triu": lambda x, diagonal: np.triu(x, np.clip(diagonal, -99, 99)),
    "InplaceTriu": np.triu,
    "ConstantPadNd": pad,
    "ReflectionPad1d": pad,
    "GatherV2": take,
    "IndexSelect": lambda x, dim, index: take(x, dim, np.atleast_1d(index)),
    "InplaceIndexCopy": put,
    "InplaceIndexFillTensor": put,
    "ArgMax": lambda x, dim, keeps: np.argmax(x, dim, keepdims=keeps),
    "Argsort": order,
    "Topk": topk,
}

CASES = [
    ("InplaceCopy", X, reals(5, 1, seed=1)),
    ("InplaceCopy", X, K),
    ("InplaceCopy", K.astype(np.int8), K[0] * 100),
    ("InplaceCopy", EIGHT, -EIGHT),
    ("InplaceCopy", EMPTY, reals(4)),
    ("InplaceFillScalar", X, -2.5),
    ("InplaceFillScalar", ONE, np.float16(3)),
    ("InplaceFillScalar", K.astype(np.int64), 2**62 + 1),
    ("InplaceFillScalar", K > 0, True),
    ("InplaceZero", X),
    ("Arange", 0.5, 20.0, 0.25),
    ("Arange", 5.0, -3.0, -1.5),
    ("Arange", 2**60, 2**60 + 10, 3),
    ("Arange", 7, -7, -2),
    ("Arange", 3, 3, 1),
    ("Cat", [X, reals(3, 0, 11), reals(3, 2, 11, seed=1)], 1),
    ("Cat", [reals(0), K[..., :2].astype(np.float32), X], -1),
    ("Cat", [integers(1 + i % 3, 4, seed=i) for i in range(20)], 0),
    ("Permute", X, [2, 0, -2]),
    ("Permute", reals(6, 6), [1, 0]),
    ("Permute", EIGHT, [7, 2, 5, 0, 3, 1, 6, 4]),
    ("Slice", X, -1, 1, 9, 3),
    ("Slice", K, 1, -3, 2**63 - 1, 1),
    ("Slice", X, 0, -(2**63), 2, 2**63 - 1),
    ("Slice", X, 1, 4, 2, 1),
    ("Repeat", X, [2, 1, 3]),
    ("Repeat", K[0], [2, 3, 1, 2]),
    ("Repeat", X, [1, 0, 2]),
    ("Repeat", EIGHT, [2, 2, 1, 2, 1, 1, 3, 2]),
    ("RepeatInterleaveIntWithDim", X, 2, -1, 22),
    ("RepeatInterleaveIntWithDim", EIGHT, 3, 2, 9),
    ("Roll", X, [4], [2]),
    ("Roll", K, [-7, 1, 13], [1, 0, 1]),
    ("Roll", X, [17], []),
    ("Roll", EMPTY, [1], [1]),
    *((name, X, d) for name in ("Tril", "Triu") for d in (0, -2, 3, 2**63 - 1, -(2**63))),
    ("InplaceTriu", K, 1),
    ("ConstantPadNd", X, [1, 2, 0, 3], 1.5),
    ("ConstantPadNd", K, [-2, 1, 2, -1, 1, 0], -7),
    ("ConstantPadNd", X, [-2, 2], 0.0),
    ("ConstantPadNd", EMPTY, [0, 0, 1, 1], 2.0),
    ("ReflectionPad1d", X, [10, 3]),
    ("ReflectionPad1d", K[0], [-1, 4]),
    *(("GatherV2", X, dim, PICKS) for dim in (1, -1)),
    ("GatherV2", X, 0, np.array([2, 0, 1])),
    ("GatherV2", K, 1, np.array([[1, 1, 4], [0, 3, 2]])),
    ("GatherV2", X, 1, np.array(3)),
    ("GatherV2", X, 1, PICKS[:0]),
    ("GatherV2", reals(9, 7001), 0, abs(integers(40, limit=8))),
    ("IndexSelect", X, 2, PICKS),
    ("IndexSelect", K, 1, np.array(3)),
    ("InplaceIndexCopy", X, 1, PICKS, reals(3, 3, 11, seed=1)),
    ("InplaceIndexCopy", K, -1, np.array([7, 1, 7]), integers(3, 5, 3, seed=1)),
    ("InplaceIndexCopy", X, 0, np.array([2]), reals(1, 5, 11, seed=1)),
    ("InplaceIndexFillTensor", X, 2, [0, -1, 4], -1.0),
    *(("ArgMax", x, dim, dim == 1) for x in (X, K, K > 5) for dim in (0, 1, -1)),
    *(("ArgMax", x, 1, False) for x in (WILD, WILD[:, :2], integers(2, 3000, limit=900))),
    ("ArgMax", np.round(reals(3, 3000)), -1, False),
    ("ArgMax", K.astype(np.int64) - 2**60, -1, False),
    *(("Argsort", x, 1, down) for x in (X, K, WILD, WILD.astype(float)) for down in (False, True)),
    ("Argsort", integers(2, 700, limit=2**31).astype(np.int64) * 3, -1, True),
    ("Argsort", np.round(reals(700, 2) * 9), 0, True),
    ("Argsort", EMPTY, 1, False),
    *(("Topk", X, k, -1, largest, True) for k in (0, 1, 4, 11) for largest in (False, True)),
    *(("Topk", np.round(reals(2, 3001) * 9), k, 1, True, False) for k in (1, 40, 150, 3001)),
    ("Topk", integers(3001, 2, limit=500).astype(np.int64), 40, 0, False, True),
    ("Topk", reals(3001).astype(float), 40, 0, True, True),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_operator_agrees_with_numpy(npu, case):
    check(npu, case[0], case[1:], REFERENCES[case[0]])


def test_a_whole_vocabulary_is_sorted_into_narrow_indices(npu):
    x = reals(2, 150_000)
    x[1, ::3] = -np.inf
    values, indices, best = npu.empty(x.shape), npu.empty(x.shape, "INT32"), npu.empty([2], "INT32")
    npu.run("Topk", npu.tensor(x), 150_000, -1, True, True, values, indices)
    npu.run("ArgMax", npu.tensor(x), -1, False, best)
    expected = topk(x, 150_000, -1, True, True)
    assert (values.read() == expected[0]).all() and (indices.read() == expected[1]).all()
    assert (best.read() == x.argmax(-1)).all()


def test_copies_keep_every_bit(npu):
    bits = np.arange(2**16).astype(np.uint16)
    out = npu.empty(bits.shape, "UINT16", "gaps")
    npu.run("InplaceCopy", out.but(dtype="FLOAT16"), npu.tensor(bits).but(dtype="FLOAT16"))
    assert (out.read() == bits).all()


def test_inputs_are_read_before_an_output_that_overlaps_them_is_written(npu):
    x = reals(5000)
    whole = npu.tensor(x)
    head, tail = whole.but(shape=(4999,)), whole.but(shape=(4999,), offset=1)
    npu.run("Add", head, whole.but(shape=(), strides=[], offset=7), 1, tail)
    np.testing.assert_array_equal(tail.read(), x[:-1] + x[7])

    x = whole.read()
    npu.run("Cat", [whole.but(shape=(9,), offset=4991), whole.but(shape=(4991,))], 0, whole)
    np.testing.assert_array_equal(whole.read(), np.roll(x, 9))

    x = whole.read()
    npu.run("InplaceIndexCopy", whole, 0, npu.tensor(np.arange(1, 5000)), head)
    np.testing.assert_array_equal(tail.read(), x[:-1])


def test_arange_accepts_a_count_worked_out_in_float(npu):
    assert np.ceil(np.float32(1) / np.float32(0.04)) < np.ceil(1 / float(np.float32(0.04)))
    out = npu.empty([1, 1, 25])
    npu.run("Arange", 0.0, 1.0, 0.04, out)
    np.testing.assert_allclose(out.read()[0, 0], np.arange(25) * 0.04, 1e-6)


@pytest.mark.parametrize("bad", [-1, 5, 2**40])
@pytest.mark.parametrize("name", ["GatherV2", "IndexSelect", "InplaceIndexCopy"])
def test_an_index_out_of_range_is_a_fault_and_writes_nothing(npu, name, bad):
    table, slices = npu.tensor(X), npu.empty((3, 2, 11))
    with pytest.raises(acl.AclError, match=f"element 1 of index is {bad}, but axis 1") as caught:
        npu.run(name, table, 1, npu.tensor(np.array([0, bad])), slices)
    assert caught.value.code == acl.DEVICE_FAULT
    assert (table.read() == X).all() and (slices.read() == 77).all()
