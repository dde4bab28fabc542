"""Writes a tiny model as a folder in Hugging Face layout."""

import json
import math
import struct
from dataclasses import dataclass

import numpy as np

import tiny_tokenizer


def to_bf16(values):
    """The bits of the nearest BF16 values."""
    bits = np.ascontiguousarray(values).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


ENCODERS = {
    "F32": lambda values: values,
    "F16": lambda values: values.astype(np.float16),
    "BF16": to_bf16,
    "F64": lambda values: values.astype(np.float64),
    "I8": lambda values: values.astype(np.int8),
    "F8_E4M3": lambda values: np.zeros(values.shape, np.uint8),
}


@dataclass
class Stored:
    """A tensor that has a type of its own, whatever the folder's."""

    dtype: str
    data: np.ndarray


def stored(tensor, dtype):
    if isinstance(tensor, Stored):
        return tensor
    if tensor.dtype.kind in "iu":
        return Stored(f"{tensor.dtype.kind.upper()}{8 * tensor.itemsize}", tensor)
    return Stored(dtype, ENCODERS[dtype](tensor))


def header_of(layout):
    """`layout` has each tensor's type, shape and bytes to a value."""
    entries, end = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, shape, value_bytes) in layout.items():
        start, end = end, end + math.prod(shape) * value_bytes
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text, end


def safetensors_header(shapes, dtype):
    """The header, and the size of the data that must follow it."""
    value_bytes = ENCODERS[dtype](np.zeros(1, np.float32)).itemsize
    return header_of({name: (dtype, shape, value_bytes) for name, shape in shapes.items()})


def write_safetensors(tensors, path, dtype="F32"):
    tensors = {name: stored(tensor, dtype) for name, tensor in tensors.items()}
    header, _ = header_of({k: (x.dtype, x.data.shape, x.data.itemsize) for k, x in tensors.items()})
    path.write_bytes(b"".join([header, *(x.data.tobytes() for x in tensors.values())]))


def write_folder(model, folder, dtype="F32", n_shards=1):
    folder.mkdir(exist_ok=True)
    files = tiny_tokenizer.folder_files(model.template, model.adds_bos)
    files["config.json"] = model.config
    if model.generation is not None:
        files["generation_config.json"] = model.generation
    if n_shards == 1:
        write_safetensors(model.tensors, folder / "model.safetensors", dtype)
    else:
        weight_map = {}
        for i in range(n_shards):
            shard = f"model-{i + 1:05}-of-{n_shards:05}.safetensors"
            tensors = dict(list(model.tensors.items())[i::n_shards])
            write_safetensors(tensors, folder / shard, dtype)
            weight_map |= dict.fromkeys(tensors, shard)
        files["model.safetensors.index.json"] = {"metadata": {}, "weight_map": weight_map}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1))
    return folder
