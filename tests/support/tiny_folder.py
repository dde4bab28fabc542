"""Writes a tiny model as a folder in Hugging Face layout."""

import json
import math
import struct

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


def safetensors_header(shapes, dtype):
    """The header, and the size of the data that must follow it."""
    value_bytes = ENCODERS[dtype](np.zeros(1, np.float32)).itemsize
    entries, end = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape) * value_bytes
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text, end


def write_safetensors(tensors, path, dtype="F32"):
    header, _ = safetensors_header({name: values.shape for name, values in tensors.items()}, dtype)
    data = [ENCODERS[dtype](values).tobytes() for values in tensors.values()]
    path.write_bytes(b"".join([header, *data]))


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
