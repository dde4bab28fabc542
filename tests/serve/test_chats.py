"""From messages to a prompt, and from tokens to a message."""

import json
import math

import pytest

import hashed
from serving import CHAT, TEXT
from tiny_models import tiny_model
from tiny_tokenizer import ASSISTANT, BOS, EOS, N_TOKENS, TEMPLATE, USER

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
OWL = "\U0001f989"


def prompt_of(server, messages, **members):
    body = {"messages": messages, "max_tokens": 1, "return_token_ids": True, **members}
    return server.post(CHAT, body)["prompt_token_ids"]


def answer(server, **members):
    (choice,) = server.choices(CHAT, {**HELLO, **members})
    return choice["message"]["content"], choice["finish_reason"]


@pytest.mark.parametrize("role", ["system", "developer", "user", "assistant", "tool"])
def test_text_parts_are_joined(server, role):
    def prompt(content):
        return prompt_of(server, [{"role": role, "content": content}, *HELLO["messages"]])

    parts = [{"type": "text", "text": text} for text in ["Name a river.", "Or two."]]
    assert prompt(parts[:1]) == prompt("Name a river.")
    assert prompt(parts) in [prompt(f"Name a river.{joint}Or two.") for joint in ["", "\n"]]


@pytest.mark.parametrize("kind", ["image_url", "input_audio", "file", "video_url"])
def test_other_parts_are_refused(server, kind):
    parts = [{"type": "text", "text": "What is this?"}, {"type": kind, kind: {"url": "data:,"}}]
    body = {"messages": [{"role": "user", "content": parts}], "stream": True}
    error = server.post(CHAT, body, 400)["error"]
    assert error["param"] == "messages" and "content[1]" in error["message"]


def test_media_beside_the_text_are_refused(server):
    for path, body in [
        (TEXT, {"prompt": "See", "image_data": [{"data": "AAAA"}]}),
        (TEXT, {"prompt": {"prompt_string": "See", "multimodal_data": ["AAAA"]}}),
        (CHAT, HELLO | {"modalities": ["text", "audio"]}),
        ("/v1/responses", {"input": "See", "multi_modal_data": {"image": "AAAA"}}),
        ("/v1/audio/speech", {"input": "Say"}),
        ("/v1/images/generations", {"prompt": "Draw"}),
    ]:
        message = server.post(path, body, 400)["error"]["message"]
        assert "images" in message and "audio" in message


def test_only_a_raw_prompt_can_spell_control_tokens(server):
    text = "Why does my log end in </s>?"
    expected = [BOS, USER, *text.encode(), EOS, ASSISTANT]
    assert prompt_of(server, [{"role": "user", "content": text}]) == expected
    reply = server.post(TEXT, {"prompt": text, "return_token_ids": True})
    assert reply["choices"][0]["prompt_token_ids"][-3:] == [ord(" "), EOS, ord("?")]


def test_without_a_template_only_chats_are_refused(serve):
    tiny = tiny_model()
    tiny.template = None
    server = serve(tiny=tiny)
    assert "no chat template" in server.post(CHAT, HELLO, 400)["error"]["message"]
    assert server.post(TEXT, {"prompt": "Hi"})


@pytest.mark.parametrize("name", ["chat_template.jinja", "chat_template.json"])
def test_the_template_may_have_a_file_of_its_own(serve, tmp_path, name):
    tiny = tiny_model()
    tiny.template = None
    (tmp_path / "model0").mkdir()
    content = TEMPLATE if name.endswith("jinja") else json.dumps({"chat_template": TEMPLATE})
    (tmp_path / "model0" / name).write_text(content)
    assert prompt_of(serve(tiny=tiny), HELLO["messages"]) == [BOS, USER, *b"Hello", EOS, ASSISTANT]


def test_a_template_of_the_users_gets_its_variables_and_may_raise(serve, server, tmp_path):
    path = tmp_path / "own.jinja"
    path.write_text(
        "{% if messages | length > 1 %}{{ raise_exception('One at a time') }}{% endif %}"
        "{{ mood }} {{ strftime_now('%Y') }} {{ tools | length if tools is not none else 'none' }}"
    )
    own = serve("--template", path, "--date=1999-12-31")
    tool = {"type": "function", "function": {"name": "ring"}}
    for members, text in [
        ({"chat_template_kwargs": {"mood": "calm"}, "tools": []}, b"calm 1999 none"),
        ({"tools": [tool], "tool_choice": "none"}, b" 1999 1"),
    ]:
        assert bytes(prompt_of(own, HELLO["messages"], **members)) == text
    error = own.post(CHAT, {"messages": HELLO["messages"] * 2}, 400)["error"]
    assert "One at a time" in error["message"]
    replies = [each.post(TEXT, {"prompt": "Hi"}) for each in [own, server]]
    assert replies[0]["system_fingerprint"] != replies[1]["system_fingerprint"]


