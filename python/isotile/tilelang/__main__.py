"""python -m isotile.tilelang SCRIPT [ARGUMENT ...] runs an unchanged script with isotile active."""

import os
import runpy
import sys

from . import activate

if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
    sys.exit("usage: python -m isotile.tilelang SCRIPT [ARGUMENT ...]")
del sys.argv[0]
if not os.path.isfile(sys.argv[0]):
    sys.exit(f"there is no script {sys.argv[0]}")
sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
activate()
runpy.run_path(sys.argv[0], run_name="__main__")
