"""Quantised rows mean what the gguf library and torch say."""

import subprocess

import gguf
import numpy as np
import pytest
import torch

from random_blocks import LAYOUTS, random_blocks

FP8_BLOCK = np.dtype([("scale", "<f4"), ("codes", "u1", 128)])
FP8_TYPES = ["fp8", "fp8_separate"]


@pytest.fixture
def convert(build):
    def convert(verb, kind, n_values, data):
        command = [build / "tests" / "ops_drive_convert", verb, kind, str(n_values)]
        done = subprocess.run(command, input=data.tobytes(), capture_output=True, check=True)
        return np.frombuffer(done.stdout, np.float32 if verb == "decode" else FP8_BLOCK)

    return convert


@pytest.mark.parametrize("kind", LAYOUTS)
def test_random_blocks_of_each_gguf_type(convert, kind):
    blocks = random_blocks("row", (1, 64 * 256), kind, 0)
    expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType[kind]).ravel()
    np.testing.assert_array_equal(convert("decode", kind, expected.size, blocks), expected)


def test_mxfp4_with_every_exponent_and_code(convert):
    blocks = np.empty((256, 17), np.uint8)
    blocks[:, 0] = np.arange(256)
    blocks[:, 1:] = np.arange(16) | (np.arange(16) * 7 + 3) % 16 << 4
    with np.errstate(over="ignore"):
        expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType.MXFP4)
    assert convert("decode", "mxfp4", expected.size, blocks).tobytes() == expected.tobytes()


@pytest.mark.parametrize("kind", FP8_TYPES)
def test_fp8_with_every_code(convert, kind):
    blocks = np.empty(12, FP8_BLOCK)
    blocks["scale"] = np.repeat([1, 0.0123, -3.7, 1e-40, 1e36, 0], 2)
    blocks["codes"] = np.arange(12 * 128).reshape(12, 128) % 256
    codes = torch.from_numpy(blocks["codes"].copy()).view(torch.float8_e4m3fn)
    with np.errstate(over="ignore"):
        expected = (codes.float().numpy() * blocks["scale"][:, None]).ravel()
    values = convert("decode", kind, expected.size, blocks)
    np.testing.assert_array_equal(values, expected)
    assert (np.signbit(values) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("kind", FP8_TYPES)
def test_fp8_is_rounded_as_torch_rounds(convert, kind):
    random, n_values = np.random.default_rng(0), 100 * 128 - 51
    values = random.normal(size=(100, 128)) * 2.0 ** random.integers(-18, 1, (100, 128))
    values = (values * 10.0 ** random.integers(-20, 20, (100, 1))).astype(np.float32)
    values.ravel()[n_values:] = 0
    scales = np.abs(values).max(axis=1) / np.float32(448)
    codes = torch.from_numpy(values / scales[:, None]).to(torch.float8_e4m3fn).view(torch.uint8)
    blocks = convert("encode", kind, n_values, values.ravel()[:n_values])
    np.testing.assert_array_equal(blocks["scale"], scales)
    np.testing.assert_array_equal(blocks["codes"], codes.numpy())
