"""The elementwise operators, against PyTorch."""

import numpy as np
import pytest

import acl
from operator_cases import check, integers, reals

torch = pytest.importorskip("torch")
F = torch.nn.functional

UNARY = {
    "Abs": torch.abs,
    "Neg": torch.neg,
    "Sign": lambda x: torch.where(x.isnan(), x, x.sign()),
    "Relu": torch.relu,
    "Sqrt": torch.sqrt,
    "Exp": torch.exp,
    "Log": torch.log,
    "Log1p": torch.log1p,
    "Sin": torch.sin,
    "Cos": torch.cos,
    "Tanh": torch.tanh,
    "Sigmoid": torch.sigmoid,
    "Silu": F.silu,
    "Hardsigmoid": F.hardsigmoid,
    "Hardswish": F.hardswish,
    "Gelu": lambda x: F.gelu(x, approximate="tanh"),
}

X, Y = reals(3, 5, 37), reals(5, 1, seed=1)
K, L = integers(3, 5, 37, limit=2**31), integers(5, 1, seed=1, limit=2**31)
SMALL, MASK = integers(3, 5, 37), reals(5, 37, seed=2) > 0


def gelu(approximate):
    return lambda x, _: F.gelu(x, approximate=approximate)


def elu(x, alpha, scale, input_scale):
    return torch.ops.aten.elu(x, alpha, scale, input_scale)


def add(a, b, alpha):
    return torch.add(a, b, alpha=alpha)


def sub(a, b, alpha):
    return torch.sub(a, b, alpha=alpha)


# The operator, PyTorch's function of the same arguments, and the arguments but for the output.
CASES = [
    *((name, function, X) for name, function in UNARY.items()),
    *((name, UNARY[name], K) for name in ("Abs", "Neg", "Sign", "Relu")),
    *((name, UNARY[name], SMALL) for name in ("Sqrt", "Sin")),
    *(("Inplace" + name, UNARY[name], X) for name in ("Exp", "Sin", "Cos")),
    ("GeluV2", gelu("none"), X, 0),
    ("GeluV2", gelu("tanh"), X, 1),
    ("LeakyRelu", F.leaky_relu, X, 0.125),
    ("Elu", elu, X, 1.5, 0.75, 2.0),
    ("Softplus", F.softplus, X, 2.0, 3.0),
    *((name, add, X, Y, 0.5) for name in ("Add", "InplaceAdd")),
    *((name, sub, X, Y, 3) for name in ("Sub", "InplaceSub")),
    ("Add", add, Y, reals(4, 1, 9), 1),
    ("Add", add, K, L, 7),
    ("Add", add, K.astype(np.int64) << 31, L, -3),
    ("Sub", sub, K, L, 1),
    ("InplaceAdds", add, X, 0.25, 3.0),
    ("InplaceAdds", add, K, 0x7ED55D16, 1),
    ("InplaceSubs", sub, X, 0.25, 3),
    *((name, torch.mul, X, Y) for name in ("Mul", "InplaceMul")),
    *((name, torch.mul, X, 0.375) for name in ("Muls", "InplaceMuls")),
    ("Mul", torch.mul, SMALL, Y),
    ("Mul", torch.mul, K, L),
    ("Muls", torch.mul, K, 0x9E3779B1),
    ("Muls", torch.mul, SMALL, 0.5),
    *((name, torch.div, X, Y) for name in ("Div", "InplaceDiv")),
    ("Div", torch.div, SMALL, integers(37, seed=3, limit=2)),
    ("InplaceDivs", torch.div, X, 3.0),
    ("InplacePowTensorTensor", torch.pow, abs(X), Y),
    ("InplacePowTensorTensor", torch.pow, SMALL, integers(37, seed=3, limit=12)),
    ("PowScalarTensor", torch.pow, 0.75, X),
    ("Clamp", torch.clamp, X, -0.5, 1.0),
    ("Clamp", torch.clamp, X, None, 1.0),
    ("Clamp", torch.clamp, SMALL, -3, None),
    ("Clamp", torch.clamp, X, 1.0, -1.0),
    ("ClampMin", torch.clamp_min, X, 0.25),
    ("InplaceClampMax", torch.clamp_max, X, 0.25),
    ("InplaceThreshold", F.threshold, X, 0.5, -np.inf),
    ("InplaceThreshold", F.threshold, SMALL, 2, 100),
    ("EqTensor", torch.eq, SMALL, integers(37, seed=3)),
    ("EqTensor", torch.eq, np.round(X), np.round(Y)),
    ("GtTensor", torch.gt, X, Y),
    ("GtTensor", torch.gt, K.astype(np.int64) + 2**60, L.astype(np.int64) + 2**60),
    ("GtScalar", torch.gt, X, 0.5),
    ("GtScalar", torch.gt, SMALL, 2.5),
    ("GtScalar", lambda x, s: x.long() > s, K, 2**32 + 5),
    ("SWhere", torch.where, MASK, X, Y),
    ("SWhere", torch.where, MASK, L, K),
    ("InplaceMaskedFillScalar", torch.masked_fill, X, MASK, -np.inf),
    ("InplaceMaskedFillScalar", torch.masked_fill, K, MASK, 2**31 - 1),
    ("BitwiseXorTensor", torch.bitwise_xor, K, L),
    ("BitwiseXorTensor", torch.bitwise_xor, MASK, Y > 0),
    ("BitwiseAndScalar", torch.bitwise_and, K, 0xFFFF),
    ("RightShift", torch.bitwise_right_shift, K, np.arange(-2, 35, dtype=np.int32)),
    ("RightShift", torch.bitwise_right_shift, K.astype(np.int64) << 30, np.arange(30, 67)),
]


