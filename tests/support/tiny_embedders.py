"""Tiny models as embedding models are saved, and their embeddings by transformers."""

import json
from dataclasses import replace

import numpy as np

from tiny_folder import write_folder
from tiny_tokenizer import EOS

LAST = {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}
MEAN = {"pooling_mode": "mean"}  # as newer versions of sentence-transformers write it
USUAL_MODULES = ["Transformer", "Pooling", "Normalize"]


def bare(model):
    """As AutoModel saves it: without the head, and without the prefix."""
    name = model.config["architectures"][0].replace("ForCausalLM", "Model").replace("LMHead", "")
    tensors = {
        key.removeprefix("model.").removeprefix("transformer."): values
        for key, values in model.tensors.items()
        if not key.startswith("lm_head")
    }
    return replace(model, config={**model.config, "architectures": [name]}, tensors=tensors)


def write_embedder(model, folder, pooling=LAST, modules=USUAL_MODULES):
    """A folder of sentence-transformers, whose tokenizer ends each text with the end token."""
    write_folder(model, folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    processor = tokenizer["post_processor"]
    processor["single"].append({"SpecialToken": {"id": "</s>", "type_id": 0}})
    processor["special_tokens"]["</s>"] = {"id": "</s>", "ids": [EOS], "tokens": ["</s>"]}
    listed = [
        {
            "idx": i,
            "path": f"{i}_{name}" if i else "",
            "type": f"sentence_transformers.models.{name}",
        }
        for i, name in enumerate(modules)
    ]
    (folder / "1_Pooling").mkdir(exist_ok=True)
    files = {"tokenizer.json": tokenizer, "modules.json": listed, "1_Pooling/config.json": pooling}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def reference_states(folder, texts):
    """The token ids and the last hidden states of each text."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    model, report = AutoModel.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"]
    model.requires_grad_(False)
    for ids in AutoTokenizer.from_pretrained(folder)(texts).input_ids:
        yield ids, model(torch.tensor([ids]), use_cache=False).last_hidden_state[0].numpy()


def unit(vector):
    return vector / np.linalg.norm(vector)
