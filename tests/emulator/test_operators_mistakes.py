"""What the general operators, their descriptors and their executors do with bad input."""

import ctypes
import re
import subprocess
import sys
from ctypes import byref, c_int64, c_uint64, c_void_p

import numpy as np
import pytest

import acl


class T:
    """A tensor to be made: its shape, and how its descriptor is to be damaged."""

    def __init__(self, *dims, dtype="FLOAT", **damage):
        self.shape, self.dtype, self.damage = dims, dtype, damage


def make(npu, value):
    if isinstance(value, list):
        return [make(npu, item) for item in value]
    if not isinstance(value, T):
        return value
    return npu.tensor(np.zeros(value.shape), value.dtype).but(**value.damage)


def refused(code, message):
    return pytest.raises(acl.AclError, match=f"^{code}: (?s:.*){re.escape(message)}")


A, INTS, INDEX = T(2, 3), T(2, 3, dtype="INT32"), T(2, dtype="INT64")

# What the message must say, the operator and its arguments.
MISTAKES = [
    ("out has shape [3, 2], but must have [2, 3]", "Abs", A, T(3, 2)),
    ("self is INT4 (29), but must be FLOAT, FLOAT16", "Abs", T(2, 3, dtype="INT4"), A),
    ("none may be negative", "Abs", T(2, 3, strides=[-3, 1]), A),
    ("none may be negative", "Abs", T(2, 3, offset=-1), A),
    ("none may be negative", "Abs", T(2, 3, shape=(2, -3)), A),
    ("too large", "Abs", T(2, 3, strides=[2**63 - 1, 2**62]), A),
    ("too large", "Abs", T(2, 3, shape=(2**40, 2**40), strides=[0, 0]), A),
    ("too large", "Abs", T(2, 3, offset=2**63 - 1), A),
    ("other has shape [2], which does not broadcast with [2, 3]", "Mul", A, T(2), A),
    ("out has shape [2, 3], but must have [3]", "Mul", T(3), T(3), A),
    ("self has shape [3], but must have [2, 3]", "InplaceMul", T(3), A),
    ("alpha is 0.5, but must be whole for INT32", "Add", INTS, INTS, 0.5, INTS),
    ("approximate is 2", "GeluV2", A, 2, A),
    ("other is FLOAT", "BitwiseXorTensor", INTS, A, INTS),
    ("other is FLOAT", "BitwiseAndScalar", INTS, 1.0, INTS),
    ("condition is FLOAT (0), but must be UINT8 or BOOL", "SWhere", A, A, A, A),
    ("axis 1 must have an even length", "SwiGlu", A, 1, T(2, 1)),
    ("outGelu has shape [2, 3]", "GeGluV3", A, 0, 0, True, T(1, 3), A),
    ("mode is 7", "RotaryPositionEmbedding", T(2), T(2), T(2), 7, T(2)),
    ("must have an even length", "RotaryPositionEmbedding", A, A, A, 0, A),
    ("sin has shape [4]", "RotaryPositionEmbedding", T(2), T(2), T(4), 0, T(2)),
    ("out is FLOAT (0), but must be INT32", "Cast", A, "INT32", A),
    ("dtype is no known type (99)", "Cast", A, 99, A),
    ("src has shape [2], which does not broadcast to [2, 3]", "InplaceCopy", A, T(2)),
    ("steps of 0 do not lead from 0 to 3", "Arange", 0, 3, 0, T(3)),
    ("steps of -1 do not lead", "Arange", 0.0, 3.0, -1.0, T(3)),
    ("must have 4 elements", "Arange", 0, 4, 1, T(3)),
    ("the list of tensors is empty", "Cat", [], 0, A),
    ("item 1 of tensors has shape [1, 4]", "Cat", [A, T(1, 4)], 0, T(3, 3)),
    ("out has shape [3, 3], but must have [4, 3]", "Cat", [A, A], 0, T(3, 3)),
    ("dims names axis 1 twice", "Permute", A, [1, -1], A),
    ("dims has 1 values", "Permute", A, [0], A),
    ("step is 0", "Slice", A, 0, 0, 1, 0, A),
    ("repeats has 1 values", "Repeat", A, [2], A),
    ("repeats has 9 values", "Repeat", A, [1] * 9, A),
    ("cannot have -1 repeats", "Repeat", A, [1, -1], A),
    (f"cannot have {2**63 - 1} repeats", "Repeat", A, [1, 2**63 - 1], A),
    ("outputSize is 5", "RepeatInterleaveIntWithDim", A, 2, 1, 5, T(2, 6)),
    ("shifts has 1 values, but must have 2", "Roll", A, [1], [0, 1], A),
    ("must have a rank from 2 to 8", "Tril", T(3), 0, T(3)),
    ("the padding has 3 values", "ConstantPadNd", A, [1, 1, 1], 0.0, A),
    ("cannot have padding of -2", "ConstantPadNd", A, [-2, -2], 0.0, A),
    ("cannot have padding", "ConstantPadNd", A, [2**63 - 1, 1 - 2**63], 0.0, A),
    ("padding of 3 must be less", "ReflectionPad1d", A, [3, 0], T(2, 6)),
    ("index is FLOAT (0), but must be INT32 or INT64", "GatherV2", A, 0, T(2), A),
    ("more than 8 axes", "GatherV2", T(*[1] * 8), 0, T(1, 1, dtype="INT32"), A),
    ("index has shape [2, 3]", "IndexSelect", A, 0, INTS, A),
    ("source has shape [2, 3], but must have [2, 2]", "InplaceIndexCopy", A, 1, INDEX, A),
    ("source is INT32", "InplaceIndexCopy", A, 0, INDEX, INTS),
    ("element 1 of index is 3", "InplaceIndexFillTensor", A, 1, [0, 3], 0.0),
    ("out has shape [2], but must have [2, 1]", "ReduceSum", A, [1], True, "FLOAT", T(2)),
    ("dims is 2, but must be from -2 to 1", "ReduceSum", A, [2], True, "FLOAT", T(2)),
    ("dtype is INT32", "Mean", A, [1], False, "INT32", T(2, dtype="INT32")),
    ("dim is -3, but must be from -2 to 1 for a tensor of rank 2", "Softmax", A, -3, A),
    ("self is INT32", "Softmax", INTS, 0, A),
    ("gamma's shape is [2], but must be the end of", "RmsNorm", A, T(2), 0.0, A, T(2)),
    ("rstd has shape [3], but must have [2, 1]", "RmsNorm", A, T(3), 0.0, A, T(3)),
    ("rstd is FLOAT16", "RmsNorm", A, T(3), 0.0, A, T(2, dtype="FLOAT16")),
    ("normalizedShape has 9 axes", "LayerNorm", A, [1] * 9, A, A, 0.0, A, None, None),
    ("bias has shape [2]", "LayerNorm", A, [3], None, T(2), 0.0, A, None, None),
    ("axis 1 has no maximum", "ArgMax", T(2, 0), 1, False, INDEX),
    ("out is FLOAT", "Argsort", A, 0, False, A),
    ("k is 4, but must be from 0 to the axis's length of 3", "Topk", A, 4, 1, True, True, A, INTS),
]


