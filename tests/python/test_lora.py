"""PEFT adapters, against PEFT's own merge, and PyTorch's tensors as new weights."""

import json
import runpy
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file, save_file

import isotile
from isotile import LLM, SamplingParams
from tiny_drafter import write_drafter
from tiny_folder import write_folder
from tiny_gguf import convert, write_gguf
from tiny_models import tiny_model
from tiny_phi3 import convert_phi3, tiny_phi3
from tiny_qwen3_5 import DENSE, as_gguf, published, tiny_qwen3_5
from tiny_reference import load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOKENS = [1, *b"The harbour lay still."]
TIED = {"tie_word_embeddings": True}
GEMMA = {"sliding_window_pattern": 6, "query_pre_attn_scalar": 32}  # as GGUF has them
PATTERNS = {
    "rank_pattern": {"q_proj": 2, r"^model\.layers\.1\.mlp\..*": 6, ".*_proj": 9},
    "alpha_pattern": {"layers.0.self_attn.v_proj": 3, "(up|down)_proj": 20},
}

# An architecture, its settings, the adapter's, and whether to try a GGUF base too.
CASES = {
    "patterns": ("llama", {}, {"use_rslora": True, **PATTERNS}, True),
    "conv1d": ("gpt2", {}, {"fan_in_fan_out": True, "use_dora": True, "bias": "all"}, True),
    "dora": ("llama", {}, {"use_dora": True}, True),
    "biases": ("qwen2", {}, {"target_modules": ["q_proj", "v_proj"], "lora_bias": True}, True),
    "embeddings": ("llama", {}, {"target_modules": ["embed_tokens", "lm_head"]}, True),
    "tied deltas": ("llama", TIED, {"target_modules": ["embed_tokens", "lm_head"]}, True),
    "tied head": ("llama", TIED, {"target_modules": ["lm_head"]}, False),
    "saved norms": ("gemma3_text", GEMMA, {"modules_to_save": ["input_layernorm"]}, True),
    "untied": ("llama", TIED, {"modules_to_save": ["embed_tokens", "lm_head"]}, True),
    "one untied": ("llama", TIED, {"modules_to_save": ["embed_tokens"]}, False),
    "experts": ("qwen3_moe", {}, {}, True),
    "turned experts": (
        "gpt_oss",
        {},
        {"target_parameters": ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]},
        False,
    ),
    "recurrent": (DENSE, {}, {"use_dora": True}, True),
    "fused": ("phi-4", {}, {"use_dora": True}, True),
    "latent": ("deepseek_v3", {}, {"target_modules": r".*self_attn\.\w+_proj\w*"}, False),
}
OWN_MAKERS = {DENSE: (tiny_qwen3_5, as_gguf), "phi-4": (tiny_phi3, convert_phi3)}


