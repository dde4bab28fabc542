"""The limits of the Python package and of the C API below it, as calls that take a size.

As a program with a model's folder, it prints what each call raises just and far past its limit.
"""

import ctypes
import functools
import json
import sys

import numpy as np

import isotile
from isotile import LLM, PoolingParams, SamplingParams, _abi, ops

HUGE, LONG = 1 << 62, 1 << 20
SMALL = {"n_threads": 1, "kv_bytes": 1 << 20}


@functools.cache
def llm():
    return LLM(sys.argv[1], threads=1, kv_memory=1 << 20)


def generate(prompt="a", **settings):
    llm().generate(prompt, SamplingParams(**{"max_tokens": 1} | settings), use_tqdm=False)


def c_engine(**fields):
    engine, options = ctypes.c_void_p(), _abi.EngineOptions(**SMALL | fields)
    _abi.call(_abi.functions().engine_open, sys.argv[1].encode(), options, engine)
    return engine


def c_request(n_prompt=1, **fields):
    engine, sampling = c_engine(), _abi.Sampling()
    try:
        _abi.functions().sampling_init(engine, sampling, sampling.size)
        for name, value in fields.items():
            setattr(sampling, name, value)
        prompt = (ctypes.c_int32 * min(n_prompt, LONG))()
        _abi.call(
            _abi.functions().request_open, engine, prompt, n_prompt, sampling, ctypes.c_void_p()
        )
    finally:
        _abi.functions().engine_close(engine)


def embed(**settings):
    llm().embed("a", pooling_params=PoolingParams(pooling="last", **settings))


def setting(call, name):
    return lambda n: call(**{name: n})


# The limit, a size far past it, and the call.
LIMITS = {
    "n": (128, 10**30, setting(generate, "n")),
    "seed": (2**64 - 1, 10**30, setting(generate, "seed")),
    "temperature": (10**6, 10**30, setting(generate, "temperature")),
    "top_p": (1, 10**30, setting(generate, "top_p")),
    "repetition_penalty": (100, 10**30, setting(generate, "repetition_penalty")),
    "presence_penalty": (2, 10**30, setting(generate, "presence_penalty")),
    "logprobs": (20, 10**30, setting(generate, "logprobs")),
    "prompt_logprobs": (20, 10**30, setting(generate, "prompt_logprobs")),
    "logit_bias": (10**6, 10**30, lambda n: generate(logit_bias={1: n})),
    "prompt": (1024, LONG, lambda n: generate("a" * n)),
    "dimensions": (64, HUGE, setting(embed, "dimensions")),
    "threads": (1024, HUGE, lambda n: LLM(sys.argv[1], threads=n)),
    "array": (2**31 - 1, 1 << 40, lambda n: ops.cumsum(np.broadcast_to(np.float32(1), n))),
    "c_threads": (1024, HUGE, setting(c_engine, "n_threads")),
    "c_context": (1024, HUGE, setting(c_engine, "context")),
    "c_streams": (4096, HUGE, setting(c_engine, "max_streams")),
    "c_drafts": (16, HUGE, setting(c_engine, "max_draft_tokens")),
    "c_fixed_drafts": (16, HUGE, setting(c_engine, "draft_tokens")),
    "c_prompt": (1024, 2**64 - 1, c_request),
    "c_choices": (128, HUGE, setting(c_request, "n_choices")),
    "c_top_logprobs": (20, 2**32 - 1, setting(c_request, "top_logprobs")),
    "c_temperature": (10**6, 10**30, setting(c_request, "temperature")),
}


def message_of(call, n):
    try:
        call(n)
    except (isotile.IsotileError, ValueError) as error:
        return str(error)
    except Exception as error:
        return f"raised {type(error).__name__}"
    return "accepted"


if __name__ == "__main__":
    for name, (limit, far, call) in LIMITS.items():
        print(json.dumps([name, limit, message_of(call, limit + 1), message_of(call, far)]))
