"""Emits Ascend C, compiles it against isotile's headers, and has Triton's launches run it."""

import contextlib
import ctypes
import hashlib
import os
import re
import subprocess
from pathlib import Path

from isotile.triton import _abi
from isotile.triton._kernel import _options

INCLUDE = Path(__file__).resolve().parents[2] / "include"


def emit(text, settings, file_name="kernel.ttir"):
    options = _options(file_name, settings)
    options.emit = b"ascend-c"
    return _abi.call_for_text(_abi.functions().kernel_translate, text, len(text), options)


def compile_source(source, folder):
    path = folder / hashlib.sha256(source.encode()).hexdigest()[:16] / "kernel.cpp"
    library = path.with_suffix(".so")
    if not library.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        command = ["g++", "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden"]
        command += [f"-I{INCLUDE}", f"-I{INCLUDE}/isotile/ascend-c", path, "-o", library]
        done = subprocess.run([*command, os.environ["ISOTILE_LIBRARY"]], capture_output=True)
        assert done.returncode == 0, f"{path}:\n{done.stderr.decode()[:3000]}"
    return ctypes.CDLL(str(library))


class SourceKernel:
    """Stands in for a Kernel in a launch, within `launching_sources`."""

    is_for_chip = True

    def __init__(self, source, folder):
        name = re.search(r"^ISOTILE_LAUNCHER\((\w+)", source, re.MULTILINE)[1]
        self.library = compile_source(source, folder)
        self.pointer = self.library[f"{name}_simulate"]
        self.pointer.argtypes = _abi.functions().kernel_simulate.argtypes[1:]


@contextlib.contextmanager
def launching_sources():
    functions = _abi.functions()
    original = functions.kernel_simulate

    def simulate(kernel, *arguments):
        return kernel(*arguments) if callable(kernel) else original(kernel, *arguments)

    simulate.argtypes = original.argtypes
    functions.kernel_simulate = simulate
    try:
        yield
    finally:
        functions.kernel_simulate = original


@contextlib.contextmanager
def running_sources(kernels, sources, folder):
    """Launches of these CompiledKernels run that Ascend C."""
    originals = [compiled.function for compiled in kernels]
    try:
        for compiled, source in zip(kernels, sources, strict=True):
            compiled.function = SourceKernel(source, folder)
        with launching_sources():
            yield
    finally:
        for compiled, original in zip(kernels, originals, strict=True):
            compiled.function = original
