"""The settings that decide what a run makes. Each is also a flag of the command."""

from dataclasses import dataclass, field
from typing import Any


def _setting(default: int, values: range, meaning: str) -> Any:
    return field(default=default, metadata={"values": values, "help": meaning})


@dataclass(frozen=True)
class Recipe:
    drafts: int = _setting(5, range(1, 17), "drafts a step")
    layers: int = _setting(1, range(1, 17), "the drafter's layers")
    mlp_width: int = _setting(1024, range(32, 2**15 + 1, 32), "the width of its MLPs")
    markov_rank: int = _setting(64, range(32, 2**10 + 1, 32), "the rank of its Markov head")
    draft_vocab: int = _setting(8192, range(32, 2**20 + 1, 32), "how many tokens it can propose")
    window: int = _setting(256, range(1, 2**11 + 1), "how many tokens it looks back")
    reply_tokens: int = _setting(224, range(2, 2**11 + 1), "the longest reply to train on")
    seed: int = _setting(0, range(2**32), "the seed of prompts, replies and first weights")
