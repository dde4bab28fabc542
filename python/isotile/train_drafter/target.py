"""The target in transformers, for what the engine does not hand out: its hidden states."""

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from torch import Tensor

from .. import ModelFormatError


class Target:
    def __init__(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        transformers.utils.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        transformers.utils.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        try:
            # "auto" first, so that these three keep the numbers that the file has.
            model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto")
        except (OSError, ValueError) as error:
            raise ModelFormatError(f"transformers cannot load {folder}: {error}") from None
        self._body = body = model.base_model
        self.embedding: Tensor = model.get_input_embeddings().weight.detach()
        self.head: Tensor = model.get_output_embeddings().weight.detach()
        self.final_norm: Tensor = (
            body.norm if hasattr(body, "norm") else body.ln_f
        ).weight.detach()
        self.n_layers: int = model.config.num_hidden_layers
        # Buffers stay as they are, because RoPE's frequencies need all their bits.
        for parameter in body.parameters():
            parameter.data = parameter.data.to(dtype)

    @torch.no_grad()
    def taps(self, tokens: Sequence[int] | Tensor, layers: Sequence[int]) -> Tensor:
        """The residual stream after each of `layers`, as [tokens, layers * width]."""
        ids = torch.as_tensor(tokens, dtype=torch.long)[None]
        states = self._body(ids, output_hidden_states=True, use_cache=False).hidden_states
        return torch.cat([states[layer + 1][0] for layer in layers], -1)
