"""LLM.embed, and through it the library's embeddings."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import isotile
from isotile import LLM, PoolingParams, SamplingParams
from tiny_embedders import LAST, MEAN, bare, reference_states, unit, write_embedder
from tiny_folder import write_folder
from tiny_gguf import convert
from tiny_models import tiny_model
from tiny_tokenizer import ASSISTANT, BOS, EOS, USER

TEXTS = ["a", "Crème brûlée", "A river runs down to the sea. " * 7]
BY_MEAN = PoolingParams(pooling="mean")


def vectors(llm, prompts=TEXTS, params=None):
    return [output.outputs.embedding for output in llm.embed(prompts, pooling_params=params)]


def embed(folder, params=None, **options):
    with LLM(folder, threads=1, weights="f32", **options) as llm:
        return vectors(llm, params=params)


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return write_embedder(bare(tiny_model("qwen3")), tmp_path_factory.mktemp("embedder"))


@pytest.mark.parametrize(
    ("kind", "settings", "pooling"),
    [
        ("qwen3", {"tie_word_embeddings": True}, LAST),
        ("qwen2", {}, MEAN),
        ("mistral", {"sliding_window": 40}, LAST),
        ("qwen3_moe", {}, LAST),
        ("gemma3_text", {}, {"pooling_mode_mean_tokens": True}),
        ("gpt2", {}, {"pooling_mode": ["lasttoken"]}),
    ],
)
def test_embeddings_are_those_of_transformers(tmp_path, kind, settings, pooling):
    folder = write_embedder(bare(tiny_model(kind, **settings)), tmp_path, pooling)
    with LLM(folder, threads=1, weights="f32") as llm:
        outputs = llm.embed(TEXTS)
    for output, (ids, states) in zip(outputs, reference_states(folder, TEXTS), strict=True):
        assert output.prompt_token_ids == ids and ids[-1] == EOS
        wanted = states[-1] if "lasttoken" in str(pooling) else states.mean(0)
        np.testing.assert_allclose(output.outputs.embedding, unit(wanted), atol=2e-5)


def test_options_override_the_models_own(embedder, tmp_path):
    unscaled = write_embedder(bare(tiny_model("qwen3")), tmp_path, MEAN, ["Transformer", "Pooling"])
    states = [states for _, states in reference_states(embedder, TEXTS)]
    for folder, params, wanted in [
        (embedder, PoolingParams(dimensions=9), [unit(each[-1, :9]) for each in states]),
        (embedder, PoolingParams(normalize=False), [each[-1] for each in states]),
        (embedder, BY_MEAN, [unit(each.mean(0)) for each in states]),
        (unscaled, None, [each.mean(0) for each in states]),
        (unscaled, PoolingParams(normalize=True), [unit(each.mean(0)) for each in states]),
    ]:
        np.testing.assert_allclose(embed(folder, params), wanted, atol=1e-4)
    with LLM(embedder) as one, LLM(unscaled) as other:
        assert one.fingerprint != other.fingerprint


def test_all_forms_of_a_model_give_the_same_bits(tmp_path):
    model = tiny_model("qwen3")
    whole = write_folder(model, tmp_path / "whole")
    by_last = embed(whole, PoolingParams(pooling="last"))
    assert embed(write_folder(bare(model), tmp_path / "bare")) == by_last
    for number, wanted in [(3, by_last), (1, embed(whole, BY_MEAN))]:
        converted = convert(model)
        converted.entries["{arch}.pooling_type"] = number
        del converted.tensors["output.weight"]
        assert embed(converted.encode("F32").write(tmp_path / f"{number}.gguf")) == wanted


@pytest.mark.parametrize("params", [PoolingParams(pooling="last"), BY_MEAN])
@pytest.mark.parametrize("kind", ["llama", "gemma3_text"])
def test_the_bits_depend_on_nothing_else(tmp_path, kind, params):
    folder = write_folder(tiny_model(kind), tmp_path)
    texts = [TEXTS[2][: 7 * n] for n in range(1, 30, 4)]
    with LLM(folder, threads=1, isa="scalar", no_prefix_cache=True) as llm:
        alone = [vectors(llm, text, params)[0] for text in texts]
    with LLM(folder, threads=2, prefill_chunk=13, max_streams=3) as llm:
        assert vectors(llm, texts, params) == alone
        again = llm.embed(texts, pooling_params=params)
        assert [output.outputs.embedding for output in again] == alone
        assert (again[-1].num_cached_tokens > 0) == (params.pooling == "last")
    sampling = SamplingParams(seed=1, max_tokens=60, ignore_eos=True)
    with (
        LLM(folder, threads=1, context=288, kv_memory=700_000) as llm,
        ThreadPoolExecutor() as pool,
    ):
        replies = llm.generate(texts, sampling)
        beside = pool.submit(llm.generate, texts, sampling)
        assert vectors(llm, texts * 3, params) == alone * 3
        assert [each.outputs for each in beside.result()] == [each.outputs for each in replies]


def test_a_text_is_a_chat_if_the_files_say_so(tmp_path):
    folder = write_embedder(bare(tiny_model()), tmp_path)
    settings = {"modality_config": {"text": {}, "message": {"format": "flat"}}}
    for more, ending in [({}, []), ({"add_generation_prompt": True}, [ASSISTANT])]:
        settings["processing_kwargs"] = {"chat_template": more}
        (folder / "sentence_bert_config.json").write_text(json.dumps(settings))
        with LLM(folder) as llm:
            assert llm.embed('"</s>')[0].prompt_token_ids == [BOS, USER, *b'"</s>', EOS, *ending]


def test_new_weights_give_the_embeddings_of_a_fresh_load(embedder, tmp_path):
    model = bare(tiny_model("qwen3"))
    name = "layers.0.mlp.down_proj.weight"
    model.tensors[name] = -model.tensors[name]
    wanted = embed(write_embedder(model, tmp_path))
    with LLM(embedder, weights="f32") as llm:
        before = vectors(llm)
        llm.update_weights({name: model.tensors[name]})
        assert vectors(llm) == wanted != before
        llm.update_weights(embedder)
        assert vectors(llm) == before


def test_a_prompt_may_fill_the_context(embedder):
    with LLM(embedder, context=64) as llm:
        assert llm.embed([1] * 64)[0].outputs.hidden_size == 64
        with pytest.raises(isotile.ContextLengthError, match="prompt 1: .* 65 tokens"):
            llm.embed([[1], [1] * 65])


def test_bad_requests_are_refused(embedder, llm):
    with pytest.raises(isotile.InvalidArgumentError, match="names no pooling"):
        llm.embed("a")
    with LLM(embedder) as own:
        for prompts, params, words in [
            ("", None, "empty"),
            ([1 << 20], None, "token"),
            ("a", PoolingParams(dimensions=65), "64 dimensions"),
            ("a", PoolingParams(dimensions=0), "dimensions"),
            ("a", PoolingParams(pooling="cls"), "last or mean"),
            ("a", [None, None], "2 PoolingParams"),
        ]:
            with pytest.raises(isotile.InvalidArgumentError, match=words):
                own.embed(prompts, pooling_params=params)
        with pytest.raises(isotile.UnsupportedError, match="embedding model"):
            own.generate("a")


def test_an_embedding_model_cannot_draft(embedder, model):
    with pytest.raises(isotile.InvalidArgumentError, match="cannot draft"):
        LLM(model, draft=embedder)


def test_damaged_weights_give_an_error_and_no_nans(tmp_path):
    model = bare(tiny_model())
    model.tensors["embed_tokens.weight"] = model.tensors["embed_tokens.weight"].copy()
    model.tensors["embed_tokens.weight"][ord("x")] = np.nan
    with LLM(write_embedder(model, tmp_path)) as llm:
        with pytest.raises(isotile.NumericError):
            llm.embed("axe")
        assert np.isfinite(vectors(llm, "are")).all()


@pytest.mark.parametrize(
    ("settings", "files", "words"),
    [
        ({"is_causal": False}, {}, "bidirectional"),
        ({"auto_map": {"AutoModel": "own.Model"}}, {}, "auto_map"),
        ({}, {"pooling": {"pooling_mode_cls_token": True}}, '"cls"'),
        ({}, {"pooling": {"pooling_mode": "weightedmean"}}, '"weightedmean"'),
        ({}, {"pooling": {"pooling_mode": ["mean", "max"]}}, "2 kinds"),
        ({}, {"modules": ["Transformer", "Pooling", "Dense", "Normalize"]}, "Dense"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, settings, files, words):
    model = bare(tiny_model("qwen2"))
    folder = write_embedder(replace(model, config=model.config | settings), tmp_path, **files)
    with pytest.raises(isotile.UnsupportedError, match=words):
        LLM(folder)


def test_damaged_settings_are_refused(tmp_path):
    folder = write_embedder(bare(tiny_model()), tmp_path)
    (folder / "1_Pooling/config.json").unlink()
    with pytest.raises(isotile.IsotileError, match="1_Pooling/config.json"):
        LLM(folder)
    (folder / "modules.json").write_text("{}")
    with pytest.raises(isotile.ModelFormatError, match="modules.json"):
        LLM(folder)
    converted = convert(tiny_model("qwen3"))
    converted.entries["{arch}.pooling_type"] = 4
    with pytest.raises(isotile.UnsupportedError, match='"rank"'):
        LLM(converted.encode("F32").write(tmp_path / "reranker.gguf"))
