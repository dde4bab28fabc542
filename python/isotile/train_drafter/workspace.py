"""The folder in which an unfinished run keeps its files."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import InvalidArgumentError
from .files import write_atomically

_FORMAT = 1


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _check_replaceable(out: Path, is_allowed: bool) -> None:
    if not (out / "config.json").exists():
        return
    if "isotile" not in _read_json(out / "config.json"):
        raise InvalidArgumentError(f"{out} holds another model; choose another --out")
    if not is_allowed:
        raise InvalidArgumentError(
            f"{out} holds a finished drafter; choose another --out or pass --restart"
        )


def _check_same(saved: dict[str, Any], settings: dict[str, Any], out: Path) -> None:
    for name, value in settings.items():
        if saved.get(name) != value:
            raise InvalidArgumentError(
                f"the run in {out} was started with {name} {saved.get(name)}, not {value}; repeat "
                "its settings to resume it, or pass --restart"
            )


def discard(work: Path) -> None:
    """The record goes first, so that what a kill leaves is never taken for a run."""
    (work / "run.json").unlink(missing_ok=True)
    if work.exists():
        shutil.rmtree(work)


@contextmanager
def open_workspace(out: Path, settings: dict[str, Any], restart: bool) -> Iterator[Path]:
    """Locks `out`, and gives the folder of a new run or of one with the same settings."""
    out.mkdir(parents=True, exist_ok=True)
    lock = os.open(out, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidArgumentError(f"another process is training in {out}") from None
        work = out / "isotile-training"
        record, settings = work / "run.json", {"format": _FORMAT, **settings}
        _check_replaceable(out, restart or record.exists())
        # Until there are replies nothing can be lost, so a faulty command is simply corrected.
        if not restart and record.exists() and any(work.glob("*.npz")):
            _check_same(_read_json(record), settings, out)
        else:
            discard(work)
            work.mkdir()
            write_atomically(record, json.dumps(settings, indent=2).encode())
        yield work
    finally:
        os.close(lock)
