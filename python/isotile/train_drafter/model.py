"""The DSpark drafter, and the reference for the engine's forward pass.

Parameters have the names that both checkpoint layouts give them. In shapes, T counts context
positions, A anchors, B the rows of a block and G its drafts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import Config

_ALL = slice(None)


class Norm(nn.Module):
    def __init__(self, size: int, epsilon: float) -> None:
        super().__init__()
        self.weight, self.epsilon = nn.Parameter(torch.ones(size)), epsilon

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + self.epsilon) * self.weight


def _rotate(x: Tensor, positions: Tensor, theta: float) -> Tensor:
    """Half-split RoPE of x[rows, heads, size]."""
    half = x.shape[-1] // 2
    angles = positions[:, None, None] * theta ** (-torch.arange(half, dtype=torch.float64) / half)
    cos, sin = angles.cos().float(), angles.sin().float()
    low, high = x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class Attention(nn.Module):
    def __init__(self, config: Config, slides: bool) -> None:
        super().__init__()
        self.config = config
        self.window = config.window if slides else None
        self.is_causal = slides and config.sliding_is_causal
        n_query, n_kv = config.n_heads * config.head_size, config.n_kv_heads * config.head_size
        self.q_proj = nn.Linear(config.width, n_query, config.attention_bias)
        self.k_proj = nn.Linear(config.width, n_kv, config.attention_bias)
        self.v_proj = nn.Linear(config.width, n_kv, config.attention_bias)
        self.o_proj = nn.Linear(n_query, config.width, config.attention_bias)
        self.q_norm = Norm(config.head_size, config.norm_epsilon)
        self.k_norm = Norm(config.head_size, config.norm_epsilon)

    def _heads(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (-1, self.config.head_size))

    def _keys_and_values(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Each is [query heads, rows, size]."""
        keys = _rotate(self.k_norm(self._heads(self.k_proj(x))), positions, self.config.rope_theta)
        values = self._heads(self.v_proj(x))
        if (n_sharing := self.config.n_heads // self.config.n_kv_heads) > 1:
            keys, values = (each.repeat_interleave(n_sharing, 1) for each in (keys, values))
        return keys.to(values.dtype).transpose(0, 1), values.transpose(0, 1)

    def forward(self, x: Tensor, context: Tensor, anchors: Tensor) -> Tensor:
        """x[A * B, width] attends to context[T, width] before its anchor and to its own block."""
        block, past = torch.arange(len(x) // len(anchors)), torch.arange(len(context))
        blocks = len(anchors), len(block)
        positions = (anchors[:, None] + block).flatten()
        past_keys, past_values = self._keys_and_values(context, past)
        keys, values = self._keys_and_values(x, positions)
        keys, values = torch.unflatten(keys, 1, blocks), torch.unflatten(values, 1, blocks)
        queries = self.q_norm(self._heads(self.q_proj(x)))
        queries = _rotate(queries, positions, self.config.rope_theta) * self.config.head_size**-0.5
        queries = queries.to(values.dtype).transpose(0, 1).contiguous()

        age = anchors[:, None, None] - past
        is_hidden = (age < 1) | (age > (self.window or len(past)))
        is_later = (block[:, None] < block) & self.is_causal
        mask = torch.cat([is_hidden.expand(*blocks, -1), is_later.expand(*blocks, -1)], -1)
        # Scoring each block apart avoids a square of A * B rows that is nearly all masked.
        on_past = (queries @ past_keys.mT).unflatten(1, blocks)
        on_block = queries.unflatten(1, blocks) @ keys.mT
        scores = torch.cat([on_past, on_block], -1)
        weights = (scores + torch.where(mask, -torch.inf, 0).to(scores.dtype)).softmax(-1)
        on_past, on_block = torch.split(weights, [len(past), len(block)], -1)
        mixed = on_past.flatten(1, 2) @ past_values + (on_block @ values).flatten(1, 2)
        output: Tensor = self.o_proj(mixed.transpose(0, 1).flatten(1))
        return output


class Mlp(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.width, config.mlp_width, bias=False)
        self.up_proj = nn.Linear(config.width, config.mlp_width, bias=False)
        self.down_proj = nn.Linear(config.mlp_width, config.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))
        return output


class Layer(nn.Module):
    def __init__(self, config: Config, slides: bool) -> None:
        super().__init__()
        self.input_layernorm = Norm(config.width, config.norm_epsilon)
        self.self_attn = Attention(config, slides)
        self.post_attention_layernorm = Norm(config.width, config.norm_epsilon)
        self.mlp = Mlp(config)

    def forward(self, x: Tensor, context: Tensor, anchors: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), context, anchors)
        output: Tensor = x + self.mlp(self.post_attention_layernorm(x))
        return output


class MarkovHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.markov_w1 = nn.Embedding(config.vocab_size, config.markov_rank)
        self.markov_w2 = nn.Linear(config.markov_rank, config.draft_vocab_size, bias=False)


class ConfidenceHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.proj = nn.Linear(config.width + config.markov_rank * config.confidence_with_markov, 1)


@dataclass
class Block:
    tokens: list[int]  # the drafts, as target ids
    logits: Tensor  # [G, draft vocabulary]; column i is the token Drafter.draft_tokens[i]
    confidence: Tensor | None  # [G] logits, before calibration


class Drafter(nn.Module):
    """`embedding` is the target's. `head` has a row for each of the target ids `draft_tokens`."""

    embedding: Tensor
    head: Tensor
    draft_tokens: Tensor

    def __init__(
        self, config: Config, embedding: Tensor, head: Tensor, draft_tokens: Tensor
    ) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("embedding", embedding, persistent=False)
        self.register_buffer("head", head.float(), persistent=False)
        self.register_buffer("draft_tokens", draft_tokens, persistent=False)
        self.fc = nn.Linear(len(config.taps) * config.width, config.width, bias=False)
        self.hidden_norm = Norm(config.width, config.norm_epsilon)
        self.layers = nn.ModuleList(Layer(config, slides) for slides in config.sliding)
        self.norm = Norm(config.width, config.norm_epsilon)
        self.markov_head = MarkovHead(config) if config.markov_rank else None
        self.confidence_head = ConfidenceHead(config) if config.has_confidence else None

    def forward(
        self, taps: Tensor, anchors: Tensor, anchor_tokens: Tensor, n_rows: int | None = None
    ) -> Tensor:
        """The states [A, G, width] from which the drafts after each anchor are predicted.

        `taps` is [T, taps * width], and `anchors` holds positions, none beyond T. Causal
        blocks can be cut to their first `n_rows` without changing those.
        """
        shape = len(anchors), n_rows or self.config.block_size
        tokens = torch.full(shape, self.config.mask_token)
        tokens[:, 0] = anchor_tokens
        x = self.embedding[tokens.flatten()].float()
        context = self.hidden_norm(self.fc(taps))
        for layer in self.layers:
            x = layer(x, context, anchors)
        states: Tensor = self.norm(x).unflatten(0, tokens.shape)
        return states if self.config.sample_from_anchor else states[:, 1:]

    def embedding_spread(self) -> float:
        """The scale of the residual stream."""
        return float(self.embedding[self.draft_tokens].float().std(0).mean())

    def markov_states(self, previous: Tensor) -> Tensor:
        if self.markov_head is None:
            return torch.zeros(*previous.shape, 0)
        states: Tensor = self.markov_head.markov_w1(previous)
        return states

    def logits(self, states: Tensor, markov_states: Tensor, among: Tensor | slice = _ALL) -> Tensor:
        """`among` picks a part of the draft vocabulary."""
        logits = functional.linear(states, self.head[among])
        if self.markov_head is None:
            return logits
        return logits + functional.linear(markov_states, self.markov_head.markov_w2.weight[among])

    def confidence(self, states: Tensor, markov_states: Tensor) -> Tensor:
        assert self.confidence_head is not None
        if self.config.confidence_with_markov:
            states = torch.cat([states, markov_states], -1)
        logits: Tensor = self.confidence_head.proj(states)
        return logits.squeeze(-1).float()

    @torch.no_grad()
    def draft_block(
        self,
        taps: Tensor,
        anchor: int,
        choose: Sequence[int] | Callable[[int, Tensor], int] | None = None,
    ) -> Block:
        """Drafts after the token `anchor`, which follows the T positions of `taps`.

        `choose` holds the drafts to go on from, as target ids, or makes one from its index and
        logits. By default each is the likeliest.
        """
        [states] = self(taps, torch.tensor([len(taps)]), torch.tensor([anchor]))
        tokens, logits = [anchor], []
        for k, state in enumerate(states):
            logits.append(self.logits(state, self.markov_states(torch.tensor(tokens[-1]))))
            if choose is None:
                tokens.append(int(self.draft_tokens[logits[k].argmax()]))
            else:
                tokens.append(choose(k, logits[k]) if callable(choose) else choose[k])
        confidence = None
        if self.confidence_head is not None:
            confidence = self.confidence(states, self.markov_states(torch.tensor(tokens[:-1])))
        return Block(tokens[1:], torch.stack(logits), confidence)
