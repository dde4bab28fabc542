"""Tiles whose extents are no powers of two, as Triton-Ascend allows them."""

import math

import pytest
import torch
import triton
import triton.language as tl

from expression_tables import Near, launch_on_both_targets, normals
from isotile import KernelAssertionError
from isotile.triton import settings

pytestmark = pytest.mark.usefixtures("ascend_extensions")


def whole_numbers(*shape, seed=0):
    """Their sums and products are exact in any order."""
    return (normals("float32", *shape, seed=seed) * 4).round() + 0.0


def test_reductions_skip_the_padding(check):
    x = whole_numbers(5, 19) - 20  # all below the zeros that a load leaves in the padding
    i, nan = x.int(), torch.full((3,), math.nan)
    table = {
        "tl.sum(x + 1)": (x + 1).sum(),
        "tl.sum(x + 1, 0)": (x + 1).sum(0),
        "tl.sum(x + 1, -1, keep_dims=True)": (x + 1).sum(1, keepdim=True),
        "tl.max(x, 1)": x.amax(1),
        "tl.min(-x, keep_dims=True)": (-x).amin(keepdim=True, dim=(0, 1)),
        "tl.max(i, 0)": i.amax(0),
        "tl.min(-i, 1)": (-i).amin(1),
        "tl.max(nan)": nan[0],
        "tl.argmax(x, 1)": x.argmax(1).int(),
        "tl.argmin(-x, 0)": (-x).argmin(0).int(),
        "tl.reduce(x, None, larger)": x.max(),
        "tl.reduce((-x, x), 1, extremes)[0]": (-x).amin(1),
        "tl.softmax(x, 1)": Near(x.softmax(1), 8),
    }
    check(table, x=x, i=i, nan=nan)


def test_scans_sorts_and_counts_skip_the_padding(check):
    x, i = whole_numbers(3, 11), whole_numbers(37).abs().int() % 6
    table = {
        "tl.cumsum(x + 1, 1)": (x + 1).cumsum(1),
        "tl.cumsum(x + 1, 1, reverse=True)": (x + 1).flip(1).cumsum(1).flip(1),
        "tl.associative_scan(x - 20, -2, larger, True)": (x - 20).flip(0).cummax(0)[0].flip(0),
        "tl.flip(x)": x.flip(1),
        "x.flip(0)": x.flip(0),
        "tl.sort(x)": x.sort().values,
        "tl.extra.cann.extension.sort(i - 9, descending=True)": (i - 9).sort(descending=True)[0],
        "tl.histogram(i, 6)": i.bincount(minlength=6).int(),
        "tl.gather(i, i, 0)": i[i],
    }
    check(table, x=x, i=i)


def test_reshaped_tiles_keep_their_order(check):
    x = torch.arange(3 * 4 * 10.0).view(3, 4, 10)
    shapes = (120,), (12, 10), (3, 40), (15, 8), (2, 5, 1, 6, 2), (8, 3, 5)
    table = {f"x.reshape({shape})": x.view(shape) for shape in shapes}
    table |= {
        "x.reshape(15, 8).reshape(30, 4)": x.view(30, 4),
        "x.permute(2, 0, 1).reshape(10, 12)": x.permute(2, 0, 1).reshape(10, 12),
        "tl.cat(x, -x, dim=0)": torch.cat([x, -x]),
        "tl.interleave(x, -x)": torch.stack([x, -x], -1).flatten(2),
        "tl.split(x.reshape(12, 5, 2))[1]": x.view(12, 5, 2)[..., 1],
    }
    check(table, x=x)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_dot_adds_nothing_from_the_padding(check, dtype):
    a, b = whole_numbers(17, 33).abs() + 1, whole_numbers(33, 5, seed=1)
    table = {  # 0 / 0 in the padding
        "tl.dot((a * a / a).to(a.dtype), b + 1)": a @ (b + 1),
        "tl.dot(b.T + 1, a.T, input_precision='hf32')": (b.T + 1) @ a.T,
    }
    check(table, a=a.to(getattr(torch, dtype)), b=b.to(getattr(torch, dtype)))


@triton.jit
def add_up(total, i):
    return total + i


@triton.jit
def accumulate(x, totals, counts, n):
    i = tl.arange(2, 8)[:, None] * 10 + tl.arange(0, 10)[None, :] - 20
    total = tl.zeros((6, 10), tl.float32)
    for turn in range(n):
        if turn % 2:
            total = add_up(total, tl.load(x + i))
    tl.store(totals + i, total)
    tl.atomic_add(counts + tl.arange(0, 5), 1)


def test_accesses_touch_only_the_elements():
    x = whole_numbers(60)
    _, totals, counts = launch_on_both_targets(
        accumulate, (1,), x, torch.full((200,), 7.0), torch.zeros(8, dtype=torch.int32), 5
    )
    assert torch.equal(totals, torch.cat([2 * x, torch.full((140,), 7.0)]))
    assert counts.tolist() == [1] * 5 + [0] * 3
    with settings(target="interpreter", check_bounds=True):
        accumulate[(1,)](x, totals[:60], counts[:5], 5)


def test_assertion_holds_for_the_elements():
    @triton.jit(debug=True)
    def demand_positive(x):
        tl.device_assert(tl.load(x + tl.arange(0, 3)) > 0, "positive")

    with settings(target="interpreter"):
        demand_positive[(1,)](torch.ones(3))
        with pytest.raises(KernelAssertionError, match="positive"):
            demand_positive[(1,)](torch.tensor([1.0, 1.0, 0.0]))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x + tl.arange(0, 7)", "incompatible dimensions at index 0: 6 and 7"),
        ("x.reshape(8)", "cannot change total number"),
        (
            "tl.atomic_cas(x_at + x, x, x)",
            r"atomic_cas only for .* powers of two, and not for \[6\]",
        ),
        ("tl.make_tensor_descriptor(x_at, [6], [1], [12])", "make_tensor_descriptor only for"),
        ("tl.sort(x[:, None], 0)", "sort works along the last axis"),
        ("tl.topk(x, 2)", r"topk only for .* powers of two"),
        ("tl.flip(x, 1)", r"flip: a tile of shape \[6\] has no axis 1"),
    ],
)
def test_misuse_is_refused(refusal, expression, message):
    refusal(expression, message, x=torch.zeros(6, dtype=torch.int32))
