"""The emulator's matrix products, against NumPy."""

import ctypes

import numpy as np
import pytest

import acl
from acl import normal

TOLERANCE = {"FLOAT": 2e-6, "FLOAT16": 1e-3, "BF16": 8e-3}


def assert_close(out, expected):
    bound = TOLERANCE[out.dtype] * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(out.read(), expected, rtol=0, atol=bound)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("layout", acl.LAYOUTS)
def test_mm(npu, dtype, layout):
    for m, k, n in [(1, 1, 1), (16, 32, 12), (17, 224, 103), (5, 203, 49), (3, 0, 4), (0, 3, 4)]:
        x, w = normal((m, k), dtype), normal((k, n), dtype, 1)
        for outer in "dense", layout:
            out = npu.empty((m, n), dtype, outer)
            npu.run("Mm", npu.tensor(x, dtype, outer), npu.tensor(w, dtype, layout), out, 0)
            assert_close(out, x @ w)


@pytest.mark.parametrize("layout", acl.LAYOUTS)
@pytest.mark.parametrize(
    ("name", "left", "right"),
    [
        ("BatchMatMul", (3, 5, 32), (3, 32, 7)),
        ("BatchMatMul", (3, 7, 9), (1, 9, 7)),
        ("BatchMatMul", (1, 7, 9), (2, 9, 50)),
        ("Matmul", (2, 3, 2, 4, 1, 40), (2, 1, 2, 1, 40, 6)),
        ("Matmul", (2, 1, 3, 5), (4, 5, 2)),
        ("Matmul", (5,), (2, 5, 3)),
        ("Matmul", (2, 3, 5), (5,)),
        ("Matmul", (5,), (5,)),
        ("Mv", (35, 19), (19,)),
    ],
)
def test_batches_and_vectors_follow_numpy(npu, name, left, right, layout):
    x, w = normal(left), normal(right, "FLOAT16", 1)
    out = npu.empty(np.shape(x @ w), "FLOAT", layout)
    npu.run(name, npu.tensor(x, "FLOAT", layout), npu.tensor(w, "FLOAT16", layout), out, 1)
    assert_close(out, x @ w)


def test_operands_may_have_strides_of_zero(npu):
    x = np.broadcast_to(normal((2, 1, 32)), (2, 4, 32))
    w = np.broadcast_to(normal((1, 1, 13)), (2, 32, 13))
    out = npu.empty((2, 4, 13))
    npu.run("Matmul", npu.tensor(x, "FLOAT"), npu.tensor(w, "FLOAT"), out, 0)
    assert_close(out, x @ w)


@pytest.mark.parametrize("cube", range(4))
def test_only_cube_type_2_rounds_the_operands(npu, cube):
    x, w = normal((4, 64)), normal((64, 13))
    out = npu.empty((4, 13))
    npu.run("Mm", npu.tensor(x, "FLOAT"), npu.tensor(w, "FLOAT", "reversed"), out, cube)
    if cube == 2:
        x, w = (a.astype(np.float16).astype(np.float64) for a in (x, w))
    assert_close(out, x @ w)


def test_output_may_be_an_operand(npu):
    x = normal((70, 70))
    tensor = npu.tensor(x, "FLOAT")
    npu.run("Mm", tensor, tensor, tensor, 0)
    assert_close(tensor, x @ x)


@pytest.mark.parametrize("layout", acl.LAYOUTS)
@pytest.mark.parametrize("dtype", ["FLOAT16", "BF16"])
@pytest.mark.parametrize(("codes", "limit"), [("INT8", 128), ("INT4", 8)])
def test_quantised_product(npu, codes, limit, dtype, layout):
    rng = np.random.default_rng(0)
    for m, k, n, group, scales, has_extras in [
        (16, 256, 61, 32, (8, 61), False),
        (3, 224, 25, 96, (3, 25), False),
        (18, 75, 14, 32, (3, 14), True),
        (2, 64, 24, 0, (1, 24), False),
        (1, 64, 13, 0, (13,), True),
        (1, 5, 3, 0, (1,), True),
    ]:
        x, w = normal((m, k), dtype), rng.integers(-limit, limit, (k, n))
        scale, zero, bias = normal(scales, dtype), normal(scales, dtype, 1), normal((n,))
        if not has_extras:
            zero, bias = 0 * zero, 0 * bias
        y = npu.empty((m, n), dtype, layout)
        npu.run(
            "WeightQuantBatchMatmulV2",
            npu.tensor(x, dtype, layout),
            npu.tensor(w, codes, layout),
            npu.tensor(scale, dtype, layout),
            npu.tensor(zero, dtype, layout) if has_extras else None,
            None,
            None,
            npu.tensor(bias, "FLOAT", layout) if has_extras else None,
            group,
            y,
        )
        if group:
            scale, zero = (np.repeat(a, group, axis=0)[:k] for a in (scale, zero))
        assert_close(y, x @ ((w + zero) * scale) + bias)


