"""The C API while its allocations fail."""

import contextlib
import json
import shutil

import pytest

from extent import extent
from starved_inputs import HARD_SCHEMA, HISTORY, SCHEMA, TEXT, TOOLS
from starving import blames_memory, same_each_time, sweep
from tiny_tokenizer import TEMPLATE as PLAIN_TEMPLATE

ERR_MEMORY = 7
CHAT = json.dumps({"messages": HISTORY, "tools": TOOLS, "chat_template_kwargs": {"a": [1.5]}})
THINKING = PLAIN_TEMPLATE + "{# </think> #}<think>"

# The engine's settings. Those that name files are relative to the models' folder.
LOADS = {
    "dense": {"model": "dense"},
    "dense.gguf": {"model": "dense.gguf"},
    "experts": {"model": "experts"},
    "experts.gguf": {"model": "experts.gguf"},
    "recurrent": {"model": "recurrent"},
    "recurrent.gguf": {"model": "recurrent.gguf"},
    "windowed": {"model": "windowed", "draft": "ngram", "trace": "trace.json"},
    "latent": {"model": "latent"},
    "converted": {"model": "dense", "weights": "q4_0", "lora": "adapter", "threads": 3},
    "drafted": {"model": "dense.gguf", "draft": "dense", "store": "store"},
}

# The engine, the call and its settings.
CALLS = {
    "text": ("dense", "generate", {"text": TEXT, "echo": 1}),
    "experts": ("experts", "generate", {"text": TEXT}),
    "recurrent": ("recurrent", "generate", {"text": TEXT}),
    "windowed": ("windowed", "generate", {"text": TEXT}),
    "latent": ("latent", "generate", {"text": TEXT}),
    "drafted": ("drafted", "generate", {"text": TEXT, "regex": "(ab){3}c[0-9]"}),
    "chat": ("dense", "generate", {"chat": CHAT, "tools": json.dumps(TOOLS)}),
    "plain_chat": ("dense.gguf", "tokenize", {"chat": CHAT, "template": PLAIN_TEMPLATE}),
    "schema": ("dense.gguf", "generate", {"text": "JSON:", "schema": json.dumps(SCHEMA)}),
    "hard_schema": ("dense.gguf", "match", {"schema": json.dumps(HARD_SCHEMA)}),
    "regex": ("dense.gguf", "match", {"regex": r"(?i:a|\d)+[^\x00-x]{2}"}),
    "property": ("dense.gguf", "match", {"regex": r"\p{Greek}"}),
    "gbnf": ("dense.gguf", "match", {"gbnf": 'root ::= "(" root* ")" | x\nx ::= [a-c]{2}'}),
    "choice": ("dense.gguf", "match", {"choice": "one"}),
    "xml_calls": ("dense.gguf", "match", {"tools": json.dumps(TOOLS), "format": "qwen-xml"}),
    "thought": ("dense.gguf", "generate", {"chat": CHAT, "template": THINKING, "regex": "a"}),
    "embedding": ("dense.gguf", "embed", {"text": TEXT, "pooling": "mean"}),
    "score": ("dense.gguf", "score", {"text": TEXT}),
    "fingerprint": ("dense", "fingerprint", {}),
}


def placed(settings, models):
    files = ("model", "lora", "store", "trace", "draft")
    return {k: models / v if k in files and v != "ngram" else v for k, v in settings.items()}


def succeed(driver, call, **settings):
    status, text = driver.ask(call, **settings)
    assert status == 0, f"{call} then fails: {text}"
    return text


def has_starved(status, text):
    assert status == 0 or (status == ERR_MEMORY and blames_memory(text)), f"status {status}: {text}"
    return status != 0


def behaviour(driver):
    return succeed(driver, "generate", text="Ebb </s>"), succeed(driver, "fingerprint")


@pytest.mark.parametrize("name", LOADS)
def test_a_load_fails_for_memory_or_gives_the_same_model(driver, models, name):
    check, chat = same_each_time(), json.dumps(HISTORY[1:2])

    def trial(failing):
        with failing:
            outcome = driver.ask("open", **placed(LOADS[name], models))
        if not has_starved(*outcome):
            check((behaviour(driver), succeed(driver, "tokenize", chat=chat)))
            succeed(driver, "close")

    sweep(driver, trial)


@pytest.mark.parametrize("name", extent(["text", "drafted", "embedding"], CALLS))
def test_a_call_fails_for_memory_and_then_gives_the_same_bits(driver, models, name):
    load, call, settings = CALLS[name]
    check = same_each_time()

    def trial(failing):
        succeed(driver, "open", **placed(LOADS[load], models))
        with failing:
            status, text = driver.ask(call, **settings)
        if not has_starved(status, text):
            check(text)
        check(succeed(driver, call, **settings))
        succeed(driver, "close")

    sweep(driver, trial)


@pytest.mark.parametrize("model", extent(["dense.gguf"], ["dense.gguf", "recurrent", "windowed"]))
def test_a_store_is_left_sound_by_its_writer(driver, models, tmp_path, model):
    check = same_each_time()

    def trial(failing):
        shutil.rmtree(tmp_path / "store", ignore_errors=True)
        for each in (failing, contextlib.nullcontext()):
            succeed(driver, "open", model=models / model, store=tmp_path / "store")
            with each:
                status, text = driver.ask("generate", text=TEXT)
                succeed(driver, "close")
            if not has_starved(status, text):
                check(text)

    sweep(driver, trial)


@pytest.mark.long
@pytest.mark.parametrize("change", [{"model": "dense"}, {"lora": "adapter"}], ids=str)
def test_a_failed_update_leaves_the_old_weights_or_awaits_whole_ones(driver, models, change):
    old, new = same_each_time(), same_each_time()

    def trial(failing):
        succeed(driver, "open", model=models / "dense", weights="q8_0")
        old(behaviour(driver))
        with failing:
            outcome = driver.ask("update", **placed(change, models))
        if "failed halfway" in outcome[1]:
            assert blames_memory(outcome[1]), outcome
            assert "failed halfway" in driver.ask("generate", text="Ebb")[1]
            succeed(driver, "update", model=models / "dense", lora="none")
            old(behaviour(driver))
        else:
            (old if has_starved(*outcome) else new)(behaviour(driver))
        succeed(driver, "close")

    sweep(driver, trial)
