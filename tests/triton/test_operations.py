"""Each operation of triton.language against torch or NumPy, and compiled against interpreted."""

import itertools
import math

import numpy as np
import pytest
import scipy.special
import torch
import triton
import triton.language as tl

from expression_tables import Near, bits, launch_on_both_targets, normals, tensor

N = 64
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
SPECIALS = [0.0, -0.0, math.inf, -math.inf, math.nan, 1.0, -1.0, 2.5]


def integers(dtype, shape=N, seed=0):
    info = np.iinfo(dtype)
    x = np.random.default_rng(seed).integers(info.min, info.max, shape, dtype, endpoint=True)
    x.flat[1::2] >>= info.bits - 5  # small ones too
    edges = np.array([info.min, info.max, 0, 1, info.max - 1], dtype)
    x.flat[: len(edges)] = np.roll(edges, seed)
    return x


def exactly(function, dtype, *arrays):
    """By Python's integers, and then wrapped."""
    results = [int(function(*map(int, row))) % 2**64 for row in zip(*arrays, strict=True)]
    return np.array(results, np.uint64).astype(dtype)


def by_python(x, y, operators, form="x {} y"):
    return {form.format(op): eval(f"x {op} y", {"x": x, "y": y}) for op in operators.split()}


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_and_casts(check, dtype):
    x, y, width = integers(dtype), integers(dtype, seed=1), np.iinfo(dtype).bits
    y[-4:] = x[-4:]
    d = np.where((y == 0) | (y == -1), 3, y).astype(dtype)
    s = (np.arange(N) % width).astype(dtype)
    table = {
        **by_python(x, y, "+ - * & | ^ < <= > >= == !="),
        "x // d": exactly(quotient, dtype, x, d),
        "x % d": exactly(lambda a, b: a - b * quotient(a, b), dtype, x, d),
        "x // 7": exactly(lambda a: quotient(a, 7), dtype, x),
        "x % 8": exactly(lambda a: a - 8 * quotient(a, 8), dtype, x),
        "x << s": x << s,
        "x >> s": x >> s,
        "x >> 3": x >> 3,
        "-x": -x,
        "~x": ~x,
        "tl.abs(x)": np.abs(x),
        "tl.minimum(x, y)": np.minimum(x, y),
        "tl.maximum(x, y)": np.maximum(x, y),
        "tl.where(x < y, x, s)": np.where(x < y, x, s),
        "tl.where(y != 0, x // y, 0) * (y == 0)": np.zeros(N, dtype),  # must not trap
        "x.to(tl.int1)": x != 0,
        f"(x < y).to(tl.{dtype})": (x < y).astype(dtype),
        **{f"x.to(tl.{to})": x.astype(to) for to in [*INTEGERS, "float32", "float64"]},
        f"(x >> {max(width - 15, 0)}).to(tl.float16)": (x >> max(width - 15, 0)).astype("float16"),
        "s.to(tl.bfloat16)": tensor(s).to(torch.bfloat16),
        "tl.load(x_at + 7) * tl.load(y_at + 9) >> 1": x[7:8] * y[9:10] >> 1,
    }
    if dtype.startswith("u") and width >= 32:
        table["tl.umulhi(x, y)"] = exactly(lambda a, b: a * b >> width, dtype, x, y)
    if width >= 16:
        table[f"x.to(tl.float{width}, bitcast=True)"] = x.view(f"float{width}")
    check(table, x=x, y=y, d=d, s=s)


