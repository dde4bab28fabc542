"""Turns the keywords of LLM into the library's engine options."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from . import _abi, _checks
from ._errors import ArgumentTypeError, InvalidArgumentError

_Check = Callable[[str, Any], object]

_count = partial(_checks.integer, lowest=1)

_DTYPES = {
    "auto": None,
    "float32": b"f32",
    "float": b"f32",
    "float16": b"f16",
    "half": b"f16",
    "bfloat16": b"bf16",
}


def _dtype(name: str, value: object) -> bytes | None:
    spelling = str(value).removeprefix("torch.")
    if spelling not in _DTYPES:
        raise InvalidArgumentError(f"{name} cannot be {value!r}; choose from: {', '.join(_DTYPES)}")
    return _DTYPES[spelling]


# Each keyword's field and check.
_OPTIONS: dict[str, tuple[str, _Check]] = {
    "device": ("device", _checks.c_string),
    "isa": ("isa", _checks.c_string),
    "threads": ("n_threads", _count),
    "weights": ("weights", _checks.c_string),
    "lora": ("lora", _checks.path),
    "context": ("context", _count),
    "prefill_chunk": ("prefill_chunk", _count),
    "max_streams": ("max_streams", _count),
    "kv_memory": ("kv_bytes", _count),
    "kv_type": ("kv_type", _checks.c_string),
    "kv_store": ("kv_store", _checks.path),
    "kv_store_size": ("kv_store_bytes", _count),
    "kv_store_timeout": (
        "kv_store_timeout_seconds",
        partial(_checks.real, lowest=0.001, highest=3600),
    ),
    "no_prefix_cache": ("no_prefix_cache", _checks.boolean),
    "fp8_scales": ("fp8_scales", _checks.c_string),
    "short_replay": ("short_replay", _checks.boolean),
    "trace": ("trace_path", _checks.path),
    "draft": ("draft", _checks.path),
    "draft_tokens": ("draft_tokens", _count),
    "max_draft_tokens": ("max_draft_tokens", _count),
    # vLLM's names
    "dtype": ("weights", _dtype),
    "max_model_len": ("context", _count),
    "max_num_seqs": ("max_streams", _count),
    "kv_cache_memory_bytes": ("kv_bytes", _count),
    "enable_prefix_caching": ("no_prefix_cache", lambda name, on: not _checks.boolean(name, on)),
}


def engine_options(keywords: dict[str, object]) -> _abi.EngineOptions:
    options = _abi.EngineOptions()
    set_by: dict[str, str] = {}
    for name, value in keywords.items():
        if name not in _OPTIONS:
            known = ", ".join(sorted([*_OPTIONS, "revision", "seed"]))
            raise ArgumentTypeError(f"LLM has no option {name!r}; its options are: {known}")
        field, check = _OPTIONS[name]
        if value is None or (value := check(name, value)) is None:
            continue
        if set_by.setdefault(field, name) != name:
            raise ArgumentTypeError(f"{set_by[field]} and {name} are the same option; give one")
        setattr(options, field, value)
    return options


def model_name(model: object, revision: object) -> bytes:
    name = _checks.path("model", model)
    if revision is None:
        return name
    if os.path.exists(name) or b"@" in name:
        raise InvalidArgumentError("revision goes only with a Hugging Face name that has no @")
    return name + b"@" + _checks.c_string("revision", revision)