@pytest.mark.parametrize("case", MISTAKES, ids=lambda case: case[1])
def test_a_mistake_is_named(npu, case):
    with refused(acl.INVALID, case[0]) as caught:
        npu.plan(case[1], *make(npu, list(case[2:])))
    assert "aclnn" + case[1] in caught.value.message


def general_operators():
    header = (acl.ROOT / "emulator/include/aclnnop/isotile_general.h").read_text()
    return [*re.findall(r"_OPERATOR\(\s*(\w+),", header), "RotaryPositionEmbedding"]


@pytest.mark.parametrize("name", general_operators())
def test_any_arguments_are_refused_or_run(npu, name):
    """A seeded mix of fitting, unfitting, NULL and destroyed arguments."""
    rng = np.random.default_rng(list(name.encode()))
    shapes = [(2, 2)] * 12 + [(), (0,), (2,), (2, 0), (2, 1), (1,) * 8]
    dtypes = ["FLOAT"] * 8 + ["INT32"] * 3 + ["BOOL", "FLOAT16", "DOUBLE", "UINT64"]
    numbers = [0, 0, 1, 1, -1, 2, 9, 2**63 - 1, -(2**63)]
    dead = npu.empty([1]).describe()
    npu.destroy("Tensor", dead)

    def pick(values):
        return values[rng.integers(len(values))]

    def tensor():
        return npu.tensor(np.zeros(pick(shapes)), pick(dtypes), pick(acl.LAYOUTS))

    makers = {
        "aclTensor": tensor,
        "aclTensorList": lambda: [tensor() for _ in range(rng.integers(3))],
        "aclScalar": lambda: pick([*numbers, 0.5, np.nan, np.inf, True]),
        "aclIntArray": lambda: [pick(numbers) for _ in range(rng.integers(3))],
    }
    plain = {"aclDataType": [*dtypes, -1, 64], "double": [0.0, np.nan], "bool": [False, True]}
    for _ in range(25):
        arguments = [
            (pick([None, dead]) if rng.random() < 0.04 else makers[kind]())
            if kind in makers
            else pick(plain.get(kind, numbers))
            for kind, _ in acl.prototypes()[name]
        ]
        try:
            npu.run(name, *arguments)
        except acl.AclError as error:
            assert error.code in (acl.INVALID, acl.NULL_POINTER, acl.DEVICE_FAULT), error
            assert "aclnn" + name in error.message