def test_booleans(check):
    p, q = integers("uint8") % 2 == 0, integers("uint8", seed=1) % 2 == 0
    table = {
        **by_python(p, q, "& | ^ == !=", "p {} q"),
        "(p != 0) < (q != 0)": p < q,
        "~(p != 0)": ~p,
        "tl.where(p, q, ~(q != 0))": np.where(p, q, ~q),
        "(p != 0).to(tl.float32)": p.astype("float32"),
        "(p != 0).to(tl.int64)": p.astype("int64"),
        "tl.sum(p != 0)": p.sum(dtype="int32"),
        "tl.max(p != 0)": p.any(),
        "tl.reduce_or(p != 0, 0)": p.any(),
        "tl.cumsum(p != 0)": p.cumsum(dtype="int32"),
        "tl.trans(tl.reshape(p != 0, 4, 16))": p.reshape(4, 16).T,
    }
    check(table, p=p, q=q)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic_and_casts(check, dtype):
    pairs = torch.tensor(list(itertools.product(SPECIALS, repeat=2))).to(getattr(torch, dtype))
    a, b, c = (4 * normals(dtype, 2 * N, seed=seed) for seed in range(3))
    x, y = torch.cat([pairs[:, 0], a[:N]]), torch.cat([pairs[:, 1], b[:N]])
    wide = torch.float64 if dtype == "float64" else torch.float32  # Triton divides in these
    fused = Near((a.double() * b.double() + c.double()).to(a.dtype), 1, 16 * (dtype == "float64"))
    table = {
        **by_python(x, y, "+ - * < <= > >= == !="),
        "(a * b + c) * a": (a * b + c) * a,  # rounded at each step
        "x / y": x.to(wide) / y.to(wide),
        "a % b": torch.fmod(a.double(), b.double()).to(wide),
        "-a": -a,
        "tl.abs(x)": x.abs(),
        # These leave the sign of a zero open, and Near does not look at it.
        "tl.minimum(x, y)": Near(torch.fmin(x, y), 0),
        "tl.maximum(x, y)": Near(torch.fmax(x, y), 0),
        "tl.minimum(x, y, tl.PropagateNan.ALL)": Near(torch.minimum(x, y), 0),
        "tl.maximum(x, y, tl.PropagateNan.ALL)": Near(torch.maximum(x, y), 0),
        "tl.clamp(x, -1.5, 2.0)": x.nan_to_num(-1.5).clamp(-1.5, 2),
        "tl.clamp(x, -1.5, 2.0, tl.PropagateNan.ALL)": x.clamp(-1.5, 2),
        "tl.where(a < b, x, c)": torch.where(a < b, x, c),
        "tl.fma(a, b, c)": fused,
        "x.to(tl.int1)": x != 0,
        **{f"x.to(tl.{to})": x.to(getattr(torch, to)) for to in FLOATS},
        **{f"a.to(tl.{to})": a.to(getattr(torch, to)) for to in INTEGERS[:4]},
        **{f"tl.abs(a).to(tl.{to})": a.abs().to(getattr(torch, to)) for to in INTEGERS[4:]},
        f"a.to(tl.int{8 * a.itemsize}, bitcast=True)": bits(a),
        "tl.load(a_at + 3) * tl.load(b_at + 5) - 1": a[3] * b[5] - 1,
    }
    check(table, x=x, y=y, a=a, b=b, c=c)


def test_narrow_floats(check):
    codes = torch.arange(256, dtype=torch.uint8)
    e4, e5 = codes.view(torch.float8_e4m3fn), codes.view(torch.float8_e5m2)
    x = normals("float32", 256) * 2.0 ** (torch.arange(256) % 20 - 13)
    x[:6] = torch.tensor([1.0625, 1.1875, 1.125, 1.375, 1 + 2**-11, 1 + 2**-8])  # ties
    big = torch.tensor([1e5, -1e5, 500.0, 65520.0])
    half_down = x.half().view(torch.int16) - (x.half().float().abs() > x.abs()).short()
    table = {
        **{f"e4.to(tl.{to})": e4.to(getattr(torch, to)) for to in FLOATS[:3]},
        **{f"e5.to(tl.{to})": e5.to(getattr(torch, to)) for to in FLOATS[:3]},
        "x.to(tl.float8e4nv)": x.to(e4.dtype),
        "x.to(tl.float8e5)": x.to(e5.dtype),
        "x.to(tl.float16).to(tl.float8e4nv)": x.half().to(e4.dtype),
        "x.to(tl.bfloat16).to(tl.float8e5)": x.bfloat16().to(e5.dtype),
        # As on NVIDIA's GPUs, fp8 saturates.
        "big.to(tl.float8e4nv)": big.clamp(-448, 448).to(e4.dtype),
        "big.to(tl.float8e5)": big.clamp(-57344, 57344).to(e5.dtype),
        "big.to(tl.float16)": big.half(),
        "x.to(tl.float16, fp_downcast_rounding='rtz')": half_down.view(torch.float16),
        "x.to(tl.bfloat16, fp_downcast_rounding='rtz')": (
            (bits(x) >> 16).short().view(torch.bfloat16)
        ),
        "tl.abs(e4)": (codes & 127).view(e4.dtype),
    }
    check(table, e4=e4, e5=e5, x=x, big=big)


def math_inputs(dtype):
    """Any number, a positive one, and one inside (-1, 1)."""
    x = 3 * normals(dtype, 2 * N)
    x[: len(SPECIALS)] = torch.tensor(SPECIALS)
    return x, normals(dtype, 2 * N, seed=1).mul(2).exp(), normals(dtype, 2 * N, seed=2).tanh()


