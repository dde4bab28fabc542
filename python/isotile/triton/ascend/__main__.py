"""Runs a script that was written for Triton-Ascend and torch_npu."""

import runpy
import sys
from pathlib import Path

from . import enable


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit("usage: python -m isotile.triton.ascend SCRIPT [ARGUMENT ...]")
    script = Path(sys.argv[1])
    if not script.is_file():
        sys.exit(f"isotile.triton.ascend: there is no file {script}")
    from ...torch import alias_torch_npu

    alias_torch_npu()
    del sys.argv[0]
    sys.path.insert(0, str(script.resolve().parent))
    with enable():
        runpy.run_path(str(script), run_name="__main__")


main()
