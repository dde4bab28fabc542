"""Runs the blocks of many anchors of a rollout in one pass, and lines them up with the target."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from . import hardware
from .corpus import Rollout
from .model import Drafter


@dataclass
class Rows:
    """The drafts of all blocks, as [anchors, drafts, ...]. Each is fed its true previous token."""

    states: Tensor
    markov_states: Tensor
    is_in_reply: Tensor
    tokens: Tensor  # that the target chose
    top_tokens: Tensor
    top_logprobs: Tensor


def run_blocks(
    drafter: Drafter, rollout: Rollout, anchors: Tensor, n_rows: int | None = None
) -> Rows:
    """`anchors` are indices into the reply."""
    positions = rollout.n_prompt + anchors
    n_context = int(positions.max())
    taps = rollout.taps[:n_context]
    taps = functional.pad(taps, (0, 0, 0, hardware.padded(n_context) - n_context))
    states = drafter(taps.float(), positions, rollout.tokens[positions], n_rows)
    wanted = anchors[:, None] + torch.arange(1, states.shape[1] + 1)
    index = wanted.clamp(max=rollout.n_anchors)
    reply = rollout.tokens[rollout.n_prompt :]
    return Rows(
        states,
        drafter.markov_states(reply[index - 1]),
        wanted == index,
        reply[index],
        rollout.top_tokens[index].long(),
        rollout.top_logprobs[index],
    )


def columns(drafter: Drafter, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Where target ids lie among the drafter's logits, and whether they are there at all."""
    known = drafter.draft_tokens
    found = torch.searchsorted(known, tokens).clamp(max=len(known) - 1)
    return found, known[found] == tokens
