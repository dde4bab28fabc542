"""Importing this registers the PyTorch device "npu", `torch.npu`, the compiler "isotile" and the
process-group back end "hccl". They run on CANN where that is installed, and else on the emulator.
"""

from ._support import check_torch

check_torch()

# ruff: noqa: E402
from . import _register
from ._alias import alias_torch_npu
from ._compile import programs
from ._coverage import coverage

__all__ = ["alias_torch_npu", "coverage", "programs"]

_register.register()
