"""The target's replies, with the likeliest tokens at each position, from the engine."""

import random

import numpy as np
from numpy.typing import NDArray

from .. import LLM, ChatTemplateError, ContextLengthError, RequestOutput, SamplingParams
from .prompts import Chat, render, user_turn

N_LIKELIEST = 20
TEMPERATURE = 0.7

Arrays = dict[str, NDArray[np.generic]]


def has_chat_template(llm: LLM) -> bool:
    try:
        render(llm, user_turn("Hello"))
    except ChatTemplateError:
        return False
    return True


def prompt_tokens(llm: LLM, chat: Chat, has_template: bool) -> list[int]:
    """Empty if the prompt leaves no room for a reply."""
    try:
        if has_template:
            [output] = llm.chat(chat, SamplingParams(max_tokens=0))
            tokens = list(output.prompt_token_ids)
        else:
            tokens = llm.tokenize("\n\n".join(message["content"] for message in chat))
    except ContextLengthError:
        return []
    return tokens if len(tokens) + 2 <= llm.context else []


def _pack(outputs: list[RequestOutput], temperatures: list[float]) -> Arrays:
    tokens: list[int] = []
    likeliest = []
    for output in outputs:
        tokens += [*output.prompt_token_ids, *output.outputs[0].token_ids]
        for found in output.outputs[0].logprobs or []:
            ranked = sorted(((each.logprob, token) for token, each in found.items()), reverse=True)
            likeliest.append(ranked[:N_LIKELIEST])
    table = np.array(likeliest)
    return {
        "tokens": np.array(tokens, np.int32),
        "n_prompt": np.array([len(each.prompt_token_ids) for each in outputs], np.int32),
        "n_reply": np.array([len(each.outputs[0].token_ids) for each in outputs], np.int32),
        "temperature": np.array(temperatures, np.float32),
        "top_logprobs": table[..., 0].astype(np.float32),
        "top_tokens": table[..., 1].astype(np.int32),
    }


def generate(
    llm: LLM, prompts: list[list[int]], temperatures: list[float], n_tokens: int, rng: random.Random
) -> Arrays:
    """Replies of up to `n_tokens`, end to end in flat arrays. No filter or penalty applies."""
    params = [
        SamplingParams(
            seed=rng.getrandbits(63),
            temperature=temperature,
            max_tokens=n_tokens,
            logprobs=N_LIKELIEST,
            top_k=0,
            top_p=1,
            min_p=0,
            repetition_penalty=1,
            presence_penalty=0,
            frequency_penalty=0,
        )
        for temperature in temperatures
    ]
    return _pack(llm.generate(prompts, params, use_tqdm=False), temperatures)