def test_missing_arguments(npu):
    x = npu.empty([2])
    with refused(acl.NULL_POINTER, "other is NULL, but must be an aclTensor"):
        npu.plan("Mul", x, None, x)
    with refused(acl.NULL_POINTER, "min is NULL"):
        npu.plan("Clamp", x, None, None, x)
    with refused(acl.NULL_POINTER, "its data is NULL"):
        npu.plan("Abs", x.but(address=None), x)
    npu.run("InplaceZero", x.but(address=None, shape=(0,)))
    handle = x.describe()
    with refused(acl.NULL_POINTER, "executor is NULL"):
        npu.check(npu.operators.aclnnInplaceZeroGetWorkspaceSize(handle, byref(c_uint64()), None))
    npu.destroy("Tensor", handle)


def test_bad_data(npu):
    x, host = npu.empty([2]), np.ones(2, np.float32)
    with refused(acl.INVALID, "not aligned for FLOAT"):
        npu.plan("InplaceZero", x.but(address=x.address + 2))
    with refused(acl.INVALID, "no known type (-1)"):
        npu.plan("InplaceZero", x.but(dtype=-1))
    for wrong in (x.but(address=host.ctypes.data), x.but(shape=(2**20,), n_stored=2**20)):
        with pytest.raises(acl.AclError):
            npu.run("InplaceZero", wrong)
    assert host.all() and x.read().all()


def test_a_view_beyond_its_storage_shape_is_a_warning(npu, capfd):
    x = npu.empty([4])
    npu.run("InplaceZero", x.but(n_stored=3))
    assert "reaches 4 elements with its offset" in capfd.readouterr().err
    assert not x.read().any()


def test_stale_and_confused_descriptors(npu):
    x = npu.empty([2])
    stale = x.describe()
    npu.destroy("Tensor", stale)
    successor, scalar = x.describe(), npu.describe("Scalar", 1.0)
    for handle in (stale, scalar, c_void_p(x.address)):
        with refused(acl.INVALID, "self was destroyed, or is not an aclTensor"):
            npu.plan("InplaceZero", handle)
        with refused(acl.INVALID, "already destroyed, or is not of this kind"):
            npu.destroy("Tensor", handle)
    npu.destroy("Tensor", successor)
    npu.destroy("Scalar", scalar)
    npu.destroy("Tensor", None)