def test_a_broken_template_shows_at_the_start(serve, tmp_path):
    (tmp_path / "broken.jinja").write_text("{% if %}")
    assert "chats may fail" in serve("--template", tmp_path / "broken.jinja").log()


@pytest.mark.parametrize(
    ("limits", "n_tokens"),
    [
        ({"max_tokens": 3}, 3),
        ({"max_completion_tokens": 3}, 3),
        ({"max_completion_tokens": 3, "max_tokens": 50}, 3),
        ({"max_tokens": 50, "max_completion_tokens": 3}, 3),
        ({"max_tokens": 4.0, "max_completion_tokens": None}, 4),
    ],
)
def test_both_names_limit_the_reply(server, limits, n_tokens):
    reply = server.post(CHAT, {**HELLO, "ignore_eos": True, **limits})
    assert reply["usage"]["completion_tokens"] == n_tokens
    assert reply["choices"][0]["finish_reason"] == "length"


def test_a_stop_string_never_leaks_and_held_text_is_never_lost(recite):
    server = recite(["red", " fo", "x ran", EOS])
    assert answer(server) == ("red fox ran", "stop")
    for stop in ["fox", ["wolf", "fox"], ["", "x r", "fox"]]:
        assert answer(server, stop=stop) == ("red ", "stop")
        assert answer(server, stop=stop, max_tokens=2) == ("red fo", "length")
    assert answer(server, stop="red") == ("", "stop")
    assert answer(server, stop="ran away") == ("red fox ran", "stop")
    assert answer(server, stop="fox", include_stop_str_in_output=True) == ("red fox", "stop")
    assert answer(server, stop="fox", logprobs=True) == ("red ", "stop")
    assert server.choices(TEXT, {"prompt": "Hi", "stop": "fox"})[0]["text"] == "red "


def test_a_character_goes_out_once_and_whole(recite):
    server = recite([*OWL.encode(), EOS])
    deltas = [chunk["choices"][0]["delta"] for chunk in server.stream(CHAT, HELLO)]
    assert [delta["content"] for delta in deltas if delta.get("content")] == [OWL]
    for n_tokens in [1, 2, 3]:
        assert answer(server, max_tokens=n_tokens) == ("\ufffd", "length")

    (choice,) = server.choices(CHAT, {**HELLO, "logprobs": True, "top_logprobs": 5, "top_k": 1})
    entries = choice["logprobs"]["content"]
    assert [entry["bytes"] for entry in entries[:4]] == [[byte] for byte in OWL.encode()]
    assert entries[0]["token"] == "bytes:\\xf0"
    for entry in entries:
        tops = entry.pop("top_logprobs")
        assert len(tops) == 5 and tops[0] == entry
        assert all(math.isfinite(top["logprob"]) for top in tops)


def test_a_hopeless_token_has_a_finite_logprob(serve):
    tiny = tiny_model()
    tiny.tensors["lm_head.weight"] *= 1e6
    body = {"prompt": "unlikely", "echo": True, "logprobs": 1, "max_tokens": 0}
    (choice,) = serve(tiny=tiny).post(TEXT, body)["choices"]
    assert min(choice["logprobs"]["token_logprobs"][1:]) == -9999


def test_a_row_without_a_token_adds_nothing(recite):
    server = recite([ord("a"), N_TOKENS + 63, ord("b"), EOS])
    assert answer(server, logprobs=True, top_logprobs=20) == ("ab", "stop")
    (choice,) = server.choices(TEXT, {"prompt": [N_TOKENS + 9], "echo": True, "logprobs": 20})
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("ab", [0, 0, 1, 1, 2])


def test_control_tokens_are_spelled_only_if_asked(recite):
    server = recite([ord("a"), USER, ord("b"), EOS])
    assert answer(server) == ("ab", "stop")
    assert answer(server, skip_special_tokens=False) == ("a<|user|>b", "stop")


