"""LLM.generate gives what the command gives, however the prompts come."""

import dataclasses
import json
import math
import subprocess
import sys

import numpy as np
import pytest

import hashed
from isotile import LLM, SamplingParams
from tiny_folder import write_folder
from tiny_models import reciting_model, tiny_model
from tiny_tokenizer import BOS, EOS, USER

SEEDED = SamplingParams(seed=7, temperature=0.9, max_tokens=12, logprobs=2)


def chosen_logprobs(choice):
    pairs = zip(choice.token_ids, choice.logprobs, strict=True)
    return [found[token].logprob for token, found in pairs]


def assert_equals_command(llm, isotile, model, settings, *flags):
    for name, value in settings.items():
        flags += (f"--{name.replace('_', '-')}", *([] if value is True else [value]))
    params = SamplingParams(logprobs=0, **settings)
    raw = llm.generate("Héllo", params)
    chat = llm.chat([{"role": "user", "content": "Héllo"}], params)
    for [output], mode in (raw, ["--raw"]), (chat, []):
        expected = json.loads(isotile("run", model, "Héllo", "--json", *mode, *flags).stdout)
        [choice] = output.outputs
        assert choice.token_ids == expected["token_ids"]
        assert np.float32(chosen_logprobs(choice)).tobytes() == (
            np.float32(expected["logprobs"]).tobytes()
        )
        assert (choice.text, choice.finish_reason) == (expected["text"], expected["finish_reason"])
        assert (output.seed, output.fingerprint) == (expected["seed"], expected["fingerprint"])
        assert len(output.prompt_token_ids) == expected["prompt_tokens"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0},
        {"temperature": 0.7, "top_k": 5},
        {"top_p": 0.6},
        {"min_p": 0.3, "ignore_eos": True},
        {"temperature": 0, "repetition_penalty": 1.3},
        {"temperature": 0.3, "presence_penalty": -1.5, "frequency_penalty": 0.4},
        {"seed": 2**64 - 1},
    ],
    ids=str,
)
def test_tokens_and_logprob_bits_equal_the_commands(llm, isotile, model, settings):
    assert_equals_command(llm, isotile, model, {"seed": 3, "max_tokens": 40, **settings})


def test_real_model_equals_the_command(isotile, smollm):
    with LLM(smollm) as llm:
        assert_equals_command(llm, isotile, smollm, {"seed": 3, "max_tokens": 8})


def test_unset_settings_keep_the_models_defaults(isotile, tmp_path):
    model = tiny_model()
    model.generation = {"do_sample": True, "temperature": 0.4, "top_k": 3}
    folder = write_folder(model, tmp_path)
    with LLM(folder) as llm:
        assert_equals_command(llm, isotile, folder, {"seed": 3, "max_tokens": 20})


def test_engine_options_mean_what_the_flags_do(isotile, model):
    with LLM(model, weights="q8_0", kv_type="f32", isa="scalar", prefill_chunk=3) as llm:
        flags = "--weights", "q8_0", "--kv-type", "f32"
        assert_equals_command(llm, isotile, model, {"seed": 3, "max_tokens": 8}, *flags)


def test_vllms_option_names(model):
    options = {"max_num_seqs": 2, "enable_prefix_caching": False, "kv_cache_memory_bytes": 1 << 20}
    with LLM(model, dtype="bfloat16", max_model_len=200, **options) as llm:
        assert llm.context == 200
        assert llm.fingerprint == LLM(model, weights="bf16").fingerprint != LLM(model).fingerprint
        assert [llm.generate("x" * 150, SEEDED)[0].num_cached_tokens for _ in "ab"] == [0, 0]


def test_batch_equals_alone_and_keeps_its_order(model, llm):
    prompts = [hashed.text(1 + 37 * i % 200) for i in range(40)]
    params = [
        dataclasses.replace(SEEDED, seed=i, n=1 + i % 3 * 4, max_tokens=1 + 11 * i % 30)
        for i in range(40)
    ]
    together = LLM(model, max_streams=3).generate(prompts, params)
    assert [output.prompt for output in together] == prompts
    assert len({output.request_id for output in together}) == 40
    for prompt, own, output in zip(prompts, params, together, strict=True):
        assert llm.generate(prompt, own)[0].outputs == output.outputs


