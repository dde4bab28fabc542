"""A drafter's shape, and its spelling in the config.json of each published layout."""

from dataclasses import dataclass
from typing import Any

from .. import ModelFormatError, UnsupportedError

LAYOUTS = "speculators", "deepspec"

_FULL, _SLIDING = "full_attention", "sliding_attention"


@dataclass(frozen=True)
class Config:
    vocab_size: int  # the target's
    draft_vocab_size: int
    width: int
    mlp_width: int
    n_heads: int
    n_kv_heads: int
    head_size: int
    taps: tuple[int, ...]  # the target's layers whose outputs are read; -1 is the embedding
    mask_token: int
    sliding: tuple[bool, ...] = (False,)  # one for each layer
    window: int | None = None
    sliding_is_causal: bool = True
    block_size: int = 5
    sample_from_anchor: bool = True
    markov_rank: int = 64  # 0 for no Markov head
    has_confidence: bool = True
    confidence_with_markov: bool = True
    attention_bias: bool = False
    norm_epsilon: float = 1e-6
    rope_theta: float = 10000.0
    n_target_layers: int | None = None  # only DeepSpec records it
    target: str | None = None  # only speculators records it

    @property
    def n_drafts(self) -> int:
        return self.block_size - (not self.sample_from_anchor)


def _layer_json(config: Config) -> dict[str, Any]:
    return {
        "model_type": "qwen3",
        "vocab_size": config.vocab_size,
        "hidden_size": config.width,
        "intermediate_size": config.mlp_width,
        "num_hidden_layers": len(config.sliding),
        "num_attention_heads": config.n_heads,
        "num_key_value_heads": config.n_kv_heads,
        "head_dim": config.head_size,
        "hidden_act": "silu",
        "attention_bias": config.attention_bias,
        "rms_norm_eps": config.norm_epsilon,
        "rope_parameters": {"rope_type": "default", "rope_theta": config.rope_theta},
        "layer_types": [_SLIDING if slides else _FULL for slides in config.sliding],
        "use_sliding_window": any(config.sliding),
        "sliding_window": config.window,
        "tie_word_embeddings": False,
    }


def to_json(config: Config, layout: str = "speculators") -> dict[str, Any]:
    if layout not in LAYOUTS:
        raise ValueError(f"the layouts are {' and '.join(LAYOUTS)}, not {layout!r}")
    common = {
        "block_size": config.block_size,
        "mask_token_id": config.mask_token,
        "markov_rank": config.markov_rank,
        "markov_head_type": "vanilla",
        "enable_confidence_head": config.has_confidence,
        "confidence_head_with_markov": config.confidence_with_markov,
    }
    if layout == "speculators":
        return {
            "architectures": ["DSparkSpeculator"],
            "speculators_model_type": "dspark",
            "speculators_config": {
                "algorithm": "dspark",
                "default_proposal_method": "greedy",
                "proposal_methods": [
                    {"proposal_type": "greedy", "speculative_tokens": config.n_drafts}
                ],
                "verifier": {"name_or_path": config.target, "architectures": []},
            },
            "transformer_layer_config": _layer_json(config),
            "aux_hidden_state_layer_ids": [tap + 1 for tap in config.taps],
            "draft_vocab_size": config.draft_vocab_size,
            "sample_from_anchor": config.sample_from_anchor,
            "sliding_window_non_causal": not config.sliding_is_causal,
            **common,
        }
    for lacks, what in [
        (any(config.sliding), "sliding layers"),
        (config.draft_vocab_size != config.vocab_size, "a draft vocabulary"),
        (not config.sample_from_anchor, "an anchor that predicts nothing"),
        (config.n_target_layers is None, "a target of unknown depth"),
    ]:
        if lacks:
            raise UnsupportedError(f"the DeepSpec layout cannot describe {what}")
    return {
        "architectures": ["Qwen3DSparkModel"],
        **_layer_json(config),
        "num_target_layers": config.n_target_layers,
        "target_layer_ids": list(config.taps),
        "num_anchors": 512,
        **common,
    }


def _rope_theta(layer: dict[str, Any]) -> float:
    rope = layer.get("rope_parameters") or layer.get("rope_scaling") or {}
    rope = rope.get(_SLIDING, rope)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind != "default":
        raise UnsupportedError(f"the drafter's RoPE is of type {kind!r}; only 'default' can run")
    return float(rope.get("rope_theta", layer.get("rope_theta", 10000)))


def _read(top: dict[str, Any]) -> Config:
    if top.get("speculators_model_type") == "dspark":
        layer = top["transformer_layer_config"]
        draft_vocab_size = top.get("draft_vocab_size", 32000)
    elif top.get("architectures") == ["Qwen3DSparkModel"]:
        layer, draft_vocab_size = top, top["vocab_size"]
    else:
        raise UnsupportedError("config.json does not describe a DSpark drafter of Qwen3 layers")
    rank = top.get("markov_rank", 256)
    if rank and (kind := top.get("markov_head_type", "vanilla")) != "vanilla":
        raise UnsupportedError(f"the Markov head is of type {kind!r}; only 'vanilla' can run")
    if (activation := layer.get("hidden_act", "silu")) != "silu":
        raise UnsupportedError(f"the drafter's activation is {activation!r}; only 'silu' can run")
    if states := top.get("aux_hidden_state_layer_ids"):
        taps = tuple(state - 1 for state in states)
    else:
        taps = tuple(top["target_layer_ids"])
    width, n_heads = layer["hidden_size"], layer["num_attention_heads"]
    is_qwen3 = layer.get("model_type", "qwen3") == "qwen3"
    types = layer.get("layer_types") or [_FULL] * layer["num_hidden_layers"]
    has_confidence = top.get("enable_confidence_head", True)
    return Config(
        vocab_size=layer["vocab_size"],
        draft_vocab_size=draft_vocab_size,
        width=width,
        mlp_width=layer["intermediate_size"],
        n_heads=n_heads,
        n_kv_heads=layer.get("num_key_value_heads") or n_heads,
        head_size=layer.get("head_dim") or (128 if is_qwen3 else width // n_heads),
        taps=taps,
        mask_token=top["mask_token_id"],
        sliding=tuple(kind == _SLIDING for kind in types),
        window=layer.get("sliding_window"),
        sliding_is_causal=not top.get("sliding_window_non_causal", False),
        block_size=top.get("block_size", 8),
        sample_from_anchor=top.get("sample_from_anchor", True),
        markov_rank=rank,
        has_confidence=has_confidence,
        confidence_with_markov=top.get("confidence_head_with_markov", has_confidence),
        attention_bias=layer.get("attention_bias", False),
        norm_epsilon=layer.get("rms_norm_eps", 1e-6),
        rope_theta=_rope_theta(layer),
        n_target_layers=top.get("num_target_layers"),
        target=((top.get("speculators_config") or {}).get("verifier") or {}).get("name_or_path"),
    )


def from_json(top: dict[str, Any]) -> Config:
    """Reads either layout."""
    try:
        return _read(top)
    except KeyError as error:
        raise ModelFormatError(f"the drafter's config.json has no {error}") from None
