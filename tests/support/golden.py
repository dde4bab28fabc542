"""The models and the request whose digests model/golden.txt pins."""

import hashlib
import json
from pathlib import Path

import numpy as np

import hashed
from tiny_folder import write_folder
from tiny_gemma4 import SHAPES, convert_gemma4, tiny_gemma4
from tiny_gguf import ARCHITECTURES, WEIGHT_TYPES, convert
from tiny_models import CLASSES, K_QUANT_SIZES, ODD_SIZES, SPARSE_CLASSES, odd_model, tiny_model
from tiny_phi3 import ORIGINAL, convert_phi3, tiny_phi3
from tiny_quantised import block_fp8, mxfp4
from tiny_qwen3_5 import DENSE, ODD, SPARSE, as_gguf, encoded, tiny_qwen3_5

GOLDEN = Path(__file__).parent.parent / "model/golden.txt"
SAMPLING = ["--seed=11", "--temperature=0.8", "--top-k=100", "--top-p=0.95", "--min-p=0.001"]
PENALTIES = ["--repetition-penalty=1.1", "--presence-penalty=0.2", "--frequency-penalty=0.1"]

SCALING = {"factor": 4.0, "original_max_position_embeddings": 128}
FOLDER_SETTINGS = {
    "gpt2": {"n_embd": 51, "n_head": 3, "activation_function": "gelu"},
    "llama": {"rope_scaling": {"rope_type": "llama3", **SCALING}, "mlp_bias": True},
    "mistral": {"sliding_window": 45},
    "ministral": {"sliding_window": 45, "layer_types": ["full_attention", "sliding_attention"]},
    "smollm3": {},
    "qwen2": {"rope_scaling": {"rope_type": "linear", **SCALING}},
    "qwen3": {"rope_scaling": {"rope_type": "yarn", **SCALING}},
}

CASES = [f"gguf/{name}/{kind}" for name in ARCHITECTURES for kind in WEIGHT_TYPES] + [
    f"folder/{name}/{kind}" for name in CLASSES for kind in ["f32", "f16", "bf16", "q8_0", "q4_0"]
]
CASES += [f"sparse/{name}/{kind}" for name in SPARSE_CLASSES for kind in ["f32", "q4_0", "fp8"]]
CASES += [f"q8-cache/{name}/bf16" for name in SPARSE_CLASSES]
CASES += ["published/deepseek_v3/fp8", "published/deepseek_v4/fp4", "published/gpt_oss/mxfp4"]
CASES += [f"gemma4/{shape}/Q8_0" for shape in SHAPES] + ["gemma4/odd/F32", "gemma4/odd/BF16"]
CASES += [f"delta/{name}/{kind}" for name in [DENSE, SPARSE] for kind in ["f32", "bf16", "Q4_0"]]
CASES += ["phi3/phi-3/Q8_0", "phi3/phi-3.5/F32", "phi3/phi-4-mini/IQ4_NL"]

QUANTISERS = {
    "fp8": block_fp8,
    "fp4": lambda model: block_fp8(model, scale_type="F8_E8M0", fp4_experts=True),
    "mxfp4": mxfp4,
}


def write_case(case, folder):
    """The model's path and its flags."""
    layout, name, kind = case.split("/")
    if layout in ("sparse", "q8-cache"):
        flags = ["--weights", kind, *["--kv-type=q8"] * (layout == "q8-cache")]
        return [write_folder(odd_model(name), folder / "model"), *flags]
    if layout == "gemma4":
        return [
            convert_gemma4(tiny_gemma4(name)).encode(kind, random=True).write(folder / "m.gguf")
        ]
    if layout == "phi3":
        file = convert_phi3(tiny_phi3(name)).encode(kind, random=True).write(folder / "m.gguf")
        return [file, *[f"--context={ORIGINAL}"] * (name == "phi-3.5")]
    if layout == "delta" and kind.isupper():
        return [
            encoded(as_gguf(tiny_qwen3_5(name)), kind, random=True).write(folder / "model.gguf")
        ]
    if layout == "delta":
        return [write_folder(tiny_qwen3_5(name, **ODD), folder / "model"), "--weights", kind]
    if layout == "published":
        model = tiny_model(
            name, rope_scaling={"rope_type": "yarn", "mscale": 1, "mscale_all_dim": 1, **SCALING}
        )
        return [write_folder(QUANTISERS[kind](model)[0], folder / "model", "BF16")]
    if layout == "folder":
        model = tiny_model(name, **({} if name == "gpt2" else ODD_SIZES), **FOLDER_SETTINGS[name])
        return [write_folder(model, folder / "model"), "--weights", kind]
    sizes = {"n_embd": 256, "n_inner": 256} if name == "gpt2" else K_QUANT_SIZES
    model = tiny_model(name, **(sizes if kind.endswith(("_K", "_XS")) else {}))
    return [convert(model).encode(kind, random=True).write(folder / "model.gguf")]


def read_golden():
    rows = [line.split() for line in GOLDEN.read_text().splitlines() if not line.startswith("#")]
    return {key: rest for key, *rest in rows}


def digests(isotile, case, folder):
    rows = folder / "rows.npy"
    flags = ["--raw", "-n24", "--ignore-eos", "--json", "--logits", rows, *SAMPLING, *PENALTIES]
    done = isotile("run", *write_case(case, folder), *flags, stdin=hashed.text(245))
    tokens = np.array(json.loads(done.stdout)["token_ids"], "<i4")
    return [hashlib.sha256(x.tobytes()).hexdigest() for x in (np.load(rows), tokens)]