def reference(function, *arguments):
    """In double, so that it does not matter how PyTorch's kernels round."""
    tensors = [torch.tensor(a) if isinstance(a, np.ndarray) else a for a in arguments]
    wide = [t.double() if torch.is_tensor(t) and t.is_floating_point() else t for t in tensors]
    result = function(*wide).numpy()
    with np.errstate(over="ignore"):
        return result.astype(np.float32) if result.dtype.kind == "f" else result


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_operator_agrees_with_torch(npu, case):
    name, function, *arguments = case
    check(npu, name, arguments, lambda *a: reference(function, *a))


@pytest.mark.parametrize("name", UNARY)
def test_unary_is_accurate_over_the_whole_range(npu, name):
    sizes = np.concatenate([np.logspace(-44, 38, 2000), np.linspace(0, 110, 4000)])
    x = np.concatenate([sizes, -sizes, [np.inf, np.nan]]).astype(np.float32)
    for dtype in ("FLOAT", "DOUBLE"):
        out = npu.empty(x.shape, dtype)
        npu.run(name, npu.tensor(x, dtype), out)
        loose = name in ("Gelu", "Silu", "Sigmoid", "Hardsigmoid", "Hardswish")
        expected = UNARY[name](torch.tensor(x).double()).numpy()
        with np.errstate(over="ignore"):
            expected = expected.astype(acl.TYPES[dtype][1])
        np.testing.assert_allclose(out.read(), expected, 1e-6, 1e-7 if loose else 3e-45)


TORCH_TYPES = {
    "BOOL": torch.bool,
    "UINT8": torch.uint8,
    "INT8": torch.int8,
    "INT16": torch.int16,
    "INT32": torch.int32,
    "INT64": torch.int64,
    "FLOAT16": torch.float16,
    "BF16": torch.bfloat16,
    "FLOAT": torch.float32,
    "DOUBLE": torch.float64,
}


@pytest.mark.parametrize("first", TORCH_TYPES)
def test_types_promote_and_cast_as_in_torch(npu, first):
    """A wide output shows how the product was rounded or wrapped."""
    a, b = (torch.tensor(abs(reals(41, seed=seed)) * 15).clamp(max=120) for seed in (0, 1))
    a[0] = 0
    a = a.to(TORCH_TYPES[first])
    for second, dtype in TORCH_TYPES.items():
        x, product = npu.tensor(a.double(), first), npu.empty([41], "DOUBLE")
        whole = b.round().to(dtype)
        npu.run("Mul", x, npu.tensor(whole.double(), second), product)
        np.testing.assert_array_equal(product.read(), (a * whole).double(), second)
        for layout in ("dense", "gaps"):
            cast = npu.empty([41], second, layout)
            npu.run("Cast", x, second, cast)
            np.testing.assert_array_equal(cast.read(), a.to(dtype).double(), second)


