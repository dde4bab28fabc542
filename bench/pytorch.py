"""GPT-2 on the emulated PyTorch device, eager and compiled, beside torch on the CPU."""

import argparse
import copy
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

LENGTHS = 1, 8, 32, 128


def seconds(run: Callable[[], object]) -> float:
    """After a run that wakes this side's threads, and lets the last side's fall asleep."""
    run()
    start = time.perf_counter()
    for _ in range(3):
        run()
    return (time.perf_counter() - start) / 3


def steady_counts(npu: Any, run: Callable[[], object]) -> tuple[int, float, int]:
    """A run's launches, its peak in MB above what was held, and the calls of aclrtMalloc."""
    npu.reset_peak_memory_stats()
    held, launches = npu.memory_allocated(), npu.launch_counts()["launches"]
    mallocs = npu.memory_stats()["num_device_alloc"]
    for _ in range(4):
        run()
    return (
        (npu.launch_counts()["launches"] - launches) // 4,
        (npu.max_memory_allocated() - held) / 1e6,
        npu.memory_stats()["num_device_alloc"] - mallocs,
    )


def forward(model: Any, ids: torch.Tensor) -> Callable[[], object]:
    """As a step of generate does, it ends with the next token on the host."""
    return lambda: model(ids, logits_to_keep=1, use_cache=False).logits.argmax().item()


@torch.no_grad()
def measure(npu: Any, name: str, cpu: Any, n_rounds: int) -> None:
    torch.compiler.reset()
    eager = copy.deepcopy(cpu).to("npu")
    compiled = torch.compile(eager, backend="isotile")
    for length in LENGTHS:
        ids = torch.arange(length)[None] + 100
        runs = forward(cpu, ids), forward(eager, ids.to("npu")), forward(compiled, ids.to("npu"))
        assert len({run() for run in runs * 3}) == 1, "the tokens differ"
        rounds = [[seconds(run) for run in runs] for _ in range(n_rounds)]
        on_cpu, on_npu, as_program = map(statistics.median, zip(*rounds, strict=True))
        a, b = (steady_counts(npu, run) for run in runs[1:])
        print(
            f"| {name} | {length} | {on_cpu * 1e3:.0f} | {on_cpu / on_npu:.2f} "
            f"| {on_npu / as_program:.2f} | {a[0]} → {b[0]} | {a[1]:.2f} → {b[1]:.2f} "
            f"| {a[2] + b[2]} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.environ["ISOTILE_LIBRARY"] = str(args.build.resolve() / "libisotile.so")
    os.environ["ISOTILE_NPU_CHECK"] = "off"
    # In place of this folder, whose kernels.py transformers would take for a package of its own.
    sys.path[0] = str(Path(__file__).resolve().parents[1] / "python")
    transformers = importlib.import_module("transformers")
    npu = importlib.import_module("isotile.torch").npu

    real = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    narrow = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=192, n_head=3)).eval()
    columns = "Model", "Tokens", "CPU, ms", "Eager / CPU", "Compiled / eager", "Launches"
    print("|", " | ".join([*columns, "Peak, MB", "`aclrtMalloc`"]), "|\n" + "|---" * 8 + "|")
    measure(npu, "GPT-2", real, args.rounds)
    measure(npu, "192 wide", narrow, args.rounds)


if __name__ == "__main__":
    main()
