"""Every operator with a kernel here against CPU torch, in each overload, type and layout."""

import functools
import math
import re
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import isotile.torch

COVERAGE = isotile.torch.coverage()
LAYOUTS = ["plain", "strided", "broadcast", "empty"]
REALS = [torch.float32, torch.float16, torch.bfloat16]
OTHERS = [torch.float64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]


class Maker:
    """Tensors of one type and layout. `n` is the length that an empty layout makes 0."""

    def __init__(self, dtype, layout):
        self.dtype, self.layout, self.n = dtype, layout, 0 if layout == "empty" else 3

    def __call__(self, *shape, low=-3, high=3, dtype=None, is_first=False):
        dtype, shape = dtype or self.dtype, shape or (self.n, 4, 5)
        low = max(low, 0) if dtype == torch.uint8 else low

        def draw(*sizes):
            values = torch.rand(sizes) * (high - low) + low
            return values > 0 if dtype == torch.bool else values.to(dtype)

        if self.layout == "strided":
            whole = draw(*(2 * n + 1 for n in reversed(shape)))
            return whole[(slice(1, None, 2),) * len(shape)].permute(*reversed(range(len(shape))))
        return draw(*shape[:-1], 1).expand(shape) if self.layout == "broadcast" else draw(*shape)

    def other(self, **limits):
        return self(4, 1, **limits) if self.layout == "broadcast" else self(**limits)

    def index(self, *shape, high):
        return self(*shape, low=0, high=high, dtype=torch.int64)

    def mask(self):
        return self.other(dtype=torch.bool)


def kw(**keywords):
    return keywords


def layer_norm_gradient(t):
    x, weight, bias = t(), t(5), t(5)
    _, mean, rstd = torch.native_layer_norm(x.float(), [5], None, None, 1e-1)
    return [t(), x, [5], mean.to(x.dtype), rstd.to(x.dtype), weight, bias, [True, True, True]]


def loss(t):
    return [t(t.n, 5), t.index(t.n, high=5), t(5, low=1), 2, 1]


# The arguments of an operator, or of those overloads whose name has the word after the dot.
CASES = {
    "abs neg relu floor ceil exp sin cos tanh erf sigmoid silu gelu hardsigmoid hardswish "
    "logical_not bitwise_not zero max min any all sign sgn isnan isneginf isposinf": lambda t: [
        t()
    ],
    "sqrt rsqrt reciprocal log log1p": lambda t: [t(low=1)],
    "leaky_relu fill.Scalar clamp_min clamp_max": lambda t: [t(), 1],
    "elu": lambda t: [t(), 1.5, 2, 0.5],
    "softplus": lambda t: [t(), 2, 4],
    "clamp hardtanh": lambda t: [t(), 0, 2],
    "add sub rsub": lambda t: [t(), t.other(), kw(alpha=2)],
    "mul maximum minimum eq ne lt le gt ge logical_and logical_or bitwise_and bitwise_or "
    "bitwise_xor": lambda t: [t(), t.other()],
    "eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar bitwise_and.Scalar "
    "bitwise_or.Scalar bitwise_xor.Scalar": lambda t: [t(), 1],
    "div": lambda t: [t(), t.other(low=1)],
    "pow": lambda t: [t(low=1), t.other()],
    "pow.Tensor_Scalar pow_.Scalar": lambda t: [t(), 3],
    "pow.Scalar": lambda t: [1.5, t()],
    "addcmul addcdiv": lambda t: [t(), t.other(), t(low=1), kw(value=2)],
    "lerp": lambda t: [t(), t.other(), 0.7],
    "tanh_backward sigmoid_backward silu_backward gelu_backward hardsigmoid_backward "
    "hardswish_backward mse_loss": lambda t: [t(), t()],
    "threshold_backward": lambda t: [t(), t(), 0.5],
    "hardtanh_backward softplus_backward": lambda t: [t(), t(), 1, 2],
    "leaky_relu_backward": lambda t: [t(), t(), 0.1, False],
    "elu_backward": lambda t: [t(), 1.5, 2, 0.5, False, t()],
    "mse_loss_backward": lambda t: [t(), t(), t(), 0],
    "binary_cross_entropy": lambda t: [t(low=0.1, high=0.9), t(low=0, high=1)],
    "binary_cross_entropy_backward": lambda t: [
        t(),
        t(low=0.1, high=0.9),
        t(low=0, high=1),
        None,
        0,
    ],
    "where": lambda t: [t.mask(), t(), t.other()],
    "fill.Tensor": lambda t: [t(), t(1)[0]],
    "masked_fill": lambda t: [t(), t.mask(), 2],
    "masked_fill.Tensor": lambda t: [t(), t.mask(), t(1)[0]],
    "sum mean amax amin any.dims all.dims": lambda t: [t(), [-1, 1], True],
    "any.dim all.dim any.out all.out argmax cumsum": lambda t: [t(), 1],
    "linalg_vector_norm": lambda t: [t(), 2, [0, 2]],
    "topk": lambda t: [t(), 2, 1],
    "_softmax _log_softmax": lambda t: [t(), 1, False],
    "_softmax_backward_data _log_softmax_backward_data": lambda t: [t(), t(high=0), 1, t.dtype],
    "native_layer_norm": lambda t: [t(), [5], t(5), t(5), 1e-1],
    "native_layer_norm_backward": layer_norm_gradient,
    "native_dropout": lambda t: [t(), 0.5, False],
    "native_dropout_backward": lambda t: [t(), t(dtype=torch.bool), 2.0],
    "nll_loss_forward": loss,
    "nll_loss_backward": lambda t: [t(1)[0], *loss(t), t(1, low=1)[0]],
    "embedding_dense_backward": lambda t: [t(), t.index(t.n, 4, high=6), 6, 2, True],
    "mm": lambda t: [t(17, t.n), t(t.n, 35)],
    "addmm": lambda t: [t(2, 5), t(2, t.n), t(t.n, 5), kw(beta=0.5, alpha=2)],
    "bmm": lambda t: [t(), t(t.n, 5, 2)],
    "baddbmm": lambda t: [t(2), t(), t(t.n, 5, 2), kw(beta=2, alpha=3)],
    "mv": lambda t: [t(4, t.n), t(t.n)],
    "dot": lambda t: [t(t.n), t(t.n)],
    "tril triu": lambda t: [t(), 1],
    "cat": lambda t: [[t(), t(0), t(t.n, 2, 5)], 1],
    "arange": lambda t: [2, 2 + 5 * t.n, 2],
    "index_select": lambda t: [t(), 1, t.index(6, high=4)],
    "index_copy": lambda t: [t(), 1, torch.tensor([3, 0]), t(t.n, 2, 5)],
    "index_add": lambda t: [t(), 1, t.index(6, high=4), t(t.n, 6, 5)],
    "gather": lambda t: [t(), 1, t.index(t.n, 6, 4, high=4)],
    "scatter": lambda t: [t(), 1, t.index(t.n, 1, 4, high=4), t()],
    "scatter.value": lambda t: [t(), 1, t.index(t.n, 3, 4, high=4), 1],
    "scatter_add": lambda t: [t(), 1, t.index(t.n, 3, 4, high=4), t()],
    "index": lambda t: [t(), [None, t.index(2, 1, high=4) - 4, t.index(3, high=5)]],
}
BY_NAME = {name: case for names, case in CASES.items() for name in names.split()}


