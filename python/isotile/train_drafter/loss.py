"""DSpark's loss: cross-entropy, distance from the target, and the confidence head's error."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .blocks import Rows, columns
from .model import Drafter

_N_STAND_INS = 256
_COLUMN_STEP = 256


def _log_q(drafter: Drafter, rows: Rows, where: Tensor, generator: torch.Generator) -> Tensor:
    """The drafter's logprobs of the columns `where`.

    The whole head would cost as much as all the rest, so a random few stand in for the columns
    that no row asks about.
    """
    is_asked = torch.zeros(len(drafter.head), dtype=torch.bool)
    is_asked[where] = True
    asked, others = is_asked.nonzero()[:, 0], (~is_asked).nonzero()[:, 0]
    n_stand_ins = _N_STAND_INS + -len(asked) % _COLUMN_STEP
    stand_ins = others[torch.randperm(len(others), generator=generator)[:n_stand_ins]]
    logits = drafter.logits(rows.states, rows.markov_states, torch.cat([asked, stand_ins]))
    offsets = torch.zeros(logits.shape[-1], dtype=logits.dtype)
    if len(others):
        offsets[len(asked) :] = math.log(len(others) / len(stand_ins))
    return (logits + offsets).log_softmax(-1).gather(-1, (is_asked.cumsum(0) - 1)[where]).float()


def draft_loss(
    drafter: Drafter, rows: Rows, imitation: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The sum over the rows that lie in the reply, and their number.

    A share `imitation` of the first two terms gives way to the cross-entropy with the target's
    whole distribution.
    """
    where, is_known = columns(drafter, torch.cat([rows.tokens[..., None], rows.top_tokens], -1))
    log_q = _log_q(drafter, rows, where, generator)
    cross_entropy = -log_q[..., 0] * is_known[..., 0]
    log_q, p = log_q[..., 1:], rows.top_logprobs.exp() * is_known[..., 1:]
    # 1 - TV, without what the two share outside the target's likeliest tokens.
    overlap = torch.minimum(log_q.exp(), p).sum(-1)
    loss = 0.1 * cross_entropy + 0.9 * 2 * (1 - overlap)
    loss = torch.lerp(loss, -(p * log_q).sum(-1), imitation)
    confidence = drafter.confidence(rows.states, rows.markov_states)
    loss = loss + functional.binary_cross_entropy_with_logits(
        confidence, overlap.detach(), reduction="none"
    )
    return (loss * rows.is_in_reply).sum(), rows.is_in_reply.sum()
