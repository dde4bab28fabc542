"""Models with experts, latent attention or pooled keys match transformers, in every layout.

If a new case fails from one row on, see whether two experts or keys are tied there within rounding.
"""

import numpy as np
import pytest
from transformers import AutoConfig

import hashed
from tiny_layouts import fused, multimodal, with_prediction_layer
from tiny_models import ABSENT, SPARSE_CLASSES, odd_model, tiny_model
from tiny_reference import forward, load, reference_logits

F32 = ["--weights", "f32"]
SLIDING, FULL = "sliding_attention", "full_attention"
YARN = {"type": "yarn", "factor": 4, "original_max_position_embeddings": 256}
BETAS = {"beta_fast": 8, "beta_slow": 2}

# Each name begins with its model type. The settings are spelled as the makers spell them.
VARIANTS = {
    **dict.fromkeys(SPARSE_CLASSES, {}),
    "qwen3_moe unnormalised": {"norm_topk_prob": ABSENT, "num_experts_per_tok": 1},
    "qwen3_moe all experts": {"num_experts": 5, "num_experts_per_tok": 5},
    "qwen3_moe many experts": {"num_experts": 70, "num_experts_per_tok": 8, "num_hidden_layers": 1},
    "qwen3_moe dense layers": {
        "num_hidden_layers": 4,
        "decoder_sparse_step": 2,
        "mlp_only_layers": [3],
    },
    "qwen3_moe window": {"use_sliding_window": True, "sliding_window": 45, "max_window_layers": 1},
    "qwen3_moe yarn tied": {
        "rope_scaling": YARN,
        "tie_word_embeddings": True,
        "attention_bias": True,
    },
    "deepseek_v3 plain query": {"q_lora_rank": None},
    "deepseek_v3 published": {
        "rope_scaling": {**YARN, **BETAS, "mscale": 1.0, "mscale_all_dim": 1.0},
        "scoring_func": "sigmoid",
        "topk_method": "noaux_tc",
        "moe_layer_freq": 1,
        "ep_size": 1,
        "num_nextn_predict_layers": 1,
    },
    "deepseek_v3 mscales": {"rope_scaling": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.7}},
    "deepseek_v3 linear": {"rope_scaling": {"type": "linear", "factor": 4, "mscale_all_dim": 1.0}},
    "deepseek_v3 no mscale": {"rope_scaling": YARN, "rope_theta": 50000},
    "deepseek_v3 half-split": {"rope_interleave": False},
    "deepseek_v3 one group": {"n_group": 1, "topk_group": 1, "norm_topk_prob": False},
    "deepseek_v3 two shared": {"n_shared_experts": 2, "first_k_dense_replace": 0},
    "deepseek_v3 none shared": {"n_shared_experts": 0},
    "deepseek_v3 dense biased": {"first_k_dense_replace": 3, "attention_bias": True},
    "deepseek_v32 yarn": {"rope_scaling": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0}},
    "deepseek_v32 listed layers": {"mlp_layer_types": ["sparse", "dense", "sparse"]},
    "deepseek_v32 one key": {"index_topk": 1, "index_n_heads": 32, "num_hidden_layers": 1},
    "deepseek_v32 most keys": {"index_topk": 270},
    "deepseek_v4 published": {
        "rope_scaling": {**YARN, **BETAS},
        "compress_rate_hca": ABSENT,
        "sliding_window": 128,
        "swiglu_limit": 10.0,
        "scoring_func": "sqrtsoftplus",
        "topk_method": "noaux_tc",
    },
    "deepseek_v4 windows only": {"compress_ratios": [0] * 4, "num_hash_layers": 0},
    "deepseek_v4 pooled first": {"compress_ratios": [128, 4], "num_hidden_layers": 2},
    "deepseek_v4 other rates": {
        "compress_rate_csa": 2,
        "compress_rate_hca": 8,
        "sliding_window": 3,
    },
    "deepseek_v4 bases": {"rope_theta": 500, "compress_rope_theta": 40000, "qk_rope_head_dim": 16},
    "deepseek_v4 mixers": {"hc_mult": 3, "hc_sinkhorn_iters": 2, "hc_eps": 0.01},
    "deepseek_v4 sigmoid": {"scoring_func": "sigmoid", "o_groups": 4, "index_topk": 100},
    "gemma3_text published": {
        "num_hidden_layers": 7,
        "sliding_window_pattern": ABSENT,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        "attn_logit_softcapping": None,
        "final_logit_softcapping": None,
        "cache_implementation": "hybrid",
    },
    "gemma3_text bases": {"rope_theta": 2e5, "rope_local_base_freq": 500.0},
    "gemma3_text yarn": {"rope_scaling": {**YARN, "rope_type": "yarn"}},
    "gemma3_text listed layers": {"layer_types": [FULL, SLIDING, SLIDING, FULL]},
    "gemma3_text no windows": {"sliding_window_pattern": 1, "hidden_activation": "silu"},
    "gemma3_text capped": {"final_logit_softcapping": 3.0},
    "gemma3_text untied biased": {"tie_word_embeddings": False, "attention_bias": True},
    "gpt_oss defaults": dict.fromkeys(["rope_scaling", "rope_theta", "sliding_window"], ABSENT),
    "gpt_oss truncated": {
        "rope_scaling": YARN,
        "experts_per_token": 3,
        "initial_context_length": 256,
    },
    "gpt_oss listed layers": {"layer_types": [FULL, SLIDING, SLIDING], "sliding_window": 45},
    "gpt_oss limit": {"swiglu_limit": 3.0, "swiglu_alpha": 1.0},
    "gpt_oss unbiased": {"attention_bias": False, "num_experts_per_tok": 1},
}

