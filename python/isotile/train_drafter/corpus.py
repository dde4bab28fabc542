"""The second phase, which adds the target's hidden states to replies, and the reading of both."""

import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from . import hardware
from .files import write_atomically
from .progress import Progress
from .target import Target

_BATCH = 4
_HELD_OUT_PERIOD = 20


@dataclass
class Rollout:
    """A prompt and its reply. Row i of the likeliest tokens is for the reply's token i."""

    tokens: Tensor
    n_prompt: int
    temperature: float
    top_tokens: Tensor
    top_logprobs: Tensor
    taps: Tensor  # [tokens, taps * width]

    @property
    def n_anchors(self) -> int:
        """Each token of the reply is one, but for the last."""
        return len(self.top_tokens) - 1


def _taps_file(replies: Path) -> Path:
    return replies.with_name(replies.stem.replace("replies", "taps") + ".safetensors")


def _tokens(replies: Path) -> Sequence[Tensor]:
    with np.load(replies) as saved:
        lengths = (saved["n_prompt"] + saved["n_reply"]).tolist()
        return torch.split(torch.from_numpy(saved["tokens"]).long(), lengths)


def _tap(target: Target, sequences: Sequence[Tensor], layers: Sequence[int]) -> Tensor:
    by_length = sorted(range(len(sequences)), key=lambda i: len(sequences[i]))
    taps = {}
    for start in range(0, len(sequences), _BATCH):
        members = by_length[start : start + _BATCH]
        # Padding at the end needs no mask, since no token sees a later one.
        batch = pad_sequence([sequences[i] for i in members], batch_first=True)
        length = min(hardware.padded(batch.shape[1]), target.context)
        batch = torch.nn.functional.pad(batch, (0, length - batch.shape[1]))
        for i, states in zip(members, target.taps(batch, layers), strict=True):
            taps[i] = states[: len(sequences[i])].bfloat16()
    return torch.cat([taps[i] for i in range(len(sequences))])


def add_taps(target: Target, files: Sequence[Path], layers: Sequence[int]) -> float:
    """Writes those that are missing. Gives the CPU seconds that all have cost."""
    missing = {path: _tokens(path) for path in files if not _taps_file(path).exists()}
    n_missing, n_done = sum(len(each) for each in missing.values()), 0
    progress = Progress("hidden states", n_missing)
    for path, sequences in missing.items():
        started = time.process_time()
        tensors = {"taps": _tap(target, sequences, layers)}
        tensors["cpu_seconds"] = torch.tensor(time.process_time() - started)
        write_atomically(_taps_file(path), safetensors.torch.save(tensors))
        n_done += len(sequences)
        progress.update(n_done, f"{n_done:,} replies")
    saved = [safetensors.torch.load_file(_taps_file(path)) for path in files]
    seconds = sum(float(each["cpu_seconds"]) for each in saved)
    progress.finish(seconds, f"{sum(len(each['taps']) for each in saved):,} tokens")
    return seconds


def read_rollouts(files: Sequence[Path]) -> list[Rollout]:
    """Those with an anchor. Their taps are mapped, and need not fit in memory."""
    rollouts: list[Rollout] = []
    for path in files:
        sequences = _tokens(path)
        taps = safetensors.torch.load_file(_taps_file(path))["taps"]
        with np.load(path) as saved:
            n_reply = saved["n_reply"].tolist()
            rollouts += map(
                Rollout,
                sequences,
                saved["n_prompt"].tolist(),
                saved["temperature"].tolist(),
                torch.split(torch.from_numpy(saved["top_tokens"]), n_reply),
                torch.split(torch.from_numpy(saved["top_logprobs"]), n_reply),
                torch.split(taps, [len(each) for each in sequences]),
            )
    return [each for each in rollouts if each.n_anchors > 0]


def hold_out(rollouts: list[Rollout]) -> tuple[list[Rollout], list[Rollout]]:
    """Splits by prompt into those to train on and those to calibrate on.

    Where few prompts would leave a side without a greedy or a sampled reply, it shares one.
    """
    training: list[Rollout] = []
    held_out: list[Rollout] = []
    for each in rollouts:
        key = zlib.crc32(each.tokens[: each.n_prompt].numpy().tobytes())
        (training if key % _HELD_OUT_PERIOD else held_out).append(each)
    for side in training, held_out:
        for temperature in sorted(
            {r.temperature for r in rollouts} - {r.temperature for r in side}
        ):
            side.append(next(each for each in rollouts if each.temperature == temperature))
    return training, held_out
