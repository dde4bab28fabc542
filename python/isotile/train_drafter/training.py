"""The third phase: optimiser steps until their time is used, with the state saved now and then."""

import io
import math
import time
from pathlib import Path

import torch

from .. import NumericError
from .files import write_atomically
from .progress import Progress
from .trainer import Trainer

_SAVE_SECONDS = 60


def state_file(work: Path) -> Path:
    return work / "training.pt"


def train(trainer: Trainer, work: Path, seconds: float) -> float:
    """Goes on from the state in `work`, if any. Gives the CPU seconds of all its sittings."""
    spent, loss = 0.0, math.nan
    if state_file(work).exists():
        state = torch.load(state_file(work), weights_only=True)
        trainer.restore(state["trainer"])
        spent, loss = state["cpu_seconds"], state["loss"]
    progress = Progress("training", seconds, spent)
    origin, last_saved = time.process_time() - spent, time.monotonic()
    while spent < seconds:
        latest = trainer.step(spent / seconds)
        if not math.isfinite(latest):
            raise NumericError(f"the loss is {latest} at step {trainer.n_steps}")
        loss = latest if math.isnan(loss) else 0.9 * loss + 0.1 * latest
        spent = time.process_time() - origin
        if spent >= seconds or time.monotonic() - last_saved >= _SAVE_SECONDS:
            buffer = io.BytesIO()
            torch.save({"trainer": trainer.state(), "cpu_seconds": spent, "loss": loss}, buffer)
            write_atomically(state_file(work), buffer.getbuffer())
            last_saved = time.monotonic()
        progress.update(spent, f"step {trainer.n_steps:,}, loss {loss:.3f}")
    counts = f"{trainer.n_steps:,} steps on {trainer.n_anchors:,} anchors"
    progress.finish(spent, f"{counts}, loss {loss:.3f}")
    return spent
