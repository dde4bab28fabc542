"""What the reference libraries write is read exactly, and damaged files are refused by name."""

import json
import math
import struct
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

INDEX = "model.safetensors.index.json"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9\n" % (b"0" * 64)
TENSORS = {name: np.full((4, 16), i, np.float32) for i, name in enumerate("cab")}


@pytest.fixture
def open_all(build):
    def open_all(paths):
        command = [build / "tests/formats_drive_checkpoint", *paths]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        return [json.loads(line) for line in output.splitlines()]

    return open_all


@pytest.fixture
def read(open_all):
    def read(path):
        (result,) = open_all([path])
        assert "error" not in result
        return result

    return read


@pytest.fixture
def refusal(open_all):
    return lambda path: open_all([path])[0]["error"]


def stored_bytes(result):
    return {
        name: Path(tensor["file"]).read_bytes()[tensor["offset"] :][: tensor["n_bytes"]]
        for name, tensor in result["tensors"].items()
    }


def raw_bytes(tensors):
    return {name: array.tobytes() for name, array in tensors.items()}


def write_gguf(path, tensors=TENSORS, fill=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    fill(writer)
    for name, array in tensors.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_split(folder):
    write_gguf(folder / "m.gguf", split_max_tensors=1)
    return sorted(folder.glob("*.gguf"))


def write_shards(folder):
    for name, array in TENSORS.items():
        save_file({name: array}, folder / f"{name}.safetensors")
    write_index(folder, {name: f"{name}.safetensors" for name in TENSORS})


def write_index(folder, weight_map):
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))


@pytest.fixture(params=["gguf", "safetensors"])
def model(request, tmp_path):
    """The path to open, and the file behind it."""
    if request.param == "gguf":
        path = write_gguf(tmp_path / "m.gguf", fill=lambda w: w.add_array("list", ["x", "y"]))
        return path, path
    save_file(TENSORS, tmp_path / "model.safetensors", metadata={"format": "pt"})
    return tmp_path, tmp_path / "model.safetensors"


# ---- Both formats ----


def test_tensors_come_sorted_with_their_shapes_and_bytes(read, model):
    result = read(model[0])
    assert list(result["tensors"]) == ["a", "b", "c"]
    assert (result["tensors"]["a"]["type"], result["tensors"]["a"]["shape"]) == ("f32", [4, 16])
    assert stored_bytes(result) == raw_bytes(TENSORS)


def test_a_cut_file_is_refused_with_both_sizes(refusal, model):
    path, file = model
    data = file.read_bytes()
    file.write_bytes(data[:-100])
    expected = f"{file} is cut short: it should have {len(data)} bytes but has {len(data) - 100}"
    assert expected in refusal(path)


@pytest.mark.parametrize(
    ("data", "words"),
    [(LFS_POINTER, "Git LFS pointer"), (b"", "is empty"), (b"<!DOCTYPE html><html>", "is not a")],
)
def test_what_a_failed_download_leaves_is_named(refusal, model, data, words):
    path, file = model
    file.write_bytes(data)
    assert str(file) in refusal(path) and words in refusal(path)


def test_no_cut_or_changed_byte_of_a_header_gets_past_the_checks(open_all, model, tmp_path):
    path, file = model
    data = file.read_bytes()
    n_header = len(data) - sum(array.nbytes for array in TENSORS.values())
    cut = [data[:at] for at in range(n_header + 2)]
    changed = [data[:at] + bytes([b]) + data[at + 1 :] for at in range(n_header) for b in b"\0\x39"]
    paths = []
    for i, variant in enumerate(cut + changed):
        (tmp_path / str(i)).mkdir()
        (tmp_path / str(i) / file.name).write_bytes(variant)
        paths.append(tmp_path / str(i) / path.relative_to(tmp_path))
    results = open_all(paths)
    assert all(file.name in result["error"] for result in results[: len(cut)])
    for result in results[len(cut) :]:
        assert "memory" not in result.get("error", "").replace(str(tmp_path), "")
        for tensor in result.get("tensors", {}).values():
            assert tensor["offset"] + tensor["n_bytes"] <= len(data)


# ---- GGUF ----


def test_gguf_metadata_of_every_type_is_read(read, tmp_path):
    scalars = {"uint8": 255, "int8": -128, "uint16": 65535, "int16": -2, "uint32": 2**32 - 1}
    scalars |= {"int32": -(2**31), "uint64": 2**63 - 1, "int64": -(2**63), "bool": True}
    scalars |= {"float32": 0.25, "float64": 0.1, "string": "süß\0" + "x" * 100_000}
    arrays = {"words": ["", *map(str, range(20_000))], "numbers": list(range(-9, 20_000))}

    def fill(writer):
        writer.add_array("nested", [["a", "b"], [1, 2, 3]])
        for key, value in scalars.items():
            getattr(writer, f"add_{key}")(key, value)
        for key, value in arrays.items():
            writer.add_array(key, value)

    metadata = read(write_gguf(tmp_path / "m.gguf", {}, fill))["metadata"]
    assert metadata == scalars | arrays | {"general.architecture": "llama", "nested": [None] * 2}


