"""Finds the Ascend emulator that comes with this package. In a shell:

. "$(python -m isotile.emulator)/set_env.sh"
"""

import sys
from pathlib import Path

from ._errors import LibraryError


def folder() -> Path:
    """The emulator's root, which is laid out as a CANN install."""
    root = Path(__file__).resolve().parent / "_emulator"
    if not (root / "set_env.sh").is_file():
        raise LibraryError(
            f"there is no emulator in {root}; install isotile with pip, or use build/emulator"
        )
    return root


if __name__ == "__main__":
    try:
        print(folder())
    except LibraryError as error:
        sys.exit(f"isotile: {error}")
