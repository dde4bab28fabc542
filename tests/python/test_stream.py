"""LLM.stream yields what generate and chat return, and stops when it is let go."""

import pytest

from isotile import LLM, SamplingParams
from serving import wait_until

PARAMS = SamplingParams(seed=5, n=2, max_tokens=30, logprobs=1)


@pytest.mark.parametrize("prompt", ["Hi", [1, 2], [{"role": "user", "content": "Hi"}]], ids=str)
def test_deltas_join_to_the_whole_reply(llm, prompt):
    deltas = list(llm.stream(prompt, PARAMS))
    [output] = (llm.chat if isinstance(prompt[0], dict) else llm.generate)(prompt, PARAMS)
    for choice in output.outputs:
        own = [delta for delta in deltas if delta.index == choice.index]
        assert "".join(delta.text for delta in own) == choice.text
        assert [delta.token_id for delta in own] == choice.token_ids
        assert [delta.logprobs for delta in own] == choice.logprobs
        assert [d.finish_reason for d in own] == [None] * (len(own) - 1) + [choice.finish_reason]
    assert {delta.seed for delta in deltas} == {5}


@pytest.mark.parametrize("is_dropped", [False, True])
def test_closing_or_dropping_cancels(endless_model, is_dropped):
    with LLM(endless_model, threads=1) as llm:
        stream = llm.stream("Hi", SamplingParams(ignore_eos=True))
        next(stream)
        wait_until(lambda: llm.stats()["n_running"] == 1)
        if is_dropped:
            del stream
        else:
            stream.close()
        wait_until(lambda: llm.stats()["n_running"] == llm.stats()["n_pages_used"] == 0)
        assert llm.stats()["n_generated_tokens"] < llm.context // 2


def test_other_calls_work_inside_a_stream(llm):
    expected = llm.generate("Hi", PARAMS)[0].outputs
    for _ in llm.stream("Other", SamplingParams(max_tokens=3)):
        assert llm.generate("Hi", PARAMS)[0].outputs == expected
