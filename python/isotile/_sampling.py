"""The settings of a request."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from ctypes import c_char_p, c_float, c_int32
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import _abi, _checks
from ._errors import InvalidArgumentError
from ._structured import SchemaSource, StructuredOutputsParams, read_structured_outputs


def _stop_strings(name: str, value: object) -> tuple[str, ...]:
    strings = [value] if isinstance(value, str) else _checks.items(name, value, "strings")
    if not all(_checks.c_string("a stop string", string) for string in strings):
        raise InvalidArgumentError("a stop string cannot be empty")
    return tuple(strings)


def _stop_tokens(name: str, value: object) -> tuple[int, ...]:
    return tuple(_checks.token_ids(name, list(value) if isinstance(value, Set) else value))


def _biases(name: str, value: object) -> dict[int, float]:
    if not isinstance(value, Mapping):
        raise _checks.wrong_type(name, "a dict from token ids to numbers", value)
    tokens = [_checks.integer(f"a key of {name}", key, 0, _checks.MAX_INT32) for key in value]
    biases = [_checks.real(f"a value of {name}", bias, -1e6, 1e6) for bias in value.values()]
    return dict(zip(tokens, biases, strict=True))


_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "n": partial(_checks.integer, lowest=1, highest=_abi.MAX_CHOICES),
    "seed": _checks.integer,
    "temperature": partial(_checks.real, lowest=0, highest=1e6),
    "top_p": partial(_checks.real, lowest=0, highest=1),
    "top_k": partial(_checks.integer, lowest=-1, highest=_checks.MAX_INT32),
    "min_p": partial(_checks.real, lowest=0, highest=1),
    "repetition_penalty": partial(_checks.real, lowest=0.01, highest=100),
    "presence_penalty": partial(_checks.real, lowest=-2, highest=2),
    "frequency_penalty": partial(_checks.real, lowest=-2, highest=2),
    "max_tokens": _checks.integer,
    "min_tokens": _checks.integer,
    "stop": _stop_strings,
    "stop_token_ids": _stop_tokens,
    "ignore_eos": _checks.boolean,
    "logprobs": partial(_checks.integer, highest=_abi.MAX_TOP_LOGPROBS),
    "prompt_logprobs": partial(_checks.integer, highest=_abi.MAX_TOP_LOGPROBS),
    "logit_bias": _biases,
    "skip_special_tokens": _checks.boolean,
    "include_stop_str_in_output": _checks.boolean,
    "structured_outputs": read_structured_outputs,
}

_MODELS_OWN = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
)


@dataclass(kw_only=True)
class SamplingParams:
    """How to generate, under vLLM's names. Each setting is checked when it is set.

    The temperature, filters and penalties that are None keep the model's own defaults. Without
    `max_tokens` a reply goes on until an end token or a full context; 0 only scores the prompt.
    `structured_outputs` also takes a dict of its fields, a Pydantic model class or a TypeAdapter.
    """

    n: int = 1
    seed: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    max_tokens: int | None = None
    min_tokens: int = 0
    stop: str | Sequence[str] | None = None
    stop_token_ids: Collection[int] | None = None
    ignore_eos: bool = False
    logprobs: int | None = None
    prompt_logprobs: int | None = None
    logit_bias: Mapping[int, float] | None = None
    skip_special_tokens: bool = True
    include_stop_str_in_output: bool = False
    structured_outputs: StructuredOutputsParams | Mapping[str, Any] | type | SchemaSource | None = (
        None
    )

    def __setattr__(self, name: str, value: object) -> None:
        if name not in _CHECKS:
            raise AttributeError(f"SamplingParams has no setting {name!r}")
        default = getattr(SamplingParams, name)
        super().__setattr__(name, default if value is None else _CHECKS[name](name, value))

    def __post_init__(self) -> None:
        if self.max_tokens is not None and self.min_tokens > self.max_tokens:
            raise InvalidArgumentError(
                f"min_tokens is {self.min_tokens}, but max_tokens only {self.max_tokens}"
            )


def to_struct(params: SamplingParams, defaults: _abi.Sampling) -> _abi.Sampling:
    """The settings as the library takes them. The struct keeps its arrays alive."""
    struct = _abi.Sampling.from_buffer_copy(defaults)
    for name in _MODELS_OWN:
        if (value := getattr(params, name)) is not None:
            setattr(struct, name, value)
    struct.n_choices = params.n
    struct.has_seed, struct.seed = params.seed is not None, params.seed or 0
    struct.prompt_only, struct.max_tokens = params.max_tokens == 0, params.max_tokens or 0
    struct.min_tokens = params.min_tokens
    struct.ignore_eos = params.ignore_eos
    struct.keep_special = not params.skip_special_tokens
    struct.keep_stop = params.include_stop_str_in_output
    struct.score_prompt = params.prompt_logprobs is not None
    if params.logprobs is not None or struct.score_prompt:
        # The library ranks the chosen token only when it lists at least one.
        struct.top_logprobs = max(1, params.logprobs or 0, params.prompt_logprobs or 0)
    if stop := params.stop:
        struct.n_stop = len(stop)
        struct.stop = (c_char_p * len(stop))(*(string.encode() for string in stop))
    if tokens := params.stop_token_ids:
        struct.n_stop_tokens = len(tokens)
        struct.stop_tokens = (c_int32 * len(tokens))(*tokens)
    if bias := params.logit_bias:
        struct.n_bias = len(bias)
        struct.bias_tokens = (c_int32 * len(bias))(*bias)
        struct.bias_values = (c_float * len(bias))(*bias.values())
    return struct
