"""Writes a LoRA adapter for a tiny model as PEFT saves one, without torch."""

import json

import hashed
from tiny_folder import write_safetensors

MODULE = "model.layers.0.self_attn.q_proj"


def write_adapter(model, folder, **settings):
    folder.mkdir()
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 2.5, "target_modules": ["q_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config | settings))
    n_out, n_in = model.tensors[f"{MODULE}.weight"].shape
    tensors = {
        f"base_model.model.{MODULE}.lora_{part}.weight": hashed.uniform(part, shape, 0)
        for part, shape in [("A", (2, n_in)), ("B", (n_out, 2))]
    }
    write_safetensors(tensors, folder / "adapter_model.safetensors")
    return folder
