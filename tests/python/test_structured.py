"""SamplingParams.structured_outputs."""

import dataclasses
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from isotile import (
    LLM,
    ArgumentTypeError,
    ClosedError,
    InvalidArgumentError,
    SamplingParams,
    StructuredOutputsParams,
    _abi,
)

CHAT = [{"role": "user", "content": "Hi"}]
DIGITS = {"regex": "[0-9]{6}"}


class Place(BaseModel):
    model_config = ConfigDict(extra="forbid")
    city: str = Field(max_length=12)
    size: Literal["small", "très grand"]


class Trip(BaseModel):
    model_config = ConfigDict(extra="forbid")
    stops: list[Place] = Field(min_length=1, max_length=2)
    days: Annotated[int, Field(ge=1, le=30)] | None


def held_to(form, **settings):
    return SamplingParams(**{"seed": 1, "temperature": 1.5, **settings}, structured_outputs=form)


def texts(outputs):
    choices = [choice for output in outputs for choice in output.outputs]
    assert {choice.finish_reason for choice in choices} == {"stop"}
    return [choice.text for choice in choices]


def n_borrowers(llm):
    return len(llm._engine.handle._borrowers)


def test_a_random_model_keeps_to_a_schema(llm):
    for text in texts(llm.generate("Hi", held_to(Trip, n=8)) + llm.chat(CHAT, held_to(Trip, n=8))):
        Trip.model_validate_json(text, strict=True)
        jsonschema.validate(json.loads(text), Trip.model_json_schema())


def test_a_real_model_fills_in_a_pydantic_class(smollm):
    chat = [{"role": "user", "content": "Describe the capital of France as JSON."}]
    with LLM(smollm) as llm:
        [text] = texts(llm.chat(chat, held_to(Place, temperature=0)))
    assert Place.model_validate_json(text).city == "Paris"


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ({"regex": r"[a-f]{2,4}-é\d"}, r"[a-f]{2,4}-é[0-9]"),
        ({"regex": ""}, ""),
        ({"grammar": '\ufeffroot ::= "(" root ")" | "x"\r\n'}, r"\(*x\)*"),
        ({"choice": ["a.b", "ü"]}, r"a\.b|ü"),
        ({"choice": {"one", "two"}, "json_object": False}, "one|two"),
        (TypeAdapter(bool), "true|false"),
    ],
)
def test_a_random_model_keeps_to_the_other_forms(llm, form, pattern):
    for text in texts(llm.generate("Hi", held_to(form, n=8))):
        assert re.fullmatch(pattern, text)


def test_json_object_gives_an_object(llm):
    params = held_to({"json_object": True}, n=8, logit_bias={ord('"'): 8, ord("}"): 8})
    assert {type(json.loads(text)) for text in texts(llm.generate("Hi", params))} == {dict}


def test_every_spelling_of_a_schema_gives_equal_settings():
    schema = Trip.model_json_schema()
    params = held_to(StructuredOutputsParams(json=Trip))
    spellings = [Trip, TypeAdapter(Trip), schema, json.dumps(schema, ensure_ascii=False)]
    for form in [Trip, TypeAdapter(Trip), *({"json": each} for each in spellings)]:
        assert held_to(form) == params
    assert pickle.loads(pickle.dumps(params)) == params
    assert SamplingParams(**dataclasses.asdict(params)) == params


def test_a_reply_is_the_same_alone_in_a_batch_in_threads_and_streamed(llm):
    params = [held_to(form, max_tokens=40) for form in [Trip, None, DIGITS, Place] * 2]
    together = [output.outputs for output in llm.chat([CHAT] * len(params), params)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda own: llm.chat(CHAT, own)[0].outputs, params)) == together
    for own, [choice] in zip(params, together, strict=True):
        assert [delta.token_id for delta in llm.stream(CHAT, own)] == choice.token_ids


def test_a_reply_is_the_commands(llm, isotile, model):
    flags = "--seed=1", "--temperature=1.5", "--regex", DIGITS["regex"]
    assert isotile("run", model, "Hi", *flags).stdout.split() == texts(
        llm.chat(CHAT, held_to(DIGITS))
    )


def test_only_a_chat_may_think_first(llm):
    params = held_to({"choice": ["a"]}, max_tokens=7, logit_bias={ord("<"): 100})
    template = "{{ messages[0].content }}{# <think></think> #}"
    assert llm.chat(CHAT, params, chat_template=template)[0].outputs[0].text == "<think>"
    assert "".join(d.text for d in llm.stream(CHAT, params, chat_template=template)) == "<think>"
    assert texts(llm.chat(CHAT, params) + llm.generate("<think>", params)) == ["a", "a"]


def test_a_call_compiles_equal_forms_once(llm, monkeypatch):
    functions, calls = _abi.functions(), []
    original = functions.grammar_compile
    monkeypatch.setattr(functions, "grammar_compile", lambda *a: calls.append(a) or original(*a))
    forms = [DIGITS, None, {"choice": ["a"]}] * 3
    llm.generate(["Hi"] * 9, [held_to(form, seed=i, max_tokens=2) for i, form in enumerate(forms)])
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("form", "error", "words"),
    [
        ({}, InvalidArgumentError, "got none"),
        ({"regex": "a", "json_object": True}, InvalidArgumentError, "regex and json_object"),
        ({"type": "object"}, ArgumentTypeError, "goes under 'json'"),
        ("[a-z]", ArgumentTypeError, "not str"),
        ({"json": [1]}, ArgumentTypeError, "not list"),
        ({"json": {"enum": {1}}}, ArgumentTypeError, "a value in the schema"),
        ({"json": {"const": float("nan")}}, InvalidArgumentError, "cannot be written as JSON"),
        ({"regex": "a\0b"}, InvalidArgumentError, "NUL"),
        ({"grammar": "\ud800"}, InvalidArgumentError, "surrogate"),
        ({"choice": "yes"}, ArgumentTypeError, "a list"),
        ({"choice": []}, InvalidArgumentError, "at least one"),
        ({"choice": ["a", 1]}, ArgumentTypeError, r"choice\[1\]"),
        ({"json_object": "yes"}, ArgumentTypeError, "True or False"),
    ],
)
def test_a_wrong_setting_is_refused_when_it_is_set(form, error, words):
    with pytest.raises(error, match=words):
        held_to(form)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"json": "{"}, "JSON Schema"),
        ({"json": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"regex": "(a"}, "regex"),
        ({"grammar": "root ::= absent"}, "absent"),
    ],
)
def test_a_bad_form_is_refused_before_anything_runs(llm, form, words):
    with pytest.raises(InvalidArgumentError, match=f"^prompt 1: .*{words}"):
        llm.generate(["a", "b"], [held_to(DIGITS), held_to(form)])
    with pytest.raises(InvalidArgumentError, match=words):
        llm.stream("a", held_to(form))
    assert llm.stats()["n_steps"] == 0


def test_grammars_end_with_their_call(llm):
    llm.generate("Hi", held_to(DIGITS))
    ended, dropped = (llm.stream("Hi", held_to(DIGITS)) for _ in range(2))
    list(ended)
    assert n_borrowers(llm) == 1
    del dropped
    assert n_borrowers(llm) == 0


def test_a_stream_may_outlive_its_llm(llm):
    begun, waiting, dropped = (llm.stream("Hi", held_to(DIGITS)) for _ in range(3))
    next(begun)
    llm.close()
    del dropped
    for stream in begun, waiting:
        with pytest.raises(ClosedError):
            next(stream)
