"""Tiny models in block FP8 and in MXFP4, as their makers publish them.

Each function returns the quantised model, and one in F32 with the values that its codes stand for.
Scales are made up, so that neighbouring blocks differ, and the codes are rounded to suit them.
"""

import re
from dataclasses import replace

import numpy as np

import hashed
from tiny_folder import Stored

# The matrices that the makers leave in floating point.
UNQUANTISED = re.compile(r"embed|head\.weight|\.gate\.|router|weights_proj|compressor|eh_proj")


def magnitudes(n_codes, n_fraction_bits, bias):
    exponents, fractions = np.divmod(np.arange(n_codes), 2**n_fraction_bits)
    integers = fractions + (exponents > 0) * 2**n_fraction_bits
    return np.ldexp(np.float32(integers), np.maximum(exponents, 1) - bias - n_fraction_bits)


E4M3, E2M1 = magnitudes(127, 3, 7), magnitudes(8, 1, 1)


def nearest(values, table):
    """The codes and their values. Large values saturate, and ties go to the even code."""
    middles = (table[1:] + table[:-1]) / 2
    low, high = (np.searchsorted(middles, np.abs(values), side) for side in ["left", "right"])
    codes = np.where(low % 2, high, low)
    signs = np.signbit(values) << (len(table) - 1).bit_length()
    return (codes | signs).astype(np.uint8), np.copysign(table[codes], values)


def quantise(name, values, table, block, powers_of_two):
    """The codes, the scales and the values. Blocks lie on the last two axes."""
    *outer, n_rows, n_columns = values.shape
    grid = (*outer, -(-n_rows // block[0]), -(-n_columns // block[1]))
    _, exponent = np.frexp(np.abs(values).max() / table[-1])
    steps = hashed.octets(f"{name} exponents", grid).astype(np.int32) % (3 if table is E4M3 else 2)
    scales = np.ldexp(np.float32(1), exponent + steps - (table is E2M1))
    if not powers_of_two:
        scales *= 1.5 + hashed.uniform(f"{name} scales", grid, -1)
    spread = scales.repeat(block[0], -2).repeat(block[1], -1)[..., :n_rows, :n_columns]
    codes, rounded = nearest(values / spread, table)
    return codes, scales, rounded * spread


def e8m0(scales):
    return (scales.view(np.uint32) >> 23).astype(np.uint8)


def quantise_fp4(name, values):
    """Two codes to a byte, the first in the low half, and a scale for each 32."""
    codes, scales, values = quantise(name, values, E2M1, (1, 32), powers_of_two=True)
    return codes[..., 0::2] | codes[..., 1::2] << 4, e8m0(scales), values


def scale_name(model, name):
    if not name.endswith(".weight"):
        return f"{name}_scale_inv"
    suffix = "scale" if "embed.weight" in model.tensors else "weight_scale_inv"
    return name.removesuffix("weight") + suffix


def block_fp8(model, block=(128, 128), scale_type="F32", fp4_experts=False):
    """`scale_type` may be F8_E8M0. V4 has that, and its routed experts may be in FP4."""
    tensors, plain = dict(model.tensors), dict(model.tensors)
    for name, values in model.tensors.items():
        if values.ndim < 2 or not name.endswith((".weight", "_proj")) or UNQUANTISED.search(name):
            continue
        if fp4_experts and ".experts." in name:
            codes, scales, plain[name] = quantise_fp4(name, values)
            tensors[name], scales = Stored("I8", codes), Stored("F8_E8M0", scales)
        else:
            codes, scales, plain[name] = quantise(name, values, E4M3, block, scale_type != "F32")
            tensors[name] = Stored("F8_E4M3", codes)
            scales = Stored(scale_type, scales if scale_type == "F32" else e8m0(scales))
        tensors[scale_name(model, name)] = scales
    method = {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": "dynamic",
        "weight_block_size": list(block),
    }
    if scale_type != "F32":
        method["scale_fmt"] = "ue8m0"
    config = model.config | {"quantization_config": method}
    if model.config["model_type"] == "deepseek_v4":
        config["expert_dtype"] = "fp4" if fp4_experts else "fp8"
    return replace(model, config=config, tensors=tensors), replace(model, tensors=plain)


def mxfp4(model):
    """gpt-oss, whose blocks are [expert, output, input] though its floats are not."""
    tensors, plain = dict(model.tensors), dict(model.tensors)
    for name in [name for name in model.tensors if name.endswith("_proj")]:
        codes, scales, values = quantise_fp4(name, tensors.pop(name).swapaxes(1, 2))
        tensors[f"{name}_blocks"] = codes.reshape(*scales.shape, 16)
        tensors[f"{name}_scales"] = scales
        plain[name] = values.swapaxes(1, 2)
    kept = [
        "model.layers.*.self_attn",
        "model.layers.*.mlp.router",
        "model.embed_tokens",
        "lm_head",
    ]
    method = {"quant_method": "mxfp4", "modules_to_not_convert": kept}
    config = model.config | {"quantization_config": method}
    return replace(model, config=config, tensors=tensors), replace(model, tensors=plain)
