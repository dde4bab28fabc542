"""The limits of the Python package and the C API. calls.py has the table."""

import json
import sys
from pathlib import Path

from capped import names, run_capped

HERE = Path(__file__).resolve().parent


def test_a_call_past_a_limit_is_refused_with_that_limit(build, model, tmp_path):
    env = {
        "PYTHONPATH": str(HERE.parents[1] / "python"),
        "PYTHONPYCACHEPREFIX": sys.pycache_prefix or str(tmp_path),
        "ISOTILE_LIBRARY": str(build / "libisotile.so"),
        "ISOTILE_CACHE": str(tmp_path),
    }
    done = run_capped(sys.executable, HERE / "calls.py", model, env=env)
    assert done.returncode == 0 and done.stdout, done.stderr
    rows = map(json.loads, done.stdout.splitlines())
    vague = [f"{name}: {x}" for name, limit, *both in rows for x in both if not names(x, limit)]
    assert not vague, "\n".join(vague)
