"""Sliding windows hold only their pages, and come back exactly after a hit in the prefix cache."""

import random

import pytest

import hashed
from environments import use_emulator, use_library
from isotile import LLM, SamplingParams
from tiny_folder import write_folder
from tiny_gemma4 import tiny_gemma4
from tiny_models import tiny_model

PAGE = 32
TRUNK = hashed.octets("trunk", (1000,)).tolist()
SAMPLING = SamplingParams(seed=5, max_tokens=6, logprobs=2, ignore_eos=True)


def gemma(layers, window):
    kinds = {"W": "sliding_attention", "F": "full_attention"}
    types = [kinds[letter] for letter in layers]
    return tiny_model(
        "gemma3_text", num_hidden_layers=len(types), layer_types=types, sliding_window=window
    )


@pytest.fixture
def open_llm(build, monkeypatch, tmp_path):
    use_library(monkeypatch, build, tmp_path)
    use_emulator(monkeypatch, build)
    return lambda model, **options: LLM(write_folder(model, tmp_path / "m"), threads=1, **options)


def reply(llm, prompt):
    """The reply, and how many rows it computed again."""
    before = llm.stats()["n_replayed_tokens"]
    [choice] = llm.generate([prompt], SAMPLING)[0].outputs
    llm.generate([[1]], SAMPLING)  # the counts are those of the last step but one
    return (choice.token_ids, choice.logprobs), llm.stats()["n_replayed_tokens"] - before


@pytest.mark.parametrize(
    ("model", "bound", "device"),
    [
        (gemma("WWFWWF", 8), 28, "cpu"),
        (gemma("WWFWWF", 8), 28, "ascend"),
        (gemma("FWW", 33), 64, "cpu"),
        (gemma("WF", 1), 0, "cpu"),
        (tiny_gemma4("E2B"), 60, "cpu"),
        (tiny_model("mistral", sliding_window=50), 98, "cpu"),
        (tiny_model("gpt_oss", sliding_window=20, num_hidden_layers=4), 38, "cpu"),
        (tiny_model("deepseek_v4", sliding_window=16), 60, "cpu"),
        (tiny_model("deepseek_v4", sliding_window=3, compress_rate_hca=48), 51, "cpu"),
    ],
    ids=lambda value: value.config["model_type"] if hasattr(value, "config") else value,
)
def test_a_hit_replays_the_bound_once_and_then_has_a_snapshot(open_llm, model, bound, device):
    length = 1000 if device == "cpu" else 200
    prompts = [TRUNK[:n] + [7, n % 256] for n in [length * 3 // 4, length // 2]]
    prompts += [[*prompts[1], 9], TRUNK[:length]]
    with open_llm(model, device=device, no_prefix_cache=True) as llm:
        expected = [reply(llm, prompt)[0] for prompt in prompts]
    with open_llm(model, device=device) as llm:
        reply(llm, TRUNK[:length])
        replies, n_rows = zip(*(reply(llm, prompt) for prompt in prompts), strict=True)
    assert list(replies) == expected
    assert n_rows == (bound, bound, 0, 0)


def test_a_near_snapshot_beats_a_replay(open_llm):
    with open_llm(gemma("WWWWF", 40)) as llm:
        reply(llm, TRUNK[:330])
        reply(llm, TRUNK)
        assert reply(llm, [*TRUNK[:420], 7])[1] == 13 * PAGE - 10 * PAGE


def test_a_running_sequence_holds_only_its_window(open_llm):
    with open_llm(gemma("WF", 40)) as llm:
        stream = llm.stream(TRUNK[:500], SamplingParams(max_tokens=500, ignore_eos=True))
        seen = [llm.stats() for _ in stream]
    assert all(stats["n_window_pages_used"] <= 4 for stats in seen[5:])


@pytest.mark.parametrize("seed", range(4))
def test_branches_under_pressure_keep_their_bits(open_llm, seed):
    """The cache is so small that sequences are preempted and snapshots are lost in part."""
    rng = random.Random(seed)
    window, chunk = rng.choice([5, 33, 70]), rng.choice([17, 64, 200])
    model = [gemma("WFWW", window), tiny_model("deepseek_v4", sliding_window=window)][seed % 2]
    prompts = [TRUNK[: rng.randrange(1, 330)] + [rng.randrange(3)] * 3 for _ in range(30)]
    sampling = SamplingParams(n=2, seed=1, max_tokens=45, logprobs=1, logit_bias={0: 6})
    results = []
    for options in [
        {"no_prefix_cache": True, "draft": "none"},
        {"kv_memory": (300_000, 3_000_000)[seed % 2], "prefill_chunk": chunk, "draft_tokens": 4},
    ]:
        with open_llm(model, context=384, **options) as llm:
            outputs = llm.generate(prompts, sampling)
            results.append([(x.token_ids, x.logprobs) for each in outputs for x in each.outputs])
            stats = llm.stats()
    assert results[0] == results[1]
    assert stats["n_replayed_tokens"] > 0 and stats["n_cached_tokens"] > 0


def test_a_short_replay_is_approximate_and_shares_nothing(open_llm):
    model, branch = gemma("WWWWF", 100), [*TRUNK[:650], *[7] * 40]
    with open_llm(model) as llm:
        exact, fingerprint = [reply(llm, prompt)[0] for prompt in [TRUNK, branch]], llm.fingerprint
    with open_llm(model, short_replay=True) as llm:
        assert llm.fingerprint != fingerprint
        assert reply(llm, TRUNK) == (exact[0], 0)
        first, second = reply(llm, branch), reply(llm, branch)
        assert first == second and first[1] == 128 and first[0] != exact[1]
        assert reply(llm, TRUNK) == (exact[0], 0)