@pytest.mark.parametrize("dtype", ["FLOAT16", "BF16"])
def test_cast_rounds_to_the_nearest_even_half(npu, dtype):
    x = (np.arange(2**19, dtype=np.uint32) * np.uint32(2**13) + np.uint32(2**12)).view(np.float32)
    half, back = npu.empty(x.shape, dtype), npu.empty(x.shape)
    npu.run("Cast", npu.tensor(x), dtype, half)
    npu.run("Cast", half, "FLOAT", back)
    np.testing.assert_array_equal(back.read(), torch.tensor(x).to(TORCH_TYPES[dtype]).float())


def test_cast_saturates_reals_and_wraps_integers(npu):
    def cast(values, source, target):
        out = npu.empty([len(values)], target)
        npu.run("Cast", npu.tensor(values, source), target, out)
        return out.read().tolist()

    for source in ("FLOAT", "DOUBLE"):
        wild = [np.nan, np.inf, -1e30, -2.75]
        assert cast(wild, source, "INT32") == [0, 2**31 - 1, -(2**31), -2]
        assert cast(wild, source, "INT64") == [0, 2**63 - 1, -(2**63), -2]
        assert cast([0.25, -0.0, np.nan], source, "BOOL") == [True, False, True]
    assert cast([2**32 + 200, -1], "INT64", "INT8") == [-56, -1]
    assert cast([2**32, 0], "INT64", "BOOL") == [True, False]
    assert cast([2**32 - 1], "UINT32", "INT64") == [2**32 - 1]
    assert cast([65535], "UINT16", "INT32") == [65535]
    assert cast([2**63], "UINT64", "FLOAT") == [2.0**63]


def test_results_are_cast_to_the_output(npu):
    for name, other, dtype in [("GtScalar", 0.0, "FLOAT"), ("Muls", 3.0, "INT32")]:
        out = npu.empty(X.shape, dtype)
        npu.run(name, npu.tensor(X), other, out)
        np.testing.assert_array_equal(out.read(), X > 0 if other == 0 else np.trunc(X * 3))


def test_a_whole_real_alpha_keeps_integers_exact(npu):
    check(npu, "Add", [K, L, 1.0], lambda a, b, _: a + b)


def test_eight_axes_broadcast(npu):
    arguments = [reals(2, 1, 3, 1, 2, 1, 2, 3), reals(2, 1, 2, 2, 3, 1, 3, seed=1)]
    check(npu, "Mul", arguments, np.multiply)


def test_long_runs_are_shared_among_threads(npu):
    check(npu, "Mul", [reals(3, 50_021), reals(3, 1)], np.multiply, dtypes=["FLOAT"])


@pytest.mark.parametrize("dim", [0, -1])
def test_gates(npu, dim):
    def swiglu(x, dim):
        first, second = x.chunk(2, dim)
        return F.silu(first) * second

    def geglu(x, dim, approximate, is_left):
        first, second = x.chunk(2, dim)[:: 1 if is_left else -1]
        activated = F.gelu(first, approximate=["none", "tanh"][approximate])
        return torch.stack([activated * second, activated])

    x = reals(4, 3, 38)
    check(npu, "SwiGlu", [x, dim], lambda *a: reference(swiglu, *a))
    for options in [(0, True), (0, False), (1, True)]:
        check(npu, "GeGluV3", [x, dim, *options], lambda *a: tuple(reference(geglu, *a)))


def rotary(x, cos, sin, mode):
    if mode == 0:
        first, second = np.split(x, 2, -1)
        return x * cos + np.concatenate([-second, first], -1) * sin
    return x * cos + np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape) * sin


@pytest.mark.parametrize("mode", [0, 1])
@pytest.mark.parametrize("width", [2, 6, 64])
def test_rotary(npu, mode, width):
    tables = [reals(1, 19, 1, width, seed=seed) for seed in (1, 2)]
    check(npu, "RotaryPositionEmbedding", [reals(2, 19, 3, width), *tables, mode], rotary)