def test_usage_comes_in_a_last_chunk_only_if_asked(server):
    body = {**HELLO, "n": 2, "max_tokens": 5, "ignore_eos": True}
    usage = server.post(CHAT, body)["usage"]
    assert [usage[f"{name}_tokens"] for name in ["prompt", "completion", "total"]] == [9, 10, 19]
    *chunks, last = server.stream(CHAT, {**body, "stream_options": {"include_usage": True}})
    assert (last["choices"], last["usage"]) == ([], usage)
    for options in [None, {}, {"include_usage": False}]:
        chunks += server.stream(CHAT, {**body, "stream_options": options})
    assert all(chunk["choices"] and "usage" not in chunk for chunk in chunks)

    options = {"include_usage": True, "continuous_usage_stats": True}
    chunks = server.stream(CHAT, {**body, "logprobs": True, "stream_options": options})
    assert [chunk["usage"]["completion_tokens"] for chunk in chunks] == [0, 0, *range(1, 11), 10]


def test_the_context_refuses_a_prompt_or_ends_a_reply(serve):
    server = serve("--context=256")

    def chat(n_tokens, **members):
        messages = [{"role": "user", "content": "x" * (n_tokens - 4)}]
        return {"messages": messages, "ignore_eos": True, **members}

    for path, body, n_tokens in [
        (CHAT, chat(300, stream=True), 300),
        (CHAT, chat(256), 256),
        (TEXT, {"prompt": [1] * 257, "max_tokens": 0, "echo": True}, 257),
        (TEXT, {"prompt": [[1]] * 99 + [[1] * 300], "stream": True}, 300),
    ]:
        error = server.post(path, body, 400)["error"]
        assert error["code"] == "context_length_exceeded"
        assert f"{n_tokens} tokens" in error["message"] and "256" in error["message"]
    for body in [chat(250), chat(250, max_tokens=4000), chat(255), chat(250, min_tokens=99)]:
        reply = server.post(CHAT, body)
        assert reply["usage"]["total_tokens"] == 256
        assert reply["choices"][0]["finish_reason"] == "length"
    assert server.post(TEXT, {"prompt": [1] * 256, "max_tokens": 0, "echo": True, "logprobs": 0})


@pytest.mark.parametrize("n_characters", [20, 59, 60, 61, 200])
def test_a_second_turn_recomputes_at_most_a_page_of_the_first(server, n_characters):
    messages = [{"role": "user", "content": hashed.text(n_characters)}]
    letters = {str(byte): 100 for byte in b"abcdefgh"}  # so that the text gives the tokens back
    body = {"logit_bias": letters, "max_tokens": 64, "cache_salt": str(n_characters)}
    first = server.post(CHAT, {**body, "messages": messages})
    messages += [first["choices"][0]["message"], {"role": "user", "content": "Go on."}]
    second = server.post(CHAT, {**body, "messages": messages})
    n_cached = second["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert 0 <= first["usage"]["total_tokens"] - n_cached <= 32


THOUGHT = ["\nHm,", " well.", "\n"]
OPENING_TEMPLATE = TEMPLATE + "{{ '<think>\\n' }}"


@pytest.mark.parametrize(
    ("script", "controls", "template"),
    [
        (["<th", "ink>", *THOUGHT, "</", "think>\n\nY", "es."], [], TEMPLATE),
        (["<think>", *THOUGHT, "</think>", "\n\n", "Yes."], [], TEMPLATE),
        (["[THINK]", *THOUGHT, "[/THINK]", "Yes."], ["[THINK]", "[/THINK]"], TEMPLATE),
        (["Hm,", " well.", "</think>", "\n\nYes."], [], OPENING_TEMPLATE),
        (["Hm,", " well.", "</think>", "\n\nYes."], ["</think>"], OPENING_TEMPLATE),
    ],
)
def test_reasoning_has_its_own_field(recite, script, controls, template):
    server = recite([*script, EOS], controls, template)
    for members in [{}, {"skip_special_tokens": False}, {"logprobs": True, "n": 2}]:
        for choice in server.choices(CHAT, {**HELLO, **members}):
            message = choice["message"]
            assert message["reasoning"] == message["reasoning_content"] == "Hm, well."
            assert message["content"] == "Yes."
    (cut,) = server.choices(CHAT, {**HELLO, "max_tokens": script.index(" well.")})
    assert (cut["message"]["reasoning"], cut["message"]["content"]) == ("Hm,", "")
    assert "Hm, well." in server.choices(TEXT, {"prompt": "Hi"})[0]["text"]


def test_markers_that_open_no_thinking_are_ordinary_tokens(recite):
    script = ["</think>", "Use ", "<think>", " tags.", EOS]
    assert answer(recite(script)) == ("</think>Use <think> tags.", "stop")
    assert answer(recite(script, ["<think>", "</think>"])) == ("Use  tags.", "stop")
