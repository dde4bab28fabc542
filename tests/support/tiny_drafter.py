"""Small DSpark drafters with random weights, for the folder of a tiny target. They need torch.

    drafter = write_drafter(target, tmp_path / "drafter", "deepspec", markov_rank=0)
    block = reference_block(drafter, target, tokens)    # the last token is the anchor
    block.tokens, block.logits, block.confidence

Settings are fields of isotile.train_drafter.config.Config.
"""

import functools

import torch

import hashed
from isotile.train_drafter import checkpoint
from isotile.train_drafter.config import Config
from isotile.train_drafter.model import Drafter
from isotile.train_drafter.target import Target
from tiny_tensors import matrix_exponent

# A layout and settings for each thing that a published checkpoint can vary.
VARIANTS = {
    "deepspec": ("deepspec", {}),
    "speculators": ("speculators", {}),
    "sliding": ("speculators", {"sliding": (True, False), "window": 6}),
    "causal": ("speculators", {"sliding": (True, True), "window": 6}),
    "sliding_two_way": (
        "speculators",
        {"sliding": (True, True), "window": 6, "sliding_is_causal": False},
    ),
    "draft_vocabulary": ("speculators", {"draft_vocab_size": 96}),
    "silent_anchor": ("speculators", {"sample_from_anchor": False}),
    "plain_confidence": ("deepspec", {"confidence_with_markov": False}),
    "no_heads": (
        "deepspec",
        {"markov_rank": 0, "has_confidence": False, "confidence_with_markov": False},
    ),
}

load_target = functools.cache(Target)


def random_tensor(name, shape):
    if len(shape) == 1:
        return torch.from_numpy(hashed.uniform(name, shape, -1)) + ("norm" in name)
    return torch.from_numpy(hashed.uniform(name, shape, matrix_exponent(shape[1])))


def tiny_drafter(target_folder, **settings):
    target = load_target(target_folder)
    vocab_size, width = target.embedding.shape
    defaults = {
        "vocab_size": vocab_size,
        "draft_vocab_size": vocab_size,
        "width": width,
        "mlp_width": 96,
        "n_heads": 4,
        "n_kv_heads": 2,
        "head_size": 32,
        "taps": (-1, target.n_layers - 2),
        "mask_token": vocab_size - 1,
        "sliding": (False, False),
        "markov_rank": 32,
        "norm_epsilon": 1e-4,
        "rope_theta": 500.0,
        "n_target_layers": target.n_layers,
    }
    config = Config(**defaults | settings)
    order = hashed.words("draft tokens", vocab_size).argsort()
    tokens = torch.from_numpy(order[: config.draft_vocab_size]).sort().values
    drafter = Drafter(config, target.embedding, target.head[tokens], tokens)
    shapes = {name: tuple(each.shape) for name, each in drafter.state_dict().items()}
    drafter.load_state_dict({name: random_tensor(name, shape) for name, shape in shapes.items()})
    return drafter


def write_drafter(target_folder, folder, layout="speculators", calibration=None, **settings):
    """With `calibration`, config.json gets the key "isotile". DeepSpec's has the embedding."""
    drafter, ours = tiny_drafter(target_folder, **settings), None
    if calibration is not None:
        norm = load_target(target_folder).final_norm
        ours = checkpoint.our_section(str(target_folder), norm, calibration)
    checkpoint.save(drafter, folder, layout, ours=ours, with_embedding=layout == "deepspec")
    return drafter


def reference_block(drafter, target_folder, tokens, choose=None):
    taps = load_target(target_folder).taps(tokens[:-1], drafter.config.taps)
    return drafter.draft_block(taps, tokens[-1], choose)
