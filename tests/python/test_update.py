"""Pauses and new weights. The reference is always a fresh engine on a folder with those weights."""

import copy
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import isotile
from isotile import LLM, SamplingParams
from serving import wait_until
from tiny_embedders import bare, write_embedder
from tiny_folder import write_folder, write_safetensors
from tiny_gemma4 import SHAPES, tiny_gemma4
from tiny_gguf import convert, write_gguf
from tiny_layouts import fused
from tiny_models import CLASSES, SPARSE_CLASSES, tiny_model
from tiny_phi3 import tiny_phi3
from tiny_qwen3_5 import DENSE, SPARSE, as_gguf, published, tiny_qwen3_5

PROMPT = "The harbour lay still, and the boats lay still in the harbour, all night long. " * 2
PARAMS = SamplingParams(seed=1, max_tokens=8, ignore_eos=True, temperature=1)
ENDLESS = SamplingParams(seed=1, ignore_eos=True)
QUERY = "model.layers.0.self_attn.q_proj.weight"
NORM = "model.layers.1.input_layernorm.weight"
EMBEDDING = "model.embed_tokens.weight"
MAKERS = {
    **dict.fromkeys(CLASSES | SPARSE_CLASSES, tiny_model),
    **dict.fromkeys([DENSE, SPARSE], tiny_qwen3_5),
    **dict.fromkeys(SHAPES, tiny_gemma4),
    "phi-4-mini": tiny_phi3,
}


def trained(model, names=None, seed=0):
    random, tensors = np.random.default_rng(seed), dict(model.tensors)
    for name in names or tensors:
        if tensors[name].dtype == np.float32:
            tensors[name] = tensors[name] * random.normal(1, 0.1, tensors[name].shape).astype("f")
    return replace(model, tensors=tensors)


def reply(llm):
    return llm.generate(PROMPT, PARAMS)[0].outputs


def state(llm):
    return llm.fingerprint, reply(llm)


@pytest.fixture
def fresh(tmp_path_factory):
    def fresh(model, dtype="F32", **options):
        folder = write_folder(model, tmp_path_factory.mktemp("fresh"), dtype)
        with LLM(folder, threads=1, **options) as llm:
            return state(llm)

    return fresh


@pytest.mark.parametrize("kind", MAKERS)
def test_each_architecture_equals_a_fresh_engine(kind, fresh, tmp_path):
    old = MAKERS[kind](kind)
    new, options = trained(old), {"weights": "q8_0", "context": 256}
    with LLM(write_folder(old, tmp_path / "old"), threads=2, **options) as llm:
        before = state(llm)
        llm.update_weights(new.tensors)
        assert llm.generate(PROMPT, PARAMS)[0].num_cached_tokens == 0
        assert state(llm) == fresh(new, **options)
        assert before[0] != llm.fingerprint and before[1] != reply(llm)
        assert llm.update_weights(tmp_path / "old") == before[0]
        assert state(llm) == before


def test_every_kind_of_source_gives_the_same(llm, fresh, tmp_path):
    old = tiny_model()
    new = trained(old)
    sharded = write_folder(new, tmp_path / "sharded", n_shards=3)
    bare = shutil.copytree(sharded, tmp_path / "bare", ignore=shutil.ignore_patterns("config.json"))
    write_safetensors(new.tensors, file := tmp_path / "step.safetensors")
    wrapped = {f"module._orig_mod.{k}": np.asfortranarray(x) for k, x in new.tensors.items()}
    swapped = ((name, x.astype(">f4")) for name, x in new.tensors.items())
    expected = fresh(new)
    for source in sharded, bare, file, file.read_bytes(), wrapped, swapped:
        llm.update_weights(old.tensors)
        llm.update_weights(source)
        assert state(llm) == expected


def test_tensors_get_the_engine_s_type(fresh, tmp_path):
    new = trained(tiny_model())
    with LLM(write_folder(tiny_model(), tmp_path, "BF16"), threads=1) as llm:
        llm.update_weights(new.tensors)
        assert state(llm) == fresh(new, weights="bf16")
        llm.update_weights({name: x.astype(np.float16) for name, x in new.tensors.items()})
        assert state(llm) == fresh(new, "F16", weights="bf16")