def test_gguf_tensor_types_have_their_names_and_sizes(read, tmp_path):
    supported = ["F32", "F16", "BF16", "I32", "I8", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"]
    supported += ["Q4_K", "Q5_K", "Q6_K", "MXFP4", "Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS"]
    others = ["IQ1_S", "IQ2_XXS", "IQ3_S", "TQ1_0", "I64"]
    sizes = {}

    def fill(writer):
        writer.add_custom_alignment(64)
        for name in supported + others:
            kind = gguf.GGMLQuantizationType[name]
            rows = np.zeros(gguf.quant_shape_to_byte_shape((3, 256), kind), np.uint8)
            writer.add_tensor(name, rows, raw_dtype=kind)
            sizes[name] = rows.nbytes

    tensors = read(write_gguf(tmp_path / "m.gguf", {}, fill))["tensors"]
    assert {t["type_name"]: t["n_bytes"] for t in tensors.values()} == sizes
    for name, tensor in tensors.items():
        assert tensor["type"] == (name.lower() if name in supported else None)
        assert tensor["shape"] == [3, 256] and tensor["offset"] % 64 == 0


def packed(text):
    return struct.pack("<Q", len(text)) + text


def entry(key, kind, layout, *values):
    return packed(key) + struct.pack("<I" + layout, kind, *values)


def tensor_entry(name=b"t", shape=(8,), kind=0, offset=0):
    return packed(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


def gguf_bytes(entries=(), tensors=(), version=3):
    start = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(entries))
    return start + b"".join([*entries, *tensors]) + bytes(256)


BAD_GGUF = {
    "version 1": gguf_bytes(version=1),
    "big-endian": gguf_bytes(version=3 << 24),
    "older GGJT format": b"tjgg" + bytes(40),
    "impossible count 1152921504606846976": b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0),
    "impossible count 4611686018427387904": gguf_bytes([entry(b"k", 9, "IQ", 4, 2**62)]),
    "impossible count 18446744073709551615": gguf_bytes([entry(b"k", 8, "Q", 2**64 - 1)]),
    "unknown type 13": gguf_bytes([entry(b"k", 13, "")]),
    "nests too deeply": gguf_bytes([entry(b"k", 9, "IQ" * 50, *[9, 1] * 50)]),
    "two entries called k": gguf_bytes([entry(b"k", 0, "B", 1)] * 2),
    "alignment of 0": gguf_bytes([entry(b"general.alignment", 4, "I", 0)]),
    "float but should be of type integer": gguf_bytes([entry(b"split.count", 6, "f", 1)]),
    "two tensors called t": gguf_bytes([], [tensor_entry(), tensor_entry(offset=32)]),
    "overlap": gguf_bytes([], [tensor_entry(shape=(9,)), tensor_entry(b"u", offset=32)]),
    "9 dimensions": gguf_bytes([], [tensor_entry(shape=(1,) * 9)]),
    "impossible shape": gguf_bytes([], [tensor_entry(shape=(2**32, 2**32))]),
    "impossible offset": gguf_bytes([], [tensor_entry(offset=2**64 - 32)]),
    "rows of 33 values": gguf_bytes([], [tensor_entry(shape=(33,), kind=8)]),
}


@pytest.mark.parametrize("words", BAD_GGUF)
def test_a_bad_gguf_header_is_refused(refusal, tmp_path, words):
    (tmp_path / "m.gguf").write_bytes(BAD_GGUF[words])
    assert words in refusal(tmp_path / "m.gguf")


def test_a_count_that_a_huge_file_could_hold_is_still_refused(refusal, tmp_path):
    with open(tmp_path / "m.gguf", "wb") as file:
        file.write(gguf_bytes([entry(b"k", 9, "IQ", 8, 2**28)]))
        file.truncate(2**32)
    assert "impossible count" in refusal(tmp_path / "m.gguf")


def test_a_gguf_type_of_the_future_does_not_fail_the_open(read, tmp_path):
    (tmp_path / "m.gguf").write_bytes(gguf_bytes([], [tensor_entry(kind=99)], version=2))
    tensor = read(tmp_path / "m.gguf")["tensors"]["t"]
    assert (tensor["type"], tensor["type_name"]) == (None, "type 99")


def test_any_part_opens_a_split(read, tmp_path):
    results = [read(part) for part in write_split(tmp_path)]
    assert [stored_bytes(result) for result in results] == [raw_bytes(TENSORS)] * 3
    assert all(result["metadata"]["general.architecture"] == "llama" for result in results)


