"""Chooses a drafter's shape for a target, and its first weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .config import Config
from .corpus import Rollout
from .model import Drafter
from .recipe import Recipe
from .target import Target

_HEAD_SIZE = 64
_MOST_HEADS = 12
_FIRST_LOGIT_SPREAD = 2


def tapped_layers(n_layers: int) -> tuple[int, ...]:
    """The embedding tells what can be copied, and the last that is allowed what comes next."""
    wanted = -1, n_layers // 3, 3 * n_layers // 4, n_layers - 2
    return tuple(sorted({min(layer, n_layers - 2) for layer in wanted}))


def _token_counts(rollouts: Sequence[Rollout], vocab_size: int) -> Tensor:
    """Expected counts, which also rank the tokens that were never drawn."""
    counts = torch.zeros(vocab_size)
    for each in rollouts:
        counts.index_add_(0, each.top_tokens.flatten(), each.top_logprobs.flatten().exp())
    return counts


def _principal_parts(rows: Tensor, sample: Tensor, n_parts: int) -> Tensor:
    """Each row's coordinates along the main axes of `sample`, with a spread of about 1."""
    mean = sample.mean(0)
    variances, axes = torch.linalg.eigh((sample - mean).T.cov())
    parts = (rows - mean) @ (axes / variances.clamp(min=1e-12).sqrt())[:, -n_parts:]
    return nn.functional.pad(parts, (0, n_parts - parts.shape[1]))


def _start_by_copying(drafter: Drafter, signs: Tensor) -> None:
    """The first layer looks for the anchor's token, and hands on the target's last tap there."""
    width, attention = drafter.config.width, drafter.layers[0].get_submodule("self_attn")
    q, k, v, o = (attention.get_parameter(f"{name}_proj.weight") for name in "qkvo")
    drafter.fc.weight.mul_(0.3)
    drafter.fc.weight[:, :width] += 0.5 * torch.eye(width)
    drafter.fc.weight[:, -width:] += 0.7 * torch.eye(width)
    k.copy_(q)
    v.copy_(0.6 * torch.eye(len(v), width))
    o.copy_(2 * drafter.embedding_spread() * signs[:, None] * torch.eye(width, len(v)))


@torch.no_grad()
def new_drafter(target: Target, name: str, recipe: Recipe, rollouts: Sequence[Rollout]) -> Drafter:
    vocab_size, width = target.embedding.shape
    counts = _token_counts(rollouts, vocab_size)
    by_count = counts.argsort(descending=True, stable=True)
    tokens = by_count[: recipe.draft_vocab].sort().values
    n_heads = max(1, min(width // _HEAD_SIZE, _MOST_HEADS))
    config = Config(
        vocab_size=vocab_size,
        draft_vocab_size=len(tokens),
        width=width,
        mlp_width=recipe.mlp_width,
        n_heads=n_heads,
        # All that a block learns of the target's state passes through the values.
        n_kv_heads=n_heads,
        head_size=_HEAD_SIZE,
        taps=tapped_layers(target.n_layers),
        mask_token=int(by_count[-1]),
        sliding=(True,) * recipe.layers,
        window=recipe.window,
        block_size=recipe.drafts,
        markov_rank=recipe.markov_rank,
        target=name,
    )
    # Softmax ignores what all rows share, and without it BF16 and Q8_0 lose less.
    head = target.head[tokens].float()
    head -= head.mean(0)
    torch.manual_seed(recipe.seed)
    drafter = Drafter(config, target.embedding, head, tokens)
    for key, weight in drafter.named_parameters():
        if key.endswith(("o_proj.weight", "down_proj.weight", "w2.weight", "head.proj.weight")):
            weight.zero_()
    # With a tied head and equal signs, the drafter would begin by being sure of its own input.
    typical_row = head.norm(dim=1) @ counts[tokens] / counts[tokens].sum()
    signs = 2 * torch.randint(2, (width,)) - 1
    drafter.norm.weight.copy_(signs * _FIRST_LOGIT_SPREAD / typical_row)
    _start_by_copying(drafter, signs)
    assert drafter.markov_head is not None
    embedding = target.embedding.float()
    parts = _principal_parts(embedding, embedding[tokens], recipe.markov_rank)
    drafter.markov_head.markov_w1.weight.copy_(parts)
    return drafter