def adapt(base, folder, seed=0, **settings):
    torch.manual_seed(seed)
    config = LoraConfig(**{"r": 4, "lora_alpha": 6, "target_modules": "all-linear", **settings})
    model = get_peft_model(load(base), config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += torch.randn_like(parameter) * 0.05
    model.save_pretrained(folder)
    return model


def logprobs(llm):
    return llm.score_tokens(TOKENS[:1], TOKENS[1:])[0]


def state(llm):
    return llm.fingerprint, logprobs(llm)


def fresh(model, **options):
    with LLM(model, threads=1, **options) as llm:
        return state(llm)


@torch.no_grad()
def reference_logprobs(model):
    logits = model(torch.tensor([TOKENS])).logits[0, :-1]
    return logits.log_softmax(-1)[range(len(logits)), TOKENS[1:]].numpy()


@pytest.fixture(scope="module", autouse=True)
def one_thread(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)


@pytest.mark.parametrize("case", CASES)
def test_merging_equals_peft_s(case, tmp_path):
    kind, config, settings, has_gguf = CASES[case]
    make, as_file = OWN_MAKERS.get(kind, (tiny_model, convert))
    tiny = make(kind, **config)
    base = write_folder(tiny, tmp_path / "base")
    expected = reference_logprobs(adapt(base, tmp_path / "lora", **settings).merge_and_unload())
    assert np.abs(fresh(base, weights="f32")[1] - expected).max() > 0.05
    if has_gguf:
        as_file(tiny).encode("F32").write(tmp_path / "base.gguf")
    for model in [base, tmp_path / "base.gguf"][: 1 + has_gguf]:
        merged = fresh(model, weights="f32", lora=tmp_path / "lora")
        np.testing.assert_allclose(merged[1], expected, atol=3e-4)
        with LLM(model, threads=2, weights="f32") as llm:
            if "untied" in case:
                with pytest.raises(isotile.UnsupportedError, match="parts the head"):
                    llm.update_weights(tmp_path / "lora")
            else:
                llm.update_weights(tmp_path / "lora")
                assert state(llm) == merged


def test_a_delta_that_peft_ties_counts_once(tmp_path):
    base = write_folder(tiny_model(**TIED), tmp_path / "base")
    settings = {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}
    expected = reference_logprobs(adapt(base, tmp_path / "lora", **settings))
    actual = fresh(base, weights="f32", lora=tmp_path / "lora")[1]
    np.testing.assert_allclose(actual, expected, atol=3e-4)


@pytest.fixture(scope="module")
def adapter(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapter")
    adapt(model, folder)
    return folder


def test_an_adapter_takes_the_place_of_the_last(model, adapter, tmp_path):
    other = adapt(model, tmp_path, seed=1, target_modules=["k_proj"], modules_to_save=["lm_head"])
    options = {"weights": "q8_0"}
    states = [fresh(model, lora=lora, **options) for lora in (None, adapter, tmp_path)]
    assert len({fingerprint for fingerprint, _ in states}) == 3
    trainable = {name: x for name, x in other.named_parameters() if x.requires_grad}
    config = other.peft_config["default"]
    with LLM(model, threads=1, lora=adapter, **options) as llm:
        for arguments, expected in [
            ({"lora": tmp_path}, 2),
            ({"lora": "none"}, 0),
            ({"weights": get_peft_model_state_dict(other), "lora_config": config}, 2),
            ({"weights": tiny_model().tensors, "lora": adapter}, 1),
            ({"weights": model}, 0),
            ({"weights": trainable, "lora_config": config}, 2),
        ]:
            llm.update_weights(**arguments)
            assert state(llm) == states[expected]
        llm.update_weights(tiny_model().tensors)
        with pytest.raises(isotile.InvalidArgumentError, match="give the base weights too"):
            llm.update_weights(adapter)


def test_a_quantised_base_keeps_the_delta(adapter, tmp_path):
    write_gguf(tiny_model(), base := tmp_path / "base.gguf", "Q4_0")
    merged = fresh(base, lora=adapter)
    exact = np.array(fresh(base, lora=adapter, weights="f32")[1])
    rounded = fresh(base, lora=adapter, weights="q4_0")[1]
    assert np.abs(merged[1] - exact).mean() < np.abs(rounded - exact).mean() / 4
    with LLM(base, threads=1) as llm, pytest.raises(isotile.UnsupportedError, match="as q4_0"):
        llm.update_weights(adapter)
    with LLM(base, threads=1, lora=adapter) as llm:
        llm.update_weights(adapter)
        assert state(llm) == merged


def test_a_vision_tower_is_skipped_whatever_it_holds(model, adapter, tmp_path):
    folder = shutil.copytree(adapter, tmp_path / "lora")
    tensors = load_file(file := folder / "adapter_model.safetensors")
    for module in "visual.patch_embed.proj", "vision_embedder.patch_dense":
        tensors[f"base_model.model.model.{module}.lora_A.weight"] = torch.ones(4, 3, 2, 2, 2)
        tensors[f"base_model.model.model.{module}.lora_B.weight"] = torch.ones(8, 4, 1, 1, 1)
    save_file(tensors, file)
    assert fresh(model, lora=folder) == fresh(model, lora=adapter)


def test_what_cannot_be_merged_is_refused_by_name(llm, model, adapter, tmp_path):
    before = state(llm)
    config = json.loads((adapter / "adapter_config.json").read_text())
    broken = shutil.copytree(adapter, tmp_path / "broken")
    for change, message in [
        ({"peft_type": "IA3"}, "IA3"),
        ({"alora_invocation_tokens": [5]}, "alora_invocation_tokens"),
        ({"layer_replication": [[0, 1]]}, "layer_replication"),
        ({"trainable_token_indices": {"embed_tokens": [5]}}, "trainable_token_indices"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa"),
        ({"use_dora": True}, "lora_magnitude_vector"),
        ({"r": 8}, "gives it the rank 8"),
        ({"lora_alpha": "much"}, "lora_alpha"),
        ({"rank_pattern": {"(": 2}}, "no regular expression"),
    ]:
        (broken / "adapter_config.json").write_text(json.dumps(config | change))
        with pytest.raises(isotile.IsotileError, match=message):
            llm.update_weights(broken)
    assert state(llm) == before
    adapt(model, tmp_path / "dora", target_modules=["embed_tokens"], use_dora=True)
    narrow = write_folder(tiny_model(intermediate_size=64), tmp_path / "narrow")
    for base, lora, message in [
        (narrow, adapter, r"mlp.gate_proj.weight has the shape \[96, 64\]"),
        (model, tmp_path / "dora", "embed_tokens is an embedding with DoRA"),
        (model, model, "has no adapter_config.json"),
        (adapter, None, "is an adapter"),
    ]:
        with pytest.raises(isotile.IsotileError, match=message):
            LLM(base, lora=lora)


@pytest.mark.parametrize("kind", ["gpt2", "smollm3", "qwen3_moe", "deepseek_v4"])
def test_a_pytorch_model_s_tensors_equal_its_saved_folder(kind, tmp_path):
    base = write_folder(tiny_model(kind), tmp_path / "base")
    model = load(base)
    for parameter in model.parameters():
        parameter.data = (parameter.data * 1.25).bfloat16()
    model.save_pretrained(tmp_path / "saved")
    for parameter in model.parameters():
        parameter.data = parameter.data.transpose(0, -1).contiguous().transpose(0, -1)
    for file in base.glob("tokenizer*"):
        shutil.copy(file, tmp_path / "saved")
    expected = fresh(tmp_path / "saved", weights="f32")[1]
    for tensors in model.state_dict(), model.named_parameters(), tmp_path / "saved":
        with LLM(base, threads=1, weights="f32") as llm:
            llm.update_weights(tensors)
            assert logprobs(llm) == expected


def test_a_drafter_s_copy_of_the_head_follows_the_new_one(model, tmp_path):
    def run(llm):
        params = SamplingParams(seed=1, max_tokens=150, temperature=2, ignore_eos=True)
        [output] = llm.generate(TOKENS, params)
        return output.outputs, output.speculation

    new = tiny_model()
    new.tensors["lm_head.weight"] = new.tensors["lm_head.weight"][::-1].copy()
    write_drafter(model, tmp_path / "drafter", draft_vocab_size=200)
    tensors = load_file(file := tmp_path / "drafter/model.safetensors")
    save_file({name: x for name, x in tensors.items() if name != "lm_head.weight"}, file)
    options = {"threads": 1, "draft": tmp_path / "drafter", "draft_tokens": 2}
    with LLM(write_folder(new, tmp_path / "new"), **options) as other, LLM(model, **options) as llm:
        run(llm)
        llm.update_weights(new.tensors)
        assert run(llm) == run(other)


def test_the_example_raises_its_reward(model, pytestconfig):
    example = runpy.run_path(pytestconfig.rootpath / "examples/policy_gradient.py")
    rewards = example["main"]([str(model), "--steps=6", "--learning-rate=0.01", "--threads=1"])
    assert rewards[-1] > 2 * rewards[0]


@pytest.mark.parametrize("n_key_heads", [4, 2])
def test_recurrent_layers_merge_also_where_gguf_has_reordered_their_heads(n_key_heads, tmp_path):
    model = tiny_qwen3_5(linear_num_key_heads=n_key_heads)
    base, lora = write_folder(published(model), tmp_path / "base"), tmp_path / "lora"
    expected = reference_logprobs(adapt(base, lora).merge_and_unload())
    np.testing.assert_allclose(fresh(base, weights="f32", lora=lora)[1], expected, atol=1e-3)
    file = as_gguf(model, merged=True).write(tmp_path / "base.gguf")
    np.testing.assert_allclose(fresh(file, weights="f32", lora=lora)[1], expected, atol=1e-3)
