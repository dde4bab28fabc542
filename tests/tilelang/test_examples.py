"""The example kernels agree with torch, and give the same bits on every target."""

import sys
from pathlib import Path

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from isotile.tilelang import settings, simulations

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
from tilelang_kernels import attention, gemm, softmax  # noqa: E402

ALL = "interpreter", "cpu", "ascend-a2", "ascend-a3", "ascend-950"


@pytest.mark.parametrize(("m", "n", "k"), [(256, 128, 192), (130, 150, 70), (1, 1, 1)])
def test_gemm(everywhere, m, n, k):
    a, b = torch.randn(m, k).half(), torch.randn(k, n).half()
    assert_close(everywhere(gemm, a, b, targets=ALL), (a.double() @ b.double()).half())


@pytest.mark.parametrize("shape", [(8, 512), (9, 300), (1, 300), (3, 1)])
def test_softmax(everywhere, shape):
    x = torch.randn(shape) * 4 - 20
    assert_close(everywhere(softmax, x, targets=ALL), x.softmax(1))


@pytest.mark.parametrize(("width", "is_causal"), [(64, False), (64, True), (48, True)])
@pytest.mark.parametrize("n_tokens", [1, 128, 150])
def test_attention(everywhere, width, is_causal, n_tokens):
    q, k, v = torch.randn(3, 2, n_tokens, width).half()
    wanted = scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=is_causal)
    got = everywhere(attention, q, k, v, is_causal, targets=ALL)
    assert_close(got.float(), wanted, atol=2e-3, rtol=2e-3)


def test_gemm_stays_on_the_cube_core():
    a, b = torch.randn(2, 256, 256).half()
    with settings(target="ascend-a2"), simulations() as runs:
        gemm(a, b)
    assert runs[0].utilisation["cube.M"] > 0
    assert not runs[0].utilisation.get("vector.V")