def test_int4_weight_may_start_inside_a_byte(npu):
    x, w = normal((2, 64), "FLOAT16"), np.random.default_rng(0).integers(-8, 8, (66, 12))
    weight = npu.tensor(w, "INT4", "reversed").but(shape=(64, 12), offset=1)
    y, one = npu.empty((2, 12), "FLOAT16"), npu.tensor([1], "FLOAT16")
    npu.run("WeightQuantBatchMatmulV2", npu.tensor(x, "FLOAT16"), weight, one, *[None] * 4, 0, y)
    assert_close(y, x @ w[1:65])


def test_converted_weight_must_be_labelled_nz(npu):
    x, w = normal((3, 40), "FLOAT16"), normal((20, 40), "FLOAT16")
    rows, stored, out = npu.tensor(x, "FLOAT16"), npu.tensor(w, "FLOAT16"), npu.empty((3, 20))
    plain = stored.but(shape=(40, 20), strides=[1, 40])
    with pytest.raises(acl.AclError, match="NZ"):
        npu.run("Mm", rows, plain.but(format="NZ"), out, 0)
    npu.run("TransMatmulWeight", stored)
    npu.run("Mm", rows, plain.but(format="NZ"), out, 0)
    assert_close(out, x @ w.T)
    with pytest.raises(acl.AclError, match="NZ"):
        npu.run("Mm", rows, plain, out, 0)


def test_nz_size_counts_padded_elements(npu):
    def size(shape, dtype):
        array, count = npu.describe("IntArray", shape), ctypes.c_uint64()
        calculate = npu.operators.aclnnCalculateMatmulWeightSizeV2
        try:
            npu.check(calculate(array, acl.TYPES[dtype][0], ctypes.byref(count)))
        finally:
            npu.destroy("IntArray", array)
        return count.value

    assert size([20, 40], "FLOAT16") == 1536
    assert size([3, 20, 40], "INT8") == 3 * 32 * 64
    for shape, dtype, message in [
        ([20], "FLOAT16", "has 1 values"),
        ([20, 0], "FLOAT16", "empty"),
        ([2**62, 2**62], "FLOAT16", "too large"),
        ([20, 40], "BOOL", "dataType"),
    ]:
        with pytest.raises(acl.AclError, match=message):
            size(shape, dtype)


def test_bad_arguments_are_named(npu):
    def f(*shape, dtype="FLOAT16"):
        return npu.empty(shape, dtype)

    def quantised(**changes):
        good = {"x": f(2, 64), "w": f(64, 3, dtype="INT8"), "scale": f(2, 3), "zero": None}
        good |= {"requantise": None, "shift": None, "bias": None, "group": 32, "y": f(2, 3)}
        return "WeightQuantBatchMatmulV2", *(good | changes).values()

    for message, call in [
        ("inner axes differ", ("Mm", f(2, 3), f(4, 5), f(2, 5), 0)),
        (r"out has shape \[5, 2\]", ("Mm", f(2, 3), f(3, 5), f(5, 2), 0)),
        ("must have rank 2", ("Mm", f(1, 2, 3), f(3, 5), f(2, 5), 0)),
        ("mat2 is INT32", ("Mm", f(2, 3), f(3, 5, dtype="INT32"), f(2, 5), 0)),
        ("cubeMathType is 4", ("Mm", f(2, 3), f(3, 5), f(2, 5), 4)),
        ("do not broadcast", ("BatchMatMul", f(2, 2, 3), f(3, 3, 5), f(2, 2, 5), 0)),
        ("rank from 1", ("Matmul", f(), f(3), f(3), 0)),
        ("vec has shape", ("Mv", f(2, 3), f(3, 1), f(2), 0)),
        ("weight has shape", ("TransMatmulWeight", f(4))),
        ("x is FLOAT ", quantised(x=f(2, 64, dtype="FLOAT"))),
        ("weight is FLOAT16", quantised(w=f(64, 3))),
        ("antiquantGroupSize is 16", quantised(group=16)),
        ("antiquantGroupSize is 64", quantised(group=64)),
        ("antiquantScale has shape", quantised(scale=f(3, 2))),
        ("antiquantScale has shape", quantised(group=0)),
        ("antiquantOffset has shape", quantised(zero=f(1, 3))),
        ("bias has shape", quantised(bias=f(4))),
        ("quantScale is not emulated", quantised(requantise=f(3))),
    ]:
        with pytest.raises(acl.AclError, match=message) as raised:
            npu.run(*call)
        assert raised.value.code == acl.INVALID
    with pytest.raises(acl.AclError, match="mat2 is NULL") as raised:
        npu.run("Mm", f(2, 3), None, f(2, 5), 0)
    assert raised.value.code == acl.NULL_POINTER
