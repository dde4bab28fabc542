"""aclopCompileAndExecute against NumPy."""

import ctypes
import os
import re
import subprocess
import sys
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import acl

BAD_INPUT, BAD_OUTPUT, BAD_ATTRIBUTE, NOT_FOUND = range(100021, 100025)


class Host:
    """An input that stays on the host: in its description, or else in its data buffer."""

    def __init__(self, value, dtype=None, is_const=True):
        self.array, self.is_const = np.array(value, dtype), is_const


class Compiler:
    def __init__(self, build):
        self.npu = acl.load(build)
        self.library = ctypes.CDLL(str(build / "emulator/lib64/libacl_op_compiler.so"))

    def create(self, name, *arguments):
        function = getattr(self.library, name)
        function.restype = c_void_p
        handle = function(*arguments)
        self.npu.check(0 if handle else acl.INVALID)
        return c_void_p(handle)

    def describe(self, code, shape):
        return self.create("aclCreateTensorDesc", code, len(shape), acl.int64s(shape), 2)

    def operand(self, value):
        """A description and a data buffer."""
        if value is None:
            return self.describe(-1, ()), self.create("aclCreateDataBuffer", None, c_size_t(0))
        if isinstance(value, np.ndarray):
            value = self.npu.tensor(value)
        if isinstance(value, Host):
            array = value.array
            desc = self.describe(acl.TYPES[acl.type_of(array)][0], array.shape)
            memory = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
            if value.is_const:
                self.npu.check(self.library.aclSetTensorConst(desc, *memory))
                memory = None, c_size_t(0)
            else:
                self.npu.check(self.library.aclSetTensorPlaceMent(desc, 1))
        else:
            code, held = acl.TYPES[value.dtype]
            desc = self.describe(code, value.shape)
            memory = c_void_p(value.address), c_size_t(value.n_stored * held().itemsize)
        return desc, self.create("aclCreateDataBuffer", *memory)

    def attributes(self, values):
        attr = self.create("aclopCreateAttr")
        for name, value in values.items():
            kind, *arguments = {
                bool: lambda v: ("Bool", v),
                int: lambda v: ("Int", c_int64(v)),
                float: lambda v: ("Float", c_float(v)),
                str: lambda v: ("String", v.encode()),
                list: lambda v: ("ListInt", len(v), acl.int64s(v)),
            }[type(value)](value)
            setter = getattr(self.library, "aclopSetAttr" + kind)
            self.npu.check(setter(attr, name.encode(), *arguments))
        return attr

    def launch(self, name, inputs, outputs, attributes=None, version=""):
        sides = [list(map(self.operand, side)) for side in (inputs, outputs)]
        attr = self.attributes(attributes) if attributes else None
        arguments = []
        for side in sides:
            arrays = [(c_void_p * len(side))(*(pair[i] for pair in side)) for i in range(2)]
            arguments += [len(side), *arrays]
        execute = getattr(self.library, "aclopCompileAndExecute" + version)
        try:
            self.npu.check(execute(name.encode(), *arguments, attr, 0, 0, None, self.npu.stream))
        finally:
            self.library.aclopDestroyAttr(attr)
            for desc, buffer in sides[0] + sides[1]:
                self.library.aclDestroyTensorDesc(desc)
                self.npu.check(self.library.aclDestroyDataBuffer(buffer))

    def check(self, name, inputs, expected, attributes=None, version=""):
        expected = expected if isinstance(expected, tuple) else (expected,)
        expected = [e.astype(np.float32) if e.dtype == np.float64 else e for e in expected]
        outputs = [self.npu.empty(e.shape, acl.type_of(e)) for e in expected]
        self.launch(name, inputs, outputs, attributes, version)
        self.npu.wait()
        for output, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(output.read(), wanted, rtol=2e-5, atol=2e-6)


@pytest.fixture
def compiler(build):
    compiler = Compiler(build)
    yield compiler
    compiler.npu.free_all()


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def rms_norm(x, gamma, epsilon):
    rstd = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)
    return x * rstd * gamma, rstd


def windows(padding):
    """[N, C, H, W, 3, 2] of IMAGE, for the attributes of WINDOW."""
    padded = np.pad(IMAGE, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=padding)
    return sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2]


def real(value):
    return Host(value, np.float32)


X, ROW, A, B, IMAGE = normal(2, 3, 4), normal(4), normal(3, 5), normal(5, 4), normal(2, 3, 6, 5)
Y, P, FILTER, TABLE = X[::-1].copy(), abs(X) + 1, normal(4, 3, 3, 2), normal(1, 3, 1, 4)
WHOLE, INDICES = (X * 50).astype(np.int32), np.array([[2, 0], [1, 2]], np.int32)
HEADS, LABELS = normal(2, 3, 2, 4), softmax(A * A, 1)
WINDOW = {"strides": [1, 1, 2, 1], "pads": [1, 1, 0, 0], "data_format": "NCHW"}
POOL = {**WINDOW, "ksize": [1, 1, 3, 2], "padding_mode": "CALCULATED"}
TURNED = np.concatenate([-HEADS[..., 2:], HEADS[..., :2]], -1)
ORDER = np.argsort(-X, 1).astype(np.int32)

