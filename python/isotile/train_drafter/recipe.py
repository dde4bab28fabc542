"""The settings that decide what a run makes. Each is also a flag of the command."""

from dataclasses import dataclass, field
from typing import Any


def _setting(default: int, least: int, meaning: str, step: int = 1) -> Any:
    return field(default=default, metadata={"least": least, "step": step, "help": meaning})


@dataclass(frozen=True)
class Recipe:
    drafts: int = _setting(5, 1, "drafts a step")
    layers: int = _setting(1, 1, "the drafter's layers")
    mlp_width: int = _setting(1024, 32, "the width of its MLPs", step=32)
    markov_rank: int = _setting(64, 32, "the rank of its Markov head", step=32)
    draft_vocab: int = _setting(8192, 32, "how many of the most frequent tokens it knows", step=32)
    window: int = _setting(256, 1, "how many tokens it looks back")
    reply_tokens: int = _setting(224, 2, "the longest reply to train on")
    seed: int = _setting(0, 0, "the seed of prompts, replies and first weights")