def case_for(name):
    packet, _, overload = name.partition(".")
    words = [overload, overload.removesuffix("_out")]
    bases = [packet, packet.removesuffix("_")]
    keys = [*(f"{base}.{word}" for base in bases for word in words), *bases]
    return next(BY_NAME[key] for key in keys if key in BY_NAME)


def same_view_on_npu(value):
    if not isinstance(value, torch.Tensor):
        return value
    whole = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).npu()
    return whole.as_strided(value.shape, value.stride(), value.storage_offset())


def arguments_for(name, op, make):
    args = case_for(name)(make)
    keywords = args.pop() if isinstance(args[-1], dict) else {}
    packet = name.partition(".")[0]
    if packet.endswith("_") and make.layout == "broadcast":
        args[0] = args[0].contiguous()
    if outs := [argument.name for argument in op._schema.arguments if argument.is_out]:
        results = (
            tree_leaves(getattr(torch.ops.aten, packet)(*args, **keywords))
            if packet != "arange"
            else [make(0)]
        )
        for out, like in zip(outs, results, strict=True):
            keywords[out] = (
                make(*like.shape, dtype=like.dtype)
                if make.layout == "strided" and like.dim()
                else like.new_empty(0)
            )
    return args, keywords


def compare(name, dtype, layout):
    """Returns whether the CPU takes these arguments."""
    packet, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")
    try:
        on_cpu = arguments_for(name, op, Maker(dtype, layout))
        on_npu = tree_map(same_view_on_npu, on_cpu)
        # Some of the CPU's kernels ignore the strides of `out`.
        keywords = tree_map_only(torch.Tensor, torch.Tensor.contiguous, on_cpu[1])
        expected = tree_leaves(op(*on_cpu[0], **keywords))
    except (RuntimeError, IndexError):
        return False
    results = tree_leaves(op(*on_npu[0], **on_npu[1]))
    assert all(result.device.type == "npu" for result in results)
    results = [result.cpu() for result in results]
    if packet == "topk":  # ties may go either way
        results[1], expected[1] = on_cpu[0][0].gather(1, results[1]), expected[0]
    if packet == "native_dropout":  # the CPU's empty mask is not of booleans
        expected[1] = expected[1].bool()
    if packet == "native_layer_norm":  # as on a GPU, the statistics are in float
        results = [result.to(dtype) for result in results]
    tolerance = {torch.float16: 2e-2, torch.bfloat16: 1.5e-1}.get(dtype, 2e-5)
    torch.testing.assert_close(
        results,
        expected,
        rtol=tolerance,
        atol=tolerance,
        equal_nan=True,
        msg=lambda text: f"{dtype}, {layout}: {text}",
    )
    return True