def test_only_a_window_of_many_prompts_is_open(model, monkeypatch):
    llm, n_open = LLM(model, max_streams=8, threads=1), []
    handle = llm._engine.handle
    adopt = handle.adopt
    monkeypatch.setattr(
        handle, "adopt", lambda *new: (adopt(*new), n_open.append(len(handle._borrowers)))
    )
    prompts = [[i % 256, i // 256] for i in range(3000)]
    outputs = llm.generate(iter(prompts), SamplingParams(max_tokens=1))
    assert [output.prompt_token_ids for output in outputs] == prompts
    assert max(n_open) == 16 and not handle._borrowers


def test_every_form_of_a_prompt_gives_the_same_reply(llm):
    ids = [BOS, *b"a\0b", USER]
    [expected] = llm.generate("a\0b<|user|>", SEEDED)
    assert expected.prompt_token_ids == ids
    forms = [ids, tuple(ids), np.array(ids), list(np.array(ids)), {"prompt_token_ids": ids}]
    forms.append({"prompt": "a\0b<|user|>", "cache_salt": "s"})
    outputs = [llm.generate(form, SEEDED)[0] for form in forms]
    outputs += llm.generate(forms, SEEDED) + llm.generate(np.array([ids, ids]), SEEDED)
    assert [output.outputs for output in outputs] == [expected.outputs] * 14
    assert outputs[0].prompt is None
    assert llm.generate([]) == []


def test_only_equal_salts_share_the_cache(llm):
    def n_cached(salt):
        [output] = llm.generate({"prompt": hashed.text(200), "cache_salt": salt}, SEEDED)
        return output.num_cached_tokens

    assert [n_cached(salt) > 0 for salt in ["a", "b", None, "a", None]] == [0, 0, 0, 1, 1]


def test_choices_differ_and_the_first_is_the_seeds_own(llm):
    [output] = llm.generate("Hi", dataclasses.replace(SEEDED, n=3))
    assert [choice.index for choice in output.outputs] == [0, 1, 2]
    assert len({tuple(choice.token_ids) for choice in output.outputs}) == 3
    assert output.outputs[0] == llm.generate("Hi", SEEDED)[0].outputs[0]
    for choice in output.outputs:
        assert choice.cumulative_logprob == math.fsum(chosen_logprobs(choice))


def test_reported_seed_replays_the_reply(llm):
    first, second = llm.generate(["Hi", "Hi"], dataclasses.replace(SEEDED, seed=None))
    assert first.seed != second.seed
    again = llm.generate("Hi", dataclasses.replace(SEEDED, seed=second.seed))
    assert again[0].outputs == second.outputs


def test_seed_of_the_llm_decides_the_seeds_of_requests(model):
    def seeds(seed):
        outputs = LLM(model, seed=seed).generate(["a", "b", "c"], [None, SEEDED, None])
        return [output.seed for output in outputs]

    assert seeds(0) == seeds(0) != seeds(1)
    assert seeds(0)[1] == SEEDED.seed and len(set(seeds(0))) == 3


@pytest.mark.parametrize(
    ("settings", "text", "n_tokens", "reason"),
    [
        ({}, "abcd", 6, "stop"),
        ({"max_tokens": 2}, "ab", 2, "length"),
        ({"stop": "cd"}, "ab", 5, "stop"),
        ({"stop": ["x", "cd"], "include_stop_str_in_output": True}, "abcd", 5, "stop"),
        ({"stop_token_ids": {ord("c")}}, "ab", 4, "stop"),
        ({"skip_special_tokens": False}, "ab<|user|>cd", 6, "stop"),
        ({"ignore_eos": True, "max_tokens": 8}, "abcdab", 8, "length"),
        ({"ignore_eos": True, "stop": "b", "min_tokens": 3}, "abcda", 8, "stop"),
        ({"logit_bias": {ord("d"): 1000, EOS: -5}, "max_tokens": 3}, "ddd", 3, "length"),
    ],
    ids=str,
)
def test_how_a_reply_ends(tmp_path, settings, text, n_tokens, reason):
    llm = LLM(write_folder(reciting_model([*b"ab", USER, *b"cd", EOS]), tmp_path))
    [choice] = llm.generate("?", SamplingParams(temperature=0, **settings))[0].outputs
    assert (choice.text, len(choice.token_ids), choice.finish_reason) == (text, n_tokens, reason)
    assert choice.logprobs is None


def test_reply_without_a_limit_fills_the_context(model):
    [output] = LLM(model, context=64).generate([1] * 10, SamplingParams(ignore_eos=True))
    assert (len(output.outputs[0].token_ids), output.outputs[0].finish_reason) == (54, "length")


def test_tokenize_and_detokenize(llm):
    assert llm.tokenize("é\0</s>") == [BOS, *"é\0".encode(), EOS]
    assert llm.tokenize("</s>", add_special_tokens=False, parse_special_tokens=False) == [*b"</s>"]
    assert llm.tokenize("", add_special_tokens=False) == []
    assert llm.detokenize(np.array([BOS, *"é\0".encode(), 0xC3])) == "<s>é\0\ufffd"
    assert llm.detokenize([]) == ""


def test_a_later_llm_finds_its_prompt_in_the_store(model, tmp_path):
    replies, n_found = [], []
    for _ in range(2):
        with LLM(model, kv_store=tmp_path, kv_store_size=1 << 20, kv_store_timeout=30) as llm:
            replies.append(llm.generate([1] * 70, SEEDED)[0].outputs[0].token_ids)
            n_found.append(llm.stats()["n_cached_tokens"])
    assert replies[0] == replies[1] and n_found == [0, 64]


def test_trace_is_written(model, tmp_path):
    with LLM(model, trace=tmp_path / "trace.json") as llm:
        llm.generate("Hi", SEEDED)
    assert "forward" in {
        event["name"] for event in json.loads((tmp_path / "trace.json").read_text())
    }


def test_example_replays_its_first_answer(model, pytestconfig):
    command = [sys.executable, pytestconfig.rootpath / "examples/replay.py", model]
    answers, again = subprocess.check_output(command).split(b"The first again, alone:\n")
    assert answers.split(b"\n", 1)[1].startswith(again)
