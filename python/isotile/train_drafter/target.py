"""The target in transformers, for what the engine does not hand out: its hidden states."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from .. import ModelFormatError


class Target:
    def __init__(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        transformers.utils.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        transformers.utils.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        try:
            model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto")
        except (OSError, ValueError) as error:
            raise ModelFormatError(f"transformers cannot load {folder}: {error}") from None
        # torch's grouped product refuses experts whose rows are no multiple of 16 bytes.
        if hasattr(model, "set_experts_implementation"):
            model.set_experts_implementation("eager")
        self._body = body = model.get_decoder()
        self.embedding: Tensor = model.get_input_embeddings().weight.detach()
        self.head: Tensor = model.get_output_embeddings().weight.detach()
        self.final_norm: Tensor = (
            body.norm if hasattr(body, "norm") else body.ln_f
        ).weight.detach()
        self.n_layers: int = body.config.num_hidden_layers
        self.context: int = body.config.max_position_embeddings
        # The tensors above keep the file's numbers, and RoPE's frequencies all their bits.
        for parameter in body.parameters():
            parameter.data = parameter.data.to(dtype)

    @torch.no_grad()
    def taps(self, tokens: Sequence[int] | Tensor, layers: Sequence[int]) -> Tensor:
        """The residual stream after each of `layers`: [T, layers * width], or a batch of these."""
        ids = torch.as_tensor(tokens, dtype=torch.long)
        output = self._body(ids.view(-1, ids.shape[-1]), output_hidden_states=True, use_cache=False)
        states = torch.cat([output.hidden_states[layer + 1] for layer in layers], -1)
        return states.view(*ids.shape, -1)
