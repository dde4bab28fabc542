"""The parts of isotile.h that this package uses, in ctypes' terms."""

import ctypes
import functools
from ctypes import (
    POINTER,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from types import SimpleNamespace
from typing import Any

from . import _library
from ._errors import LibraryError, from_status

ADD_SPECIAL, PARSE_SPECIAL = 1, 2
FINISH_NONE, FINISH_STOP, FINISH_LENGTH = range(3)
REQUEST_BUSY, REQUEST_READY, REQUEST_DONE = range(3)
PAUSE_ABORT, PAUSE_WAIT, PAUSE_KEEP = range(3)
NORM_OWN, NORM_UNIT, NORM_NONE = range(3)
MAX_CHOICES = 128
MAX_TOP_LOGPROBS = 20

ProgressFn = ctypes.CFUNCTYPE(c_bool, c_void_p, c_char_p, c_uint64, c_uint64)


class Error(ctypes.Structure):
    _fields_ = [("status", c_int), ("message", c_char * 1020)]


class Logprob(ctypes.Structure):
    _fields_ = [("token", c_int32), ("logprob", c_float)]


class Sized(ctypes.Structure):
    """A struct that begins with its own size."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class HubOptions(Sized):
    _fields_ = [("size", c_size_t), ("progress", ProgressFn), ("progress_user", c_void_p)]


class ChatOptions(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("template_source", c_char_p),
        ("date", c_char_p),
        ("flags", c_uint64),
        ("reasoning_effort", c_char_p),
    ]


class GrammarOptions(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("json_schema", c_char_p),
        ("regex", c_char_p),
        ("gbnf", c_char_p),
        ("choices", POINTER(c_char_p)),
        ("n_choices", c_size_t),
        ("tools", c_char_p),
        ("tool_names", POINTER(c_char_p)),
        ("n_tool_names", c_size_t),
        ("tool_format", c_char_p),
        ("must_call", c_bool),
        ("single_call", c_bool),
        ("several_calls", c_bool),
        ("may_think", c_bool),
        ("chat", POINTER(ChatOptions)),
    ]


class EngineOptions(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("hub", POINTER(HubOptions)),
        ("device", c_char_p),
        ("isa", c_char_p),
        ("weights", c_char_p),
        ("kv_type", c_char_p),
        ("n_threads", c_uint64),
        ("context", c_uint64),
        ("prefill_chunk", c_uint64),
        ("max_streams", c_uint64),
        ("kv_bytes", c_uint64),
        ("no_prefix_cache", c_bool),
        ("short_replay", c_bool),
        ("trace_path", c_char_p),
        ("draft", c_char_p),
        ("max_draft_tokens", c_uint64),
        ("draft_tokens", c_uint64),
        ("fp8_scales", c_char_p),
        ("ranks", c_void_p),
        ("eplb", c_char_p),
        ("redundant_experts", c_uint64),
        ("rebalance_steps", c_uint64),
        ("kv_store", c_char_p),
        ("kv_store_bytes", c_uint64),
        ("kv_store_timeout_seconds", c_double),
        ("lora", c_char_p),
    ]


class EngineInfo(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("isa", c_char_p),
        ("n_threads", c_uint64),
        ("context", c_uint64),
        ("n_vocab", c_uint64),
        ("max_streams", c_uint64),
        ("kv_bytes", c_uint64),
        ("drafter", c_char_p),
        ("n_ranks", c_uint64),
        ("n_layers", c_uint64),
        ("n_experts", c_uint64),
        ("expert_bytes", c_uint64),
        ("block_tokens", c_uint64),
        ("n_cache_blocks", c_uint64),
        ("store_namespace", c_char_p),
        ("weights_version", c_uint64),
        ("width", c_uint64),
        ("pooling", c_char_p),
        ("generates", c_bool),
    ]


class EngineStats(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("n_running", c_uint64),
        ("n_waiting", c_uint64),
        ("n_pages_used", c_uint64),
        ("n_pages", c_uint64),
        ("n_steps", c_uint64),
        ("n_preemptions", c_uint64),
        ("n_prompt_tokens", c_uint64),
        ("n_cached_tokens", c_uint64),
        ("n_generated_tokens", c_uint64),
        ("n_late_masks", c_uint64),
        ("n_decode_steps", c_uint64),
        ("n_drafted", c_uint64),
        ("n_verified", c_uint64),
        ("n_accepted", c_uint64),
        ("n_window_pages_used", c_uint64),
        ("n_window_pages", c_uint64),
        ("n_replayed_tokens", c_uint64),
        ("n_rebalances", c_uint64),
        ("n_moved_experts", c_uint64),
        ("n_prefill_rows", c_uint64),
        ("prefill_microseconds", c_uint64),
        ("n_store_queried_tokens", c_uint64),
        ("n_store_found_tokens", c_uint64),
        ("store_read_microseconds", c_uint64),
        ("n_store_writes", c_uint64),
        ("n_store_drops", c_uint64),
        ("n_store_corrupt", c_uint64),
        ("n_store_errors", c_uint64),
    ]


class Speculation(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("n_steps", c_uint64),
        ("n_drafted", c_uint64),
        ("n_verified", c_uint64),
        ("n_accepted", c_uint64),
    ]


class Sampling(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("max_tokens", c_uint64),
        ("seed", c_uint64),
        ("has_seed", c_bool),
        ("ignore_eos", c_bool),
        ("keep_logits", c_bool),
        ("await_store", c_bool),
        ("temperature", c_float),
        ("top_k", c_int32),
        ("top_p", c_float),
        ("min_p", c_float),
        ("repetition_penalty", c_float),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
        ("stop", POINTER(c_char_p)),
        ("n_stop", c_size_t),
        ("bias_tokens", POINTER(c_int32)),
        ("bias_values", POINTER(c_float)),
        ("n_bias", c_size_t),
        ("stop_tokens", POINTER(c_int32)),
        ("n_stop_tokens", c_size_t),
        ("min_tokens", c_uint64),
        ("n_choices", c_uint64),
        ("top_logprobs", c_uint32),
        ("score_prompt", c_bool),
        ("prompt_only", c_bool),
        ("keep_stop", c_bool),
        ("keep_special", c_bool),
        ("cache_salt", c_char_p),
        # Never set: the engine's thread would wait for the GIL while it holds a request's lock.
        ("notify", c_void_p),
        ("notify_user", c_void_p),
        ("grammar", c_void_p),
        ("resumed", c_void_p),
        ("n_unscored", c_uint64),
    ]


class Output(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("token", c_int32),
        ("logprob", c_float),
        ("text", POINTER(c_char)),
        ("n_bytes", c_size_t),
        ("logits", POINTER(c_float)),
        ("finish", c_int),
        ("choice", c_uint32),
        ("is_prompt", c_bool),
        ("rank", c_uint32),
        ("top", POINTER(Logprob)),
        ("n_top", c_size_t),
        ("seconds", c_double),
        ("is_resumed", c_bool),
        ("embedding", POINTER(c_float)),
        ("n_dimensions", c_size_t),
    ]


class EmbeddingOptions(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("pooling", c_char_p),
        ("n_dimensions", c_uint64),
        ("cache_salt", c_char_p),
        ("notify", c_void_p),
        ("notify_user", c_void_p),
        ("norm", c_int),
    ]


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_char_p),
        ("shape", POINTER(c_uint64)),
        ("n_dims", c_size_t),
        ("data", c_void_p),
        ("n_bytes", c_size_t),
    ]


class Update(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("hub", POINTER(HubOptions)),
        ("model", c_char_p),
        ("tensors", POINTER(Tensor)),
        ("n_tensors", c_size_t),
        ("safetensors", c_void_p),
        ("safetensors_bytes", c_size_t),
        ("lora", c_char_p),
        ("lora_config", c_char_p),
    ]


_HANDLE, _ERROR, _SIZE_OUT = c_void_p, POINTER(Error), POINTER(c_size_t)
_TOKENS = [c_void_p, c_size_t]
_TOKENS_OUT = [POINTER(POINTER(c_int32)), _SIZE_OUT]
_TEXT = [c_char_p, c_size_t]
_TEXT_OUT = [POINTER(POINTER(c_char)), _SIZE_OUT]

# Each function's result and arguments. These may take long, so they let other threads run.
_SLOW: dict[str, list[Any]] = {
    "tokenize": [c_int, _HANDLE, *_TEXT, c_uint32, *_TOKENS_OUT, _ERROR],
    "embedding_tokenize": [c_int, _HANDLE, *_TEXT, *_TOKENS_OUT, _ERROR],
    "detokenize": [c_int, _HANDLE, *_TOKENS, *_TEXT_OUT, _ERROR],
    "render_chat": [c_int, _HANDLE, *_TEXT, POINTER(ChatOptions), *_TEXT_OUT, *_TOKENS_OUT, _ERROR],
    "grammar_compile": [c_int, _HANDLE, POINTER(GrammarOptions), POINTER(_HANDLE), _ERROR],
    "engine_open": [c_int, c_char_p, POINTER(EngineOptions), POINTER(_HANDLE), _ERROR],
    "engine_close": [None, _HANDLE],
    "engine_fingerprint_of": [c_int, _HANDLE, c_uint64, POINTER(c_char_p), _ERROR],
    "engine_pause": [c_int, _HANDLE, c_int, _ERROR],
    "engine_resume": [None, _HANDLE],
    "engine_update": [c_int, _HANDLE, POINTER(Update), _ERROR],
    "trace_flush": [c_int, _HANDLE, _ERROR],
    "request_wait": [c_int, _HANDLE, c_double],
}

# These keep the GIL, because getting it back from a busy thread takes milliseconds each time.
_QUICK: dict[str, list[Any]] = {
    "version": [c_char_p],
    "free": [None, c_void_p],
    "token_bytes": [POINTER(c_char), _HANDLE, c_int32, _SIZE_OUT],
    "grammar_close": [None, _HANDLE],
    "engine_tokenizer": [_HANDLE, _HANDLE],
    "engine_get_info": [None, _HANDLE, POINTER(EngineInfo)],
    "engine_get_stats": [None, _HANDLE, POINTER(EngineStats)],
    "engine_is_paused": [c_bool, _HANDLE],
    "sampling_init": [None, _HANDLE, POINTER(Sampling), c_size_t],
    "request_open": [c_int, _HANDLE, *_TOKENS, POINTER(Sampling), POINTER(_HANDLE), _ERROR],
    "embedding_open": [
        c_int,
        _HANDLE,
        *_TOKENS,
        POINTER(EmbeddingOptions),
        POINTER(_HANDLE),
        _ERROR,
    ],
    "request_next": [c_int, _HANDLE, POINTER(Output), _ERROR],  # called only when it is ready
    "request_seed": [c_uint64, _HANDLE],
    "request_version": [c_uint64, _HANDLE],
    "request_cached_tokens": [c_size_t, _HANDLE],
    "request_get_speculation": [None, _HANDLE, POINTER(Speculation)],
    "request_close": [None, _HANDLE],
}


def bind(prototype: Any, name: str, types: list[Any]) -> Any:
    try:
        return prototype(*types)((f"isotile_{name}", _library.load()))
    except AttributeError as error:
        raise LibraryError(f"{error}; use the library that came with this package") from None


@functools.cache
def functions() -> SimpleNamespace:
    """The library's functions without their prefix. request_poll is request_wait for no time."""
    return SimpleNamespace(
        **{name: bind(ctypes.CFUNCTYPE, name, types) for name, types in _SLOW.items()},
        **{name: bind(ctypes.PYFUNCTYPE, name, types) for name, types in _QUICK.items()},
        request_poll=bind(ctypes.PYFUNCTYPE, "request_wait", _SLOW["request_wait"]),
    )


def call(function: Any, *arguments: object) -> None:
    """Calls a function that takes an isotile_error last, and raises its failure."""
    error = Error()
    if status := function(*arguments, error):
        raise from_status(status, error.message.decode(errors="replace"))
