"""The simulated chips, and the ways in which the tests compile for them."""

import contextlib

from triton.runtime.jit import JITFunction

from isotile.triton import passes
from isotile.triton._kernel import Kernel, translate
from isotile.triton._settings import Settings, current

CHIPS = "ascend-a2", "ascend-950"


def variants(chip):
    """Without each optional pass, and then with each other choice that a user has."""
    choices = [
        *({"disable": name} for name, is_optional in passes(chip) if is_optional),
        *({"pipeline": mode} for mode in ("unroll", "skew", "dynamic")),
        *({"vector_mode": mode} for mode in ("simd", "simt") if chip == "ascend-950"),
        {"slots": 3},
    ]
    return [Settings(chip, current().isa, **choice) for choice in choices]


def pipe_text(compiled, settings):
    """Spares Triton's front end, which costs more than the tile compiler."""
    return translate("kernel.ttir", compiled.asm["ttir"].encode(), settings)


@contextlib.contextmanager
def launched_kernels():
    """Collects the CompiledKernel of each launch, once."""
    found, run = [], JITFunction.run

    def run_and_note(*args, **options):
        compiled = run(*args, **options)
        found.extend([compiled] * (compiled not in found))
        return compiled

    JITFunction.run = run_and_note
    try:
        yield found
    finally:
        JITFunction.run = run


@contextlib.contextmanager
def running_instead(kernels, texts):
    """Launches of these CompiledKernels run those pipe programs."""
    originals = [compiled.function for compiled in kernels]
    try:
        for compiled, text in zip(kernels, texts, strict=True):
            compiled.function = Kernel("kernel.pipe", text.encode(), Settings("", current().isa))
        yield
    finally:
        for compiled, original in zip(kernels, originals, strict=True):
            compiled.function = original
