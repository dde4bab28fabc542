"""Drafts through LLM."""

import pickle

import pytest

from isotile import (
    LLM,
    ArgumentTypeError,
    InvalidArgumentError,
    ModelNotFoundError,
    SamplingParams,
    Speculation,
    StructuredOutputsParams,
)

SCHEMA = {
    "type": "object",
    "properties": {"harbour": {"enum": ["Brest", "Vigo"]}, "is_open": {"type": "boolean"}},
    "required": ["harbour", "is_open"],
    "additionalProperties": False,
}
FEW_TOKENS = {"logit_bias": {ord("a"): 100, ord("b"): 100}, "temperature": 2}
SETTINGS = [
    {"temperature": 0, "prompt_logprobs": 1},
    {"temperature": 0.7, "top_p": 0.9, "repetition_penalty": 1.2},
    {"temperature": 1.5, "n": 3, "min_tokens": 20},
    {**FEW_TOKENS, "frequency_penalty": 0.2},
    {**FEW_TOKENS, "stop": ["abba", "baab"], "n": 4},
    {"structured_outputs": StructuredOutputsParams(json=SCHEMA), "n": 2},
]
PROMPTS = ["The harbour was still. " * (1 + i) for i in range(len(SETTINGS))]
PARAMS = [
    SamplingParams(seed=i, max_tokens=48, logprobs=3, **each) for i, each in enumerate(SETTINGS)
]


def content(results):
    return [(result.outputs, result.prompt_logprobs, result.fingerprint) for result in results]


@pytest.fixture(scope="module")
def plain(target):
    with LLM(target, threads=1, draft="none") as llm:
        results = llm.generate(PROMPTS, PARAMS)
        assert llm.stats()["n_drafted"] == 0
        assert {result.speculation is None for result in results} == {True}
        assert "stop" in {choice.finish_reason for choice in results[4].outputs}
        return content(results), list(llm.stream(PROMPTS[3], PARAMS[3]))


@pytest.mark.parametrize("count", ["draft_tokens", "max_draft_tokens"])
@pytest.mark.parametrize(
    "kind", ["ngram", "smaller", "itself", "deepspec", "speculators", "draft_vocabulary"]
)
def test_outputs_are_those_of_plain_decoding(plain, target, drafter, kind, count):
    with LLM(target, threads=1, draft=drafter(kind), **{count: 4}) as llm:
        results, totals = llm.generate(PROMPTS, PARAMS), llm.stats()
        assert (content(results), list(llm.stream(PROMPTS[3], PARAMS[3]))) == plain
    for name in ["steps", "drafted", "verified", "accepted"]:
        total = totals["n_decode_steps" if name == "steps" else f"n_{name}"]
        assert total == sum(getattr(result.speculation, name) for result in results)
    if count == "draft_tokens":
        assert 0 < totals["n_accepted"] <= totals["n_verified"] == totals["n_drafted"]


def test_an_output_has_the_figures_of_all_its_choices(target):
    with LLM(target, threads=1, draft=target, draft_tokens=3) as llm:
        [result] = llm.generate("Hi", SamplingParams(max_tokens=21, ignore_eos=True, n=2))
    expected = Speculation(steps=10, drafted=30, verified=30, accepted=30)
    assert result.speculation == pickle.loads(pickle.dumps(result)).speculation == expected


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"draft": 3}, ArgumentTypeError, "draft must be a string or a path"),
        ({"draft": "./absent"}, ModelNotFoundError, "`draft` takes none, ngram or a model"),
        ({"draft": "ngram", "draft_tokens": 0}, InvalidArgumentError, "draft_tokens"),
        ({"draft": "ngram", "max_draft_tokens": 17}, InvalidArgumentError, "`max_draft_tokens` is"),
        ({"draft": "none", "draft_tokens": 2}, InvalidArgumentError, "`draft_tokens` .* `draft`"),
    ],
)
def test_errors_name_the_keywords(target, options, error, message):
    with pytest.raises(error, match=message):
        LLM(target, threads=1, **options)
