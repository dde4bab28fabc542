"""/v1/completions with echo and lists of prompts, and the routes for tokens."""

import numpy as np
import pytest

import hashed
from serving import TEXT
from tiny_tokenizer import ASSISTANT, BOS, EOS, USER

SCORING = {"echo": True, "logprobs": 3, "max_tokens": 0}


def test_prompt_logprobs_are_those_of_score_even_after_a_cache_hit(
    server, isotile, model, tmp_path
):
    text = hashed.text(290)
    isotile("score", model, "-", "--logits", tmp_path / "rows.npy", stdin=text)
    rows = np.load(tmp_path / "rows.npy").astype(np.float64)[:-1]
    rows -= np.log(np.exp(rows).sum(axis=1, keepdims=True))
    cold = server.post(TEXT, {"prompt": text, **SCORING})
    (choice,) = cold["choices"]
    assert (choice["text"], choice["finish_reason"]) == (text, "length")
    assert cold["usage"]["completion_tokens"] == 0
    logprobs = choice["logprobs"]
    assert logprobs["token_logprobs"][0] is logprobs["top_logprobs"][0] is None
    expected = rows[range(len(rows)), list(text.encode())]
    assert logprobs["token_logprobs"][1:] == pytest.approx(expected, abs=1e-5)
    for top, token, row in zip(
        logprobs["top_logprobs"][1:], logprobs["tokens"][1:], rows, strict=True
    ):
        assert list(top.values())[:3] == pytest.approx(np.sort(row)[:-4:-1], abs=1e-5)
        assert token in top and len(top) <= 4

    assert server.post(TEXT, {"prompt": text})["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert server.choices(TEXT, {"prompt": text, **SCORING}) == [choice]


def test_an_echo_is_followed_by_the_reply_that_comes_without_it(server):
    body = {"prompt": hashed.text(70), "seed": 3, "n": 2, "logprobs": 2, "max_tokens": 9}
    (prompt, _) = server.choices(TEXT, {**body, "echo": True, "max_tokens": 0})
    plain, echoed = (server.choices(TEXT, {**body, "echo": echo}) for echo in [False, True])
    for reply, both in zip(plain, echoed, strict=True):
        assert both["text"] == body["prompt"] + reply["text"]
        for name in ["tokens", "token_logprobs", "top_logprobs"]:
            assert both["logprobs"][name] == prompt["logprobs"][name] + reply["logprobs"][name]


def test_a_generated_token_has_the_same_logprob_in_a_prompt(server):
    body = {"prompt": [7, 8], "seed": 1, "max_tokens": 40, "logprobs": 0, "ignore_eos": True}
    (made,) = server.choices(TEXT, {**body, "return_token_ids": True})
    (scored,) = server.choices(TEXT, {"prompt": [7, 8, *made["token_ids"]], **SCORING})
    assert scored["logprobs"]["token_logprobs"][2:] == made["logprobs"]["token_logprobs"]


@pytest.mark.parametrize(
    ("prompt", "text", "offsets"),
    [
        ("aé€b", "aé€b", [0, 0, 1, 1, 2, 2, 2, 3]),
        ("a</s>\0b", "a</s>\0b", [0, 0, 1, 5, 6]),
        ("", "", [0]),
        ([BOS, 97, USER, 98], "<s>a<|user|>b", [0, 3, 4, 12]),
        ([0x80, 97, 0xE2, 0x82, EOS, 98], "\ufffda\ufffd</s>b", [0, 1, 2, 2, 3, 7]),
    ],
)
def test_offsets_count_characters_of_the_echo(server, prompt, text, offsets):
    body = {"prompt": prompt, **SCORING, "max_tokens": 2, "logit_bias": {"120": 100}, "seed": 1}
    (choice,) = server.choices(TEXT, body)
    assert choice["text"] == text + "xx"
    assert choice["logprobs"]["text_offset"] == [*offsets, len(text), len(text) + 1]


def test_offsets_count_characters_of_a_reply_full_of_broken_bytes(server):
    body = {"prompt": "Hi", "seed": 2, "max_tokens": 400, "ignore_eos": True, "logprobs": 0}
    (choice,) = server.choices(TEXT, {**body, "temperature": 2, "return_token_ids": True})
    written = b""
    for token, offset in zip(choice["token_ids"], choice["logprobs"]["text_offset"], strict=True):
        piece = b"" if token >= BOS else b"\xff\xff" if token == 256 else bytes([token])
        assert offset == len((written + piece[:1]).decode(errors="replace")) - bool(piece)
        written += piece
    assert choice["text"] == written.decode(errors="replace")


def test_a_list_gives_each_prompts_choices_in_turn(serve):
    server = serve("--max-streams=3")  # so that the prompts cannot all be queued at once
    prompts = ["One", "Two", hashed.text(80), "", "One"]
    body = {"n": 2, "seed": 11, "logprobs": 1, "max_tokens": 20, "stop": list("aeiou")}
    choices = server.choices(TEXT, {**body, "prompt": prompts})
    assert [choice.pop("index") for choice in choices] == list(range(10))
    alone = [server.post(TEXT, {**body, "prompt": prompt}) for prompt in prompts]
    expected = [choice for reply in alone for choice in reply["choices"]]
    assert choices == [{k: v for k, v in choice.items() if k != "index"} for choice in expected]
    assert {choice["finish_reason"] for choice in choices} == {"stop", "length"}
    usage = server.post(TEXT, {**body, "prompt": prompts})["usage"]
    assert usage["total_tokens"] == sum(reply["usage"]["total_tokens"] for reply in alone)


def test_token_ids_are_taken_as_they_are(server):
    def complete(prompt, **members):
        body = {"prompt": prompt, "seed": 4, "return_token_ids": True, **members}
        return server.choices(TEXT, body)

    ids = [BOS, *b"One"]
    assert complete("One")[0]["prompt_token_ids"] == ids
    assert complete("One") == complete(ids) == complete([ids]) == complete(["One"])
    assert complete([ids, "Two"]) == complete(["One", [BOS, *b"Two"]])
    assert complete("One", add_special_tokens=False) == complete(ids[1:]) != complete(ids)


def test_a_text_has_16_tokens_unless_the_server_or_the_request_says_otherwise(server, serve):
    def length(server, **members):
        reply = server.post(TEXT, {"prompt": "Hi", "ignore_eos": True, **members})
        return reply["usage"]["completion_tokens"]

    other = serve("--max-tokens=5")
    assert [length(server), length(other), length(other, max_tokens=20)] == [16, 5, 20]


def test_tokenize_and_detokenize(server):
    assert server.post("/tokenize", {"prompt": "é</s>", "return_token_strs": True}) == {
        "count": 4,
        "max_model_len": 1024,
        "tokens": [BOS, 0xC3, 0xA9, EOS],
        "token_strs": ["<s>", "bytes:\\xc3", "bytes:\\xa9", "</s>"],
    }
    chat = {"messages": [{"role": "user", "content": "a"}]}
    for body, tokens in [
        (chat, [BOS, USER, 97, EOS, ASSISTANT]),
        ({**chat, "add_generation_prompt": False}, [BOS, USER, 97, EOS]),
        ({"prompt": "", "add_special_tokens": False}, []),
        ({"prompt": "a" * 2000}, [BOS] + [97] * 2000),
    ]:
        assert server.post("/tokenize", body)["tokens"] == tokens
    for tokens, text in [([], ""), ([BOS, 0xC3, 0xA9, 0, 0xC3], "<s>é\0\ufffd")]:
        assert server.post("/detokenize", {"model": "tiny", "tokens": tokens}) == {"prompt": text}
    assert server.post("/tokenize", {**chat, "prompt": "a"}, 400)
