"""GGUF files of a shape in Q4_0 that take no longer to make than to write.

Their matrices are cut from one stretch of random blocks. They serve for counting work, where
`shapes.py` would spend minutes on values that nobody reads.
"""

import math
from pathlib import Path

import gguf
import numpy as np

from shapes import Shape, deviation, tensor_shapes, write_delta_keys, write_vocabulary

BLOCK_WEIGHTS, BLOCK_BYTES, CODE_DEVIATION = 32, 18, 4.6
N_BLOCKS = 100_003  # a prime, so that rows and experts differ
CONTEXT = 32768


def write_keys(writer: gguf.GGUFWriter, shape: Shape) -> None:
    keys = {
        "block_count": shape.layers,
        "context_length": CONTEXT,
        "embedding_length": shape.width,
        "feed_forward_length": shape.mlp_width,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_size,
        "attention.value_length": shape.head_size,
        "expert_count": shape.experts,
        "expert_used_count": shape.used_experts,
        "expert_feed_forward_length": shape.experts and shape.mlp_width,
    }
    for key, value in keys.items():
        if value:
            writer.add_uint32(f"{shape.architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    if shape.delta_heads:
        write_delta_keys(writer, shape)
    write_vocabulary(writer, shape.vocabulary)


def write_weights(writer: gguf.GGUFWriter, shape: Shape) -> None:
    random = np.random.default_rng(1)
    stretch = random.integers(256, size=(N_BLOCKS, BLOCK_BYTES), dtype=np.uint8)
    signs = random.choice([-1, 1], size=(N_BLOCKS, 1))
    for name, size in tensor_shapes(shape).items():
        spread = deviation(shape, name, size[-1])
        if name.endswith(("ssm_a", ".bias")):
            writer.add_tensor(name, np.full(size, -0.5, np.float32))
        elif len(size) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(size, np.float32))
        elif name.endswith("ffn_gate_inp") or size[-1] % BLOCK_WEIGHTS:
            writer.add_tensor(f"{name}.weight", random.normal(0, spread, size).astype(np.float32))
        else:
            stretch[:, :2] = (signs * spread / CODE_DEVIATION).astype(np.float16).view(np.uint8)
            n_bytes = math.prod(size) // BLOCK_WEIGHTS * BLOCK_BYTES
            blocks: np.ndarray = np.resize(np.roll(stretch, random.integers(N_BLOCKS), 0), n_bytes)
            kind = gguf.GGMLQuantizationType.Q4_0
            writer.add_tensor(f"{name}.weight", blocks.reshape(*size[:-1], -1), raw_dtype=kind)


def quick_file(folder: Path, name: str, shape: Shape) -> Path:
    """It is made on first use."""
    path = folder / f"{name}-quick.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        writer = gguf.GGUFWriter(path.with_suffix(".part"), shape.architecture)
        write_keys(writer, shape)
        write_weights(writer, shape)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        path.with_suffix(".part").rename(path)
    return path
