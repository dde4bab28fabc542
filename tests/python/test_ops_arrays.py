"""However an array lies in memory, the operators see its logical elements."""

import tracemalloc

import numpy as np
import pytest
import torch

import tcuscan_ops as tcu
from isotile import ops
from scan_cases import CASES, Data, assert_equal, with_arrays


def strided(a):
    return np.repeat(a, 2, -1)[..., ::2]


def backwards(a):
    return a[::-1].copy()[::-1]


def offset(a):
    return np.concatenate([a, a])[len(a) :]


def misaligned(a):
    return np.frombuffer(bytearray(b"\0" + a.tobytes()), a.dtype, offset=1).reshape(a.shape)


def swapped(a):
    return a.astype(a.dtype.newbyteorder())


def read_only(a):
    return np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape)


def broadcast(a):
    """Contiguous and marked as writable, but NumPy warns about writing it."""
    return np.broadcast_arrays(a, a[None])[0][0]


def strided_tensor(a):
    return torch.from_numpy(strided(a))


def offset_tensor(a):
    return torch.from_numpy(np.concatenate([a, a]))[len(a) :]


def misaligned_tensor(a):
    memory, dtype = bytearray(b"\0" + a.tobytes()), torch.from_numpy(a).dtype
    return torch.frombuffer(memory, dtype=dtype, offset=1).view(a.shape)


def parameter_tensor(a):
    return torch.nn.Parameter(torch.from_numpy(a), requires_grad=a.dtype.kind == "f")


def negated_tensor(a):
    return torch.from_numpy(-a)._neg_view() if a.dtype.kind == "f" else torch.from_numpy(a)


LAYOUTS = [strided, backwards, offset, misaligned, swapped, read_only, broadcast]
LAYOUTS += [strided_tensor, offset_tensor, misaligned_tensor, parameter_tensor, negated_tensor]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(layout):
    kind = torch.Tensor if layout.__name__.endswith("tensor") else np.ndarray
    for case in CASES:
        arguments = case.arguments(Data(37, case.dtypes.split()[0]))
        result = case.function(*with_arrays(layout, arguments))
        assert_equal(result, case.reference(*arguments), kind)


@pytest.mark.parametrize("layout", [np.asarray, offset, read_only])
def test_contiguous_array_is_not_copied(layout):
    x = layout(np.ones(1 << 20, "f4"))
    ops.count(x)
    tracemalloc.start()
    try:
        assert ops.count(x) == len(x)
        assert tracemalloc.get_traced_memory()[1] < len(x)
    finally:
        tracemalloc.stop()


def test_contiguous_tensor_is_not_copied(monkeypatch):
    monkeypatch.setattr("isotile.ops._torch.TorchCall.packed", None)
    assert ops.count(torch.ones(100, requires_grad=True)[3:]) == 97


def test_kinds_may_be_mixed():
    x, mask = np.float32([1, 2, 3]), np.array([True, False, True])
    assert_equal(ops.compress(x, torch.from_numpy(mask)), x[mask])
    assert_equal(ops.compress(torch.from_numpy(x), mask), x[mask], torch.Tensor)


def test_arrays_without_axes_have_one_element():
    for x in np.array(3, "f4"), torch.tensor(3.0):
        assert ops.cumsum(x).tolist() == ops.sort(x)[0].tolist() == [3]
        assert tcu.run_scan_batch(x, 16).tolist() == [[3]]


def test_outputs_ignore_the_default_device():
    x = torch.ones(6)[::2]
    with torch.device("meta"):
        z = ops.cumsum(x)
    assert z.tolist() == [1, 2, 3]


def test_large_tensor_output():
    n = 1_100_000
    assert torch.equal(ops.cumsum(torch.ones(n)), torch.arange(1.0, n + 1))


def test_autograd_notices_an_overwritten_tensor():
    weights, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weights * saved).sum()
    ops.cumsum(saved, out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with torch.inference_mode():
        assert ops.cumsum(saved, out=torch.empty(3)).tolist() == [1, 3, 6]