@pytest.mark.parametrize("name", COVERAGE)
def test_operator_matches_the_cpu(name):
    first = torch.int64 if "bitwise" in name else torch.float32
    for layout in LAYOUTS:
        assert compare(name, first, layout) or (layout == "empty" and name in ("max", "min"))
    assert torch.npu.fallbacks() == {}
    # In float64, softmax falls back on a CPU kernel that ignores the strides of `out`.
    for dtype in REALS if name.endswith("softmax.out") else [*REALS, *OTHERS]:
        if dtype.is_floating_point or not re.search("backward|baddbmm", name):
            for layout in LAYOUTS:
                compare(name, dtype, layout)


def test_the_manual_lists_every_operator():
    manual = (Path(__file__).parents[2] / "docs/pytorch-operators.md").read_text()
    names = {name.partition(".")[0].removesuffix("_") for name in COVERAGE}
    assert names - set(re.findall(r"`(\w+)`", manual)) == set()


def check(function, *args):
    results = function(*tree_map(same_view_on_npu, args))
    torch.testing.assert_close(results, function(*args), check_device=False, equal_nan=True)


@pytest.mark.parametrize("op", [torch.add, torch.mul, torch.div, torch.lt, torch.eq, torch.maximum])
def test_types_promote_as_on_the_cpu(op):
    make = functools.partial(Maker(None, "plain"), low=1, high=9)
    for a in [torch.float32, *OTHERS]:
        for b in [torch.float32, *OTHERS]:
            check(op, make(dtype=a), make(dtype=b))
            check(op, make(dtype=a), make(1, dtype=b)[0])
            check(lambda x, b=b: op(torch.tensor(3, dtype=b), x), make(dtype=a))
        for number in [] if op is torch.maximum else [2, 2.5, True]:
            check(op, make(dtype=a), number)
    assert torch.npu.fallbacks() == {}


def test_special_values_and_scalars():
    x = torch.tensor([0.0, -0.0, 1, -1, math.inf, -math.inf, math.nan, 1e-40])
    for op in "abs", "relu", "sign", "exp", "log", "tanh", "rsqrt", "isneginf", "max", "argmax":
        check(getattr(torch, op), x)
        check(getattr(torch, op), x[2])
    check(lambda x: (x.sum(0), x.softmax(0), x.cumsum(0), torch.where(x > 0, 1, 2.5), 2 - x), x[2])
    check(lambda x: x.addmm(torch.ones_like(x), torch.ones_like(x), beta=0), x[6].expand(2, 2))


def test_indexing_as_people_write_it():
    x, i = torch.randn(4, 5, 6), torch.tensor([[3, -1], [0, 1]])
    check(lambda x, i: (x[i], x[:, i], x[i, :, i], x[..., i, 2], x[x > 0], x[[0, 1]]), x, i)
    check(lambda x: x.clone().index_put_((x > 0,), x.new_ones(())), x)
    for index in lambda x: x[i.npu() + 2], lambda x: x[0, [0], [6]]:
        with pytest.raises(RuntimeError, match="index-range.*IndexSelect"):
            index(x.npu()).cpu()


def test_all_else_runs_on_the_cpu_and_is_counted():
    x = torch.randn(2, 3, 8)
    check(lambda x: (x.sort()[0], x.sort(0)[0], x.cumprod(1)), x)
    assert torch.npu.fallbacks(reset=True) == {"aten::sort": 2, "aten::cumprod": 1}
    check(lambda x: torch.fft.rfft(x).conj() * 2j, x)
    check(lambda x: torch.conv1d(x, x[:, :, :3]), x)
    check(lambda x: x.expand(2, 1, 1, 1, 1, 1, 2, 3, 8).transpose(0, 8).contiguous() + 1, x)
    assert "aten::convolution" in torch.npu.fallbacks()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + x.T,
        lambda x: x @ x,
        lambda x: x.sum(2),
        lambda x: x.long().add_(0.5),
        lambda x: x.bool() - x.bool(),
        lambda x: torch.cat([x, x.T]),
        lambda x: x.char().fill_(300),
        lambda x: x[:1].expand(2, 3).add_(1),
    ],
)
def test_mistakes_raise_what_the_cpu_raises(mistake):
    x = torch.ones(2, 3)
    with pytest.raises((RuntimeError, IndexError)) as expected:
        mistake(x)
    with pytest.raises(expected.type, match=re.escape(str(expected.value)[:40])):
        mistake(x.npu())
