"""Logprobs of prompts and replies."""

import numpy as np
import pytest

import hashed
from isotile import LLM, SamplingParams


@pytest.mark.parametrize("name", ["model", "gpt2"])
def test_prompt_logprobs_are_those_of_transformers(name, request):
    import torch
    from transformers import AutoModelForCausalLM

    folder = request.getfixturevalue(name)
    text = "The harbour at Brest dries out twice a day, and the boats lean on their keels."
    with LLM(folder, dtype=torch.float32) as llm:
        [output] = llm.generate(text, SamplingParams(max_tokens=0, prompt_logprobs=3))
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        rows = reference(torch.tensor([output.prompt_token_ids])).logits[0].log_softmax(-1).numpy()
    assert output.prompt_logprobs[0] is None
    positions = zip(output.prompt_token_ids[1:], output.prompt_logprobs[1:], rows[:-1], strict=True)
    for token, found, row in positions:
        assert set(found) == {token, *np.argsort(-row)[:3]}
        for candidate, entry in found.items():
            assert entry.logprob == pytest.approx(row[candidate], abs=1e-3)
            assert (row > entry.logprob + 1e-3).sum() < entry.rank
            assert entry.rank <= (row > entry.logprob - 1e-3).sum()
    spelled = [next(iter(found.values())).decoded_token for found in output.prompt_logprobs[1:]]
    assert "".join(spelled) == text.removeprefix("The" if name == "gpt2" else "")


def test_prompt_logprobs_are_complete_after_a_cache_hit(llm):
    prompt, scoring = hashed.text(300), SamplingParams(seed=1, max_tokens=3, prompt_logprobs=1, n=2)
    [cold] = llm.generate(prompt, scoring)
    assert llm.generate(prompt, SamplingParams(max_tokens=1))[0].num_cached_tokens > 0
    [warm] = llm.generate(prompt, scoring)
    assert len(warm.prompt_logprobs) == len(warm.prompt_token_ids)
    assert (warm.prompt_logprobs, warm.outputs) == (cold.prompt_logprobs, cold.outputs)


def test_scoring_a_reply_gives_the_bits_that_generated_it(llm):
    [made] = llm.generate("Hi", SamplingParams(seed=1, max_tokens=50, logprobs=2))
    whole = made.prompt_token_ids + made.outputs[0].token_ids
    [scored] = llm.generate(whole, SamplingParams(max_tokens=0, prompt_logprobs=2))
    assert scored.prompt_logprobs[len(made.prompt_token_ids) :] == made.outputs[0].logprobs
    assert made.prompt_logprobs is None


def test_prompt_and_reply_each_get_their_own_number(llm):
    params = SamplingParams(temperature=0, max_tokens=4, logprobs=5, prompt_logprobs=0)
    [output] = llm.generate("Hello", params)
    assert [list(found) for found in output.prompt_logprobs[1:]] == [[byte] for byte in b"Hello"]
    assert all(entry.rank > 0 for found in output.prompt_logprobs[1:] for entry in found.values())
    for found in output.outputs[0].logprobs:
        assert [entry.rank for entry in found.values()] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("n_tokens", [1, 2, 64])
def test_scoring_alone_may_fill_the_context(model, n_tokens):
    params = SamplingParams(max_tokens=0, prompt_logprobs=0, n=2)
    [output] = LLM(model, context=64).generate([5] * n_tokens, params)
    assert len(output.prompt_logprobs) == n_tokens
    assert [(each.token_ids, each.finish_reason) for each in output.outputs] == [([], "length")] * 2
