"""Scores given completions, as requests that generate nothing."""

from dataclasses import replace

from . import _checks, _prompts
from ._engine import Engine
from ._errors import InvalidArgumentError
from ._grammars import Grammars
from ._outputs import RequestOutput
from ._request import Request
from ._sampling import SamplingParams


def make_requests(engine: Engine, prompts: object, completions: object) -> list[Request]:
    starts = [
        _prompts.read_prompt(engine.tokenizer, prompt) for prompt in _prompts.list_prompts(prompts)
    ]
    ends = _checks.items("completions", completions, "token ids, or a list of lists of them")
    ends = [ends] if ends and isinstance(_checks.plain(ends[0]), int) else ends
    if len(starts) not in (1, len(ends)):
        raise InvalidArgumentError(
            f"there are {len(starts)} prompts but {len(ends)} completions; give one prompt for "
            "all or one for each"
        )
    params, grammars = SamplingParams(max_tokens=0, prompt_logprobs=0), Grammars(engine.handle)
    requests = []
    for index, end in enumerate(ends):
        start = starts[index % len(starts)]
        if not start.tokens:
            raise InvalidArgumentError(
                f"prompt {index} is empty, and nothing predicts a first token"
            )
        tokens = start.tokens + _checks.token_ids(f"completions[{index}]", end)
        requests.append(Request(engine, replace(start, tokens=tokens), params, grammars))
        requests[-1].n_unscored = len(start.tokens)
        requests[-1].check()
    return requests


def read_logprobs(request: Request, output: RequestOutput) -> list[float]:
    request.raise_if_aborted()
    tokens = output.prompt_token_ids[request.n_unscored :]
    scored = filter(None, output.prompt_logprobs or [])
    return [entry[token].logprob for token, entry in zip(tokens, scored, strict=True)]
