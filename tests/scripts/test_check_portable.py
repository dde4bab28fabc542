"""The check for Linux's own calls, on a small tree."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check_portable.py"

FILES = {
    "src/base/allowed.c": "int fd = eventfd(0, 0);",
    "src/serve/allowed.c": "/* not an\n eventfd */ int my_pipe2, st_mtime;",
    "src/serve/call.c": '/* two\n lines */ char *glob = "/*";\nint fd = eventfd(0, 0); /* */',
    "src/store/path.h": 'FILE *file = fopen("/proc/self/stat", "r");',
}


def test_only_uses_in_the_code_of_higher_layers_are_reported(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "src/serve/call.c:3: eventfd is not for every system; use base/doorbell.h",
        "src/store/path.h:1: proc is not for every system; use a new function of base/",
    ]
