"""The emulator's sliding windows, norms, loss and solver, against torch."""

import numpy as np
import pytest

import acl

torch = pytest.importorskip("torch")
F = torch.nn.functional

TOLERANCE = {"FLOAT": 3e-6, "FLOAT16": 1e-3, "BF16": 8e-3}
each_form = pytest.mark.parametrize(
    ("dtype", "layout"),
    [("FLOAT", "dense"), ("FLOAT", "gaps"), ("FLOAT16", "reversed"), ("BF16", "gaps")],
)


def normal(shape, dtype="FLOAT", seed=0):
    return torch.from_numpy(acl.normal(shape, dtype, seed))


class Out:
    """Stands for an output among the arguments."""

    def __init__(self, expected):
        self.expected = expected.numpy()


def check(npu, dtype, layout, name, *arguments):
    def place(value):
        if isinstance(value, Out):
            return npu.empty(value.expected.shape, dtype, layout)
        return npu.tensor(value.numpy(), dtype, layout) if torch.is_tensor(value) else value

    placed = [place(value) for value in arguments]
    npu.run(name, *placed)
    for value, tensor in zip(arguments, placed, strict=True):
        if isinstance(value, Out):
            bound = TOLERANCE[dtype] * np.nanmax(np.abs(value.expected), initial=0)
            np.testing.assert_allclose(tensor.read(), value.expected, rtol=0, atol=bound)


@each_form
@pytest.mark.parametrize(
    ("image", "filters", "stride", "padding", "dilation", "extra", "groups"),
    [
        ((2, 3, 40), (5, 3, 4), [1], [0], [1], None, 1),
        ((2, 6, 9), (6, 1, 4), [2], [3], [2], None, 6),
        ((2, 16, 7, 21), (28, 8, 2, 2), [2, 1], [1, 2], [1, 3], None, 2),
        ((0, 2, 4, 4), (3, 2, 1, 1), [1, 1], [0, 0], [1, 1], None, 1),
        ((1, 3, 11), (3, 2, 5), [3], [0], [1], [0], 1),
        ((2, 4, 5, 9), (4, 3, 3, 2), [2, 3], [1, 2], [2, 1], [1, 2], 2),
    ],
)
def test_convolution(npu, dtype, layout, image, filters, stride, padding, dilation, extra, groups):
    x, w = normal(image, dtype), normal(filters, dtype)
    is_transposed = extra is not None
    settings = stride, padding, dilation, is_transposed, extra or [0] * len(stride), groups
    for bias in None, normal((filters[1] * groups if is_transposed else filters[0],), dtype):
        out = Out(torch.convolution(x, w, bias, *settings))
        check(npu, dtype, layout, "Convolution", x, w, bias, *settings, out, 0)


def test_convolution_with_uneven_padding_rounding_and_a_broadcast_input(npu):
    x, w = normal((1, 1, 5, 6)).expand(2, 3, 5, 6), normal((2, 3, 3, 3))
    out = Out(F.conv2d(F.pad(x.half().double(), (2, 0, 0, 1)), w.half().double()))
    settings = [1, 1], [0, 1, 2, 0], [1, 1], False, None, 1
    check(npu, "FLOAT", "dense", "Convolution", x, w, None, *settings, out, 2)


@each_form
@pytest.mark.parametrize("shape", [(2, 3, 7, 10), (2, 6, 5)])
def test_im2col(npu, dtype, layout, shape):
    x = normal(shape, dtype)
    for settings in ([2, 3], [1, 1], [0, 0], [1, 1]), ([3, 2], [2, 3], [1, 4], [2, 3]):
        check(npu, dtype, layout, "Im2col", x, *settings, Out(F.unfold(x, *settings)))


@each_form
@pytest.mark.parametrize("rounds_up", [False, True])
def test_pools(npu, dtype, layout, rounds_up):
    for shape, size, stride, pad in [
        ((2, 3, 8, 11), [3, 2], [2, 3], [1, 1]),
        ((2, 7, 5), [2], [], [0]),
        ((1, 1, 6, 6), [3, 3], [4, 2], [1, 0]),
    ]:
        x = normal(shape, dtype)
        for counts_padding, divisor in (True, 0), (False, 0), (True, 5):
            settings = size, stride, pad, rounds_up, counts_padding
            out = Out(F.avg_pool2d(x, *settings, divisor or None))
            check(npu, dtype, layout, "AvgPool2d", x, *settings, divisor, 0, out)
        x[..., 0, 3, 3] = torch.nan
        for dilation in [1, 1], [2, 2]:
            out = Out(F.max_pool2d(x, size, stride, pad, dilation, rounds_up))
            check(npu, dtype, layout, "MaxPool", x, size, stride, 0, pad, dilation, rounds_up, out)


@each_form
@pytest.mark.parametrize("size", [[10, 14], [3, 4], [13, 23]])
def test_upsample(npu, dtype, layout, size):
    x = normal((2, 3, 5, 7), dtype)
    check(npu, dtype, layout, "UpsampleNearest2d", x, size, Out(F.interpolate(x.float(), size)))