def near(function, *args, ulps=4, floor=0.0):
    wide = [x.double() for x in args]
    with np.errstate(all="ignore"):
        exact = function(*([x.numpy() for x in wide] if isinstance(function, np.ufunc) else wide))
    return Near(tensor(exact).to(args[0].dtype), ulps, floor)


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_math(check, dtype):
    x, p, _ = math_inputs(dtype)
    names = "exp", "exp2", "log", "log2", "sin", "cos", "erf", "rsqrt", "sigmoid"
    table = {
        **{f"tl.{name}(x)": near(getattr(torch, name), x) for name in names},
        **{f"tl.{name}(p)": near(getattr(torch, name), p) for name in names},
        "tl.sqrt(x)": near(np.sqrt, x, ulps=0),
        "tl.floor(x)": x.floor(),
        "tl.ceil(x)": x.ceil(),
        "tl.fdiv(x, p)": x / p,
        "tl.softmax(tl.log(p))": near(lambda p: p / p.sum(), p, ulps=32),
        "tl.exp(tl.load(p_at + 1))": near(torch.exp, p[1]),
    }
    if dtype == "float32":
        table |= {"tl.sqrt_rn(p)": near(np.sqrt, p, ulps=0), "tl.div_rn(x, p)": x / p}
    check(table, x=x, p=p)


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_libdevice_on_floats(check, dtype):
    x, p, u = math_inputs(dtype)
    a, e = 3 * normals(dtype, 2 * N, seed=3), torch.arange(2 * N, dtype=torch.int32) % 9 - 4
    special = scipy.special
    of_any = {
        **{name: getattr(torch, name) for name in ["sin", "cos", "tan", "atan", "sinh", "cosh"]},
        **{name: getattr(torch, name) for name in ["tanh", "asinh", "exp", "exp2", "expm1", "erf"]},
        **{name: getattr(torch, name) for name in ["log", "log2", "log10", "log1p", "rsqrt"]},
        "erfc": torch.erfc,
        "exp10": special.exp10,
        "cbrt": np.cbrt,
    }
    exact = {
        **{name: getattr(torch, name) for name in ["abs", "floor", "ceil", "trunc"]},
        **dict.fromkeys(["rint", "nearbyint"], torch.round),
        "round": lambda x: (x.abs() + 0.5).floor().copysign(x),
        "sqrt": lambda x: near(np.sqrt, x).value,
        "rcp_rn": torch.reciprocal,
    }
    of_two = {
        **{name: getattr(torch, name) for name in ["atan2", "hypot", "fmod"]},
        **{f"{name}_rn": getattr(torch, name) for name in ["add", "sub", "mul", "div"]},
        "remainder": np.vectorize(math.remainder),
        "fdim": lambda a, b: (a - b).clamp(min=0),
    }
    # SciPy's own error in these is larger than ours.
    of_positive = {
        "lgamma": special.gammaln,
        "erfcx": special.erfcx,
        "normcdf": special.ndtr,
        **{name: getattr(special, name) for name in ["j0", "j1", "y0", "y1"]},
    }
    table = {
        **{f"libdevice.{name}(x)": near(function, x) for name, function in of_any.items()},
        **{f"libdevice.{name}(x)": function(x) for name, function in exact.items()},
        **{f"libdevice.{name}(a, p)": near(function, a, p) for name, function in of_two.items()},
        **{f"libdevice.{n}(p)": near(f, p, ulps=32, floor=1) for n, f in of_positive.items()},
        **{
            f"libdevice.{name}(u)": near(getattr(torch, name), u, ulps=8)
            for name in ["asin", "acos", "atanh", "erfinv"]
        },
        "libdevice.acosh(p)": near(torch.acosh, p),
        "libdevice.pow(p, a)": near(torch.pow, p, a),
        "libdevice.pow(x, e)": near(torch.pow, x, e),
        "libdevice.tgamma(a)": near(special.gamma, a, ulps=32),
        "libdevice.cyl_bessel_i0(a)": near(special.i0, a, ulps=32),
        "libdevice.cyl_bessel_i1(a)": near(special.i1, a, ulps=32),
        "libdevice.erfcinv(tl.abs(u))": near(special.erfcinv, u.abs(), ulps=32),
        "libdevice.normcdfinv(tl.abs(u))": near(special.ndtri, u.abs(), ulps=32),
        "libdevice.sinpi(u)": near(lambda u: (math.pi * u).sin(), u, floor=1),
        "libdevice.cospi(u)": near(lambda u: (math.pi * u).cos(), u, floor=1),
        "libdevice.fma(a, p, u)": near(lambda a, p, u: a * p + u, a, p, u, floor=1),
        "libdevice.copysign(a, tl.where(x == x, x, 1))": a.copysign(x.nan_to_num(1)),
        "libdevice.nextafter(a, p)": a.nextafter(p),
        "libdevice.ldexp(a, e)": a * 2.0**e,
        "libdevice.ilogb(a)": a.frexp().exponent - 1,
        "libdevice.llrint(a)": a.round().long(),
        "libdevice.isnan(x)": x.isnan(),
        "libdevice.isinf(x)": x.isinf(),
        f"libdevice.{'finitef' if dtype == 'float32' else 'isfinited'}(x)": x.isfinite(),
        "libdevice.signbit(a) != 0": a.signbit(),
    }
    if dtype == "float32":
        table |= {
            "libdevice.saturatef(x)": Near(x.nan_to_num(0).clamp(0, 1), 0),
            "libdevice.fast_expf(x)": near(torch.exp, x),
            "libdevice.fast_dividef(a, p)": near(torch.div, a, p),
            "libdevice.float2int_rn(a)": a.round().int(),
            "libdevice.float2int_rd(a)": a.floor().int(),
            "libdevice.float_as_int(a)": bits(a),
        }
    check(table, x=x, p=p, u=u, a=a, e=e)


