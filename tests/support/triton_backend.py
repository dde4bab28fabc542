"""Importing this makes stock Triton find the checkout's back end, as if pip had installed it.

Triton looks for back ends once, so this must come before the first `import triton`. Child processes
inherit it through PYTHONPATH.
"""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

PACKAGES = Path(__file__).resolve().parents[2] / "python"


def _remove(folder, owner):
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _announce():
    folder = Path(tempfile.mkdtemp(prefix="isotile-entry-point-"))
    atexit.register(_remove, folder, os.getpid())
    info = folder / "isotile-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: isotile\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[triton.backends]\nisotile = isotile.triton\n")
    paths = [str(PACKAGES), str(folder)]
    sys.path[:0] = paths
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))


if "triton" in sys.modules and "isotile" not in sys.modules["triton"].backends.backends:
    raise ImportError("triton_backend must be imported before triton")
_announce()
