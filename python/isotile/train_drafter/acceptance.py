"""What the engine would accept of a drafter's drafts, computed from the target's rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from . import hardware
from .blocks import Rows, columns, run_blocks
from .corpus import Rollout
from .model import Drafter


@dataclass
class Outcomes:
    """For each anchor and draft."""

    confidence: Tensor  # logits
    survival: Tensor  # the chance that it and all before it are accepted
    is_in_reply: Tensor
    visits: Tensor  # for each anchor, the chance that a step starts there

    @property
    def tokens_per_step(self) -> float:
        return len(self.visits) / float(self.visits.sum())


def coupled_chance(p: Tensor, q: Tensor, p_chosen: Tensor, q_chosen: Tensor) -> Tensor:
    """That a drafter with the target's Gumbel noise picks a token, given that the target did.

    It is 1 / sum_j max(p_j, q_j p_chosen / q_chosen). `p` and `q` may leave out tokens whose
    p is negligible.
    """
    scaled = q * p_chosen[..., None]
    excess = (p * q_chosen[..., None] - scaled).clamp(min=0).sum(-1)
    return q_chosen / (p_chosen + excess).clamp(min=1e-30)


def _chances(drafter: Drafter, rows: Rows, temperature: float) -> Tensor:
    logits = drafter.logits(rows.states, rows.markov_states).float()
    if temperature == 0:
        return (drafter.draft_tokens[logits.argmax(-1)] == rows.tokens).float()
    where, is_known = columns(drafter, rows.top_tokens)
    q = (logits / temperature).softmax(-1).gather(-1, where) * is_known
    p = (rows.top_logprobs / temperature).softmax(-1)
    # A token from outside the likeliest counts as rejected.
    is_chosen = rows.top_tokens == rows.tokens[..., None]
    return coupled_chance(p, q, (p * is_chosen).sum(-1), (q * is_chosen).sum(-1))


def visits_of(survival: Tensor) -> Tensor:
    """The chance that a step starts at each anchor of a reply, when all drafts are verified."""
    visits = [1.0] + [0.0] * (len(survival) + survival.shape[1])
    for n, alive in enumerate(survival.tolist()):
        for k, (reaches, passes) in enumerate(zip([1, *alive], [*alive, 0], strict=True)):
            visits[n + k + 1] += visits[n] * (reaches - passes)
    return torch.tensor(visits[: len(survival)])


@torch.no_grad()
def measure(drafter: Drafter, rollouts: Sequence[Rollout], dtype: torch.dtype) -> Outcomes:
    parts = []
    for rollout in rollouts:
        with hardware.autocast(dtype):
            rows = run_blocks(drafter, rollout, torch.arange(rollout.n_anchors))
            confidence = drafter.confidence(rows.states, rows.markov_states)
            survival = (_chances(drafter, rows, rollout.temperature) * rows.is_in_reply).cumprod(-1)
        parts.append((confidence, survival, rows.is_in_reply, visits_of(survival)))
    return Outcomes(*(torch.cat(each) for each in zip(*parts, strict=True)))
