"""The command line."""

import argparse
import dataclasses
import importlib.util
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import IsotileError
from .progress import say
from .prompt_file import read_prompts
from .recipe import Recipe

_PACKAGES = "numpy", "safetensors", "torch", "transformers"


def _integer(values: range) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) not in values:
            kind = f"a multiple of {values.step}" if values.step > 1 else "an integer"
            raise argparse.ArgumentTypeError(
                f"needs {kind} from {values[0]} to {values[-1]}, not {text}"
            )
        return int(text)

    return integer


def _minutes(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a number above 0, not {text}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m isotile.train_drafter",
        description="Trains a DSpark drafter on a model's own replies. To resume a run that was "
        "stopped, repeat its command.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face name, or a folder in that layout")
    add("--out", type=Path, default="drafter", metavar="FOLDER", help="where to save (./drafter)")
    add("--minutes", type=_minutes, default=50, metavar="N", help="CPU time of all threads (50)")
    add("--prompts", type=Path, metavar="FILE", help="your own: JSON lines, JSON or one on a line")
    add("--threads", type=_integer(range(1, 257)), metavar="N", help="how many (all cores)")
    add("--restart", action="store_true", help="replace the run or drafter that is in the folder")
    add("--keep-work", action="store_true", help="keep the replies and hidden states at the end")
    group = parser.add_argument_group("the recipe")
    for field in dataclasses.fields(Recipe):
        group.add_argument(
            f"--{field.name.replace('_', '-')}",
            type=_integer(field.metadata["values"]),
            default=field.default,
            metavar="N",
            help=f"{field.metadata['help']} ({field.default})",
        )
    return parser


def _train(options: argparse.Namespace) -> None:
    chats = None if options.prompts is None else read_prompts(options.prompts)
    from .pipeline import run  # only now, because importing torch takes seconds

    run(
        options.model,
        options.out,
        Recipe(**{each.name: getattr(options, each.name) for each in dataclasses.fields(Recipe)}),
        minutes=options.minutes,
        chats=chats,
        threads=options.threads,
        restart=options.restart,
        keep_work=options.keep_work,
    )


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if missing := [name for name in _PACKAGES if importlib.util.find_spec(name) is None]:
        say(f"error: training needs {', '.join(missing)}; install isotile with its extra 'train'")
        return 1
    try:
        _train(options)
    except (IsotileError, OSError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        say("\nstopped; the same command resumes the run" + ", without --restart" * options.restart)
        return 130
    return 0
