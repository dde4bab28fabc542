"""Experts on emulated NPUs. The checker is strict, and operators order their sums by shape."""

import json

import numpy as np
import pytest

import hashed
from environments import use_emulator

NPU = "--device=ascend"


@pytest.fixture(autouse=True)
def emulator(build, monkeypatch):
    use_emulator(monkeypatch, build, count=2, sum_order="shape")


@pytest.mark.parametrize(
    ("model_type", "fallbacks"),
    [
        ("qwen3_moe", "route"),
        ("gemma3_text", ""),
        ("gpt_oss", "kv_append attention route"),
        ("deepseek_v3", "route latent_append latent_attention"),
        ("deepseek_v32", "rope route latent_append latent_attention index"),
        (
            "deepseek_v4",
            "norm rope_table rope route hyper_weights latent_append latent_attention index pool",
        ),
    ],
)
def test_one_npu_agrees_with_the_cpu(folder, isotile, tmp_path, model_type, fallbacks):
    """Its attention is in F16, which now and then tips a choice of experts."""
    model = folder(model_type)

    def score(*flags):
        words = ["score", model, "-", "--logits", tmp_path / "rows.npy", *flags]
        assert "isotile-npu" not in isotile(*words, stdin=hashed.text(100)).stderr
        return np.load(tmp_path / "rows.npy")

    description = json.loads(isotile("info", "--json", model, NPU).stdout)
    assert description["cpu_fallbacks"] == fallbacks.split()
    logits, expected = score(NPU), score()
    errors = np.abs(logits - expected).max(axis=1) / np.abs(expected).max()
    assert np.quantile(errors, 0.9) < 5e-3
    assert score(NPU, "--prefill-chunk=23").tobytes() == logits.tobytes()


@pytest.mark.parametrize(
    ("model_type", "flags"),
    [("qwen3_moe", ["--weights=q8_0"]), ("deepseek_v3", ["--rebalance-steps=4"])],
)
def test_two_npus_give_the_replies_of_one(answers, folder, model_type, flags):
    model = folder(model_type)
    assert answers(model, 2, NPU, *flags) == answers(model, 1, NPU, *flags)
