"""A whole run, from prompts to checkpoint. A phase does only what its files lack."""

import dataclasses
import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import torch

from .. import LLM, InvalidArgumentError, UnsupportedError
from . import acceptance, calibration, checkpoint, corpus, design, generation, hardware, training
from .model import Drafter
from .progress import Progress, say
from .prompts import Chat
from .recipe import Recipe
from .target import Target
from .trainer import Trainer, worker_count
from .workspace import discard, open_workspace

# Shares of the time. The hidden states take what they need, and training gets the rest.
_REPLIES_SHARE = 0.25
_CALIBRATION_SHARE = 0.02
_LEAST_TRAINING_SHARE = 0.2

_LONGEST_CONTEXT = 2048
_STREAMS = 32
_MOST_HELD_OUT = 128  # of each kind


def _target_folder(model: str) -> Path:
    """The engine checks the model, and downloads it to where transformers finds it."""
    path, (name, _, revision) = Path(model), model.partition("@")
    if not path.is_file() and (path.is_dir() or ":" not in model):
        LLM(model, threads=1).close()
        if path.is_dir():
            return path
        found = huggingface_hub.try_to_load_from_cache(name, "config.json", None, revision or None)
        if isinstance(found, str):
            return Path(found).parent
    raise UnsupportedError(
        f"training needs a model in Hugging Face layout, which {model} is not; for a GGUF file, "
        "name the model that it was made from"
    )


def _settings(model: str, recipe: Recipe, chats: Sequence[Chat] | None) -> dict[str, Any]:
    digest = hashlib.sha256(json.dumps(chats).encode()).hexdigest()[:12]
    return {
        "the model": str(Path(model).resolve()) if Path(model).exists() else model,
        "the prompts": "built in" if chats is None else f"of digest {digest}",
        **{f"--{k.replace('_', '-')}": v for k, v in dataclasses.asdict(recipe).items()},
    }


def _calibrate(
    drafter: Drafter, held_out: Sequence[corpus.Rollout], dtype: torch.dtype
) -> tuple[dict[str, calibration.Calibration], list[str]]:
    """For greedy and for sampled decoding, with a line of report on each."""
    fitted, report = {}, []
    for kind, is_sampled in ("greedy", False), ("sampled", True):
        fitted[kind] = calibration.identity(drafter.config.n_drafts)
        rollouts = [each for each in held_out if (each.temperature > 0) == is_sampled]
        if rollouts:
            outcomes = acceptance.measure(drafter, rollouts[:_MOST_HELD_OUT], dtype)
            before = calibration.expected_error(outcomes, fitted[kind])
            fitted[kind] = calibration.fit(outcomes)
            after = calibration.expected_error(outcomes, fitted[kind])
            report.append(
                f"{kind}: {outcomes.tokens_per_step:.2f} tokens a step on {len(outcomes.visits):,} "
                f"held-out tokens, calibration error {after:.1%} (before: {before:.1%})"
            )
    return fitted, report


def run(
    model: str,
    out: Path,
    recipe: Recipe,
    *,
    minutes: float,
    chats: Sequence[Chat] | None = None,
    threads: int | None = None,
    restart: bool = False,
    keep_work: bool = False,
) -> None:
    seconds, dtype = 60 * minutes, hardware.fast_dtype()
    n_threads = threads or torch.get_num_threads()
    torch.set_num_threads(n_threads)
    folder = _target_folder(model)
    with open_workspace(out, _settings(model, recipe, chats), restart) as work:
        target = Target(folder, dtype)
        if generation.reply_files(work):
            say(f"resuming the run in {out}")
        if not training.state_file(work).exists():
            context = min(target.context, _LONGEST_CONTEXT)
            with LLM(
                folder, threads=threads, weights="q8_0", context=context, max_streams=_STREAMS
            ) as llm:
                share = _REPLIES_SHARE * seconds
                generation.generate_replies(
                    llm, work, chats, share, recipe.reply_tokens, recipe.seed
                )
        files = generation.reply_files(work)
        spent = generation.totals(work).cpu_seconds
        spent += corpus.add_taps(target, files, design.tapped_layers(target.n_layers))
        rollouts, held_out = corpus.hold_out(corpus.read_rollouts(files))
        if not rollouts:
            discard(work)
            raise InvalidArgumentError("no reply has two tokens or more; try other prompts")

        drafter = design.new_drafter(target, model, recipe, rollouts)
        n_workers = worker_count(n_threads)
        torch.set_num_threads(n_threads // n_workers)
        trainer = Trainer(drafter, rollouts, dtype, recipe.seed, n_workers)
        left = max((1 - _CALIBRATION_SHARE) * seconds - spent, _LEAST_TRAINING_SHARE * seconds)
        spent += training.train(trainer, work, left)

        started, drafter = time.process_time(), trainer.drafter()
        fitted, report = _calibrate(drafter, held_out, dtype)
        cost = time.process_time() - started
        Progress("calibration", 1).finish(cost, f"{len(held_out):,} replies held out")
        checkpoint.save(drafter, out, ours=checkpoint.our_section(model, target.final_norm, fitted))
        if not keep_work:
            discard(work)
    print(*report, f"saved in {out}, after {(spent + cost) / 60:.1f} CPU minutes", sep="\n")