def test_a_missing_wrong_or_renamed_part_is_named(refusal, tmp_path):
    first, second, third = write_split(tmp_path)
    second.unlink()
    assert f"{second} is missing" in refusal(first)
    second.write_bytes(third.read_bytes())
    assert f"{second} is not part 2" in refusal(first)
    assert "NAME-00001-of-00003.gguf" in refusal(first.rename(tmp_path / "m.gguf"))


# ---- Safetensors ----


def write_header(folder, header):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    (folder / "model.safetensors").write_bytes(packed(text) + bytes(64))


def described(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("dtype", "shape", "value_bytes", "is_supported"),
    [
        ("BF16", [2, 3], 2, True),
        ("F16", [], 2, True),
        ("F32", [0, 5], 4, True),
        ("I64", [2], 8, False),
        ("BOOL", [1, 1, 2, 2], 1, False),
        ("F8_E4M3", [3], 1, False),
        ("Q8_0", [3], 1, False),
    ],
)
def test_safetensors_types_and_shapes(read, tmp_path, dtype, shape, value_bytes, is_supported):
    write_header(tmp_path, {"t": described(dtype, shape, (0, math.prod(shape) * value_bytes))})
    tensor = read(tmp_path)["tensors"]["t"]
    assert (tensor["type_name"], tensor["shape"]) == (dtype, shape)
    assert tensor["type"] == (dtype.lower() if is_supported else None)


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"t": 1}, "has no type"),
        ({"t": described(shape=[3])}, "has 8 bytes but its shape needs 12"),
        ({"t": described(shape=[-2])}, "impossible shape"),
        ({"t": described(shape=[1] * 9)}, "impossible shape"),
        ({"t": described(shape=[2**62, 4, 0], offsets=(0, 0))}, "its size overflows"),
        ({"t": described(offsets=(8, 0))}, "impossible offset"),
        ({"t": described(offsets=(2**63 - 9, 2**63 - 1))}, "cut short"),
        ({"t": described(), "u": described(offsets=(4, 12))}, "t and u overlap"),
        (json.dumps({"t": described(), "u": described()}).replace('"u"', '"t"'), "duplicate"),
    ],
)
def test_a_bad_safetensors_header_is_refused(refusal, tmp_path, header, words):
    write_header(tmp_path, header)
    assert words in refusal(tmp_path)


def test_each_tensor_comes_only_from_the_file_that_the_index_gives(read, tmp_path):
    write_shards(tmp_path)
    stale = {name: array + 9 for name, array in TENSORS.items()}
    save_file(stale | {"c": TENSORS["c"], "unlisted": np.zeros(1)}, tmp_path / "c.safetensors")
    (tmp_path / "consolidated.safetensors").write_bytes(LFS_POINTER)
    assert stored_bytes(read(tmp_path)) == raw_bytes(TENSORS)


def test_a_whole_file_wins_over_a_stale_index(read, tmp_path):
    write_index(tmp_path, {"a": "gone.safetensors"})
    save_file(TENSORS, tmp_path / "model.safetensors")
    assert stored_bytes(read(tmp_path)) == raw_bytes(TENSORS)


def test_a_missing_shard_is_named(refusal, tmp_path):
    write_shards(tmp_path)
    (tmp_path / "a.safetensors").unlink()
    assert f"{tmp_path}/a.safetensors is missing" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("weight_map", "words"),
    [
        ({"a": "b.safetensors"}, "b.safetensors lacks the tensor a"),
        ({"a": "../a.safetensors"}, "inside its folder"),
        ({"a": "/a.safetensors"}, "inside its folder"),
        ({"a": "a.safetensors\0"}, "inside its folder"),
        ({"a": 3}, "inside its folder"),
        ([], "no weight_map"),
    ],
)
def test_a_bad_index_is_refused(refusal, tmp_path, weight_map, words):
    write_shards(tmp_path)
    write_index(tmp_path, weight_map)
    assert words in refusal(tmp_path)


@pytest.mark.parametrize(
    ("files", "given", "words"),
    [
        (["config.json"], ".", "has no weights"),
        (["pytorch_model.bin"], ".", "save_pretrained"),
        (["m-Q8_0.gguf", "training_args.bin"], ".", "has m-Q8_0.gguf; give the path"),
        (["model-00001-of-00002.safetensors"], ".", "get the index"),
        (["model.safetensors"], "model.safetensors", "give the folder"),
        ([], "m.gguf", "No such file"),
    ],
)
def test_a_path_that_is_no_model_gets_the_way_out(refusal, tmp_path, files, given, words):
    for name in files:
        (tmp_path / name).touch()
    assert words in refusal(tmp_path / given)
