"""Quantised matrices of random bytes with sane scales, in which every code and sub-scale occurs."""

import gguf
import numpy as np

import hashed

# The offset of the scale in a block, the bits by which the codes times their sub-scales exceed 1,
# and the minimum that centres the weights, in scales. The minimum follows the scale.
LAYOUTS = {
    "Q8_0": (0, 7, None),
    "Q4_0": (0, 3, None),
    "Q4_1": (0, 3, -7.5),
    "Q5_0": (0, 4, None),
    "Q5_1": (0, 4, -15.5),
    "Q4_K": (0, 9, 7.5),
    "Q5_K": (0, 10, 15.5),
    "Q6_K": (208, 11, None),
    "MXFP4": (0, 4, None),
    "Q2_K": (80, 5, 1.5),
    "Q3_K": (108, 7, None),
    "IQ4_NL": (0, 7, None),
    "IQ4_XS": (0, 12, None),
}


def random_blocks(name, shape, kind, exponent):
    """The bytes of each row of a matrix whose weights reach about 2**exponent."""
    block_size, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    assert shape[1] % block_size == 0
    n_blocks = shape[0] * shape[1] // block_size
    offset, n_bits, centre = LAYOUTS[kind]
    steps = (hashed.words(f"{name} scales", n_blocks) >> 25).astype(np.int32) + 64
    signs = 1 - 2 * (hashed.words(f"{name} signs", n_blocks) >> 31).astype(np.int32)
    scales = np.ldexp((steps * signs).astype(np.float32), exponent - n_bits - 7)
    factors = np.stack([scales, scales * centre] if centre else [scales], axis=1)
    stored = factors.astype(np.float16).view(np.uint8)
    if kind == "MXFP4":
        stored = (128 + exponent - n_bits - steps % 2).astype(np.uint8)[:, None]
    blocks = hashed.octets(name, (n_blocks, block_bytes))
    blocks[:, offset : offset + stored.shape[1]] = stored
    return blocks.reshape(shape[0], -1)