def test_parts_add_up(llm, fresh):
    first = trained(tiny_model(), [QUERY])
    second = trained(first, [NORM])
    llm.update_weights({QUERY: first.tensors[QUERY]})
    assert state(llm) == fresh(first)
    earlier = llm.fingerprint
    llm.update_weights({NORM: second.tensors[NORM]})
    assert reply(llm) == fresh(second)[1]
    assert llm.fingerprint != earlier
    llm.update_weights(second.tensors)
    assert state(llm) == fresh(second)


def test_experts_come_stacked_or_one_by_one(fresh, tmp_path):
    old = tiny_model("qwen3_moe")
    some = [name for name in old.tensors if ".experts.3." in name or ".experts.7." in name]
    with LLM(write_folder(old, tmp_path), threads=1) as llm:
        llm.update_weights({name: trained(old, some).tensors[name] for name in some})
        assert state(llm) == fresh(trained(old, some))
        llm.update_weights(fused(trained(old)).tensors)
        assert state(llm) == fresh(fused(trained(old)))
        with pytest.raises(isotile.UnsupportedError, match="only some experts"):
            llm.update_weights({name: old.tensors[name] for name in some})


def test_a_tied_head_may_come_by_either_name_or_both(fresh, tmp_path):
    old = tiny_model(tie_word_embeddings=True)
    new = trained(old, [EMBEDDING])
    values, expected = new.tensors[EMBEDDING], fresh(new)
    with LLM(write_folder(old, tmp_path), threads=1) as llm:
        for names in [EMBEDDING], ["lm_head.weight"], [EMBEDDING, "lm_head.weight"]:
            llm.update_weights(tmp_path)
            llm.update_weights(dict.fromkeys(names, values))
            assert state(llm) == expected
        with pytest.raises(isotile.ModelFormatError, match="has the two tied"):
            llm.update_weights({EMBEDDING: values, "lm_head.weight": values * 2})


@pytest.mark.parametrize("kind", ["llama", "gemma3_text", "gpt2"])
def test_a_gguf_base_takes_hugging_face_tensors(kind, fresh, tmp_path):
    new = trained(tiny_model(kind))
    write_gguf(tiny_model(kind), tmp_path / "old.gguf")
    write_gguf(new, tmp_path / "new.gguf")
    with LLM(tmp_path / "old.gguf", threads=1) as llm, LLM(tmp_path / "new.gguf") as other:
        llm.update_weights(new.tensors)
        assert reply(llm) == reply(other)
        llm.update_weights(tmp_path / "new.gguf")
        assert state(llm) == state(other)


def test_recurrent_layers_take_published_names_but_not_on_gguf(fresh, tmp_path):
    new = trained(tiny_qwen3_5())
    with LLM(write_folder(tiny_qwen3_5(), tmp_path), threads=1) as llm:
        llm.update_weights(published(new).tensors)
        assert state(llm) == fresh(new)
    as_gguf(new).encode("F32").write(tmp_path / "new.gguf")
    with LLM(tmp_path / "new.gguf") as llm:
        for source in new.tensors, tmp_path:
            with pytest.raises(isotile.UnsupportedError, match="in another form"):
                llm.update_weights(source)


def test_a_type_that_can_only_be_read_takes_only_its_like(tmp_path):
    tiny = tiny_model(hidden_size=256, intermediate_size=256)
    file = convert(tiny).encode("Q4_K", random=True).write(tmp_path / "model.gguf")
    with LLM(file, threads=1) as llm:
        before = state(llm)
        with pytest.raises(isotile.UnsupportedError, match="would have to become q4_k"):
            llm.update_weights(tiny.tensors)
        assert state(llm) == before
        llm.update_weights(file)
        assert state(llm) == before


def test_an_embedding_model_has_no_head_to_replace(tmp_path):
    def embedded(llm):
        return llm.fingerprint, llm.embed(PROMPT)[0].outputs

    new = trained(tiny_model())
    with LLM(write_embedder(bare(new), tmp_path / "new"), threads=1) as llm:
        expected = embedded(llm)
    with LLM(write_embedder(bare(tiny_model()), tmp_path / "old"), threads=1) as llm:
        assert embedded(llm) != expected
        llm.update_weights(new.tensors)
        assert embedded(llm) == expected


