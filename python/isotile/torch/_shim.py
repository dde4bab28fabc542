"""Builds the C++ shim against the installed torch, once."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import torch

from .._errors import SetupError
from ._support import TESTED_TORCH

_SOURCES = Path(__file__).parent / "shim"
_TORCH = Path(torch.__file__).parent
_SHOWN_LINES = 25


def _cache() -> Path:
    if chosen := os.environ.get("ISOTILE_CACHE"):
        return Path(chosen, "torch")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "isotile", "torch")


def _compiler() -> list[str]:
    named = os.environ.get("CXX", "").strip()
    for command in [shlex.split(named)] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    missing = f"CXX names {named!r}, which does not exist" if named else "none is installed"
    raise SetupError(
        f"isotile.torch needs a C++ compiler for its first import, but {missing}; install g++ or "
        "clang++, or set CXX"
    )


def _compile(module: Path, target: Path) -> None:
    command, aside = _compiler(), target.with_suffix(".tmp")
    print("isotile: building the PyTorch device, once; this takes a minute", file=sys.stderr)
    # The libraries that it needs are loaded by the time it is, so it names no folders.
    command += [
        *["-std=c++20", f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"],
        *["-isystem", str(module.parent), "-isystem", str(_TORCH / "include")],
        *["-O1", "-DNDEBUG", "-fPIC", "-shared", "-fvisibility=hidden", "-I", str(_SOURCES)],
        *["-x", "c++", "-", "-o", str(aside), "-L", str(module.parent), "-L", str(_TORCH / "lib")],
        *["-lisotile_eager", "-ltorch_cpu", "-lc10"],
    ]
    unit = "".join(f'#include "{path.name}"\n' for path in sorted(_SOURCES.glob("*.cpp")))
    done = subprocess.run(command, input=unit.encode(), capture_output=True, check=False)
    if done.returncode != 0:
        log = target.with_suffix(".log")
        log.write_bytes(done.stderr)
        shown = "\n".join(done.stderr.decode(errors="replace").splitlines()[:_SHOWN_LINES])
        raise SetupError(
            f"{command[0]} could not build isotile's device for torch {torch.__version__}. It "
            f"needs C++20, and is tested with torch {TESTED_TORCH}. All messages are in {log}:\n"
            f"{shown}"
        )
    aside.replace(target)


def build(module: Path, build_id: str) -> Path:
    """The shim for this torch and this `module`. Processes that start together build it once."""
    if hashlib.sha256((module.parent / "eager.h").read_bytes()).hexdigest() != build_id:
        raise SetupError(f"{module} and the header beside it differ; install isotile again")
    digest = hashlib.sha256(f"{build_id} {torch.__version__} {torch.version.git_version}".encode())
    for path in sorted(_SOURCES.iterdir()):
        digest.update(path.read_bytes())
    target = _cache() / f"shim-{digest.hexdigest()[:24]}.so"
    if target.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(target.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                _compile(module, target)
    except OSError as error:
        raise SetupError(
            f"cannot build the PyTorch device in {target.parent}: {error.strerror}; set "
            "ISOTILE_CACHE to a folder that is writable"
        ) from None
    return target
