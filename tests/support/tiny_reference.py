"""The logits of transformers for a folder, in f32 with eager attention."""

import torch
from transformers import AutoModelForCausalLM


def load(folder):
    """Fails if the folder lacks a weight, which transformers would make up."""
    reference, report = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not report["missing_keys"], report
    return reference


@torch.no_grad()
def forward(reference, token_ids):
    return reference(torch.tensor([token_ids]), use_cache=False).logits[0].numpy()


def reference_logits(folder, token_ids):
    return forward(load(folder), token_ids)
