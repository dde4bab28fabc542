"""The first phase: files of replies, until their share of the time is used."""

import io
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import LLM, ChatTemplateError, InvalidArgumentError
from . import prompts, replies
from .files import write_atomically
from .progress import Progress, say
from .prompts import Chat

_FEWEST_PROMPTS = 8
_MOST_PROMPTS = 256  # in a file, which is the most that a kill can lose
_GREEDY_PERIOD = 3


@dataclass
class Totals:
    cpu_seconds: float = 0
    n_asked: int = 0
    n_tokens: int = 0

    def add(self, file: Path) -> None:
        with np.load(file) as saved:
            self.cpu_seconds += float(saved["cpu_seconds"])
            self.n_asked += int(saved["n_asked"])
            self.n_tokens += int(saved["n_reply"].sum())

    def n_next(self, seconds: float) -> int:
        """Files start small, so that the pace is known before much is spent."""
        if not self.n_asked:
            return _FEWEST_PROMPTS
        n_affordable = int((seconds / self.cpu_seconds - 1) * self.n_asked)
        return min(n_affordable, 3 * self.n_asked, _MOST_PROMPTS)


def reply_files(work: Path) -> list[Path]:
    return sorted(work.glob("replies-*.npz"))


def totals(work: Path) -> Totals:
    found = Totals()
    for file in reply_files(work):
        found.add(file)
    return found


def _fitting(llm: LLM, chats: Sequence[Chat], has_template: bool) -> list[list[int]]:
    fitting = []
    for number, chat in enumerate(chats, 1):
        try:
            if tokens := replies.prompt_tokens(llm, chat, has_template):
                fitting.append(tokens)
        except ChatTemplateError as error:
            raise ChatTemplateError(f"prompt {number}: {error}") from None
    if not fitting:
        raise InvalidArgumentError(f"no prompt leaves room for a reply in {llm.context} tokens")
    return fitting


def generate_replies(
    llm: LLM, work: Path, chats: Sequence[Chat] | None, seconds: float, n_tokens: int, seed: int
) -> None:
    """Adds to what `work` holds. Without `chats` it uses the default prompts."""
    has_template, own = replies.has_chat_template(llm), []
    if chats is not None:
        own = _fitting(llm, chats, has_template)
        random.Random(seed).shuffle(own)
        if len(own) < len(chats):
            say(f"left out for their length: {len(chats) - len(own)} of {len(chats)} prompts")
    done = totals(work)
    progress = Progress("replies", seconds, done.cpu_seconds)
    while (n_prompts := done.n_next(seconds)) >= _FEWEST_PROMPTS:
        started, index = time.process_time(), len(reply_files(work))
        rng = random.Random(f"{seed} {index}")
        if own:
            batch = [own[(done.n_asked + i) % len(own)] for i in range(n_prompts)]
        else:
            made = prompts.default_chats(llm, n_prompts, rng, has_template)
            batch = _fitting(llm, made, has_template)
        # A greedy reply to a prompt that came before could only be a copy.
        temperatures = [
            replies.TEMPERATURE if i % _GREEDY_PERIOD or 0 < len(own) <= i else 0.0
            for i in range(done.n_asked, done.n_asked + len(batch))
        ]
        arrays: dict[str, Any] = replies.generate(llm, batch, temperatures, n_tokens, rng)
        buffer, file = io.BytesIO(), work / f"replies-{index:05}.npz"
        np.savez(buffer, **arrays, cpu_seconds=time.process_time() - started, n_asked=n_prompts)
        write_atomically(file, buffer.getbuffer())
        done.add(file)
        progress.update(done.cpu_seconds, f"{done.n_tokens:,} tokens")
    progress.finish(done.cpu_seconds, f"{done.n_tokens:,} tokens")
