"""The engine's DSpark drafts and confidences are those of the PyTorch network, in every variant.

The engine's come from real steps: in a batch, after rejected drafts, and from cached pages.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import hashed
from isotile import UnsupportedError
from isotile.train_drafter import checkpoint
from tiny_drafter import VARIANTS, load_target, reference_block, tiny_drafter, write_drafter
from tiny_models import tiny_model

CALIBRATION = {
    "greedy": {"temperature": [2, 0.5, 1, 3], "bias": [0.5, -1, 0, 1]},
    "sampled": {"temperature": [0.5, 2, 4, 1], "bias": [-0.5, 1, 2, 0]},
}
N_DRAFTS = 4

# Every release must read it, so it is never written again.
SAMPLE = Path(__file__).parent / "drafter-format-1"
SAMPLE_TARGET = {"num_hidden_layers": 3, "hidden_size": 32}
SAMPLE_SETTINGS = {"mlp_width": 32, "n_heads": 1, "n_kv_heads": 1, "sliding": (False,)}
SAMPLE_SETTINGS |= {"markov_rank": 8, "draft_vocab_size": 32, "n_target_layers": None}


def mix64(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def mix32(x):
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def noise(seed, position, ids):
    """The sampler's Gumbel noise for these target ids."""
    step = 0x9E3779B97F4A7C15
    key = mix64((mix64((seed + step) % 2**64) + step * (position + 1)) % 2**64)
    hashes = mix32(mix32(ids.astype(np.uint32) ^ np.uint32(key % 2**32)) + np.uint32(key >> 32))
    return -np.log(-np.log1p(-(hashes + 0.5) / 2**32))


def proposals(build, target, drafter, temperature, n_vocab):
    prompts = [hashed.words(f"prompt {n}", n) % n_vocab for n in (1, 25, 70)]
    arguments = [target, drafter, N_DRAFTS, temperature, *(",".join(map(str, p)) for p in prompts)]
    command = [build / "tests" / "api_drive_drafts", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def check(proposal, drafter, target, temperature, calibration):
    tokens, drafts, n = proposal["tokens"], proposal["drafts"], len(proposal["drafts"])
    block = reference_block(drafter, target, tokens, (drafts + [0] * 16)[: drafter.config.n_drafts])
    ids, logits = drafter.draft_tokens.numpy(), block.logits[:n].double()
    picked = np.searchsorted(ids, drafts)
    assert ids[picked].tolist() == drafts
    for k, scores in enumerate(logits.numpy()):
        if temperature:
            scores = scores / temperature + noise(proposal["seed"], len(tokens) + k, ids)
        assert scores[picked[k]] > scores.max() - 1e-4
    if block.confidence is None:
        wanted = logits.softmax(-1)[range(n), picked]
    else:
        scale, bias = (torch.tensor(calibration[key][:n]) for key in ("temperature", "bias"))
        wanted = (block.confidence[:n] / scale + bias).sigmoid()
    np.testing.assert_allclose(proposal["estimates"], wanted, atol=2e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_drafts_and_confidences_match_pytorch(build, write, tmp_path, variant):
    layout, settings = VARIANTS[variant]
    target = write(tiny_model("qwen3", num_hidden_layers=3))
    is_ours = layout == "speculators"
    drafter = write_drafter(
        target, tmp_path / "drafter", layout, CALIBRATION if is_ours else None, **settings
    )
    for kind, temperature in ("greedy", 0), ("sampled", 0.7):
        calibration = CALIBRATION[kind] if is_ours else {"temperature": [1] * 4, "bias": [0] * 4}
        found = proposals(build, target, tmp_path / "drafter", temperature, len(drafter.embedding))
        assert len(found) > 80
        for proposal in found[::5]:
            check(proposal, drafter, target, temperature, calibration)


def test_a_drafter_of_the_first_format_keeps_its_meaning(build, write):
    target = write(tiny_model("qwen3", **SAMPLE_TARGET))
    drafter = tiny_drafter(target, **SAMPLE_SETTINGS)
    for kind, temperature in ("greedy", 0), ("sampled", 0.7):
        found = proposals(build, target, SAMPLE, temperature, len(drafter.embedding))
        assert len(found) > 80
        for proposal in found[::20]:
            check(proposal, drafter, target, temperature, CALIBRATION[kind])
    loaded = checkpoint.load(SAMPLE, load_target(target).embedding)
    assert loaded.config == drafter.config
    torch.testing.assert_close(loaded.state_dict(), drafter.state_dict(), rtol=0, atol=0)


def test_the_trainer_refuses_a_later_format(tmp_path):
    (tmp_path / "config.json").write_text('{"isotile": {"format": 2}}')
    with pytest.raises(UnsupportedError, match="has format 2, .* update isotile"):
        checkpoint.load(tmp_path)
