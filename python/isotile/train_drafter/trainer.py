"""Optimiser steps on a drafter."""

import copy
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import hardware
from .blocks import run_blocks
from .corpus import Rollout
from .loss import draft_loss
from .model import Drafter
from .muon import Muon

_MOST_ANCHORS = 512  # of a rollout in one step
_ROLLOUTS = 8  # in a step
_MUON_RATE = 0.015
_MUON_DECAY = 0.1
_ADAM_RATE = 0.01
_DECAY, _EARLY_DECAY = 4, 2
_WARM_UP = 0.01
_COOL_DOWN = 0.6
_IMITATION = 0.6, 0.8  # between these shares of the run, the loss changes to DSpark's


def _tap_gains(rollouts: Sequence[Rollout], width: int) -> Tensor:
    """Evens out the taps, whose sizes differ a hundredfold, and tames their outlying channels."""
    sizes = torch.cat([each.taps[each.n_prompt :] for each in rollouts[:32]]).float().abs().mean(0)
    sizes = sizes.view(-1, width)
    return 1 / sizes.maximum(sizes.median(1, keepdim=True).values).clamp(min=1e-8).flatten()


@dataclass
class _Share:
    """A worker's part of a step."""

    loss: float
    n_rows: int
    n_anchors: int
    gradients: Sequence[Tensor]


def worker_count(n_threads: int) -> int:
    """The products are too small to split well, so threads take whole rollouts."""
    return min(n_threads, _ROLLOUTS)


class Trainer:
    def __init__(
        self,
        drafter: Drafter,
        rollouts: Sequence[Rollout],
        dtype: torch.dtype,
        seed: int,
        n_workers: int = 1,
    ) -> None:
        self.n_steps = self.n_anchors = 0
        self._original, self._rollouts, self._dtype, self._seed = drafter, rollouts, dtype, seed
        self._n_workers, self._pool = n_workers, ThreadPoolExecutor(n_workers)
        self._gains = _tap_gains(rollouts, drafter.config.width)
        self._drafter = self._copy(drafter)
        self._drafter.head = drafter.head.to(dtype)
        self._drafter.fc.register_forward_pre_hook(lambda _, taps: taps[0] * self._gains)
        assert self._drafter.markov_head is not None
        self._drafter.markov_head.markov_w1.sparse = True

        # What is added to the residual stream must be on the scale of the embedding.
        stream = drafter.embedding_spread()
        matrices, others = [], []
        for name, weight in self._drafter.named_parameters():
            if weight.ndim == 2 and name.startswith(("fc.", "layers.")):
                scale = stream if name.endswith(("o_proj.weight", "down_proj.weight")) else 1
                matrices.append(
                    {"params": weight, "peak": _MUON_RATE * scale, "decay": _MUON_DECAY / scale}
                )
            else:
                scale = 0.1 if name.startswith("confidence") else 0.3 if "w2" in name else 1
                others.append({"params": weight, "peak": _ADAM_RATE * scale})
        self._optimisers: list[torch.optim.Optimizer] = [
            *(Muon([group], dtype) for group in matrices),
            torch.optim.Adam(others, betas=(0.9, 0.99), fused=True),
        ]

    @staticmethod
    def _copy(drafter: Drafter) -> Drafter:
        return copy.deepcopy(drafter, {id(each): each for each in drafter.buffers()})

    def _rollout(self, place: int) -> Rollout:
        epoch, index = divmod(self.n_steps * _ROLLOUTS + place, len(self._rollouts))
        order = torch.randperm(len(self._rollouts), generator=self._generator(f"epoch {epoch}"))
        return self._rollouts[int(order[index])]

    def _generator(self, purpose: str) -> torch.Generator:
        """Chance has no state to save, so a resumed run draws what an unbroken one would."""
        return torch.Generator().manual_seed(zlib.crc32(f"{self._seed} {purpose}".encode()))

    def _block_lengths(self, decay: float) -> list[int]:
        """Row k, from 0, has the weight exp(-k / decay) by being run in that share of blocks."""
        offset = torch.rand(1, generator=self._generator(f"lengths {self.n_steps}"))
        levels = (torch.arange(_ROLLOUTS) + offset) / _ROLLOUTS
        shares = torch.exp(-torch.arange(self._drafter.config.block_size) / decay)
        return (levels[:, None] <= shares).sum(1).tolist()

    def _work(self, imitation: float, worker: int) -> _Share:
        lengths = self._block_lengths(_EARLY_DECAY if imitation else _DECAY)
        losses, n_anchors = [], 0
        # Under one autocast and one backward pass, weights and gradients are converted once.
        with hardware.autocast(self._dtype):
            for place in range(worker, _ROLLOUTS, self._n_workers):
                rollout = self._rollout(place)
                generator = self._generator(f"anchors {self.n_steps} {place}")
                anchors = torch.randperm(rollout.n_anchors, generator=generator)[:_MOST_ANCHORS]
                anchors = anchors[: hardware.trimmed(len(anchors))]
                rows = run_blocks(self._drafter, rollout, anchors, lengths[place])
                losses.append(draft_loss(self._drafter, rows, imitation, generator))
                n_anchors += len(anchors)
        loss, n_rows = (torch.stack(each).sum() for each in zip(*losses, strict=True))
        gradients = torch.autograd.grad(loss, list(self._drafter.parameters()))
        return _Share(loss.item(), int(n_rows), n_anchors, gradients)

    def step(self, elapsed: float) -> float:
        """One step at the share `elapsed` of the run. Gives its loss."""
        start, end = _IMITATION
        imitation = min(max((end - elapsed) / (end - start), 0), 1)
        shares = list(self._pool.map(partial(self._work, imitation), range(self._n_workers)))
        n_rows = sum(share.n_rows for share in shares)
        for i, weight in enumerate(self._drafter.parameters()):
            weight.grad = torch.zeros_like(weight)
            for share in shares:
                weight.grad.add_(share.gradients[i], alpha=1 / n_rows)
        torch.nn.utils.clip_grad_norm_(self._drafter.parameters(), 1)
        rate = min((elapsed + 0.001) / _WARM_UP, 1, (1 - elapsed) / _COOL_DOWN)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["peak"]
        list(self._pool.map(lambda optimiser: optimiser.step(), self._optimisers))
        self.n_steps += 1
        self.n_anchors += sum(share.n_anchors for share in shares)
        return sum(share.loss for share in shares) / n_rows

    def drafter(self) -> Drafter:
        """A copy that takes the taps as the target gives them."""
        weights = self._drafter.state_dict()
        drafter = self._copy(self._original)
        drafter.load_state_dict({**weights, "fc.weight": weights["fc.weight"] * self._gains})
        return drafter

    def state(self) -> dict[str, Any]:
        return {
            "counts": (self.n_steps, self.n_anchors),
            "weights": self._drafter.state_dict(),
            "optimisers": [each.state_dict() for each in self._optimisers],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.n_steps, self.n_anchors = state["counts"]
        self._drafter.load_state_dict(state["weights"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