def test_libdevice_on_integers(check):
    table, inputs = {}, {}
    for name, dtype, width in ("x", "int32", 32), ("y", "int64", 64):
        inputs[name] = x = integers(dtype)
        spelled = [f"{value % 2**width:0{width}b}" for value in x.tolist()]
        table |= {
            f"libdevice.popc({name})": np.int32([text.count("1") for text in spelled]),
            f"libdevice.clz({name})": np.int32([width - len(text.lstrip("0")) for text in spelled]),
            f"libdevice.ffs({name})": np.int32([text[::-1].find("1") + 1 for text in spelled]),
            f"libdevice.abs({name})": np.abs(x),
            f"libdevice.mulhi({name}, ~{name})": exactly(lambda a, w=width: a * ~a >> w, dtype, x),
            f"libdevice.brev({name})": np.uint64([int(t[::-1], 2) for t in spelled]).astype(dtype),
        }
    check(table, **inputs)


@pytest.mark.filterwarnings("ignore:tl.cat")
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_shapes(check, dtype):
    x = torch.randperm(128, generator=torch.Generator().manual_seed(0)).to(getattr(torch, dtype))
    m, c, y = x.reshape(4, 32), x.reshape(4, 2, 16), x.flip(0)
    i = tensor(integers("uint8", (8, 32)) % 4).int()
    j = tensor(integers("uint8", (4, 8)) % 32).int()
    table = {
        "tl.arange(5, 37)": torch.arange(5, 37, dtype=torch.int32),
        f"tl.full((2, 4), 7, tl.{dtype})": torch.full((2, 4), 7, dtype=x.dtype),
        "tl.zeros_like(m)": torch.zeros_like(m),
        "tl.reshape(m, 16, 8)": m.reshape(16, 8),
        "tl.ravel(tl.trans(m))": m.T.flatten(),
        "tl.trans(m) - tl.reshape(x, 32, 4)": m.T - x.reshape(32, 4),
        "tl.permute(c, 2, 0, 1)": c.permute(2, 0, 1),
        "tl.permute(c, 1, 0, 2)": c.permute(1, 0, 2),
        "tl.broadcast_to(m[:, None, :], 4, 2, 32)": m[:, None].expand(4, 2, 32),
        "tl.maximum(m[:, :, None], tl.trans(m)[None])": torch.maximum(m[:, :, None], m.T[None]),
        "tl.squeeze(tl.expand_dims(m, 1), 1)": m,
        "tl.join(x, y)": torch.stack([x, y], -1),
        "tl.join(tl.load(x_at), tl.load(y_at))": torch.stack([x[0], y[0]]),
        "tl.split(tl.reshape(m, 4, 16, 2))[0]": m[:, 0::2],
        "tl.split(tl.reshape(m, 4, 16, 2))[1]": m[:, 1::2],
        "tl.interleave(x, y)": torch.stack([x, y], -1).flatten(),
        "tl.cat(x, y)": torch.cat([x, y]),
        "tl.cat(m, m, dim=1)": torch.cat([m, m], 1),
        "tl.sum(tl.cat(x, y, can_reorder=True).to(tl.int32))": 2 * x.int().sum().int(),
        "tl.flip(j, 1)": j.flip(1),
        "tl.flip(c, 0)": c.flip(0),
        "tl.gather(m, i, 0)": m.gather(0, i.long()),
        "tl.gather(m, j, 1)": m.gather(1, j.long()),
        "tl.gather(x, 60 - tl.arange(0, 16) * 3, 0)": x[60 - torch.arange(16) * 3],
        "tl.gather(m, tl.arange(0, 4)[:, None] + tl.arange(7, 15), 1)": (
            m.gather(1, torch.arange(4)[:, None] + torch.arange(7, 15))
        ),
        "tl.load(x_at + tl.arange(0, 1) + 9).item()": x[9],
    }
    check(table, x=x, y=y, m=m, c=c, i=i, j=j)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64"])