# The names of the types, their inputs, what they give, and their attributes.
CASES = [
    ("Abs", [X], abs(X)),
    ("Neg", [X], -X),
    ("Sign", [X], np.sign(X)),
    ("Square", [X], X * X),
    ("Sqrt", [P], np.sqrt(P)),
    ("Exp", [X], np.exp(X)),
    ("Log", [P], np.log(P), {"base": -1.0, "scale": 1.0, "shift": 0.0}),
    ("Log1p", [P], np.log1p(P)),
    ("Sin", [X], np.sin(X)),
    ("Cos", [X], np.cos(X)),
    ("Tanh", [X], np.tanh(X)),
    ("Relu", [X], np.maximum(X, 0), {"_performance_prior": "true"}),
    ("Sigmoid", [X], 1 / (1 + np.exp(-X))),
    ("Swish", [X], X / (1 + np.exp(-X))),
    ("HardSigmoid", [X], np.clip(X / 6 + 0.5, 0, 1)),
    ("HardSwish", [X], X * np.clip(X / 6 + 0.5, 0, 1)),
    ("Gelu", [X], X / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3)))),
    ("LeakyRelu", [X], np.where(X > 0, X, X / 4), {"negative_slope": 0.25}),
    ("Elu", [X], np.where(X > 0, X, 2 * np.expm1(X)), {"alpha": 2.0}),
    ("SoftplusV2", [X], np.log1p(np.exp(2 * X)) / 2, {"beta": 2.0}),
    ("ThresholdV2D", [X], np.where(X > 0.5, X, 9), {"threshold": 0.5, "value": 9.0}),
    ("ClipByValue ClipByValueV2", [X, real(-0.5), real(1)], np.clip(X, -0.5, 1)),
    ("SwiGlu", [X], X[..., :2] / (1 + np.exp(-X[..., :2])) * X[..., 2:]),
    ("RotaryMul", [HEADS, TABLE, TABLE * 2], HEADS * TABLE + TURNED * TABLE * 2),
    ("Add AddV2", [X, ROW], X + ROW),
    ("Add", [WHOLE, WHOLE], 2 * WHOLE),
    ("Axpy", [X, ROW], X + 3 * ROW, {"alpha": 3.0}),
    ("AxpyV2", [X, ROW, real(3)], X + 3 * ROW),
    ("Adds", [X], X + 3, {"value": 3.0}),
    ("Sub", [ROW, X], ROW - X),
    ("Mul", [X, ROW], X * ROW),
    ("Muls", [X], X * 3, {"value": 3.0}),
    ("RealDiv", [X, P], X / P),
    ("RealDiv", [real(2), P], 2 / P),
    ("Pow", [abs(ROW), X], abs(ROW) ** X),
    ("Equal", [WHOLE // 40, Host(0, np.int32)], WHOLE // 40 == 0),
    ("Greater", [X, ROW], np.greater(X, ROW)),
    ("Less", [X, ROW], np.less(X, ROW)),
    ("BitwiseXor", [WHOLE, WHOLE[0]], WHOLE ^ WHOLE[0]),
    ("RightShift", [WHOLE, WHOLE % 4], WHOLE >> WHOLE % 4),
    ("SelectV2", [Y > 0, X, ROW], np.where(Y > 0, X, ROW)),
    ("MaskedFill", [X, ROW > 0, real(5)], np.where(ROW > 0, 5, X)),
    ("Cast", [X], X.astype(np.float16), {"dst_type": 1}),
    ("Identity", [WHOLE], WHOLE),
    ("BroadcastTo", [ROW, Host([3, 4])], np.tile(ROW, (3, 1))),
    ("Fill", [Host([3, 2]), real(7)], np.full((3, 2), 7.0)),
    ("ZerosLike", [X], np.zeros_like(X)),
    ("OnesLike", [WHOLE], np.ones_like(WHOLE)),
    ("Range", [real(1), real(3), real(0.5)], np.arange(1, 3, 0.5)),
    ("ConcatD", [X, Y, X], np.concatenate([X, Y, X], 1), {"concat_dim": 1, "N": 3}),
    ("Transpose", [X, Host([2, 0, 1], np.int32)], X.transpose(2, 0, 1)),
    ("Transpose", [X, Host([2, 0, 1], is_const=False)], X.transpose(2, 0, 1)),
    ("Transpose", [X, np.array([2, 0, 1])], X.transpose(2, 0, 1)),
    ("TransposeD", [X], X.transpose(2, 0, 1), {"perm": [2, 0, 1]}),
    ("Tile", [A, Host([2, 3])], np.tile(A, (2, 3))),
    ("TileD", [A], np.tile(A, (2, 3)), {"multiples": [2, 3]}),
    ("Slice", [X, Host([1, 1, 0]), Host([1, -1, 3])], X[1:, 1:, :3]),
    ("SliceD", [A], A[1:3, 2:3], {"offsets": [1, 2], "size": [2, 1]}),
    ("PadV3", [A, Host([1, 2, 3, 0]), real(8)], np.pad(A, [(1, 2), (3, 0)], constant_values=8)),
    ("PadV3", [A, Host([0, 1, 1, 0])], np.pad(A, [(0, 1), (1, 0)]), {"mode": "constant"}),
    ("Roll", [X], np.roll(X, (1, -1), (1, 2)), {"shifts": [1, -1], "dims": [1, 2]}),
    ("Tril", [X], np.tril(X, 1), {"diagonal": 1}),
    ("Triu", [X], np.triu(X)),
    ("GatherV2", [X, INDICES, Host([1])], X[:, INDICES], {"batch_dims": 0}),
    ("GatherV2D", [X, INDICES], X[..., INDICES], {"axis": 2}),
    ("ReduceSum", [X, Host([0, 2])], X.sum((0, 2))),
    ("ReduceSumD", [X], X.sum(1, keepdims=True), {"axes": [1], "keep_dims": True}),
    ("ReduceMean", [X, Host([-1])], X.mean(-1)),
    ("ReduceMeanD", [X], X.mean((0, 1)), {"axes": [0, 1]}),
    ("LpNorm", [X], np.linalg.norm(X, axis=1), {"axes": [1], "p": 2}),
    ("Cumsum", [X, Host(1)], X.cumsum(1), {"exclusive": False}),
    ("CumsumD", [X], X.cumsum(2), {"axis": 2}),
    ("SoftmaxV2", [X], softmax(X, 1), {"axes": [1]}),
    ("LogSoftmaxV2", [X], np.log(softmax(X, -1))),
    ("ArgMaxV2", [X, Host(1)], X.argmax(1).astype(np.int32)),
    ("Sort", [X], (-np.sort(-X, 1), ORDER), {"axis": 1, "descending": True}),
    ("TopKV2", [X, Host(2)], (-np.sort(-X, 1)[:, :2], ORDER[:, :2]), {"dim": 1}),
    ("RmsNorm", [X, ROW], rms_norm(X, ROW, 0.5), {"epsilon": 0.5}),
    ("AddRmsNorm", [X, Y, ROW], (*rms_norm(X + Y, ROW, 1e-6), X + Y)),
    (
        "SoftmaxCrossEntropyWithLogits",
        [A, LABELS],
        (-(LABELS * np.log(softmax(A, 1))).sum(1), softmax(A, 1) - LABELS),
    ),
    ("MatMul", [A, B], A @ B),
    ("MatMulV2", [A.T, B.T, ROW, None], A @ B + ROW, {"transpose_x1": True, "transpose_x2": True}),
    ("BatchMatMul", [X, Y], X @ Y.transpose(0, 2, 1), {"adj_x2": True}),
    ("BatchMatMulV2", [X, A, None], X.transpose(0, 2, 1) @ A, {"adj_x1": True}),
    (
        "Conv2D",
        [IMAGE, FILTER, ROW],
        np.einsum("nchwij,ocij->nohw", windows(0), FILTER) + ROW[:, None, None],
        WINDOW,
    ),
    ("AvgPoolV2", [IMAGE], np.nanmean(windows(np.nan), (4, 5)), POOL),
    ("MaxPoolV3", [IMAGE], windows(-np.inf).max((4, 5)), POOL),
    ("ResizeNearestNeighborV2", [IMAGE, Host([12, 5])], IMAGE.repeat(2, 2)),
]
CASES = [(name, *rest) for names, *rest in CASES for name in names.split()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_type_agrees_with_numpy(compiler, case):
    compiler.check(*case)


def test_every_type_has_a_case():
    table = (acl.ROOT / "emulator/op_compiler/op_types.c").read_text()
    assert set(re.findall(r'\{"(\w+)", plan_', table)) == {case[0] for case in CASES}


def test_all_types_pass_in_strict_mode():
    acl.run_with_settings(__file__, "agrees or captured", check="strict")


def test_second_version_does_the_same(compiler):
    compiler.check("Sub", [X, ROW], X - ROW, version="V2")


def test_operator_can_be_captured(compiler):
    npu, graph = compiler.npu, c_void_p()
    x = npu.tensor(X)
    npu.check(npu.runtime.aclmdlRICaptureBegin(npu.stream, 0))
    compiler.launch("AxpyV2", [x, x, real(1)], [x])
    npu.check(npu.runtime.aclmdlRICaptureEnd(npu.stream, byref(graph)))
    for _ in range(3):
        npu.check(npu.runtime.aclmdlRIExecuteAsync(graph, npu.stream))
    npu.wait()
    npu.check(npu.runtime.aclmdlRIDestroy(graph))
    np.testing.assert_array_equal(x.read(), 8 * X)


@pytest.mark.parametrize(
    "name, inputs, attributes, code, words",
    [
        ("Matmul", [A, B], {}, NOT_FOUND, 'type "Matmul"; the nearest is MatMul'),
        ("Add", [X], {}, BAD_INPUT, "Add: input 1 is missing"),
        ("Relu", [X, X], {}, BAD_INPUT, "takes 1 inputs, not 2"),
        ("Transpose", [X, real([0, 1, 2])], {}, BAD_INPUT, "INT32 or INT64"),
        ("Tile", [X, Host([1] * 17)], {}, BAD_INPUT, "a short list"),
        ("Slice", [X, Host([1, 0, 0]), Host([2, 3, 4])], {}, BAD_INPUT, "do not fit"),
        ("RmsNorm", [X, ROW], {}, BAD_OUTPUT, "2 outputs, not 1"),
        ("ZerosLike", [A], {}, BAD_OUTPUT, "shape"),
        ("Muls", [X], {}, BAD_ATTRIBUTE, '"value" is missing'),
        ("Muls", [X], {"value": "3"}, BAD_ATTRIBUTE, "must be a number"),
        ("Relu", [X], {"slope": 1.0}, BAD_ATTRIBUTE, 'no attribute "slope"'),
        ("Log", [X], {"base": 2.0}, BAD_ATTRIBUTE, "default"),
        ("SoftmaxV2", [X], {"axes": [0, 1]}, BAD_ATTRIBUTE, "number of values"),
        ("Add", [X, A], {}, acl.INVALID, "aclnnAdd"),
        ("Pow", [X, A], {}, acl.INVALID, "aclnnInplacePow"),  # after a first step that is sound
    ],
)
def test_mistake_is_named_and_writes_nothing(compiler, name, inputs, attributes, code, words):
    out = compiler.npu.empty(X.shape)
    with pytest.raises(acl.AclError) as caught:
        compiler.launch(name, inputs, [out], attributes)
    assert caught.value.code == code and words in caught.value.message
    compiler.npu.wait()
    assert (out.read() == 77).all()


def test_short_data_buffer_is_refused(compiler):
    x = compiler.npu.tensor(X)
    with pytest.raises(acl.AclError, match="input 0 takes 96 bytes, but its data buffer has 92"):
        compiler.launch("Relu", [x.but(n_stored=23)], [x])


def test_description_reports_itself_until_it_is_destroyed(compiler):
    library, desc, length = compiler.library, compiler.describe(1, (3, 5)), c_int64()
    facts = "Type", "Format", "Size", "ElementCount", "NumDims"
    assert [getattr(library, "aclGetTensorDesc" + f)(desc) for f in facts] == [1, 2, 30, 15, 2]
    assert library.aclGetTensorDescDimV2(desc, c_size_t(1), byref(length)) == 0
    assert length.value == 5 and library.aclGetTensorDescDimV2(desc, c_size_t(2), byref(length))
    library.aclDestroyTensorDesc(desc)
    with pytest.raises(acl.AclError, match="not a live aclTensorDesc"):
        compiler.npu.check(library.aclSetTensorPlaceMent(desc, 1))


@pytest.mark.parametrize("code, shape", [(0, [-1]), (0, [1] * 9), (0, [2**40] * 2), (13, [1])])
def test_impossible_description_is_refused(compiler, code, shape):
    with pytest.raises(acl.AclError):
        compiler.describe(code, shape)


def test_what_is_never_destroyed_is_listed_at_exit(build):
    code = (
        "import ctypes, sys; library = ctypes.CDLL(sys.argv[1]); "
        "library.aclCreateTensorDesc(0, 0, None, 2); "
        "[library.aclCreateDataBuffer(None, None) for _ in range(2)]; "
        "[library.aclopCreateAttr() for _ in range(3)]"
    )
    command = [sys.executable, "-c", code, build / "emulator/lib64/libacl_op_compiler.so"]
    env = os.environ | {"ISOTILE_NPU_CHECK": "on"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0
    assert re.search(r"\[leak\].* 1 aclTensorDesc, 2 aclDataBuffer and 3 aclopAttr", done.stderr)
