"""Recurrent state keeps its bits through cache hits, the store, preemption and drafts."""

import json
import random

import pytest

import hashed
from environments import use_library
from isotile import LLM, SamplingParams, StructuredOutputsParams
from tiny_folder import write_folder
from tiny_models import tiny_model
from tiny_qwen3_5 import DENSE, LINEAR, ODD, SPARSE, tiny_qwen3_5

TRUNK = hashed.octets("trunk", (700,)).tolist()
SAMPLING = SamplingParams(seed=5, max_tokens=6, logprobs=2, ignore_eos=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tiny_qwen3_5(), tmp_path_factory.mktemp("states") / "model")


@pytest.fixture
def open_llm(build, folder, monkeypatch, tmp_path):
    use_library(monkeypatch, build, tmp_path)
    return lambda **options: LLM(folder, threads=1, **options)


def replies(outputs):
    return [(x.token_ids, x.logprobs) for output in outputs for x in output.outputs]


@pytest.fixture
def hits(open_llm):
    """Checks a call's replies against an engine without a cache, and gives its cached tokens."""
    with open_llm(no_prefix_cache=True, draft="none") as cold:

        def hits(llm, prompts, sampling=SAMPLING):
            outputs = llm.generate(prompts, sampling)
            assert replies(outputs) == replies(cold.generate([x], sampling)[0] for x in prompts)
            return [output.num_cached_tokens for output in outputs]

        yield hits


def test_the_next_turn_goes_on_from_the_end_of_the_reply(open_llm, hits):
    sampling = SamplingParams(seed=5, max_tokens=100, ignore_eos=True)
    with open_llm() as llm:
        [(reply, _)] = replies(llm.generate([TRUNK[:200]], sampling))
        assert hits(llm, [[*TRUNK[:200], *reply, 7, 8]]) == [288]


@pytest.mark.parametrize(("length", "n_cached"), [(345, 320), (322, 288)])
def test_a_turn_that_spells_the_last_prompts_end_anew_loses_little(
    open_llm, hits, length, n_cached
):
    with open_llm() as llm:
        hits(llm, [TRUNK[:length]])
        assert hits(llm, [TRUNK[: length - 4] + [7] * 50]) == [n_cached]


def test_a_shared_system_prompt_is_half_there_at_once_and_then_all(open_llm, hits):
    with open_llm() as llm:
        found = [hits(llm, [TRUNK[:400] + [user] * 150]) for user in range(3)]
    assert found == [[0], [256], [384]]


@pytest.mark.parametrize("no_prefix_cache", [False, True])
def test_choices_compute_their_prompt_once(open_llm, hits, no_prefix_cache):
    with open_llm(no_prefix_cache=no_prefix_cache) as llm:
        hits(llm, [TRUNK[:400]], SamplingParams(n=4, seed=1, max_tokens=40, logprobs=1))
        stats = llm.stats()
    assert stats["n_replayed_tokens"] == 0 and stats["n_prefill_rows"] < 500


def test_prompts_that_arrive_together_hardly_repeat_their_shared_part(open_llm, hits):
    with open_llm(prefill_chunk=32) as llm:
        found = hits(llm, [TRUNK[:400] + [user] * 150 for user in range(4)])
    assert found[2:] == [384, 384]


def test_another_engine_finds_the_state_in_the_store(open_llm, hits, tmp_path):
    sampling = SamplingParams(seed=5, max_tokens=70, ignore_eos=True)
    with open_llm(kv_store=tmp_path / "store") as llm:
        [(reply, _)] = replies(llm.generate([TRUNK[:330]], sampling))
    with open_llm(kv_store=tmp_path / "store", draft="none") as llm:
        assert hits(llm, [TRUNK[:330]]) == [320]
        assert hits(llm, [[*TRUNK[:330], *reply, 7]]) == [384]
    for path in (tmp_path / "store").rglob("*.state"):
        path.write_bytes(path.read_bytes()[:-4] + b"junk")
    with open_llm(kv_store=tmp_path / "store") as llm:
        assert hits(llm, [TRUNK[:330]]) == [0]


