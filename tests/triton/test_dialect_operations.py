"""The operations that Triton-Ascend adds to a kernel, against torch and on all targets."""

import math
import random

import pytest
import torch
import triton
import triton.language as tl

from expression_tables import Near, launch_on_both_targets, normals
from isotile.triton import settings

pytestmark = pytest.mark.usefixtures("ascend_extensions")

AL, LIBDEVICE = "tl.extra.cann.extension", "tl.extra.cann.libdevice"


def random_slices(x, seed, n_slices):
    """`zero` makes an offset one that is known only at run time."""
    rng, table = random.Random(seed), {}
    for _ in range(n_slices):
        offsets, sizes, strides, index = "", [], [], []
        for extent in x.shape:
            strides.append(rng.choice([1, 1, 1, 2, 3]))
            most = (extent - 1) // strides[-1] + 1
            sizes.append(rng.choice([1, most, (most + 1) // 2, rng.randint(1, most)]))
            span = (sizes[-1] - 1) * strides[-1] + 1
            offset = rng.choice([0, extent - span, rng.randint(0, extent - span)])
            offsets += rng.choice([f"{offset}, ", f"{offset}, ", f"zero + {offset}, "])
            index.append(slice(offset, offset + span, strides[-1]))
        place, changed = f"({offsets}), {sizes}, {tuple(strides)}", x.clone()
        changed[tuple(index)] += 1
        part = f"{AL}.extract_slice(x, {place})"
        table[part] = x[tuple(index)]
        table[f"{AL}.insert_slice(x, {part} + 1, {place})"] = changed
    return table


@pytest.mark.parametrize(
    ("shape", "dtype"), [((200,), "bfloat16"), ((16, 64), "float32"), ((3, 8, 12), "int64")]
)
def test_slices_are_those_of_torch(check, shape, dtype):
    x = (normals("float32", *shape) * 20).to(getattr(torch, dtype))
    check(random_slices(x, len(shape), 6), x=x, zero=torch.tensor(0))


def test_slices_take_any_elements_and_the_older_spellings(check):
    x, at = normals("float16", 4, 24), torch.tensor(3, dtype=torch.int32)
    patched = x > 0
    patched[3] = True
    table = {
        f"{AL}.get_element(x, (2, 23))": x[2, 23],
        "tl.get_element(x, indice=(at, at + 17))": x[3, 20],
        "(x > 0).get_element([1, at])": x[1, 3] > 0,
        "tl.load(tl.get_element(x_at + tl.arange(0, 6), (at,)))": x[0, 3],
        "tl.extract_slice(x, offsets=(at, 5), sizes=(1, 3), strides=(1, 0))": x[3:, [5, 5, 5]],
        "x.extract_slice((0, at + 17), (4, 10), (1, 1)).extract_slice((0, 0), (4, 4), (1, 1))": (
            x[:, 20:]
        ),
        "tl.insert_slice(x > 0, tl.full((1, 24), 1, tl.int1), (at, 0), (1, 24), (1, 1))": patched,
        "x.insert_slice(-x, (at - 3, 0), (4, 24), (1, 1))": -x,
    }
    check(table, x=x, at=at)


@triton.jit
def rotate_halves(x, out):
    i = tl.arange(0, 4)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tile = tl.load(x + i)
    low, high = (
        tile.extract_slice((0, 0), (4, 32), (1, 1)),
        tile.extract_slice((0, 32), (4, 32), (1, 1)),
    )
    tile = tile.insert_slice(-high, (0, 0), (4, 32), (1, 1))
    tl.store(out + i, tile.insert_slice(low, (0, 32), (4, 32), (1, 1)))


def test_constant_slices_need_no_gather():
    x, out = normals("float32", 4, 64), torch.zeros(4, 64)
    with settings(target="ascend-a2"):
        kernel = rotate_halves[(1,)](x, out)
    assert torch.equal(out, torch.cat([-x[:, 32:], x[:, :32]], 1))
    assert " take " not in kernel.asm["pipe"]


@triton.jit
def next_block(pointer, STEP: tl.constexpr):
    return tl.advance(pointer, (0, STEP))


@triton.jit
def blocked_product(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    row = tl.program_id(0) * M
    a = tl.make_block_ptr(a, (m, k), (k, 1), (row, 0), (M, K), (1, 0))
    b = tl.make_block_ptr(
        b, shape=(k, n), strides=(1, k), offsets=(0, 0), block_shape=(K, N), order=(0, 1)
    )
    total = tl.zeros((M, N), tl.float32)
    for _ in range(tl.cdiv(k, K)):
        left = tl.load(a, boundary_check=(0, 1))
        total += tl.dot(left, tl.load(b, boundary_check=(0, 1), padding_option="zero"))
        a, b = next_block(a, K), b.advance((K, 0))
    c = tl.make_block_ptr(c, (m, n), (n + 1, 1), (row, 0), (M, N), (1, 0))
    tl.store(c, total.to(c.dtype.element_ty), boundary_check=(0, 1))


@pytest.mark.parametrize("block", [(16, 32, 16), (24, 20, 48)])
def test_block_pointers_move_through_loops_and_calls(block):
    a, b = ((normals("float16", n, 70, seed=n) * 2).round() for n in (37, 19))
    c = torch.full((48, 20), 9.0, dtype=torch.float16)
    wanted = c.clone()
    wanted[:37, :19] = a.float() @ b.float().T
    grid = (triton.cdiv(37, block[0]),)
    assert torch.equal(
        launch_on_both_targets(blocked_product, grid, a, b, c, 37, 19, 70, *block)[2], wanted
    )


def test_loads_fill_what_they_leave_out(check):
    x = normals("float32", 6)
    block = "tl.make_block_ptr(x_at, (6,), (1,), (-1,), (8,), (0,))"
    table = {
        f"tl.load({block}, boundary_check=(0,))": torch.nn.functional.pad(x, (1, 1)),
        f"tl.load({block}, None, None, 0, 'nan')": torch.nn.functional.pad(
            x, (1, 1), value=math.nan
        ),
        "tl.load(x_at + tl.arange(0, 6), x > 0, care_padding=False)": x.relu(),
    }
    check(table, x=x)


def test_casts_saturate_on_request(check):
    x = torch.tensor([-1e10, -300.0, -128.9, -1.5, 0.0, 2.9, 127.5, 255.0, 7e4, math.inf, math.nan])
    i = torch.tensor([-(2**40), -129, -1, 0, 200, 70000, 2**40])
    table = {"i.cast(tl.int8, overflow_mode='trunc')": i.to(torch.int8)}
    for name in "int8", "uint8", "int16", "int32":
        dtype = getattr(torch, name)
        ends = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        for spelled, value in ("x", x), ("x.to(tl.bfloat16)", x.bfloat16()), ("i", i):
            wanted = value.double().nan_to_num().clamp(*ends).to(dtype)
            table[f"{spelled}.cast(tl.{name}, overflow_mode='saturate')"] = wanted
    table["tl.cast(i.to(tl.uint8), tl.int8, overflow_mode='saturate')"] = (
        i.to(torch.uint8).clamp(max=127).to(torch.int8)
    )
    check(table, x=x, i=i)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_functions_take_narrow_floats(check, dtype):
    x = (normals(dtype, 24).abs() / 4 + 0.1).clamp(max=0.9)
    odd = torch.tensor([-2.5, -0.0, 0.5, math.inf, math.nan]).to(x.dtype)

    def near(function, *args):
        return Near(function(*(arg.double() for arg in args)).to(x.dtype), 4)

    names = "log1p log10 expm1 tan asin acos atan sinh cosh tanh asinh atanh erfinv reciprocal"
    table = {f"{LIBDEVICE}.{name}(x)": near(getattr(torch, name), x) for name in names.split()}
    table |= {
        f"tl.{name}(x)": near(getattr(torch, name), x)
        for name in ("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "rsqrt", "erf", "sigmoid")
    }
    table |= {
        "x.tanh()": near(torch.tanh, x),
        "tl.math.floor(x * 8)": (x * 8).floor(),
        "tl.extra.ascend.libdevice.pow(x, x)": near(torch.pow, x, x),
        f"{LIBDEVICE}.gamma(x)": near(lambda x: x.lgamma().exp(), x),
        f"{LIBDEVICE}.ilogb(x)": x.double().log2().floor().to(x.dtype),
        f"{AL}.atan2(x, -x)": near(torch.atan2, x, -x),
        f"{LIBDEVICE}.relu(odd + 1)": (odd + 1).relu(),
        f"{LIBDEVICE}.signbit(odd)": odd.signbit(),
        f"{LIBDEVICE}.isnan(odd)": odd.isnan(),
        f"{LIBDEVICE}.isinf(odd)": odd.isinf(),
        f"{AL}.isfinited(odd)": odd.isfinite(),
    }
    check(table, x=x, odd=odd)


def test_sums_maxima_and_truth_follow_the_dialect(check):
    x = torch.tensor([256.0, 1, 1, 1, 1]).bfloat16()  # 257 is no bfloat16
    odd, i = torch.tensor([[1, math.nan], [2, 3]]), torch.tensor([0, 2, 4, 0])
    table = {
        "tl.sum(x)": x.float().sum(),
        "tl.cumsum(x)": x.float().cumsum(0),
        "tl.max(odd, 1)": torch.tensor([1.0, 3.0]),
        "odd.max(1, propagate_nan=True)": odd.amax(1),
        "tl.max(odd, 1, propagate_nan=tl.PropagateNan.NONE)": torch.tensor([1.0, 3.0]),
        "tl.max(odd, 1, True, propagate_nan=True)[0]": odd.amax(1),
        "tl.max(odd, 1, True, propagate_nan=True)[1]": odd.argmax(1).int(),
        "tl.sort(-odd)": (-odd).sort()[0],
        "tl.sort(odd.to(tl.float16), descending=True)": odd.half().sort(descending=True)[0],
        "tl.max(i, 0, return_indices=True)[1]": i.argmax().int(),
        "tl.load(i_at + 1) and tl.load(i_at + 2)": torch.tensor(True),
        "tl.load(i_at) or tl.load(i_at + 3)": torch.tensor(False),
    }
    check(table, x=x, odd=odd, i=i)


def test_hints_change_nothing():
    @triton.jit
    def double(x):
        for half in tl.parallel(0, 2, bind_sub_block=True):
            at = x + half * 8 + tl.arange(0, 8)
            tile = tl.load(at)
            tl.extra.cann.extension.multibuffer(tile, 2)
            tl.extra.cann.extension.compile_hint(tile, "dot_pad_only_k")
            tl.compile_hint(tile, "sizes", [2, 4])
            tl.store(at, tile * 2)

    x = normals("float32", 16)
    assert torch.equal(launch_on_both_targets(double, (1,), x)[0], x * 2)


BLOCK = "tl.make_block_ptr(x_at, (4, 8), (8, 1), (0, 0), (4, 8), (1, 0))"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("tl.extract_slice(x, (0, 5), (4, 4), (1, 1))", "from 5 to 8 along axis 1, which has 8"),
        (
            "tl.extract_slice(x, (0,), (4, 4), (1, 1))",
            "offsets must be a tuple with an entry for each",
        ),
        (
            "tl.extract_slice(x, (0, 0), (4, at), (1, 1))",
            r"sizes must be constants .*\(4, a run-time",
        ),
        ("tl.extract_slice(x, (0, 0), (4, 0), (1, 1))", "sizes must be constants from 1 on"),
        ("tl.extract_slice(x, (0, x), (4, 4), (1, 1))", "offset along axis 1 must be one integer"),
        ("tl.insert_slice(x, x, (0, 0), (4, 4), (1, 1))", r"part must be fp32 of shape \[4, 4\]"),
        ("tl.get_element(x, (-1, 0))", "get_element reaches from -1"),
        ("tl.get_element(at, (0,))", "get_element works on a tile"),
        ("x.cast(tl.int8, overflow_mode='clamp')", "overflow_mode must be"),
        ("tl.multibuffer(x, 3)", "the size must be 2, not 3"),
        ("tl.compile_hint(x, 1)", "the name must be a string"),
        ("tl.load(x_at, care_pading=False)", "unexpected keyword argument 'care_pading'"),
        ("tl.load(x_at, boundary_check=(0,))", "are for block pointers"),
        (f"tl.load({BLOCK}, x > 0)", "takes boundary_check in place of a mask"),
        (f"tl.load({BLOCK}, boundary_check=(2,))", "boundary_check: .* has no axis 2"),
        (f"tl.store({BLOCK}, x.to(tl.float16))", "block pointer to .* cannot take"),
        (f"tl.advance({BLOCK}, (1,))", "offsets must be 2 integers"),
        (
            f"{AL}.sync_block_set('cube', 'vector', 0, {AL}.PIPE.PIPE_FIX)",
            r"table.py:\d+: .* sync_block_set is not",
        ),
        (f"{AL}.custom('op', x)", "Triton-Ascend's custom is not supported"),
        ("tl.index_select(x_at, x)", "index_select is not supported: use tl.load"),
        (f"{LIBDEVICE}.div_rz(x, x)", "div_rz is not supported"),
    ],
)
def test_misuse_is_refused(refusal, expression, message):
    refusal(expression, message, x=torch.zeros(4, 8), at=torch.tensor(1))
