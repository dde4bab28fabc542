"""The class through which a model is used."""

import dataclasses
import itertools
import os
import random
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, NoReturn

from . import _abi, _checks, _options, _progress, _prompts, _scoring
from ._batch import Job, run_batch
from ._embedding import EmbeddingRequestOutput, PoolingParams, embed
from ._engine import open_engine
from ._errors import ArgumentTypeError, InvalidArgumentError
from ._grammars import Grammars
from ._outputs import Delta, RequestOutput
from ._prompts import Conversation, Prompt, PromptLike
from ._request import Request
from ._sampling import SamplingParams
from ._update import Update, Weights
from ._waiting import run_aside

_Params = SamplingParams | Sequence[SamplingParams] | None

_PAUSE_MODES = {"abort": _abi.PAUSE_ABORT, "wait": _abi.PAUSE_WAIT, "keep": _abi.PAUSE_KEEP}


def _copy_params(params: object) -> SamplingParams:
    """A copy is checked anew, and is safe from changes during the call."""
    if params is None:
        return SamplingParams()
    if not isinstance(params, SamplingParams):
        raise _checks.wrong_type("sampling_params", "SamplingParams", params)
    return dataclasses.replace(params)


def _list_params(params: object, n_prompts: int) -> list[SamplingParams]:
    if params is None or isinstance(params, SamplingParams):
        return [_copy_params(params)] * n_prompts
    members = _prompts.list_params("sampling_params", params, SamplingParams, n_prompts)
    return [_copy_params(member) for member in members]


