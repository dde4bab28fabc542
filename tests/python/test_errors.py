"""Bad input raises an IsotileError that is also the fitting built-in exception."""

import contextlib
import dataclasses
import math
import pickle

import numpy as np
import pytest

from isotile import LLM, ContextLengthError, IsotileError, SamplingParams
from tiny_folder import write_folder
from tiny_models import tiny_model

HELLO = [{"role": "user", "content": "Hello"}]


@contextlib.contextmanager
def raises(builtin, words):
    with pytest.raises(builtin, match=words) as caught:
        yield
    assert isinstance(caught.value, IsotileError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("name", "wrong_types", "wrong_values"),
    [
        ("n", [1.0, True, "2"], [0, 129, 2**64 + 1]),
        ("seed", [1.5, np.True_], [-1, 2**64, 10**5000]),
        ("temperature", ["1", True, 1j, np.ones(2)], [-0.1, math.nan, math.inf, 1e39, 10**400]),
        ("top_p", [[1]], [-0.1, 1.1, np.float32("nan")]),
        ("top_k", [2.0], [-2, 2**31]),
        ("min_p", [False], [1.5]),
        ("repetition_penalty", ["1"], [0, 101]),
        ("presence_penalty", ["1"], [-2.1]),
        ("frequency_penalty", ["1"], [2.1]),
        ("max_tokens", [math.inf], [-1, 2**64]),
        ("min_tokens", [0.0], [-1]),
        ("stop", [b"x", [1], 3], ["", ["a\0b"], "\ud800"]),
        ("stop_token_ids", [3, "12", [True], [1.0]], [[-1], [2**32 + 1]]),
        ("ignore_eos", [1, "no"], []),
        ("logprobs", [True], [-1, 21]),
        ("prompt_logprobs", [True], [21]),
        ("logit_bias", [[1], {"1": 1}, {1: None}], [{2**32: 1}, {1: -math.inf}]),
        ("skip_special_tokens", [0], []),
        ("include_stop_str_in_output", [1], []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_are_checked_when_made_and_when_set(name, wrong_types, wrong_values):
    for builtin, values in (TypeError, wrong_types), (ValueError, wrong_values):
        for value in values:
            with raises(builtin, name):
                SamplingParams(**{name: value})
            with raises(builtin, name):
                setattr(SamplingParams(), name, value)


def test_numpy_scalars_and_none_are_understood():
    given = SamplingParams(seed=np.uint64(2**63), top_p=np.float32(0.5), ignore_eos=np.True_)
    assert repr(given) == repr(SamplingParams(seed=2**63, top_p=0.5, ignore_eos=True))
    assert SamplingParams(**dict.fromkeys(dataclasses.asdict(given))) == SamplingParams()


def test_later_changes_to_settings_are_checked(llm):
    params = SamplingParams(max_tokens=2, logit_bias={1: 1})
    with pytest.raises(AttributeError, match="max_new_tokens"):
        params.max_new_tokens = 3
    params.min_tokens = 3
    with raises(ValueError, "min_tokens"):
        llm.generate("Hi", params)
    params.logit_bias[2**32] = 1
    with raises(ValueError, "logit_bias"):
        llm.generate("Hi", params)


@pytest.mark.parametrize(
    ("options", "builtin", "words"),
    [
        ({"tensor_parallel_size": 2}, TypeError, "no option 'tensor_parallel_size'.*max_streams"),
        ({"context": 64, "max_model_len": 64}, TypeError, "same option"),
        ({"threads": "2"}, TypeError, "threads"),
        ({"threads": 2**63}, ValueError, "threads"),
        ({"max_model_len": -1}, ValueError, "max_model_len"),
        ({"context": 2**64 + 64}, ValueError, "context"),
        ({"context": 5000}, ValueError, "^`context` is 5000"),
        ({"dtype": "fp8"}, ValueError, "bfloat16"),
        ({"weights": "f32\0"}, ValueError, "NUL"),
        ({"weights": "q3"}, ValueError, "q8_0"),
        ({"seed": -1}, ValueError, "seed"),
        ({"revision": "main"}, ValueError, "revision"),
        ({"kv_memory": 2**60}, MemoryError, "`kv_memory`"),
        ({"kv_store_size": 1 << 20}, ValueError, "^`kv_store_size` needs `kv_store`$"),
        ({"fp8_scales": "both"}, ValueError, "^`fp8_scales` cannot"),
        ({"trace": "."}, OSError, "trace"),
    ],
    ids=str,
)
def test_bad_options(tmp_path, options, builtin, words):
    wide = write_folder(tiny_model(head_dim=256, num_key_value_heads=4), tmp_path)
    with raises(builtin, words):
        LLM(wide, **options)


def test_bad_models(tmp_path):
    with raises(FileNotFoundError, "absent"):
        LLM(tmp_path / "absent")
    with raises(TypeError, "model"):
        LLM(None)
    with raises(ValueError, "NUL"):
        LLM("a\0b")
    model = tiny_model()
    model.tensors["model.norm.weight"][0] = math.nan
    with raises(ArithmeticError, "NaN"):
        LLM(write_folder(model, tmp_path)).generate(["Hi", "there"])
    (tmp_path / "model.safetensors").write_bytes(b"short")
    with raises(ValueError, "model.safetensors"):
        LLM(tmp_path)
    model.config |= {"model_type": "mamba", "architectures": ["MambaForCausalLM"]}
    with raises(NotImplementedError, "(?i)mamba"):
        LLM(write_folder(model, tmp_path))


@pytest.mark.parametrize(
    ("prompt", "params", "builtin", "words"),
    [
        ([], None, ValueError, "empty"),
        ([1, 262], None, ValueError, "262"),
        ([1, 2**32 + 1], None, ValueError, r"prompt_token_ids\[1\]"),
        ([1, True], None, TypeError, "bool"),
        ([1] * 1024, None, ContextLengthError, "1024.*reply included"),
        ([1] * 1025, SamplingParams(max_tokens=0), ContextLengthError, "1025.*1024"),
        ("\udc80", None, ValueError, "surrogate"),
        (b"Hi", None, TypeError, "bytes"),
        (None, None, TypeError, "text or token ids"),
        ({"prompt": "Hi", "multi_modal_data": {}}, None, TypeError, "multi_modal_data"),
        ({"prompt": "Hi", "cache_salt": "a\0b"}, None, ValueError, "cache_salt"),
        ("Hi", SamplingParams(logit_bias={262: 1}), ValueError, "logit bias"),
        ("Hi", SamplingParams(stop_token_ids=[262]), ValueError, "stop tokens"),
    ],
    ids=lambda value: str(value)[:20].encode(errors="replace").decode(),
)
def test_bad_prompt_is_found_before_any_work(llm, prompt, params, builtin, words):
    with raises(builtin, f"^prompt 200: .*{words}"):
        llm.generate(["Fine"] * 200 + [prompt], [None] * 200 + [params])
    with raises(builtin, words):
        llm.stream(prompt, params)
    llm.generate([1], SamplingParams(max_tokens=1))
    assert llm.stats()["n_prompt_tokens"] == 1


def test_calls_of_the_wrong_shape(llm):
    with raises(ValueError, "2 prompts but 1"):
        llm.generate(["a", "b"], [SamplingParams()])
    with raises(TypeError, "SamplingParams"):
        llm.generate("a", {"max_tokens": 1})
    with raises(TypeError, "set"):
        llm.generate({"a", "b"})
    with raises(TypeError, r"chat\(\)"):
        llm.generate(HELLO)
    with raises(TypeError, "list of messages"):
        llm.chat("Hello")
    with raises(TypeError, "list of messages"):
        llm.stream("Hello", tools=[])
    with raises(ValueError, "prompt_logprobs"):
        llm.stream("Hello", SamplingParams(prompt_logprobs=1))


def test_bad_chats(llm, tmp_path):
    with raises(ValueError, r"messages\[0\].role"):
        llm.chat([{"content": "Hello"}])
    with raises(TypeError, "JSON"):
        llm.chat([{"role": "user", "content": object()}])
    with raises(ValueError, "JSON"):
        llm.chat(HELLO, chat_template_kwargs={"x": math.nan})
    with raises(ValueError, "no, thanks"):
        llm.chat(HELLO, chat_template="{{ raise_exception('no, thanks') }}")
    model = tiny_model()
    model.template = None
    with raises(ValueError, r"`chat_template`.*generate\(\)"):
        LLM(write_folder(model, tmp_path)).chat(HELLO)
