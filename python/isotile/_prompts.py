"""Turns the forms that a prompt or a chat can take into token ids."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from . import _abi, _checks
from ._errors import ArgumentTypeError, ClosedError, InvalidArgumentError, IsotileError
from ._tokenizer import Tokenizer

PromptLike = str | Sequence[int] | Mapping[str, Any]
Conversation = Sequence[Mapping[str, Any]]

_KEYS = "prompt", "prompt_token_ids", "cache_salt"


@dataclass(slots=True)
class Prompt:
    text: str | None
    tokens: "array[int]"
    cache_salt: bytes | None = None
    is_chat: bool = False
    template: bytes | None = None  # that rendered a chat, if not the model's


def list_prompts(prompts: object) -> list[Any]:
    """One prompt or several, as a list."""
    if isinstance(prompts, str | Mapping):
        return [prompts]
    members = _checks.items("prompts", prompts, "a prompt or a list of prompts")
    return [members] if members and isinstance(_checks.plain(members[0]), int) else members


def list_conversations(messages: object) -> list[Any]:
    """One conversation or several, as a list."""
    members = _checks.items("messages", messages, "a list of messages or of conversations")
    return [members] if is_conversation(members) else members


def list_params(name: str, params: object, kind: type, n_prompts: int) -> list[Any]:
    """The members of a list of `kind`, which must have one for each prompt."""
    members = _checks.items(name, params, f"{kind.__name__} or a list of them")
    if len(members) != n_prompts:
        raise InvalidArgumentError(
            f"there are {n_prompts} prompts but {len(members)} {kind.__name__}; give one for all "
            "or one for each"
        )
    return members


@contextmanager
def blaming(index: int, n_prompts: int) -> Iterator[None]:
    """Makes an error say which of several prompts it is about."""
    try:
        yield
    except IsotileError as error:
        if n_prompts > 1 and not isinstance(error, ClosedError):
            error.args = (f"prompt {index}: {error}",)
        raise


def is_conversation(value: object) -> bool:
    return isinstance(value, Sequence) and len(value) > 0 and isinstance(value[0], Mapping)


def read_prompt(tokenizer: Tokenizer, prompt: Any, *, to_embed: bool = False) -> Prompt:
    if not isinstance(prompt, Mapping):
        prompt = {"prompt" if isinstance(prompt, str) else "prompt_token_ids": prompt}
    for key in prompt:
        if key not in _KEYS:
            advice = "; messages go to chat()" if key in ("role", "content") else ""
            raise ArgumentTypeError(f"a prompt's keys are {', '.join(_KEYS)}, not {key!r}{advice}")
    text, tokens, salt = map(prompt.get, _KEYS)
    salt = None if salt is None else _checks.c_string("cache_salt", salt)
    encoded = None if text is None else _checks.utf8("the prompt", text)
    if tokens is not None:
        return Prompt(text, _checks.token_ids("prompt_token_ids", tokens), salt)
    if encoded is None:
        raise ArgumentTypeError("a prompt needs either text or token ids")
    if to_embed:
        return Prompt(text, tokenizer.encode_to_embed(encoded), salt)
    return Prompt(text, tokenizer.encode(encoded, _abi.ADD_SPECIAL | _abi.PARSE_SPECIAL), salt)


def read_chat(
    tokenizer: Tokenizer, messages: object, template: object, variables: Mapping[str, object]
) -> Prompt:
    request = {name: value for name, value in variables.items() if value is not None}
    request["messages"] = _checks.items("a conversation", messages, "a list of messages")
    spelled = _checks.json_text("the chat", request)
    source = None if template is None else _checks.c_string("chat_template", template)
    return Prompt(*tokenizer.render_chat(spelled, source), is_chat=True, template=source)
