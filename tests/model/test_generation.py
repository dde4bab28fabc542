"""What a model's files say about prompts, default sampling and the end of a reply."""

import json

import numpy as np
import pytest

from tiny_gguf import convert
from tiny_models import reciting_model, tiny_model
from tiny_tokenizer import ASSISTANT, BOS, EOS, N_TOKENS, TEMPLATE, USER

DEFAULTS = {
    "temperature": 0.5,
    "top_k": 9,
    "top_p": 0.75,
    "min_p": 0.125,
    "repetition_penalty": 1.5,
}
NEUTRAL = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "repetition_penalty": 1}


@pytest.fixture(params=["folder", "gguf"])
def write_either(request, write):
    return lambda model: write(model if request.param == "folder" else convert(model))


def as_flags(settings):
    return [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]


@pytest.mark.parametrize("end", [2, 7, EOS])
def test_the_end_tokens_of_every_file_count(run, write, end):
    model = reciting_model([*b"ok", end, *b"!"], eos_token_id=2)
    model.generation = {"eos_token_id": [7, 10**6, -1]}
    folder = write(model)
    result = run(folder, "Hi", "-n9")
    assert (result["text"], result["finish_reason"]) == ("ok", "stop")
    assert result["token_ids"] == [*b"ok", end]
    result = run(folder, "Hi", "-n4", "--ignore-eos")
    assert (result["token_ids"], result["finish_reason"]) == ([*b"ok", end, *b"!"], "length")


def test_a_gguf_file_ends_at_its_end_of_turn(run, write):
    model = convert(reciting_model([*b"ok", USER]))
    model.entries["tokenizer.ggml.eot_token_id"] = USER
    result = run(write(model), "Hi", "-n9")
    assert (result["text"], result["finish_reason"]) == ("ok", "stop")


def test_a_row_beyond_the_tokenizer_adds_no_text(run, write_either):
    script = [*b"o", N_TOKENS + 63, *b"k", EOS]
    result = run(write_either(reciting_model(script, vocab_size=N_TOKENS + 64)), "Hi", "-n9")
    assert (result["text"], result["token_ids"]) == ("ok", script)


def test_a_chat_has_one_bos_and_its_message_stays_text(isotile, run, write_either):
    path, message = write_either(tiny_model()), "Why does my log end in </s>?"
    request = json.dumps({"messages": [{"role": "user", "content": message}]})
    expected = [BOS, USER, *message.encode(), EOS, ASSISTANT]
    assert (
        json.loads(isotile("tokenize", path, "--messages", "-", stdin=request).stdout) == expected
    )
    assert run(path, message, "-n1")["prompt_tokens"] == len(expected)
    assert run(path, "a</s>", "--raw", "-n1")["prompt_tokens"] == len([BOS, "a", EOS])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("chat_template.jinja", TEMPLATE),
        ("chat_template.json", json.dumps({"chat_template": TEMPLATE})),
    ],
    ids=["jinja", "json"],
)
def test_the_template_may_have_a_file_of_its_own(run, write, name, content):
    model = tiny_model()
    expected = run(write(model), "Hi", "-n1")["logits"]
    model.template = None
    folder = write(model)
    (folder / name).write_text(content)
    assert np.array_equal(run(folder, "Hi", "-n1")["logits"], expected)


def test_without_a_template_a_prompt_is_continued_and_a_chat_refused(isotile, run, write_either):
    model = tiny_model()
    model.template = None
    path = write_either(model)
    assert run(path, "Hi", "-n1")["prompt_tokens"] == len([BOS, *"Hi"])
    assert "no chat template" in isotile("chat", path, stdin="Hi\n", status=1).stderr


@pytest.mark.parametrize(
    ("template", "cause"),
    [("{{ raise_exception('No system role') }}", "No system role"), ("{% if %}", "template")],
)
def test_a_failing_template_stops_a_chat_but_no_raw_prompt(
    refused, run, write_either, template, cause
):
    model = tiny_model()
    model.template = template
    path = write_either(model)
    refused(path, cause)
    assert run(path, "Hi", "--raw", "-n1")["prompt_tokens"] == 3


@pytest.mark.parametrize("arguments", ['{"port":"Brest"}', {"port": "Brest"}])
def test_a_tool_call_is_rendered_with_parsed_arguments(isotile, write_either, arguments):
    model = tiny_model()
    model.template = (
        "{% for m in messages %}[{{ m.content }}]{% for call in m.tool_calls or [] %}"
        "{{ call.function.arguments | tojson }}{% endfor %}{% endfor %}"
    )
    call = {"id": "1", "type": "function", "function": {"name": "tide", "arguments": arguments}}
    messages = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "high"},
    ]
    flags, request = ["--messages", "-", "--show-text"], json.dumps({"messages": messages})
    done = isotile("tokenize", write_either(model), *flags, stdin=request)
    assert done.stdout == '[]{"port": "Brest"}[high]'


def test_default_sampling_settings_act_like_flags_and_yield_to_them(info, run, write_either):
    model = tiny_model()
    plain = write_either(model)
    model.generation = DEFAULTS
    tuned = write_either(model)
    assert info(plain)["sampling"].items() >= NEUTRAL.items()
    assert info(tuned)["sampling"].items() >= DEFAULTS.items()

    def tokens(path, settings):
        return run(path, "Hi", "-n40", "--ignore-eos", "--seed=3", *as_flags(settings))["token_ids"]

    assert tokens(tuned, {}) == tokens(plain, DEFAULTS) != tokens(plain, {})
    assert tokens(tuned, NEUTRAL) == tokens(plain, {})
    assert tokens(tuned, {"temperature": 2}) == tokens(plain, DEFAULTS | {"temperature": 2})


def test_suppressed_tokens_are_not_sampled(refused, run, write):
    def both(ids):
        model = tiny_model()
        file = convert(model)
        file.entries["tokenizer.ggml.suppress_tokens"] = ids
        model.generation = {"suppress_tokens": ids}
        return write(model), write(file)

    for path in both([*range(40), *range(43, N_TOKENS + 5)]):
        tokens = run(path, "Hi", "-n40", "--temperature=100", "--seed=3")["token_ids"]
        assert set(tokens) == {40, 41, 42}
    for path in *both(["a"]), *both([7] * 1025):
        refused(path, path, "suppress_tokens", "at most 1024 token ids")


@pytest.mark.parametrize(
    ("generation", "expected"),
    [
        ({"do_sample": False, "temperature": 0.5}, {"temperature": 0}),
        ({"do_sample": True, "temperature": None, "top_k": None}, NEUTRAL),
        ({"top_k": -1, "max_length": 20, "num_beams": 4}, NEUTRAL),
        ({"presence_penalty": 1.5}, {"presence_penalty": 1.5}),
    ],
)
def test_generation_config_is_read_leniently(info, write, generation, expected):
    model = tiny_model()
    model.generation = generation
    assert info(write(model))["sampling"].items() >= expected.items()


@pytest.mark.parametrize(
    "generation", [{"temperature": -1.0}, {"top_p": 95}, {"top_k": "40"}, {"top_k": 0.5}]
)
def test_an_absurd_default_is_refused(refused, write_either, generation):
    model = tiny_model()
    model.generation = generation
    path = write_either(model)
    refused(path, path, next(iter(generation))[:4], "must be")