def test_a_checkpoint_may_be_saved_over_the_loaded_one(fresh, tmp_path):
    old = tiny_model()
    with LLM(write_folder(old, tmp_path), threads=1) as llm:
        [early] = llm.generate(PROMPT, PARAMS)
        for seed in range(2):
            llm.update_weights(write_folder(trained(old, seed=seed), tmp_path, "F32"))
            assert state(llm) == fresh(trained(old, seed=seed))
            assert early.fingerprint != llm.fingerprint


def test_refusals_leave_the_old_weights(llm, tmp_path):
    new, before = trained(tiny_model()), state(llm)
    query = new.tensors[QUERY]
    cut = write_folder(new, tmp_path / "cut") / "model.safetensors"
    cut.write_bytes(cut.read_bytes()[:-100])
    lacking = {name: x for name, x in new.tensors.items() if name != NORM}
    cases = [
        (new.tensors | {QUERY: query[1:]}, r"q_proj.weight has the shape \[63, 64\]"),
        (new.tensors | {"model.layers.2.mlp.up_proj.weight": query}, "layers.2.mlp.up_proj"),
        (new.tensors | {"v_head.weight": query}, "v_head.weight"),
        (new.tensors | {QUERY.replace("weight", "bias"): query[0]}, "q_proj.bias"),
        (new.tensors | {QUERY: query.astype(np.int32)}, "the type I32"),
        (new.tensors | {QUERY: query.astype(np.uint8)}, "the type U8"),
        (new.tensors | {QUERY: query.astype(np.float64)}, "the type float64"),
        (new.tensors | {QUERY: query * np.nan}, "q_proj.weight holds a NaN"),
        (new.tensors | {QUERY: query.tolist()}, "PyTorch or NumPy"),
        ([(QUERY, query), (QUERY, query)], "two tensors called"),
        ({f"base_model.model.{QUERY}": query}, "a name in a PEFT model"),
        ({}, "none of the model's weights"),
        (None, "one source of weights"),
        (cut.parent, "cut short"),
        (cut.read_bytes(), "cut short"),
        (tmp_path / "absent", "absent"),
        (write_folder(replace(new, tensors=lacking), tmp_path / "lacks"), "input_layernorm"),
        (write_folder(tiny_model(intermediate_size=64), tmp_path / "narrow"), "another shape"),
        (write_folder(tiny_model(rope_theta=500), tmp_path / "rope"), "another configuration"),
        (write_folder(tiny_model(num_hidden_layers=3), tmp_path / "deep"), "another configuration"),
    ]
    for weights, message in cases:
        with pytest.raises(isotile.IsotileError, match=message) as caught:
            llm.update_weights(weights)
        assert "download" not in str(caught.value)
        assert state(llm) == before


def test_the_store_keeps_each_version_apart(model, fresh, tmp_path):
    new, options = trained(tiny_model()), {"threads": 1, "kv_store": tmp_path / "store"}
    with LLM(model, **options) as llm:
        old_reply = reply(llm)
        llm.update_weights(new.tensors)
        assert state(llm) == fresh(new)
    for folder, expected in (model, old_reply), (write_folder(new, tmp_path), fresh(new)[1]):
        with LLM(folder, **options) as llm:
            [output] = llm.generate(PROMPT, PARAMS)
            assert output.outputs == expected
            assert output.num_cached_tokens > 0 or folder == model  # its pages may have been reused


def test_outputs_keep_the_fingerprint_of_their_weights(model, fresh):
    new = trained(tiny_model())
    with LLM(model, threads=1) as llm:
        [early] = llm.generate(PROMPT, PARAMS)
        llm.update_weights(new.tensors)
        [late] = llm.generate(PROMPT, PARAMS)
    assert pickle.loads(pickle.dumps(early)).fingerprint == fresh(tiny_model())[0]
    assert copy.copy(late).fingerprint == fresh(new)[0]


def test_no_reply_mixes_weights_while_they_change(model, fresh):
    models = [tiny_model(), trained(tiny_model())]
    expected = dict(fresh(each) for each in models)
    with LLM(model, threads=1, max_streams=2, draft=model) as llm, ThreadPoolExecutor() as pool:
        batch = pool.submit(llm.generate, [PROMPT] * 60, PARAMS)
        while not batch.done():
            llm.update_weights(models[0].tensors)
            models.reverse()
        assert all(output.outputs == expected[output.fingerprint] for output in batch.result())


