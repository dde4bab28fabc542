"""Qwen's real vocabulary of 151,643 tokens, on a model of Qwen3-0.6B's shape with random weights.

What a mask costs depends on the tokens' bytes, so a made-up vocabulary would not do.
"""

import base64
import functools
import importlib.metadata
from pathlib import Path

import gguf

from shapes import BYTE_LETTERS, SHAPES, write_bf16

SHAPE = SHAPES["0.6B"]
END = "<|endoftext|>"
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@functools.cache
def ranks() -> dict[bytes, int]:
    package = importlib.metadata.distribution("dashscope")
    lines = Path(str(package.locate_file("dashscope/resources/qwen.tiktoken"))).read_bytes()
    return {base64.b64decode(line.split()[0]): i for i, line in enumerate(lines.splitlines())}


def spell(token: bytes) -> str:
    return "".join(BYTE_LETTERS[byte] for byte in token)


def write_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    tokens = ranks()
    controls = [END, *(f"<|spare_{i}|>" for i in range(size - len(tokens) - 1))]
    halves = ((token[:i], token[i:]) for token in tokens for i in range(1, len(token)))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([*map(spell, tokens), *controls])
    kinds = [gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.CONTROL] * len(controls)
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [f"{spell(a)} {spell(b)}" for a, b in halves if a in tokens and b in tokens]
    )
    writer.add_eos_token_id(len(tokens))


def model_file(folder: Path) -> Path:
    path = folder / "0.6B-qwen-BF16.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_bf16(SHAPE, path.with_suffix(".part"), write_vocabulary)
        path.with_suffix(".part").rename(path)
    return path
