"""A request's settings reach the engine, and its bits depend on nothing else."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import hashed
from serving import CHAT, TEXT, join_choices
from tiny_models import tiny_model
from tiny_tokenizer import EOS

PROMPT = hashed.text(100)
BODY = {"prompt": PROMPT, "max_tokens": 40, "logprobs": 2, "return_token_ids": True}


def tokens_of(server, **members):
    return server.post(TEXT, {**BODY, "seed": 1, **members})["choices"][0]["token_ids"]


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0},
        {"temperature": 0.7, "top_k": 9, "seed": 2**64 - 1},
        {"top_p": 0.6, "seed": 2**63},
        {"min_p": 0.3, "seed": 0},
        {"temperature": 0, "repetition_penalty": 1.7},
        {"temperature": 0, "presence_penalty": 1.5},
        {"temperature": 0.3, "frequency_penalty": -0.5},
    ],
    ids=str,
)
def test_replies_have_the_bits_of_run(server, isotile, model, settings):
    settings = {"seed": 8, "max_tokens": 40, **settings}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    raw, chat = (
        json.loads(isotile("run", model, "--json", *flags, *more, stdin=PROMPT).stdout)
        for more in [["--raw"], []]
    )
    reply = server.post(TEXT, {**BODY, **settings})
    assert (reply["seed"], reply["system_fingerprint"]) == (raw["seed"], raw["fingerprint"])
    (choice,) = reply["choices"]
    choice["logprobs"] = choice["logprobs"]["token_logprobs"]
    keys = ["token_ids", "logprobs", "finish_reason"]
    assert [choice[key] for key in [*keys, "text"]] == [raw[key] for key in [*keys, "text"]]

    messages = [{"role": "user", "content": PROMPT}]
    body = {"messages": messages, "logprobs": True, "return_token_ids": True, **settings}
    (choice,) = server.choices(CHAT, body)
    choice["logprobs"] = [entry["logprob"] for entry in choice["logprobs"]["content"]]
    assert [choice[key] for key in keys] == [chat[key] for key in keys]
    assert choice["message"]["content"] == chat["text"]


def test_the_servers_flags_are_the_defaults_of_requests(server, serve):
    other = serve("--temperature=0.5", "--top-k=4", "--stop=q")
    assert tokens_of(other) == tokens_of(server, temperature=0.5, top_k=4, stop="q")
    assert tokens_of(other, temperature=1, top_k=-1, stop=[]) == tokens_of(server)


def test_the_seed_of_a_reply_replays_it(server):
    body = {**BODY, "prompt": ["One", "Two"]}
    first, second = server.post(TEXT, body), server.post(TEXT, body)
    assert first["seed"] != second["seed"] and 0 <= first["seed"] < 2**53
    assert server.choices(TEXT, {**body, "seed": first["seed"]}) == first["choices"]
    for seed in [-1, -(2**63), 2**63 - 1, 7.0]:
        reply = server.post(TEXT, {**BODY, "seed": seed})
        assert reply["seed"] == seed
        assert reply["choices"][0]["token_ids"] == tokens_of(server, seed=int(seed) % 2**64)


def test_choices_differ_and_the_first_is_the_reply_alone(server):
    body = {**BODY, "seed": 11, "temperature": 1}
    three = server.choices(TEXT, {**body, "n": 3})
    assert len({choice["text"] for choice in three}) == 3
    assert three[:1] == server.choices(TEXT, body)
    assert three == server.choices(TEXT, {**body, "n": 128})[:3]


@pytest.mark.parametrize("temperature", [0, 0.9])
def test_a_reply_is_the_same_cold_cached_and_in_a_crowd(serve, temperature):
    server = serve("--max-streams=8", "--prefill-chunk=48", "--kv-memory=160K")
    body = {**BODY, "seed": 26, "temperature": temperature, "max_tokens": 100, "ignore_eos": True}
    cold, warm = server.post(TEXT, body), server.post(TEXT, body)
    assert (cached(cold), cached(warm)) == (0, 96)
    assert warm["choices"] == cold["choices"]
    others = [{**body, "prompt": hashed.text(9 + 13 * i), "seed": i, "n": 2} for i in range(15)]
    crowd = [*others[:8], body, *others[8:]]
    with ThreadPoolExecutor(len(crowd)) as pool:
        together = list(pool.map(lambda each: join_choices(server.stream(TEXT, each)), crowd))
    assert together[8] == cold["choices"]
    assert together == [server.post(TEXT, each)["choices"] for each in crowd]
    reseeded = server.post(TEXT, {**body, "seed": 27})
    assert (reseeded["choices"] == cold["choices"]) == (temperature == 0)


def test_only_requests_with_one_salt_share_a_prefix(serve):
    server = serve()
    salts = ["a", "b", None, "a", "b", None]
    replies = [server.post(TEXT, {**BODY, "seed": 1, "cache_salt": salt}) for salt in salts]
    assert [cached(reply) for reply in replies] == [0, 0, 0, 96, 96, 96]
    assert all(reply["choices"] == replies[0]["choices"] for reply in replies)


def test_a_bias_moves_the_choice_and_not_the_logprobs(server):
    def first(**members):
        reply = server.post(TEXT, {**BODY, "temperature": 0, "max_tokens": 1, **members})
        return reply["choices"][0]["token_ids"][0], reply["choices"][0]["logprobs"]

    best, plain = first()
    second, banned = first(logit_bias={str(best): -100})
    assert second != best and banned["top_logprobs"] == plain["top_logprobs"]
    assert banned["token_logprobs"] == list(plain["top_logprobs"][0].values())[1:]
    assert tokens_of(server, logit_bias={"65": 100}) == [65] * 40


@pytest.mark.parametrize(("penalty", "n_first"), [("presence", 40), ("frequency", 3)])
def test_penalties_count_presence_or_frequency(serve, penalty, n_first):
    flat = tiny_model()
    flat.tensors["lm_head.weight"][...] = 0
    members = {"temperature": 0, "logit_bias": {"65": 5}, f"{penalty}_penalty": 2}
    assert tokens_of(serve(tiny=flat), **members).count(65) == n_first


def test_end_tokens_wait_for_min_tokens(server):
    eager = {"logit_bias": {str(EOS): 100}}
    assert tokens_of(server, **eager) == [EOS]
    assert tokens_of(server, **eager, min_tokens=5).index(EOS) == 5
    assert tokens_of(server, **eager, ignore_eos=True) == [EOS] * 40

    eager = {"logit_bias": {"65": 100}, "ignore_eos": True}
    (choice,) = server.choices(TEXT, {**BODY, **eager, "stop_token_ids": [9, 65]})
    assert (choice["token_ids"], choice["text"], choice["finish_reason"]) == ([65], "", "stop")
    assert tokens_of(server, **eager, stop_token_ids=[65], min_tokens=3).index(65) == 3
    assert tokens_of(server, **eager, stop="A", min_tokens=3) == [65] * 4
