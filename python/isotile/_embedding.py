"""Embeddings, in the shapes that vLLM gives them."""

from collections import deque
from collections.abc import Callable, Iterator
from ctypes import c_void_p
from dataclasses import dataclass

from . import _abi, _checks, _prompts
from ._engine import Engine
from ._errors import ContextLengthError, InvalidArgumentError
from ._waiting import SLICE_SECONDS


@dataclass(kw_only=True)
class PoolingParams:
    """None is the model's own setting. A plain language model needs `pooling`."""

    pooling: str | None = None  # "last" or "mean"
    dimensions: int | None = None  # keep only the first, before the norm
    normalize: bool | None = None  # scale to length 1


@dataclass
class EmbeddingOutput:
    embedding: list[float]

    @property
    def hidden_size(self) -> int:
        return len(self.embedding)


@dataclass
class EmbeddingRequestOutput:
    """The answer to one prompt."""

    request_id: str
    outputs: EmbeddingOutput
    prompt_token_ids: list[int]
    num_cached_tokens: int
    finished: bool = True


def _to_struct(params: object) -> _abi.EmbeddingOptions:
    options = _abi.EmbeddingOptions()
    if params is None:
        return options
    if not isinstance(params, PoolingParams):
        raise _checks.wrong_type("pooling_params", "PoolingParams", params)
    if params.pooling is not None:
        options.pooling = _checks.c_string("pooling", params.pooling)
    if params.dimensions is not None:
        options.n_dimensions = _checks.integer("dimensions", params.dimensions, lowest=1)
    if params.normalize is not None:
        normalises = _checks.boolean("normalize", params.normalize)
        options.norm = _abi.NORM_UNIT if normalises else _abi.NORM_NONE
    return options


class _Request:
    def __init__(self, engine: Engine, prompt: object, params: object) -> None:
        self._engine, self._pointer = engine, c_void_p()
        self._prompt = _prompts.read_prompt(engine.tokenizer, prompt, to_embed=True)
        self._options = _to_struct(params)
        self._options.cache_salt = self._prompt.cache_salt
        n_tokens, context = len(self._prompt.tokens), engine.info.context
        if n_tokens == 0 or self._prompt.text == "":
            raise InvalidArgumentError("the prompt is empty; there is nothing to embed")
        if n_tokens > context:
            raise ContextLengthError(
                f"the prompt has {n_tokens} tokens but the context holds {context}; split it"
            )

    def open(self) -> None:
        functions, tokens = _abi.functions(), self._prompt.tokens.buffer_info()
        with self._engine.handle.use() as engine:
            self._engine.handle.adopt(self._pointer, functions.request_close)
            _abi.call(functions.embedding_open, engine, *tokens, self._options, self._pointer)

    def read(self, request_id: str) -> EmbeddingRequestOutput:
        functions, output = _abi.functions(), _abi.Output()
        while True:
            with self._engine.handle.use():
                if functions.request_wait(self._pointer, SLICE_SECONDS) == _abi.REQUEST_BUSY:
                    continue
                _abi.call(functions.request_next, self._pointer, output)
                return EmbeddingRequestOutput(
                    request_id,
                    EmbeddingOutput(output.embedding[: output.n_dimensions]),
                    self._prompt.tokens.tolist(),
                    functions.request_cached_tokens(self._pointer),
                )

    def close(self) -> None:
        self._engine.handle.release(self._pointer)


def _make_requests(engine: Engine, prompts: list[object], params: object) -> list[_Request]:
    if params is None or isinstance(params, PoolingParams):
        params = [params] * len(prompts)
    listed = _prompts.list_params("pooling_params", params, PoolingParams, len(prompts))
    requests = []
    for index, own_params in enumerate(listed):
        with _prompts.blaming(index, len(prompts)):
            requests.append(_Request(engine, prompts[index], own_params))
    return requests


def embed(
    engine: Engine,
    prompts: list[object],
    params: object,
    ids: Iterator[int],
    report: Callable[[int], None],
) -> list[EmbeddingRequestOutput]:
    """Keeps twice as many requests open as can run, and reports how many are done."""
    waiting = deque(_make_requests(engine, prompts, params))
    window: deque[_Request] = deque()
    outputs: list[EmbeddingRequestOutput] = []
    try:
        while waiting or window:
            while waiting and len(window) < 2 * engine.info.max_streams:
                window.append(waiting.popleft())
                window[-1].open()
            outputs.append(window[0].read(str(next(ids))))
            window.popleft().close()
            report(len(outputs))
    finally:
        for request in window:
            request.close()
    engine.flush_trace()
    return outputs