class LLM:
    """A loaded model. Any number of threads may use it at once, and none changes another's output.

    `model` is a Hugging Face name, a folder in Hugging Face layout, or a .gguf file. The options
    are the command's engine flags, with sizes in bytes and times in seconds. vLLM's `dtype`,
    `max_model_len`, `max_num_seqs`, `kv_cache_memory_bytes` and `enable_prefix_caching` work too.
    `seed` decides the seeds of the requests that have none. `draft` is "none", "ngram", a smaller
    model or a DSpark drafter, and changes only the speed. `lora` is a PEFT adapter to merge into
    the weights.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        seed: int | None = None,
        device: str | None = None,
        isa: str | None = None,
        threads: int | None = None,
        weights: str | None = None,
        lora: str | os.PathLike[str] | None = None,
        context: int | None = None,
        prefill_chunk: int | None = None,
        max_streams: int | None = None,
        kv_memory: int | None = None,
        kv_type: str | None = None,
        kv_store: str | os.PathLike[str] | None = None,
        kv_store_size: int | None = None,
        kv_store_timeout: float | None = None,
        no_prefix_cache: bool | None = None,
        fp8_scales: str | None = None,
        short_replay: bool | None = None,
        trace: str | os.PathLike[str] | None = None,
        draft: str | os.PathLike[str] | None = None,
        draft_tokens: int | None = None,
        max_draft_tokens: int | None = None,
        **vllm_options: object,
    ) -> None:
        options = _options.engine_options(
            {
                "device": device,
                "isa": isa,
                "threads": threads,
                "weights": weights,
                "lora": lora,
                "context": context,
                "prefill_chunk": prefill_chunk,
                "max_streams": max_streams,
                "kv_memory": kv_memory,
                "kv_type": kv_type,
                "kv_store": kv_store,
                "kv_store_size": kv_store_size,
                "kv_store_timeout": kv_store_timeout,
                "no_prefix_cache": no_prefix_cache,
                "fp8_scales": fp8_scales,
                "short_replay": short_replay,
                "trace": trace,
                "draft": draft,
                "draft_tokens": draft_tokens,
                "max_draft_tokens": max_draft_tokens,
                **vllm_options,
            }
        )
        self._seeds = None if seed is None else random.Random(_checks.integer("seed", seed))
        self._request_ids = itertools.count()
        self._engine = open_engine(_options.model_name(model, revision), options)

    def close(self) -> None:
        """Cancels all requests and frees the model. Calls under way raise ClosedError."""
        self._engine.close()

    def __enter__(self) -> "LLM":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            self._engine.handle.close()  # without the wait for a fingerprint
        else:
            self.close()

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError("an LLM cannot be copied or pickled; create one in each process")

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its reply can have together."""
        return int(self._engine.info.context)

    @property
    def fingerprint(self) -> str:
        """A name for all that decides an output besides prompt, settings and seed.

        The first time that a model's files are asked for it, all their weights are read.
        """
        return self._engine.fingerprint(self._engine.weights_version())

    def stats(self) -> dict[str, int]:
        """The engine's counters, named as in isotile_engine_stats."""
        return self._engine.stats()

    def tokenize(
        self, text: str, *, add_special_tokens: bool = True, parse_special_tokens: bool = True
    ) -> list[int]:
        """The token ids of a text; by default those that generate() makes of it."""
        flags = _abi.ADD_SPECIAL * _checks.boolean("add_special_tokens", add_special_tokens)
        flags |= _abi.PARSE_SPECIAL * _checks.boolean("parse_special_tokens", parse_special_tokens)
        return self._engine.tokenizer.encode(_checks.utf8("text", text), flags).tolist()

    def detokenize(self, token_ids: Iterable[int]) -> str:
        """The text of token ids, with control tokens spelled out."""
        return self._engine.tokenizer.decode(_checks.token_ids("token_ids", token_ids))

    def generate(
        self,
        prompts: PromptLike | Iterable[PromptLike],
        sampling_params: _Params = None,
        *,
        use_tqdm: bool = True,
    ) -> list[RequestOutput]:
        """Continues one prompt or several, and gives the outputs in their order.

        A prompt is a string, a list of token ids, or a dict with `prompt` or `prompt_token_ids`
        and perhaps `cache_salt`. All are checked before the first is run. With `use_tqdm`, a
        terminal shows how many are done.
        """
        listed = _prompts.list_prompts(prompts)
        return self._run(listed, self._read_prompt, sampling_params, use_tqdm)

    def chat(
        self,
        messages: Conversation | Iterable[Conversation],
        sampling_params: _Params = None,
        *,
        use_tqdm: bool = True,
        chat_template: str | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        add_generation_prompt: bool = True,
        reasoning_effort: str | None = None,
    ) -> list[RequestOutput]:
        """As generate(), for one conversation or several, through the chat template."""
        read = self._chat_reader(
            chat_template, chat_template_kwargs, tools, add_generation_prompt, reasoning_effort
        )
        return self._run(_prompts.list_conversations(messages), read, sampling_params, use_tqdm)

    def stream(
        self,
        prompt: PromptLike | Conversation,
        sampling_params: SamplingParams | None = None,
        *,
        chat_template: str | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        add_generation_prompt: bool = True,
        reasoning_effort: str | None = None,
    ) -> Generator[Delta, None, None]:
        """Yields the reply to one prompt or one conversation, token by token.

        This call checks the request, and the first next() starts it. Closing or dropping the
        generator cancels it.
        """
        params = _copy_params(sampling_params)
        if params.prompt_logprobs is not None:
            raise InvalidArgumentError("stream() gives no prompt_logprobs; use generate()")
        chat_options = chat_template, chat_template_kwargs, tools, add_generation_prompt
        if _prompts.is_conversation(prompt):
            read = self._chat_reader(*chat_options, reasoning_effort)
        elif chat_options == (None, None, None, True) and reasoning_effort is None:
            read = self._read_prompt
        else:
            raise ArgumentTypeError("the options of a chat need a list of messages, not a prompt")
        request = Request(self._engine, read(prompt), params, Grammars(self._engine.handle))
        request.check()
        return request.stream(self._draw_seed())

    def embed(
        self,
        prompts: PromptLike | Iterable[PromptLike],
        *,
        pooling_params: PoolingParams | Sequence[PoolingParams] | None = None,
        use_tqdm: bool = True,
    ) -> list[EmbeddingRequestOutput]:
        """Gives the embeddings of prompts such as generate() takes, in their order."""
        listed = _prompts.list_prompts(prompts)
        with _progress.counter(len(listed), use_tqdm) as report:
            return embed(self._engine, listed, pooling_params, self._request_ids, report)

    def score_tokens(
        self,
        prompts: PromptLike | Iterable[PromptLike],
        completions: Sequence[int] | Iterable[Sequence[int]],
        *,
        use_tqdm: bool = True,
    ) -> list[list[float]]:
        """The logprob of each token of each completion, which is the token ids after its prompt.

        For tokens that were sampled with the same weights, these are their `token_logprobs`, bit
        for bit. One prompt serves for any number of completions.
        """
        requests = _scoring.make_requests(self._engine, prompts, completions)
        outputs = self._run_requests(requests, use_tqdm, draws_seeds=False)
        return list(map(_scoring.read_logprobs, requests, outputs))

    def pause_generation(self, *, mode: str = "abort", clear_cache: bool = True) -> None:
        """Stops computing. Requests that come from now on wait for resume_generation().

        With "abort", the open ones end with what they have. With "wait", they run to their ends
        first. With "keep", they go on after the pause, unless an update aborts them. `clear_cache`
        has no effect: the cache changes no bit, and is never used with other weights.
        """
        _checks.boolean("clear_cache", clear_cache)
        if not isinstance(mode, str) or mode not in _PAUSE_MODES:
            raise InvalidArgumentError(f"mode cannot be {mode!r}; choose abort, wait or keep")
        run_aside(lambda: self._engine.pause(_PAUSE_MODES[mode]))

    def resume_generation(self) -> None:
        self._engine.resume()

    def is_paused(self) -> bool:
        return self._engine.is_paused()

    def update_weights(
        self,
        weights: Weights | None = None,
        *,
        lora: str | os.PathLike[str] | None = None,
        lora_config: object = None,
    ) -> str:
        """Replaces weights in place, and gives the new fingerprint. A refusal changes nothing.

        `weights` is a model, an adapter's folder, safetensors as a path or as bytes, or any of the
        tensors of state_dict() or named_parameters(). With `lora_config`, they are an adapter's.
        `lora` takes the place of an earlier adapter, and "none" removes that. Without a pause, open
        requests run to their ends first.
        """
        update = Update(weights, lora, lora_config)
        run_aside(lambda: self._engine.update(update))
        return self.fingerprint

    def _read_prompt(self, prompt: object) -> Prompt:
        return _prompts.read_prompt(self._engine.tokenizer, prompt)

    def _chat_reader(
        self, template: object, kwargs: object, tools: object, adds_prompt: object, effort: object
    ) -> Callable[[object], Prompt]:
        variables = {
            "chat_template_kwargs": kwargs,
            "tools": tools,
            "reasoning_effort": effort,
            "add_generation_prompt": _checks.boolean("add_generation_prompt", adds_prompt),
        }
        return lambda chat: _prompts.read_chat(self._engine.tokenizer, chat, template, variables)

    def _draw_seed(self) -> int | None:
        # Of all its methods, Python keeps only the results of random() the same across versions.
        return None if self._seeds is None else int(self._seeds.random() * 2**53)

    def _run(
        self, inputs: list[object], read: Callable[[object], Prompt], params: object, shows: bool
    ) -> list[RequestOutput]:
        with closing(Grammars(self._engine.handle)) as grammars:
            return self._run_requests(self._make_requests(inputs, read, params, grammars), shows)

    def _make_requests(
        self,
        inputs: list[object],
        read: Callable[[object], Prompt],
        params: object,
        grammars: Grammars,
    ) -> list[Request]:
        requests = []
        for index, own_params in enumerate(_list_params(params, len(inputs))):
            with _prompts.blaming(index, len(inputs)):
                requests.append(Request(self._engine, read(inputs[index]), own_params, grammars))
                requests[-1].check()
        return requests

    def _run_requests(
        self, requests: list[Request], shows: bool, draws_seeds: bool = True
    ) -> list[RequestOutput]:
        draw = self._draw_seed if draws_seeds else lambda: 0
        jobs = [Job(each, str(next(self._request_ids)), draw()) for each in requests]
        with _progress.counter(len(jobs), shows) as report:
            # With twice the streams, a place that comes free is filled without waiting for us.
            outputs = run_batch(jobs, 2 * self._engine.info.max_streams, report)
        self._engine.flush_trace()
        return outputs