def test_a_list_owns_its_tensors(npu):
    def make_list():
        tensor = npu.empty([2]).describe()
        return tensor, npu.create("TensorList", byref(tensor), c_uint64(1))

    tensor, tensors = make_list()
    npu.destroy("TensorList", tensors)
    with refused(acl.INVALID, "a list destroys its tensors"):
        npu.destroy("Tensor", tensor)
    with refused(acl.INVALID, "item 0 was destroyed"):
        npu.create("TensorList", byref(tensor), c_uint64(1))

    tensor, tensors = make_list()
    npu.destroy("Tensor", tensor)
    with refused(acl.INVALID, "an item of tensors was destroyed"):
        npu.plan("Cat", tensors, 0, npu.empty([2]))
    with refused(acl.INVALID, "destroy only the list"):
        npu.destroy("TensorList", tensors)


def test_descriptors_that_cannot_be_made(npu):
    with refused(acl.INVALID, "the most is 8"):
        npu.empty([1]).but(shape=(1,) * 9, strides=[1] * 9).describe()
    with refused(acl.INVALID, "value is NULL"):
        npu.create("Scalar", None, 0)
    with refused(acl.INVALID, "a scalar cannot have type 29"):
        npu.create("Scalar", byref(ctypes.c_int8()), 29)
    with refused(acl.INVALID, "size is 2, but value is NULL"):
        npu.create("IntArray", None, c_uint64(2))


def test_null_strides_mean_contiguous(npu):
    x, out = npu.tensor(np.arange(6, dtype=np.float32)), npu.empty([2, 3])
    view = acl.int64s([2, 3]), c_uint64(2), 0, None, c_int64(0), acl.FORMATS["ND"]
    handle = npu.create("Tensor", *view, None, c_uint64(0), c_void_p(x.address))
    npu.run("InplaceCopy", out, handle)
    npu.destroy("Tensor", handle)
    assert out.read().tolist() == [[0, 1, 2], [3, 4, 5]]


def test_an_executor_serves_one_launch_of_its_own_operator(npu):
    x = npu.empty([2])
    size, executor = npu.plan("InplaceAdds", x, 1.0, 1.0)
    assert size > 0
    for other in ("InplaceAdd", "Abs"):
        with refused(acl.INVALID, "the executor is from aclnnInplaceAddsGetWorkspaceSize"):
            npu.launch(other, size, executor)
    npu.launch("InplaceAdds", size, executor)
    with refused(acl.INVALID, "already launched"):
        npu.launch("InplaceAdds", size, executor)
    with refused(acl.NULL_POINTER, "the executor is NULL"):
        npu.launch("InplaceAdds", size, None)

    size, executor = npu.plan("InplaceZero", x)
    npu.destroy("AclOpExecutor", executor)
    with refused(acl.INVALID, "already launched or destroyed"):
        npu.launch("InplaceZero", size, executor)
    size, executor = npu.plan("InplaceZero", x)
    with pytest.raises(acl.AclError, match="workspace"):
        npu.launch("InplaceZero", size - 1, executor)
    npu.wait()
    assert x.read().tolist() == [78, 78]


def test_a_row_too_long_for_the_host_is_an_error(npu):
    x, out = npu.empty([1]), npu.empty([1])
    with refused(207001, "the host has no memory"):
        npu.run("ReduceSum", x.but(shape=(2**40,), strides=[0]), [0], True, "FLOAT", out)
    npu.run("InplaceZero", out)


def test_descriptors_left_at_exit_are_a_warning(build):
    client = f"import acl; npu = acl.load({str(build)!r}); npu.plan('InplaceZero', npu.empty([1]))"
    client += "; npu.describe('IntArray', [1])"
    done = subprocess.run(
        [sys.executable, "-c", client],
        cwd=acl.ROOT / "tests/support",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert "0 aclScalar, 1 aclIntArray, 0 aclTensorList, 1 aclOpExecutor" in done.stderr