def test_integer_reductions_and_scans(check, dtype):
    x = integers(dtype, (4, 2, 32))
    total = np.promote_types(dtype, "uint32" if dtype.startswith("u") else "int32")
    table = {"tl.sum(x)": x.sum(dtype=total), "tl.max(x)": x.max()}
    table["tl.min(x, 1, keep_dims=True)"] = x.min(1, keepdims=True)
    for axis in 0, 2:
        table |= {
            f"tl.sum(x, {axis})": x.sum(axis, total),
            f"tl.max(x, {axis})": x.max(axis),
            f"tl.xor_sum(x, {axis})": np.bitwise_xor.reduce(x, axis),
            f"tl.argmin(x >> 2, {axis})": (x >> 2).argmin(axis).astype("int32"),
            f"tl.reduce((x, x), {axis}, extremes)[0]": x.min(axis),
            f"tl.cumsum(x, {axis})": x.cumsum(axis, total),
            f"tl.cumsum(x, {axis}, True)": np.flip(np.flip(x, axis).cumsum(axis, total), axis),
            f"tl.cumprod(x | 1, {axis})": (x | 1).cumprod(axis, dtype),
            f"tl.associative_scan(x, {axis}, larger)": np.maximum.accumulate(x, axis),
        }
    check(table, x=x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_reductions_and_scans(check, dtype):
    x = normals(dtype, 8, N)
    whole = (x / 2).round().clamp(-1, 1)  # its sums are exact in any order
    holes = x.masked_fill(x > 1.5, math.nan)
    table = {"tl.sum(whole)": Near(whole.sum(), 0), "tl.max(holes)": holes.nan_to_num(-9).max()}
    for axis in 0, 1:
        table |= {
            f"tl.sum(x, {axis})": near(lambda x, axis=axis: x.sum(axis), x, floor=8),
            f"tl.reduce(whole, {axis}, plus)": Near(whole.sum(axis), 0),
            f"tl.min(x, {axis})": x.amin(axis),
            f"tl.argmax(whole, {axis})": whole.argmax(axis).int(),
            f"tl.max(x, {axis}, return_indices=True)[0]": x.amax(axis),
            f"tl.cumsum(x, {axis})": near(lambda x, axis=axis: x.cumsum(axis), x, floor=8),
            f"tl.cumsum(whole, {axis}, True)": Near(whole.flip(axis).cumsum(axis).flip(axis), 0),
            f"tl.cumprod(whole * 2 + 1, {axis}) < 0": (whole * 2 + 1).sign().cumprod(axis) < 0,
        }
    check(table, x=x, whole=whole, holes=holes)


def test_scan_keeps_the_order_of_its_operands(check):
    scale, shift = integers("int32", (2, N)) | 1, integers("int32", (2, N), seed=1)
    forward, backward = shift.copy(), shift.copy()
    for i in range(1, N):
        forward[:, i] += forward[:, i - 1] * scale[:, i]
        backward[:, -1 - i] += backward[:, -i] * scale[:, -1 - i]
    table = {
        "tl.associative_scan((scale, shift), 1, compose)[1]": forward,
        "tl.associative_scan((scale, shift), 1, compose, reverse=True)[1]": backward,
    }
    check(table, scale=scale, shift=shift)


def test_ordering_and_counting(check):
    x, k = normals("float32", 2, 16), tensor(integers("uint8", 256) % 16).int()
    table = {
        "tl.sort(x)": x.sort().values,
        "tl.topk(x, 4)": x.topk(4).values,
        "tl.histogram(k, 16)": k.bincount(minlength=16).int(),
        "tl.histogram(k, 32, mask=k % 3 == 0)": k[k % 3 == 0].bincount(minlength=32).int(),
        "tl.histogram(k - 4, 8)": k.bincount(minlength=16)[4:12].int(),
    }
    check(table, x=x, k=k)


def test_map_elementwise(check):
    x, y = integers("int32") >> 28, integers("int32", seed=1) >> 28
    table = {
        "tl.map_elementwise(order, x, y)": np.sign(x - y),
        "tl.map_elementwise(divide, x + 8, y + 9)[0]": (x + 8) // (y + 9),
        "tl.map_elementwise(divide, x + 8, y + 9)[1]": (x + 8) % (y + 9),
    }
    check(table, x=x, y=y)


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "float8_e4m3fn", "float8_e5m2"])
def test_dot(check, dtype):
    """Small whole numbers, so that every product is exact."""
    result = {"float64": torch.float64, "int8": torch.int32}.get(dtype, torch.float32)
    shapes = {"a": (16, 32), "b": (32, 64), "s": (2, 4), "v": (32, 1), "g": (2, 8, 8)}
    exact = {name: normals("float64", *shape).mul(2).round() for name, shape in shapes.items()}
    a, b, s, v, g = exact.values()
    c = normals("float64", 16, 64).round()
    products = {
        "tl.dot(a, b)": a @ b,
        "tl.dot(a, b, c, out_dtype=c.dtype)": a @ b + c,
        "tl.dot(tl.trans(b), tl.trans(a))": (a @ b).T,
        "tl.dot(s, tl.trans(s))": s @ s.T,
        "tl.dot(a, v)": a @ v,
        "tl.dot(g, g)": g @ g,
    }
    if dtype == "float16":
        products["tl.dot(a, b, out_dtype=tl.float16)"] = a @ b
    inputs = {name: x.to(getattr(torch, dtype)) for name, x in exact.items()}
    table = {expression: (x + 0).to(result) for expression, x in products.items()}
    check(table, c=c.to(result), **inputs)