@pytest.fixture
def busy(endless_model):
    """An engine, a pool, and the future of a reply that has begun and does not end."""
    with ThreadPoolExecutor() as pool, LLM(endless_model, threads=1) as llm:
        running = pool.submit(llm.generate, PROMPT, ENDLESS)
        wait_until(lambda: llm.stats()["n_generated_tokens"] >= PARAMS.max_tokens)
        yield llm, pool, running


def test_a_pause_aborts_with_the_tokens_so_far_and_holds_new_requests(busy, fresh):
    llm, pool, running = busy
    old, new = state(llm), trained(tiny_model())
    stream = llm.stream(PROMPT, ENDLESS)
    next(stream)
    llm.pause_generation()
    [aborted] = running.result()
    assert aborted.outputs[0].finish_reason == "abort"
    assert aborted.outputs[0].token_ids[: PARAMS.max_tokens] == old[1][0].token_ids
    with pytest.raises(isotile.AbortedError):
        list(stream)
    held = pool.submit(llm.generate, PROMPT, PARAMS)
    wait_until(lambda: llm.stats()["n_waiting"] == 1)
    llm.update_weights(new.tensors)
    assert llm.is_paused() and not held.done()
    llm.resume_generation()
    assert not llm.is_paused()
    assert (held.result()[0].fingerprint, held.result()[0].outputs) == fresh(new)
    assert aborted.fingerprint == old[0]


def test_kept_requests_go_on_unless_the_weights_change(busy):
    llm, _, running = busy
    llm.pause_generation(mode="keep")
    n_tokens = llm.stats()["n_generated_tokens"]
    with pytest.raises(isotile.ModelFormatError):
        llm.update_weights({QUERY: np.zeros(3, "f")})
    assert llm.stats()["n_generated_tokens"] == n_tokens and not running.done()
    llm.resume_generation()
    wait_until(lambda: llm.stats()["n_generated_tokens"] > n_tokens + 4)
    llm.pause_generation(mode="keep")
    llm.update_weights(tiny_model().tensors)
    llm.resume_generation()
    [choice] = running.result()[0].outputs
    assert choice.finish_reason == "abort"
    [whole] = llm.generate(PROMPT, replace(ENDLESS, max_tokens=len(choice.token_ids)))[0].outputs
    assert choice.token_logprobs == whole.token_logprobs


def test_a_pause_that_waits_lets_replies_end_and_can_be_cut_short(busy):
    llm, pool, running = busy
    stream = llm.stream(PROMPT, replace(ENDLESS, max_tokens=200))
    next(stream)
    pausing = pool.submit(llm.pause_generation, mode="wait")
    wait_until(llm.is_paused)
    assert list(stream)[-1].finish_reason == "length"
    assert not pausing.done()
    llm.pause_generation(mode="abort")
    pausing.result()
    assert running.result()[0].outputs[0].finish_reason == "abort"


@pytest.mark.parametrize("kind", ["llama", "gpt_oss", DENSE])
def test_scoring_gives_the_logprobs_of_sampling(kind, tmp_path):
    folder = write_folder(MAKERS[kind](kind), tmp_path)
    prompts = [PROMPT[:n] for n in (1, 31, 64, 150)]
    params = SamplingParams(n=3, seed=3, max_tokens=70, temperature=0.8, top_k=30)
    with LLM(folder, threads=2, draft=folder, draft_tokens=3, weights="q8_0") as llm:
        outputs = llm.generate(prompts, params)
        assert llm.stats()["n_accepted"] > 0
        choices = [choice for output in outputs for choice in output.outputs]
        asked = [p for p in prompts for _ in range(3)], [choice.token_ids for choice in choices]
        n_cached = llm.stats()["n_cached_tokens"]
        assert llm.score_tokens(*asked) == [choice.token_logprobs for choice in choices]
        assert llm.stats()["n_cached_tokens"] > n_cached
    with LLM(folder, threads=1, no_prefix_cache=True, prefill_chunk=17, weights="q8_0") as llm:
        assert llm.score_tokens(*asked) == [choice.token_logprobs for choice in choices]
        assert llm.score_tokens(prompts[0], choices[0].token_ids) == [choices[0].token_logprobs]
        assert llm.score_tokens(prompts[0], [[], choices[1].token_ids[:1]]) == [
            [],
            choices[1].token_logprobs[:1],
        ]
