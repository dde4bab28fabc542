"""`--weights fp8` gives the bits of F32 weights that torch has rounded through E4M3."""

import numpy as np
import pytest
import torch

from tiny_gguf import convert
from tiny_models import K_QUANT_SIZES, ODD_SIZES, tiny_model


def rounded(values):
    padded = np.pad(values, [(0, 0), (0, -values.shape[1] % 128)])
    blocks = padded.reshape(-1, 128)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / np.float32(448)
    codes = torch.from_numpy(blocks / scales).to(torch.float8_e4m3fn)
    return (codes.float().numpy() * scales).reshape(padded.shape)[:, : values.shape[1]].copy()


@pytest.mark.parametrize("sizes", [K_QUANT_SIZES, ODD_SIZES], ids=["whole", "odd"])
def test_both_layouts_give_the_bits_of_the_widened_weights(score, write, sizes):
    model = tiny_model(**sizes)
    reference = convert(model)
    for name, values in reference.tensors.items():
        if values.ndim == 2:
            reference.tensors[name] = rounded(values)
    path, expected = write(model), score(write(reference))
    for layout in ["fp8", "fp8_separate"]:
        assert np.array_equal(score(path, "--weights", layout), expected)