@pytest.mark.parametrize("n_slots", [1, 2, 3, 8])
def test_branches_under_pressure_keep_their_bits(open_llm, isotile, folder, hits, n_slots):
    """There are so few slots and pages that snapshots are lost and sequences preempted."""
    rng = random.Random(n_slots)
    prompts = [TRUNK[: rng.randrange(1, 250)] + [rng.randrange(3)] * 3 for _ in range(12)]
    bias = {0: 100, 1: 85, 2: 80}
    sampling = SamplingParams(
        n=2, seed=3, max_tokens=70, temperature=10, top_k=3, logit_bias=bias, logprobs=1
    )
    facts = json.loads(isotile("info", folder, "--json", "--draft-tokens=4").stdout)
    memory = n_slots * facts["state_bytes"] + 384 * facts["kv_bytes_per_token"]
    chunk = rng.choice([17, 64, 200])
    with open_llm(context=384, kv_memory=memory, prefill_chunk=chunk, draft_tokens=4) as llm:
        hits(llm, prompts, sampling)
        stats = llm.stats()
    assert 0 < stats["n_accepted"] < stats["n_verified"]
    assert n_slots < 8 or (stats["n_preemptions"] > 0 and stats["n_cached_tokens"] > 0)


def test_a_row_whose_mask_is_late_counts_once(open_llm):
    """Choices share the engine's patience with a grammar, so those of a crowd are late."""
    form = StructuredOutputsParams(grammar="root ::= [a-z] [a-z]? .{0,2} (.* [a-m] .{12}){1,2}")
    alone, crowd = (
        SamplingParams(n=n, seed=1, max_tokens=40, logprobs=1, structured_outputs=form)
        for n in (1, 32)
    )
    with open_llm(draft_tokens=2) as llm:
        [expected] = replies(llm.generate([TRUNK[:30]], alone))
        assert replies(llm.generate([TRUNK[:30]], crowd))[0] == expected
        assert llm.stats()["n_late_masks"] > 0


def test_no_snapshot_outlives_the_weights(open_llm, tmp_path):
    model = tiny_qwen3_5()
    model.tensors["model.layers.0.linear_attn.conv1d.weight"] *= -1
    changed = write_folder(model, tmp_path / "changed")
    with open_llm() as llm, LLM(changed, threads=1) as other:
        before = replies(llm.generate([TRUNK[:100]], SAMPLING))
        llm.update_weights(changed)
        after, expected = (replies(x.generate([TRUNK[:100]], SAMPLING)) for x in (llm, other))
    assert after == expected != before


def test_a_model_that_drafts_for_itself_is_always_right(open_llm, folder, hits):
    prompts = [TRUNK[:100], TRUNK[:3], [*TRUNK[:100], 7]]
    with open_llm(draft=folder, draft_tokens=4, prefill_chunk=40) as llm:
        hits(llm, prompts, SamplingParams(n=2, seed=1, max_tokens=50, ignore_eos=True))
        stats = llm.stats()
    assert stats["n_accepted"] == stats["n_verified"] > 200


def test_a_recurrent_drafter_needs_a_recurrent_target(isotile, folder, tmp_path):
    target = write_folder(tiny_model(), tmp_path / "target")
    done = isotile("run", target, "Hi", "--draft", folder, status=1)
    assert "has recurrent layers" in done.stderr


@pytest.mark.parametrize(
    ("model_type", "settings", "flags"),
    [
        (DENSE, {}, ["--weights=q8_0"]),
        (SPARSE, ODD, ["--weights=bf16", "--kv-type=q8"]),
        (DENSE, {"layer_types": [LINEAR] * 2, "num_hidden_layers": 2}, []),
    ],
)
def test_verify_finds_one_result_on_every_axis(isotile, tmp_path, model_type, settings, flags):
    model = write_folder(tiny_qwen3_5(model_type, **settings), tmp_path / "model")
    drafter = write_folder(tiny_model() if settings else tiny_qwen3_5(SPARSE), tmp_path / "drafter")
    others = ["--draft", drafter, "--kv-store", tmp_path / "store"]
    done = isotile("verify", model, "--json", "-t1", *others, *flags)
    verdict = json.loads(done.stdout)
    assert verdict["same"]
    rows = {row["axis"]: row for row in verdict["axes"]}
    assert rows["prefix cache"]["cached_tokens"] > 0 and rows["KV store"]["cached_tokens"] > 0
    assert rows["preemption"]["preemptions"] > 0 or "layer_types" in settings
