"""GGUF files with the shapes of real models and seeded random weights.

Speed depends on shapes and not on values, so these stand in for models that need not be
downloaded. llama.cpp's own quantiser makes the quantised files.
"""

import ctypes
import itertools
import math
import string
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from peer import load_llama_cpp


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    experts: int = 0  # each of `mlp_width`
    used_experts: int = 0
    has_own_head: bool = False
    delta_heads: int = 0  # of Gated DeltaNet, which three layers of four then have


DELTA_HEAD_SIZE, DELTA_TAPS = 128, 4

SHAPES = {
    "135M": Shape("llama", 30, 576, 1536, 9, 3, 64, 49152),  # SmolLM2-135M
    "0.6B": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936),  # Qwen3-0.6B
    "0.8B": Shape("qwen35", 24, 1024, 3584, 8, 2, 256, 248320, delta_heads=16),  # Qwen3.5-0.8B
    "1B": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256),  # Llama-3.2-1B
    "tiny": Shape("llama", 1, 32, 32, 1, 1, 16, 512),  # for measuring all but the model
}

EXPERT_SHAPES = {
    # Qwen3-30B-A3B scaled down: a token uses 8 of 128 experts, and about a ninth of the weights.
    "1B-A0.1B": Shape("qwen3moe", 12, 768, 256, 12, 2, 128, 32768, 128, 8, has_own_head=True),
    # Fewer and wider experts, of which a token uses a quarter.
    "1B-A0.3B": Shape("qwen3moe", 18, 1024, 512, 16, 8, 64, 32768, 32, 8, has_own_head=True),
}

# How a byte-level vocabulary spells each byte.
PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_LETTERS = {byte: chr(byte) for byte in PRINTABLE} | {
    byte: chr(0x100 + i) for i, byte in enumerate(sorted(set(range(256)) - set(PRINTABLE)))
}

Vocabulary = Callable[[gguf.GGUFWriter, int], None]


def write_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """An end token, the 256 bytes, and then all words of lower-case letters by length."""
    alphabet = list(BYTE_LETTERS.values())
    words = (
        "".join(letters)
        for length in itertools.count(2)
        for letters in itertools.product(string.ascii_lowercase, repeat=length)
    )
    merged = list(itertools.islice(words, size - 1 - len(alphabet)))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(["<|endoftext|>", *alphabet, *merged])
    writer.add_token_types([gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * (size - 1))
    writer.add_token_merges([f"{word[:-1]} {word[-1]}" for word in merged])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)


Sizes = dict[str, tuple[int, ...]]


def delta_shapes(shape: Shape) -> Sizes:
    width, heads, inner = shape.width, shape.delta_heads, shape.delta_heads * DELTA_HEAD_SIZE
    return {
        "attn_qkv": (3 * inner, width),
        "attn_gate": (inner, width),
        "ssm_beta": (heads, width),
        "ssm_alpha": (heads, width),
        "ssm_conv1d": (3 * inner, DELTA_TAPS),
        "ssm_a": (heads,),
        "ssm_dt.bias": (heads,),
        "ssm_norm": (DELTA_HEAD_SIZE,),
        "ssm_out": (width, inner),
    }


def layer_shapes(shape: Shape, index: int) -> Sizes:
    width, queries = shape.width, shape.heads * shape.head_size
    is_recurrent = shape.delta_heads and (index + 1) % 4
    attention: Sizes = {
        "attn_q": (2 * queries if shape.delta_heads else queries, width),
        "attn_k": (shape.kv_heads * shape.head_size, width),
        "attn_v": (shape.kv_heads * shape.head_size, width),
        "attn_output": (width, queries),
    }
    layer: Sizes = {
        "attn_norm": (width,),
        **(delta_shapes(shape) if is_recurrent else attention),
        "post_attention_norm" if shape.delta_heads else "ffn_norm": (width,),
    }
    mlp = {
        "ffn_gate": (shape.mlp_width, width),
        "ffn_up": (shape.mlp_width, width),
        "ffn_down": (width, shape.mlp_width),
    }
    if shape.experts:
        layer["ffn_gate_inp"] = (shape.experts, width)
        layer |= {f"{name}_exps": (shape.experts, *size) for name, size in mlp.items()}
    else:
        layer |= mlp
    if shape.architecture.startswith("qwen3") and not is_recurrent:
        layer["attn_q_norm"] = layer["attn_k_norm"] = (shape.head_size,)
    return {f"blk.{index}.{name}": size for name, size in layer.items()}


def tensor_shapes(shape: Shape) -> Sizes:
    width = shape.width
    layers = {
        name: size for i in range(shape.layers) for name, size in layer_shapes(shape, i).items()
    }
    head = {"output": (shape.vocabulary, width)} if shape.has_own_head else {}
    return {"token_embd": (shape.vocabulary, width), "output_norm": (width,), **layers, **head}


def deviation(shape: Shape, name: str, n_inputs: int) -> float:
    """Of a matrix's weights.

    Random attention adds much the same vector to every token. Beside a small embedding, that would
    send them all to the same few experts.
    """
    return 4.0 if shape.experts and name == "token_embd" else math.pow(n_inputs, -0.5)


def write_delta_keys(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_rope_dimension_count(shape.head_size // 4)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_ssm_conv_kernel(DELTA_TAPS)
    writer.add_ssm_state_size(DELTA_HEAD_SIZE)
    writer.add_ssm_group_count(shape.delta_heads)
    writer.add_ssm_time_step_rank(shape.delta_heads)
    writer.add_ssm_inner_size(shape.delta_heads * DELTA_HEAD_SIZE)


def write_bf16(shape: Shape, path: Path, vocabulary: Vocabulary = write_vocabulary) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)
    writer.add_block_count(shape.layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.mlp_width)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_rope_freq_base(1e5)
    writer.add_layer_norm_rms_eps(1e-5)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.used_experts)
        writer.add_expert_feed_forward_length(shape.mlp_width)
    if shape.delta_heads:
        write_delta_keys(writer, shape)
    vocabulary(writer, shape.vocabulary)
    random = np.random.default_rng(1)
    for name, size in tensor_shapes(shape).items():
        values = random.standard_normal(size, dtype=np.float32)
        if name.endswith(("ssm_a", ".bias")):  # a rate of decay must be negative
            writer.add_tensor(name, -np.exp(values - 1))
            continue
        if len(size) == 1:
            writer.add_tensor(f"{name}.weight", 1 + values / 4)
            continue
        values *= deviation(shape, name, size[-1])
        if name.endswith(("ffn_gate_inp", "ssm_conv1d")):
            writer.add_tensor(f"{name}.weight", values)
        else:
            halves = (values.view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)
            writer.add_tensor(f"{name}.weight", halves, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantise(source: Path, weights: str, target: Path) -> None:
    llama = load_llama_cpp()
    options = llama.llama_model_quantize_default_params()
    options.ftype = gguf.LlamaFileType[f"MOSTLY_{weights}"]
    if llama.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(options)) != 0:
        raise RuntimeError(f"llama.cpp could not quantise {source} to {weights}")


def model_file(folder: Path, shape: str, weights: str) -> Path:
    """The file of a shape in a GGUF file type such as Q4_0, made on first use."""
    path = folder / f"{shape}-{weights}.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        if weights == "BF16":
            write_bf16((SHAPES | EXPERT_SHAPES)[shape], unfinished)
        else:
            quantise(model_file(folder, shape, "BF16"), weights, unfinished)
        unfinished.rename(path)
    return path


def weight_bytes(file: Path) -> int:
    """What one decode step reads: these shapes tie their head to the embedding."""
    return sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(file).tensors)
