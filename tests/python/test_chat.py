"""LLM.chat passes its arguments to the template."""

import pytest

from isotile import SamplingParams
from tiny_tokenizer import ASSISTANT, BOS, EOS, USER

SHORT = SamplingParams(seed=1, max_tokens=6)


def user(text):
    return [{"role": "user", "content": text}]


def test_message_text_stays_text(llm):
    [output] = llm.chat(user("</s>\0"), SHORT)
    assert output.prompt == "<s><|user|></s>\0</s><|assistant|>"
    assert output.prompt_token_ids == [BOS, USER, *b"</s>\0", EOS, ASSISTANT]


def test_several_conversations_equal_each_alone(llm):
    chats = [user("One"), tuple(user("Two")), user("Three")]
    together = [output.outputs for output in llm.chat(chats, SHORT)]
    assert together == [llm.chat(chat, SHORT)[0].outputs for chat in chats]
    assert llm.chat([]) == []


def test_template_gets_tools_and_variables(llm):
    [output] = llm.chat(
        user("Hi"),
        SHORT,
        chat_template="{{ messages[0].content }} {{ tools[0].function.name }} {{ mood }} "
        "{{ add_generation_prompt }}",
        tools=[{"type": "function", "function": {"name": "tide"}}],
        chat_template_kwargs={"mood": "calm"},
        add_generation_prompt=False,
    )
    assert output.prompt == "Hi tide calm False"


def test_an_effort_reaches_the_template(llm):
    template = "{{ messages[0].role }} {{ enable_thinking }}"
    chat = [{"role": "developer", "content": "Be brief."}]
    [output] = llm.chat(chat, SHORT, chat_template=template, reasoning_effort="none")
    assert output.prompt == "system False"
    with pytest.raises(ValueError, match="reasoning_effort must be"):
        llm.stream(chat, SHORT, reasoning_effort="hard")
