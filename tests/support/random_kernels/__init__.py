"""Random Triton kernels that are valid, end, and have no races, with their arguments.

generate(seed) gives one. `python -m random_kernels --help` tells how to compare their results.
"""

import triton_backend  # noqa: F401 (before anything imports Triton)

from .program import Program, generate

__all__ = ["Program", "generate"]
