"""Other ways to store a tiny model. Each function returns a new model with the same logits."""

import re
from dataclasses import replace

import numpy as np

import hashed
from tiny_tensors import Tensors, model_tensors

# From DeepSeek's names for V4 to those of the classes in transformers, applied in order.
V4_RENAMINGS = [
    (r"^head\.", "lm_head."),
    (r"^embed\.", "embed_tokens."),
    (r"^hc_head_", "hc_head.hc_"),
    (r"^(?!lm_head)", "model."),
    (r"hc_(attn|ffn)_", r"\1_hc."),
    (r"attn_norm", "input_layernorm"),
    (r"ffn_norm", "post_attention_layernorm"),
    (r"\.attn\.", ".self_attn."),
    (r"\.ffn\.", ".mlp."),
    (r"compressor\.norm", "compressor.kv_norm"),
    (r"indexer(\.compressor)?", "compressor.indexer"),
    (r"weights_proj", "scorer.weights_proj"),
    (r"attn_sink", "sinks"),
    (r"\.ape$", ".position_bias"),
    (r"q_norm", "q_a_norm"),
    (r"\.w(q_a|q_b|kv|gate|o_a|o_b)\.", r".\1_proj."),
    (r"gate\.bias", "gate.e_score_correction_bias"),
    (r"\.w1\.", ".gate_proj."),
    (r"\.w2\.", ".down_proj."),
    (r"\.w3\.", ".up_proj."),
]


def renamed(model, renamings):
    tensors = model.tensors
    for pattern, text in renamings:
        tensors = {re.sub(pattern, text, name): values for name, values in tensors.items()}
    return replace(model, config=dict(model.config), tensors=tensors)


def fused(model):
    """As the classes of transformers hold it, with a layer's experts in two tensors."""
    model = renamed(model, V4_RENAMINGS if model.config["model_type"] == "deepseek_v4" else [])
    tensors = dict(model.tensors)
    first = ".0.gate_proj.weight"
    for stem in [name.removesuffix(first) for name in tensors if name.endswith(first)]:
        n_experts = len(tensors[stem.replace("experts", "gate.weight")])
        gate, up, down = (
            np.stack([tensors.pop(f"{stem}.{e}.{part}_proj.weight") for e in range(n_experts)])
            for part in ["gate", "up", "down"]
        )
        tensors[f"{stem}.gate_up_proj"] = np.concatenate([gate, up], axis=1)
        tensors[f"{stem}.down_proj"] = down
    return replace(model, tensors=tensors)


def with_prediction_layer(model):
    """With DeepSeek's extra layer for multi-token prediction."""
    config = model.config
    n_layers, width = config["num_hidden_layers"], config["hidden_size"]
    is_v4 = config["model_type"] == "deepseek_v4"
    source = "model." * (not is_v4) + f"layers.{n_layers}."
    layer = "mtp.0." if is_v4 else source
    longer = model_tensors(config | {"num_hidden_layers": n_layers + 1})
    extra = Tensors(
        {k.replace(source, layer): x for k, x in longer.items() if k.startswith(source)}
    )
    for name in ["enorm", "hnorm", "norm" if is_v4 else "shared_head.norm"]:
        extra.add_norm(layer + name, width)
    if is_v4:
        extra |= {layer + name: x for name, x in longer.items() if name.startswith("hc_head")}
        for name in ["e_proj", "h_proj"]:
            extra.add_matrix(layer + name, width, width)
    else:
        extra.add_matrix(layer + "eh_proj", width, 2 * width)
        for name in ["embed_tokens", "shared_head.head"]:
            extra.add_matrix(layer + name, config["vocab_size"], width)
    config = config | {"num_nextn_predict_layers": 1}
    return replace(model, config=config, tensors=model.tensors | extra)


def vision_tensors(root, width, text_width):
    tensors, tower = Tensors(), f"{root}vision_tower.vision_model"
    tensors.add_values(f"{tower}.embeddings.patch_embedding.weight", (width, 3, 4, 4))
    tensors.add_bias(f"{tower}.embeddings.patch_embedding", width)
    tensors.add_matrix(f"{tower}.embeddings.position_embedding", 4, width)
    for name in ["post_layernorm", "encoder.layers.0.layer_norm1", "encoder.layers.0.layer_norm2"]:
        tensors.add_norm(f"{tower}.{name}", width, bias=True)
    for name in ["mlp.fc1", "mlp.fc2", *(f"self_attn.{x}_proj" for x in ["q", "k", "v", "out"])]:
        tensors.add_matrix(f"{tower}.encoder.layers.0.{name}", width, width, bias=True)
    tensors.add_norm(f"{root}multi_modal_projector.mm_soft_emb_norm", width)
    name = f"{root}multi_modal_projector.mm_input_projection_weight"
    return tensors | {name: hashed.uniform(name, (width, text_width))}


def multimodal(model, prefix="language_model.model."):
    """Gemma 3 beside a vision tower. The other prefix in use is `model.language_model.`."""
    text, width = dict(model.config), 8
    del text["architectures"]
    config = {
        "model_type": "gemma3",
        "architectures": ["Gemma3ForConditionalGeneration"],
        "eos_token_id": [text.pop("eos_token_id")],
        "tie_word_embeddings": text["tie_word_embeddings"],
        "mm_tokens_per_image": 4,
        "text_config": text,
        "vision_config": {
            "model_type": "siglip_vision_model",
            "hidden_size": width,
            "intermediate_size": width,
            "num_attention_heads": 2,
            "num_hidden_layers": 1,
            "image_size": 8,
            "patch_size": 4,
            "vision_use_head": False,
        },
    }
    root = prefix.partition("language_model")[0]
    head = "lm_head" if root else "language_model.lm_head"
    tensors = renamed(model, [(r"^model\.", prefix), ("^lm_head", head)]).tensors
    return replace(
        model, config=config, tensors=tensors | vision_tensors(root, width, text["hidden_size"])
    )