def test_dot_is_one_ascending_chain_whatever_the_precision(check):
    a, b = normals("float32", 16, 64), normals("float32", 64, 32, seed=1)
    # With 13 bits in each factor, a double holds each step exactly, as an FMA does.
    a, b = ((x * 1024).round() / 1024 for x in (a, b))
    chain = c = normals("float32", 16, 32, seed=2)
    for k in range(64):
        chain = (a[:, k, None].double() * b[k].double() + chain).float()
    precisions = "ieee", "tf32", "tf32x3", "bf16x3"
    check({f"tl.dot(a, b, c, input_precision='{p}')": chain for p in precisions}, a=a, b=b, c=c)


def test_dot_scaled(check):
    fp4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
    packed = tensor(np.random.default_rng(0).integers(0, 256, (16, 32), "uint8"))
    a = fp4[torch.stack([packed & 15, packed >> 4], -1).flatten(1).long()]
    b = normals("float32", 64, 32).mul(2).round()
    sa, sb = (tensor(integers("uint8", (rows, 2)) % 4 + 126) for rows in (16, 32))
    scale_a, scale_b = (2.0 ** (s.float() - 127).repeat_interleave(32, 1) for s in (sa, sb))
    table = {
        "tl.dot_scaled(a, sa, 'e2m1', b8, sb, 'e4m3')": (a * scale_a) @ (b * scale_b.T),
        "tl.dot_scaled(a, sa, 'e2m1', b16, None, 'bf16')": (a * scale_a) @ b,
        "tl.dot_scaled(b5.T, sb, 'e5m2', a.T, sa, 'e2m1')": (b.T * scale_b) @ (a * scale_a).T,
    }
    narrow = {"b8": b.to(torch.float8_e4m3fn), "b5": b.to(torch.float8_e5m2), "b16": b.bfloat16()}
    check({key: x + 0 for key, x in table.items()}, a=packed, sa=sa, sb=sb, **narrow)


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "int64"])
def test_loads(check, dtype):
    x, i = torch.arange(128).to(getattr(torch, dtype)), torch.arange(32, dtype=torch.int32)
    picks = tensor(integers("uint8", 32) % 128).int()
    r = "tl.arange(0, 32)"
    grid = f"tl.arange(0, 4)[:, None] * 24 + {r}[None, :]"
    places = torch.arange(4)[:, None] * 24 + i
    table = {
        f"tl.load(x_at + {r}, {r} < 19, 5)": x[i].masked_fill(i >= 19, 5),
        f"tl.load(x_at + {r} - 3, ({r} >= 3) & ({r} < 30), 0)": x[i - 3] * ((i >= 3) & (i < 30)),
        f"tl.load(x_at + {r}, {r} % 3 == 0, picks)": torch.where(i % 3 == 0, i, picks).to(x.dtype),
        f"tl.load(x_at + 3 * {r})": x[3 * i],
        f"tl.load(x_at + 100 - {r})": x[100 - i],
        f"tl.load(x_at + ({r} + 90) % 101)": x[(i + 90) % 101],
        f"tl.load(x_at + {r} // 4)": x[i // 4],
        "tl.load(x_at + picks)": x[picks],
        "tl.load(x_at + (picks.to(tl.int64) << 40), picks == 0, 1)": (picks != 0).to(x.dtype),
        "tl.load(x_at + (1 << 40), tl.load(picks_at) < 0, 9)": x[9],
        f"tl.load(x_at + {grid}, {r}[None, :] < 24, 0)": x[places] * (i < 24),
        f"tl.load(x_at + tl.trans({grid}))": x[places.T],
        "tl.load(x_at + picks[:, None] // 2 + tl.arange(0, 16))": x[picks[:, None] // 2 + i[:16]],
        f"tl.load(tl.where({r} < 9, x_at + {r}, x_at + picks))": x[torch.where(i < 9, i, picks)],
        "tl.load((x_at + picks).to(tl.int64).to(x_at.dtype))": x[picks],
        f"tl.load(x_at.to(tl.pointer_type(tl.int16)) + {r})": x.view(torch.int16)[:32],
        f"tl.load(x_at + {r}, volatile=True, cache_modifier='.cg')": x[i],
        f"tl.load(x_at + tl.max_contiguous(tl.multiple_of({r}, 32), 32))": x[i],
    }
    check(table, x=x, picks=picks)


def test_random_numbers(check):
    """The first output of Philox 4x32-10, for the counter (i, 0, 0, 0)."""

    def philox(counter, seed=1234):
        c, k = [counter, 0, 0, 0], [seed, 0]
        for _ in range(10):
            a, b = 0xD2511F53 * c[0], 0xCD9E8D57 * c[2]
            c = [b >> 32 ^ c[1] ^ k[0], b % 2**32, a >> 32 ^ c[3] ^ k[1], a % 2**32]
            k = [(k[0] + 0x9E3779B9) % 2**32, (k[1] + 0xBB67AE85) % 2**32]
        return c[0]

    i = np.arange(1024, dtype="int32")
    table = {
        "tl.randint(1234, i)": exactly(philox, "uint32", i),
        "tl.sum(tl.rand(5, i)) / 1024": Near(np.float32(0.5), 0.05 * 2**23, 1),
        "tl.sum(tl.abs(tl.randn(5, i))) / 1024": Near(np.float32(0.8), 0.08 * 2**23, 1),
    }
    check(table, i=i)


@triton.jit
def stores(out, picks_at, n):
    i = tl.arange(0, 32)
    tl.store(out + i, i, i < n)
    tl.store(out + 32 + 2 * i, i, i % 3 != 0)
    tl.store(out + 127 - i, i)
    tl.store(out + 128 + tl.load(picks_at + i), i, i >= 4)
    tl.store(out + 160 + i[:, None] + 32 * tl.arange(0, 2), 7, i[:, None] < n)
    tl.store(out + 224, n, n > 100)
    tl.debug_barrier()
    tl.store(out + 226 + i, tl.load(out + 96 + i) + tl.load(out + 225 + i))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_stores(dtype):
    i, picks = torch.arange(32), torch.randperm(32)
    want = torch.full((260,), -1)
    out, _ = launch_on_both_targets(stores, (1,), want.to(getattr(torch, dtype)), picks, 21)
    want[:21], want[127 - i], want[128 + picks[4:]] = i[:21], i, i[4:]
    want[32 + 2 * i[i % 3 != 0]] = i[i % 3 != 0]
    want[160:181] = want[192:213] = 7
    want[226:258] = want[96:128] - 1
    assert out.tolist() == want.tolist()


@triton.jit
def atomics(cells, values, olds, IS_INTEGER: tl.constexpr):
    i = tl.arange(0, 16)
    x = tl.load(values + tl.program_id(0) * 16 + i)
    tl.atomic_add(cells + i, x, i < 13)
    tl.atomic_add(cells + 16 + i % 4, x, sem="relaxed")
    tl.atomic_add(cells + 20, 1)
    if x.dtype.primitive_bitwidth >= 32:
        tl.atomic_max(cells + 32 + i, x)
        tl.atomic_min(cells + 48 + i, x)
    if IS_INTEGER:
        tl.atomic_and(cells + 64 + i, x | 5)
        tl.atomic_or(cells + 80 + i, x & 6)
        tl.atomic_xor(cells + 96 + i, x)
    if tl.program_id(0) == 0:
        tl.store(olds + i, tl.atomic_add(cells + 112 + i, x))
        if x.dtype.primitive_bitwidth >= 32:
            tl.store(olds + 16 + i, tl.atomic_xchg(cells + 128 + i, x))
            tl.store(olds + 32 + i, tl.atomic_cas(cells + 144 + i, (i % 2 + 1).to(x.dtype), x))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", *FLOATS])
def test_atomics(dtype):
    x = np.random.default_rng(0).integers(0 if dtype == "uint32" else -3, 4, (20, 16))
    start = [tensor(a).to(getattr(torch, dtype)) for a in (np.ones(160), x, np.zeros(48))]
    cells, _, olds = launch_on_both_targets(atomics, (20,), *start, "int" in dtype)
    want, old = np.ones((10, 16), "int64"), np.zeros((3, 16), "int64")
    want[0, :13] += x.sum(0)[:13]
    want[1, :5] += [*x.reshape(-1, 4).sum(0), 20]
    want[7], old[0] = 1 + x[0], 1
    if cells.itemsize >= 4:
        want[2], want[3] = x.max(0).clip(min=1), x.min(0).clip(max=1)
        want[8], want[9, ::2], old[1:] = x[0], x[0, ::2], 1
    if "int" in dtype:
        want[4] &= np.bitwise_and.reduce(x | 5)
        want[5] |= np.bitwise_or.reduce(x & 6)
        want[6] ^= np.bitwise_xor.reduce(x)
    assert (cells.tolist(), olds.tolist()) == (want.flatten().tolist(), old.flatten().tolist())


@triton.jit
def count_under_lock(lock, total, seen):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    i = tl.arange(0, 64)
    tl.store(total + i, tl.load(total + i) + i)
    tl.atomic_store(seen, tl.atomic_load(seen) + 1)
    tl.atomic_xchg(lock, 0)
    tl.atomic_poll(lock + 1, 0)


def test_lock():
    zeros = (torch.zeros(n, dtype=torch.int32) for n in (2, 64, 1))
    lock, total, seen = launch_on_both_targets(count_under_lock, (500,), *zeros)
    assert lock.tolist() == [0, 0] and seen == 500
    assert total.tolist() == [500 * i for i in range(64)]


@triton.jit
def write_ids(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    at = (z * tl.num_programs(1) + y) * tl.num_programs(0) + x
    tl.store(out + at, tl.load(out + at) + 1 + x + 100 * y + 10000 * z * tl.num_programs(2))


@pytest.mark.parametrize("grid", [(1, 1, 1), (5, 3, 2), (1, 1, 7), (70000, 1, 1), (3, 0, 2)])
def test_each_program_runs_once(grid):
    [out] = launch_on_both_targets(write_ids, grid, torch.zeros(grid[::-1], dtype=torch.int32))
    z, y, x = np.indices(grid[::-1])
    assert np.array_equal(out.numpy(), 1 + x + 100 * y + 10000 * z * grid[2])


@triton.jit(noinline=True)
def collatz_steps(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@triton.jit
def first_multiple(n):
    if n % 2 == 0:
        return 2
    if n % 3 == 0:
        return 3
    return n


@triton.jit
def control_flow(out, step):
    n = tl.program_id(0)
    tl.assume(n >= 0)
    if n == 4:
        return
    row, total = out + 8 * n + tl.arange(0, 4), tl.zeros((4,), tl.int32)
    for i in range(n, -1, -2):
        for j in tl.range(1, i, step, loop_unroll_factor=2):
            if (i + j) % 3 == 0:
                total += j
            else:
                total ^= tl.arange(0, 4) + i
    for k in tl.static_range(2):
        tl.store(row, total + k * collatz_steps(n) + k * first_multiple(n))
        if n == 6:
            return
        row += 4


def test_control_flow():
    [out] = launch_on_both_targets(control_flow, (12,), torch.full((12, 2, 4), -1).int(), 2)
    want = np.full((12, 2, 4), -1)
    for n in set(range(12)) - {4}:
        total = np.zeros(4, int)
        for i, j in ((a, b) for a in range(n, -1, -2) for b in range(1, a, 2)):
            total = total + j if (i + j) % 3 == 0 else total ^ (np.arange(4) + i)
        want[n] = total, -1 + (n != 6) * (1 + total + collatz_steps.fn(n) + first_multiple.fn(n))
    assert out.tolist() == want.tolist()
