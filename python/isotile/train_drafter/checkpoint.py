"""A drafter's folder, in the layout of speculators or of DeepSpec."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from .. import ModelFormatError, UnsupportedError
from .config import from_json, to_json
from .files import write_atomically
from .model import Drafter

FORMAT = 1  # of what is under the key "isotile"
N_NORM_NUMBERS = 16


def our_section(target: str, final_norm: Tensor, calibration: dict[str, Any]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "target": target,
        "target_norm": final_norm[:N_NORM_NUMBERS].float().tolist(),
        "calibration": calibration,
    }


def save(
    drafter: Drafter,
    folder: Path,
    layout: str = "speculators",
    *,
    ours: dict[str, Any] | None = None,
    with_embedding: bool = False,
    dtype: torch.dtype = torch.float32,
) -> None:
    config = to_json(drafter.config, layout) | ({"isotile": ours} if ours else {})
    tensors = {**drafter.state_dict(), "lm_head.weight": drafter.head}
    if with_embedding:
        tensors["embed_tokens.weight"] = drafter.embedding
    tensors = {name: each.to(dtype).contiguous().clone() for name, each in tensors.items()}
    tokens = drafter.draft_tokens
    if len(tokens) != drafter.config.vocab_size:
        tensors["d2t"] = tokens - torch.arange(len(tokens))
        tensors["t2d"] = torch.isin(torch.arange(drafter.config.vocab_size), tokens)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(
        folder / "model.safetensors", safetensors.torch.save(tensors, {"format": "pt"})
    )
    write_atomically(folder / "config.json", json.dumps(config, indent=2).encode() + b"\n")


def load(folder: Path, embedding: Tensor | None = None, head: Tensor | None = None) -> Drafter:
    """`embedding` and `head` are the target's, and serve where the checkpoint has none."""
    content = json.loads((folder / "config.json").read_bytes())
    if (found := (content.get("isotile") or {}).get("format", FORMAT)) != FORMAT:
        raise UnsupportedError(
            f"{folder} has format {found}, and this isotile reads format {FORMAT}; update isotile"
        )
    config = from_json(content)
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    tokens = torch.arange(config.draft_vocab_size)
    if config.draft_vocab_size != config.vocab_size:
        if "d2t" not in tensors:
            raise ModelFormatError(f"{folder} has a draft vocabulary but no tensor d2t")
        tokens += tensors["d2t"]
    embedding = tensors.pop("embed_tokens.weight", embedding)
    head = tensors.pop("lm_head.weight", None if head is None else head[tokens])
    if embedding is None or head is None:
        lacking = "embedding" if embedding is None else "head"
        raise ModelFormatError(f"{folder} has no {lacking} of its own; pass the target's")
    for name in "d2t", "t2d", "verifier_lm_head.weight", "verifier_norm.weight":
        tensors.pop(name, None)
    drafter = Drafter(config, embedding, head, tokens)
    try:
        drafter.load_state_dict(tensors)
    except RuntimeError as error:
        detail = " ".join(str(error).split())
        raise ModelFormatError(f"{folder} does not match its config.json: {detail}") from None
    return drafter