LAYOUTS = {
    "qwen3_moe fused": fused,
    "deepseek_v3 fused": fused,
    "deepseek_v4 fused": fused,
    "deepseek_v3 prediction layer": with_prediction_layer,
    "deepseek_v32 prediction layer": with_prediction_layer,
    "deepseek_v4 prediction layer": with_prediction_layer,
    "gemma3_text multimodal": multimodal,
    "gemma3_text multimodal new prefix": lambda model: multimodal(model, "model.language_model."),
}


@pytest.fixture
def check(score, text, assert_close):
    def check(model, folder, text=text):
        logits = score(folder, *F32, text=text)
        assert_close(logits, reference_logits(folder, model.token_ids(text)))
        return logits

    return check


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_matches_in_old_and_new_spelling(check, score, write, name):
    model = tiny_model(name.split()[0], **VARIANTS[name])
    folder = write(model)
    logits = check(model, folder)
    AutoConfig.from_pretrained(folder).save_pretrained(folder)
    assert np.array_equal(score(folder, *F32), logits)


@pytest.mark.parametrize("model_type", SPARSE_CLASSES)
def test_odd_sizes_match(check, write, model_type):
    model = odd_model(model_type)
    check(model, write(model, "BF16", n_shards=3))


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_matches_and_changes_no_bit(check, score, write, name):
    model = tiny_model(name.split()[0])
    logits = check(model, write(LAYOUTS[name](model)))
    assert np.array_equal(logits, score(write(model), *F32))


@pytest.mark.parametrize("name", [*SPARSE_CLASSES, "gemma3_text multimodal"])
def test_a_folder_that_transformers_saved_changes_no_bit(score, write, name):
    model = tiny_model(name.split()[0])
    folder = write(LAYOUTS[name](model) if name in LAYOUTS else model)
    expected, reference = score(folder), load(folder)
    for is_original in [True, False]:
        (folder / "model.safetensors").unlink()
        reference.save_pretrained(folder, save_original_format=is_original)
        assert np.array_equal(score(folder), expected), is_original


def test_a_multimodal_gemma_gives_only_the_settings_that_are_not_defaults(check, info, write):
    sizes = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}
    model = multimodal(tiny_model("gemma3_text", **sizes, num_hidden_layers=6))
    kept = ["model_type", "hidden_size", "intermediate_size", "num_hidden_layers", "vocab_size"]
    settings = {key: model.config["text_config"][key] for key in kept}
    model.config["text_config"] = settings | {"sliding_window": 21}
    del model.config["tie_word_embeddings"]
    folder = write(model)
    check(model, folder, hashed.text(40))
    assert info(folder)["context"] == 131072


@pytest.mark.parametrize("model_type", SPARSE_CLASSES)
def test_decoding_matches_after_many_segments(run, write, assert_close, model_type):
    model, prompt = tiny_model(model_type), hashed.text(480)
    folder = write(model)
    result = run(folder, prompt, "--raw", "-n60", "--ignore-eos", "--seed=1", *F32)
    expected = forward(load(folder), model.token_ids(prompt) + result["token_ids"][:-1])
    assert_close(result["logits"], expected[-60:])
