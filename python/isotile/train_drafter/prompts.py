"""The default prompts: our patterns filled at random, and turns that the target writes itself."""

import random
import re

from .. import LLM, SamplingParams
from . import topics

Chat = list[dict[str, str]]

_FAMILIES = topics.CHAT, topics.WRITING, topics.MATHS, topics.CODE
_OWN_SHARE = 0.3  # of the prompts, written by the target
_OWN_TOKENS = 64
_MARK = "ISOTILE-MARK"


def user_turn(text: str) -> Chat:
    return [{"role": "user", "content": text}]


def fill(pattern: str, rng: random.Random) -> str:
    chosen: dict[str, str] = {}

    def expand(match: re.Match[str]) -> str:
        if match[0] not in chosen:
            chosen[match[0]] = fill(rng.choice(topics.WORDS[match[1]]), rng)
        return chosen[match[0]]

    return re.sub(r"\{([a-z_]+)\d?\}", expand, pattern)


def render(llm: LLM, chat: Chat) -> str:
    """The text that the chat template makes of a chat."""
    [output] = llm.chat(chat, SamplingParams(max_tokens=0))
    return output.prompt or ""


def _written_by_target(llm: LLM, n_prompts: int, rng: random.Random) -> list[str]:
    before = render(llm, user_turn(_MARK)).partition(_MARK)[0]
    openings = [fill(rng.choice(topics.OPENINGS), rng) for _ in range(n_prompts)]
    starts = [llm.tokenize(before + opening, add_special_tokens=False) for opening in openings]
    if not starts or not all(0 < len(start) < llm.context for start in starts):
        return []
    params = [
        SamplingParams(seed=rng.getrandbits(63), temperature=0.9, max_tokens=_OWN_TOKENS)
        for _ in starts
    ]
    texts = []
    for opening, output in zip(openings, llm.generate(starts, params, use_tqdm=False), strict=True):
        text = opening + output.outputs[0].text.replace("\0", "")
        if output.outputs[0].finish_reason == "length":  # drop the unfinished sentence
            text = text[: max(map(text.rfind, ".?!")) + 1]
        texts.append(text.strip())
    return [text for text in texts if text]


def default_chats(llm: LLM, n_chats: int, rng: random.Random, has_template: bool) -> list[Chat]:
    texts = _written_by_target(llm, int(_OWN_SHARE * n_chats), rng) if has_template else []
    while len(texts) < n_chats:
        texts.append(fill(rng.choice(rng.choice(_FAMILIES)), rng))
    rng.shuffle(texts)
    return [user_turn(text) for text in texts]
