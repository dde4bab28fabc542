"""The check of layers, on a small tree with the real table."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TABLE, MANUAL = "cmake/layers.txt", "docs/architecture.md"

ALLOWED = [
    ("src/engine/a.c", '#include "base/buf.h"', "src/base/buf.h"),
    ("src/serve/a.c", '#include "isotile.h"', "include/isotile.h"),
    ("src/backends/a.c", '#include "acl/acl.h"', "emulator/include/acl/acl.h"),
    ("emulator/hccl/a.c", '#include "runtime/services.h"', "emulator/runtime/services.h"),
]

FORBIDDEN = [
    ("src/base/up.c", '#include "ops/op.h"', "src/ops/op.h"),
    ("src/base/angles.h", " #  include <ops/op.h>", "src/ops/op.h"),
    ("src/ops/relative.c", '#include "../graph/graph.h"', "src/graph/graph.h"),
    ("src/text/sideways.c", '#include "jinja/jinja.h"', "src/jinja/jinja.h"),
    ("src/serve/b.c", '#include "engine/engine.h"', "src/engine/engine.h"),
    ("src/route/b.c", '#include "api/handles.h"', "src/api/handles.h"),
    ("src/cli/b.c", '#include "ops/op.h"', "src/ops/op.h"),
    ("src/backends/b.c", '#include "runtime/space.h"', "emulator/runtime/space.h"),
    ("src/backends/mpi/b.c", '#include "module/mesh.h"', "src/backends/mpi/module/mesh.h"),
    ("src/backends/cuda/module/b.c", '#include "backends/registry.h"', "src/backends/registry.h"),
    ("src/backends/cuda/kernels/b.cu", '#include "graph/graph.h"', "src/graph/graph.h"),
    ("emulator/hccl/b.c", '#include "runtime/space.h"', "emulator/runtime/space.h"),
    ("emulator/runtime/b.c", '#include "opapi/plan.h"', "emulator/opapi/plan.h"),
    ("include/b.h", '#include "base/buf.h"', "src/base/buf.h"),
    ("python/b.cpp", '#include "state.h"', "src/eager/state.h"),
    ("src/base/tested.c", '#include "tests/support/unit.h"', "tests/support/unit.h"),
]


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def check(tree, cases=()):
    for source, line, header in cases:
        write(tree / source, f"/* a comment */\n{line}\n")
        write(tree / header)
    command = [sys.executable, ROOT / "scripts/check_layers.py", tree]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == bool(done.stderr)
    return done.stderr


@pytest.fixture
def tree(tmp_path):
    for header in re.findall(r"\S+/\w+\.h", (ROOT / TABLE).read_text()):
        write(tmp_path / header)
    write(tmp_path / "emulator/include/acl/acl.h")
    write(tmp_path / "emulator/nnopbase/types.h")
    for name in TABLE, MANUAL:
        write(tmp_path / name)
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def test_includes_that_the_table_allows_pass(tree):
    assert check(tree, ALLOWED) == ""


def test_each_include_past_the_table_is_named(tree):
    found = re.findall(r"(\S+):2: \S+ may not include (\S+);", check(tree, ALLOWED + FORBIDDEN))
    assert sorted(found) == sorted((source, header) for source, _, header in FORBIDDEN)


def test_a_new_folder_needs_a_row(tree):
    write(tree / "src/new/a.c")
    assert check(tree) == f"src/new/a.c: its folder has no row in {TABLE}\n"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (TABLE, "src/base:", "src/base: ops", "ops is not of an earlier row"),
        (TABLE, "src/base:", "src/base: src/ops/half.h", "half.h is not of an earlier row"),
        (TABLE, "src/model:", "src/model: message", "src/model stands below src/message"),
        (MANUAL, "| `route` |", "| route |", "src/route is in only one"),
    ],
)
def test_the_table_has_no_cycle_and_agrees_with_the_manual(tree, name, old, new, message):
    write(tree / name, (tree / name).read_text().replace(old, new))
    assert message in check(tree)
