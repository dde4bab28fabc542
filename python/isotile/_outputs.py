"""What generation gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

FinishReason = Literal["stop", "length", "abort"]


@dataclass(slots=True)
class Logprob:
    """A token's chance by the raw logits, before bias, penalties, temperature and filters."""

    logprob: float
    rank: int  # 1 for the likeliest
    decoded_token: str  # with U+FFFD for a part of a character


@dataclass
class CompletionOutput:
    """One choice. `token_ids` and `logprobs` include a final end token, and `text` does not."""

    index: int
    text: str
    token_ids: list[int]
    cumulative_logprob: float
    logprobs: list[dict[int, Logprob]] | None
    finish_reason: FinishReason
    token_logprobs: list[float] = field(default_factory=list)  # one for each of `token_ids`


@dataclass(slots=True)
class Speculation:
    """What drafts did for all choices of a request: 1 + accepted / steps tokens a step."""

    steps: int  # of each choice, after the one that gave its first token
    drafted: int  # tokens that the drafter or the grammar proposed
    verified: int  # of those, the ones that got a row in a step
    accepted: int  # of those, the ones that the model picked too


@dataclass
class RequestOutput:
    """The answer to one prompt."""

    request_id: str
    prompt: str | None  # None for a prompt of token ids
    prompt_token_ids: list[int]
    prompt_logprobs: list[dict[int, Logprob] | None] | None  # nothing predicts the first token
    outputs: list[CompletionOutput]
    num_cached_tokens: int
    seed: int
    finished: bool = True
    # None without a drafter. It depends on timings, so it has no part in comparisons.
    speculation: Speculation | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # Not a field, so that comparing, printing and dataclasses.asdict leave the weights alone.
        self._fingerprint: Callable[[], str] | str = ""

    @property
    def fingerprint(self) -> str:
        """A name for all that decided this output besides prompt, settings and seed."""
        return self._fingerprint if isinstance(self._fingerprint, str) else self._fingerprint()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_fingerprint": self.fingerprint}


@dataclass(slots=True)
class Delta:
    """One token of a streamed reply."""

    index: int  # of the choice
    text: str  # what became final with this token; may be empty
    token_id: int
    logprob: float
    logprobs: dict[int, Logprob] | None
    finish_reason: FinishReason | None  # set on a choice's last token
    seed: int
