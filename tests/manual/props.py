"""The models and files that pages take for granted, by the names that they have there.

A path that exists wins over a Hugging Face name, so a small model stands in for any other without
a change to the example.
"""

import shutil
from pathlib import Path

from tiny_adapter import write_adapter
from tiny_embedders import write_embedder
from tiny_folder import write_folder, write_safetensors
from tiny_gguf import write_gguf
from tiny_models import reciting_model, tiny_model
from tiny_tokenizer import EOS

from . import pages

QUICK_START = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent

# Launches an example kernel through its host function, but only compiles it.
TTIR = """
import torch
from examples.triton_kernels.{name} import {name}, {name}_kernel as kernel
from isotile.triton import settings

def compile_only(*args, run=kernel.run, **options):
    with open("{name}.ttir", "w") as file:
        file.write(run(*args, **options | dict(warmup=True)).asm["ttir"])

kernel.run = compile_only
with settings(target="interpreter"):
    {name}(*torch.ones({shape}).half())
"""


def greeter():
    """Answers anything with "Hi!"."""
    return reciting_model([*b"Hi!", EOS], max_position_embeddings=65536)


def folder(make):
    return lambda _, path: write_folder(make(), path)


def gguf(_, path):
    write_gguf(greeter(), path)


def saved(page, start):
    return lambda _, path: path.write_text(pages.block(page, start).text)


def copied(name):
    return lambda _, path: shutil.copy(HERE / name, path)


def ttir(name, shape):
    return lambda reader, _: reader.run_python(TTIR.format(name=name, shape=shape))


def checkpoints(_, path):
    path.mkdir()
    write_folder(greeter(), path / "step-100")


def numbers(reader, _):
    reader.run(pages.commands_of("pipe-simulator.md")[0])


FILES = {
    **dict.fromkeys([QUICK_START, "MODEL", "Qwen/Qwen3-8B", "Qwen/Qwen3-0.6B"], folder(greeter)),
    "Qwen/Qwen3-30B-A3B": folder(lambda: tiny_model("qwen3_moe")),
    "Qwen/Qwen3-Embedding-0.6B": lambda _, path: write_embedder(tiny_model(hidden_size=256), path),
    "chat.gguf": gguf,
    "code.gguf": gguf,
    "my-adapter": lambda _, path: write_adapter(greeter(), path),
    "runs": checkpoints,
    "step-101.safetensors": lambda _, path: write_safetensors(greeter().tensors, path),
    "in.jsonl": saved("batch.md", '{"custom_id"'),
    "request.json": saved("chat-templates.md", '{\n  "messages"'),
    "answer.gbnf": saved("structured-output.md", "root "),
    "double.ir": saved("tile-compiler.md", "tile 1"),
    "exp.pipe": saved("pipe-programs.md", "pipe 1"),
    "x.npy": numbers,
    "my_kernels.py": saved("triton.md", "import torch"),
    "kernel.ttir": copied("add.ttir"),
    "matmul.ttir": ttir("matmul", "2, 256, 256"),
    "attention.ttir": ttir("attention", "3, 1, 1, 256, 64"),
}
