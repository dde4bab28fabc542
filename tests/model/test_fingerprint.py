"""The fingerprint changes with all that can change a reply, and with nothing else."""

import json
import os

import pytest

from tiny_gguf import convert
from tiny_models import tiny_model
from tiny_quantised import block_fp8


@pytest.fixture
def fingerprint(isotile):
    def fingerprint(path, *flags, **options):
        done = isotile("run", path, "Hi", "-n1", "--json", *flags, **options)
        return json.loads(done.stdout)["fingerprint"]

    return fingerprint


def test_how_and_where_a_model_runs_does_not_show(fingerprint, info, write):
    model = tiny_model()
    folder = write(model)
    expected = fingerprint(folder)
    flags = ["-t3", "--prefill-chunk=1", "--context=64", "--max-streams=1", "--no-prefix-cache"]
    flags += ["--temperature=0", "--seed=1", *(f"--isa={isa}" for isa in info()["isas"])]
    assert {fingerprint(folder, flag) for flag in flags} == {expected}
    model.config |= {"transformers_version": "4.40.0", "rope_theta": 10000, "hidden_act": "swish"}
    assert fingerprint(write(model, n_shards=3)) == expected
    assert fingerprint(write(convert(model))) == fingerprint(write(convert(model), 8))


SPARSE_CHANGES = {
    "qwen3_moe": {"num_experts_per_tok": 2, "norm_topk_prob": False},
    "deepseek_v3": {
        "n_group": 3,
        "topk_group": 3,
        "routed_scaling_factor": 2,
        "rope_interleave": False,
    },
    "deepseek_v32": {"index_topk": 41},
    "deepseek_v4": {
        "index_topk": 13,
        "sliding_window": 22,
        "compress_rope_theta": 5000,
        "qk_rope_head_dim": 4,
        "hc_sinkhorn_iters": 3,
        "hc_eps": 0.01,
        "swiglu_limit": 2,
    },
    "gemma3_text": {
        "query_pre_attn_scalar": 25,
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 5000,
        "final_logit_softcapping": 30,
    },
    "gpt_oss": {"swiglu_limit": 6, "swiglu_alpha": 1.5},
}


@pytest.mark.parametrize("model_type", SPARSE_CHANGES)
def test_each_setting_of_a_sparse_model_shows(fingerprint, write, model_type):
    """None of these changes a tensor."""
    changes = [{}, *({key: value} for key, value in SPARSE_CHANGES[model_type].items())]
    found = [fingerprint(write(tiny_model(model_type, **change))) for change in changes]
    assert len(set(found)) == len(found)


def test_scales_and_tables_show_but_their_layout_does_not(fingerprint, write):
    model = block_fp8(tiny_model("deepseek_v4"))[0]
    folder = write(model)
    found = [fingerprint(folder), fingerprint(folder, "--kv-type=q8")]
    for layout in ["co-located", "separate"]:
        assert fingerprint(folder, "--fp8-scales", layout) == found[0]
    model.tensors["layers.3.ffn.experts.11.w2.scale"].data *= 2
    found.append(fingerprint(write(model)))
    model.tensors["layers.1.ffn.gate.tid2eid"][200] = [0, 1, 2]
    found.append(fingerprint(write(model)))
    assert len(set(found)) == len(found)


def test_each_setting_and_option_shows(fingerprint, write):
    changes = [
        {},
        {"rms_norm_eps": 1e-5},
        {"rope_theta": 20000},
        {"rope_scaling": {"type": "linear", "factor": 2}},
        {"rope_scaling": {"type": "yarn", "factor": 2}},
        {"rope_scaling": {"type": "yarn", "factor": 2, "attention_factor": 2}},
        {"hidden_act": "gelu"},
        {"sliding_window": 45},
        {"tie_word_embeddings": True},
        {"num_attention_heads": 8, "num_key_value_heads": 4},
        {"eos_token_id": 7},
    ]
    models = [tiny_model("mistral", **change) for change in changes]
    defaults = ["temperature", "top_p", "min_p", "repetition_penalty", "presence_penalty"]
    generations = [{key: 0.5} for key in [*defaults, "frequency_penalty"]]
    generations += [
        {"top_k": 5},
        {"do_sample": False},
        {"eos_token_id": 9},
        {"suppress_tokens": [9]},
    ]
    fields = [("generation", generation) for generation in generations]
    for field, value in [*fields, ("template", "a"), ("template", None), ("adds_bos", False)]:
        models.append(tiny_model("mistral"))
        setattr(models[-1], field, value)

    folders = [write(model) for model in models] + [write(models[0], "BF16")]
    options = ["--kv-type=f32", *(f"--weights={kind}" for kind in ["f16", "bf16", "q8_0", "q4_0"])]
    found = [fingerprint(folder) for folder in folders]
    found += [fingerprint(folders[0], option) for option in options]
    assert len(set(found)) == len(found)


@pytest.mark.parametrize("model_type", ["gpt2", "qwen3"])
def test_the_last_value_of_each_tensor_shows(fingerprint, write, model_type):
    model = tiny_model(model_type, n_layer=1, num_hidden_layers=1)
    found = {fingerprint(write(model))}
    for values in model.tensors.values():
        values.flat[-1] += 1
        found.add(fingerprint(write(model)))
    assert len(found) == len(model.tensors) + 1


def test_an_edit_in_place_shows_despite_the_cached_digest(fingerprint, write):
    file = write(tiny_model()) / "model.safetensors"
    before, times = fingerprint(file.parent), file.stat()
    with file.open("r+b") as stream:
        stream.seek(-4, os.SEEK_END)
        stream.write(bytes(4))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    while file.stat().st_ctime_ns == times.st_ctime_ns:  # the file system's clock may be coarse
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert fingerprint(file.parent) != before


def test_a_damaged_or_unwritable_cache_changes_nothing(fingerprint, write, tmp_path):
    folder, cache = write(tiny_model()), tmp_path / "cache"
    expected = fingerprint(folder, env={"ISOTILE_CACHE": str(cache)})
    (entry,) = (cache / "digests").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    for place in (cache, entry):
        assert fingerprint(folder, env={"ISOTILE_CACHE": str(place)}) == expected