@pytest.mark.parametrize("layout", acl.LAYOUTS)
@pytest.mark.parametrize("flags", range(8))
def test_triangular_solve(npu, layout, flags):
    upper, transpose, unit = (bool(flags >> i & 1) for i in range(3))
    a = (normal((3, 1, 9, 9)) / 4 + 2 * torch.eye(9)).float().double()
    b = normal((2, 9, 4))
    triangle = a.triu() if upper else a.tril()
    x = torch.linalg.solve_triangular(
        triangle.mT if transpose else triangle, b, upper=upper != transpose, unitriangular=unit
    )
    outputs = Out(x), Out(a.expand(3, 2, 9, 9))
    check(npu, "FLOAT", layout, "TriangularSolve", b, a, upper, transpose, unit, *outputs)


@each_form
@pytest.mark.parametrize("label_rows", [5, 1])
def test_cross_entropy(npu, dtype, layout, label_rows):
    x, labels = 32 * normal((5, 37), dtype), normal((label_rows, 37), dtype, 1).abs() / 32
    loss = F.cross_entropy(x, labels.expand(5, 37), reduction="none")
    outputs = Out(loss), Out(x.softmax(1) - labels)
    check(npu, dtype, layout, "SoftmaxCrossEntropyWithLogits", x, labels, *outputs)


@each_form
@pytest.mark.parametrize(("shape", "groups"), [((2, 6, 5, 7), 3), ((3, 8), 2), ((1, 4, 9), 4)])
def test_group_norm(npu, dtype, layout, shape, groups):
    x, sizes = normal(shape, dtype), (*shape[:2], int(np.prod(shape[2:])))
    for affine in [None, None], [normal(shape[1:2], dtype, seed) for seed in (1, 2)]:
        arguments = x, *affine, *sizes, groups, 1e-3
        outputs = map(Out, torch.native_group_norm(*arguments))
        check(npu, dtype, layout, "GroupNorm", *arguments, *outputs)


def test_bad_arguments_are_named(npu):
    def f(*shape, dtype="FLOAT"):
        return npu.empty(shape, dtype)

    x, half, big = f(1, 4, 6, 6), f(1, 4, 3, 3), 2**30

    def convolution(**changes):
        good = {"x": x, "w": f(2, 4, 3, 3), "bias": None, "stride": [1], "pad": [0], "gaps": [1]}
        good |= {"transposed": False, "extra": [0], "groups": 1, "out": f(1, 2, 4, 4), "cube": 0}
        return "Convolution", *(good | changes).values()

    def group_norm(n_channels, groups, mean):
        return "GroupNorm", x, None, None, 1, n_channels, 36, groups, 0.0, x, mean, f(1, 2)

    for message, call in [
        ("3-D convolution is not emulated", convolution(x=f(1, 1, 2, 2, 2))),
        ("NHWC", convolution(x=x.but(format="NHWC"))),
        ("4 channels in 2 groups", convolution(groups=2)),
        ("in 0 groups", convolution(groups=0)),
        ("stride is", convolution(stride=[1, 0])),
        ("padding has 3 values", convolution(pad=[0, 0, 0])),
        ("dilation is", convolution(gaps=[2**62])),
        ("window reaches over 9", convolution(gaps=[4])),
        ("bias has shape", convolution(bias=f(3))),
        ("output has shape", convolution(out=f(1, 2, 6, 6))),
        ("outputPadding must be less", convolution(transposed=True, extra=[1])),
        ("output would be", convolution(transposed=True, stride=[big])),
        ("out has shape", ("Im2col", x, [2, 2], [1, 1], [0, 0], [1, 1], f(1, 16, 24))),
        ("kernelSize has 0", ("AvgPool2d", x, [], [], [0], False, True, 0, 0, half)),
        ("at most half", ("AvgPool2d", x, [2], [], [2], False, True, 0, 0, half)),
        ("autoPad 1 is not emulated", ("MaxPool", x, [2], [2], 1, [0], [1], 0, half)),
        ("self is INT32", ("MaxPool", f(1, 2, 2, dtype="INT32"), [2], [2], 0, [0], [1], 0, half)),
        ("outputSize is", ("UpsampleNearest2d", x, [0, 3], half)),
        ("rank from 3 to 4", ("UpsampleNearest2d", f(6, 6), [3, 3], half)),
        ("square", ("TriangularSolve", f(3, 2), f(3, 2), 0, 0, 0, f(3, 2), f(3, 3))),
        ("xOut has shape", ("TriangularSolve", f(3, 2), f(3, 3), 0, 0, 0, f(2, 3), f(3, 3))),
        ("labels has shape", ("SoftmaxCrossEntropyWithLogits", f(2, 3), f(2, 4), f(2), f(2, 3))),
        ("N, C and HxW", group_norm(5, 2, f(1, 2))),
        ("group is 3", group_norm(4, 3, f(1, 2))),
        ("meanOut has shape", group_norm(4, 2, f(2))),
    ]:
        with pytest.raises(acl.AclError, match=message) as raised:
            npu.run(*call)
        assert raised.value.code == acl.INVALID
