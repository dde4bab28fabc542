"""One isotile_request. It belongs to one thread at a time, which must close it."""

import math
from collections.abc import Generator
from ctypes import c_void_p
from typing import cast

from . import _abi
from ._engine import Engine
from ._errors import AbortedError
from ._grammars import Grammars
from ._outputs import CompletionOutput, Delta, FinishReason, Logprob, RequestOutput, Speculation
from ._prompts import Prompt
from ._sampling import SamplingParams, to_struct
from ._structured import StructuredOutputsParams
from ._waiting import SLICE_SECONDS

_REASONS: dict[int, FinishReason] = {_abi.FINISH_STOP: "stop", _abi.FINISH_LENGTH: "length"}


class Request:
    def __init__(
        self, engine: Engine, prompt: Prompt, params: SamplingParams, grammars: Grammars
    ) -> None:
        self.params = params
        self.is_done = False
        self.n_unscored = 0  # of the prompt's first tokens
        self._abort: AbortedError | None = None
        self._engine, self._prompt = engine, prompt
        self._grammars = grammars
        self._form = cast(StructuredOutputsParams | None, params.structured_outputs)
        self._functions = _abi.functions()
        self._pointer = c_void_p()
        self._seed = self._n_cached = self._version = 0
        self._speculation: Speculation | None = None
        self._prompt_logprobs: list[dict[int, Logprob] | None] = [None]

    def check(self) -> None:
        """Raises what open() would, at no cost to the engine."""
        sampling = to_struct(self.params, self._engine.defaults)
        sampling.score_prompt = False
        # A request that wants nothing is never run, but it may fill the context. A prompt that
        # leaves no room for its reply goes as it is, to be refused.
        sampling.prompt_only |= len(self._prompt.tokens) < self._engine.info.context
        try:
            self._open(sampling)
        finally:
            self.close()

    def open(self, seed: int | None) -> None:
        """`seed` serves if the settings have none."""
        sampling = to_struct(self.params, self._engine.defaults)
        sampling.cache_salt, sampling.n_unscored = self._prompt.cache_salt, self.n_unscored
        if seed is not None and not sampling.has_seed:
            sampling.has_seed, sampling.seed = True, seed
        self._open(sampling)

    def _open(self, sampling: _abi.Sampling) -> None:
        tokens = self._prompt.tokens.buffer_info()
        sampling.grammar = self._grammars.get(self._form, self._prompt)
        self._pointer = c_void_p()  # not check()'s, which an interrupt would have us close again
        with self._engine.handle.use() as engine:
            self._engine.handle.adopt(self._pointer, self._functions.request_close)
            _abi.call(self._functions.request_open, engine, *tokens, sampling, self._pointer)
            self._seed = self._functions.request_seed(self._pointer)

    def close(self) -> None:
        self._engine.handle.release(self._pointer)

    def wait(self) -> None:
        """Waits a moment at most for something to read."""
        with self._engine.handle.use():
            self._functions.request_wait(self._pointer, SLICE_SECONDS)

    def read(self) -> Delta | None:
        """The next generated token, if it is there."""
        functions, output = self._functions, _abi.Output()
        with self._engine.handle.use():
            while (state := functions.request_poll(self._pointer, 0)) == _abi.REQUEST_READY:
                try:
                    _abi.call(functions.request_next, self._pointer, output)
                except AbortedError as abort:
                    self._abort, state = abort.with_traceback(None), _abi.REQUEST_DONE
                    break
                if not output.is_prompt:
                    return self._to_delta(output)
                self._prompt_logprobs.append(self._logprobs(output, self.params.prompt_logprobs))
            self.is_done = state == _abi.REQUEST_DONE
            self._n_cached = functions.request_cached_tokens(self._pointer)
            self._version = functions.request_version(self._pointer)
            if self.is_done and self._engine.has_drafter:
                self._speculation = self._read_speculation()
        return None

    def raise_if_aborted(self) -> None:
        if self._abort:
            raise AbortedError(*self._abort.args)

    def _read_speculation(self) -> Speculation:
        counts = _abi.Speculation()
        self._functions.request_get_speculation(self._pointer, counts)
        return Speculation(counts.n_steps, counts.n_drafted, counts.n_verified, counts.n_accepted)

    def stream(self, seed: int | None) -> Generator[Delta, None, None]:
        """Opens the request, yields its tokens, and closes it and its grammars in any case."""
        try:
            self.open(seed)
            while not self.is_done:
                self.wait()
                yield from iter(self.read, None)
            self.raise_if_aborted()
        finally:
            self.close()
            self._grammars.close()
        self._engine.flush_trace()

    def _to_delta(self, output: _abi.Output) -> Delta:
        return Delta(
            index=output.choice,
            text=output.text[: output.n_bytes].decode(),
            token_id=output.token,
            logprob=output.logprob,
            logprobs=self._logprobs(output, self.params.logprobs),
            finish_reason=_REASONS.get(output.finish),
            seed=self._seed,
        )

    def _logprobs(self, output: _abi.Output, n_top: int | None) -> dict[int, Logprob] | None:
        if n_top is None:
            return None
        spell = self._engine.tokenizer.spell
        found = {output.token: Logprob(output.logprob, output.rank, spell(output.token))}
        for rank, top in enumerate(output.top[: min(n_top, output.n_top)], 1):
            found.setdefault(top.token, Logprob(top.logprob, rank, spell(top.token)))
        return found

    def to_output(self, request_id: str, deltas: list[Delta]) -> RequestOutput:
        """The whole answer, from all that read() gave."""
        choices: list[list[Delta]] = [[] for _ in range(self.params.n)]
        for delta in deltas:
            choices[delta.index].append(delta)
        output = RequestOutput(
            request_id=request_id,
            prompt=self._prompt.text,
            prompt_token_ids=self._prompt.tokens.tolist(),
            prompt_logprobs=None if self.params.prompt_logprobs is None else self._prompt_logprobs,
            outputs=[self._to_completion(*choice) for choice in enumerate(choices)],
            num_cached_tokens=self._n_cached,
            seed=self._seed,
            speculation=self._speculation,
        )
        self._engine.fingerprint.attach(output, self._version)
        return output

    def _to_completion(self, index: int, deltas: list[Delta]) -> CompletionOutput:
        logprobs = [delta.logprobs for delta in deltas if delta.logprobs]
        unfinished: FinishReason = "abort" if self._abort else "length"
        return CompletionOutput(
            index=index,
            text="".join(delta.text for delta in deltas),
            token_ids=[delta.token_id for delta in deltas],
            # The built-in sum rounds otherwise from one version of Python to the next.
            cumulative_logprob=math.fsum(delta.logprob for delta in deltas),
            logprobs=None if self.params.logprobs is None else logprobs,
            finish_reason=(deltas[-1].finish_reason if deltas else None) or unfinished,
            token_logprobs=[delta.logprob for delta in deltas],
        )
