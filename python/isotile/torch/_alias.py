"""A stand-in for the module torch_npu."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import torch

from . import npu


def _missing(name: str) -> object:
    raise AttributeError(
        f"torch_npu has no {name} here: it stands for isotile's device, which has torch.npu but "
        "none of torch_npu's own operators and tools"
    )


def alias_torch_npu() -> None:
    """Makes `import torch_npu` succeed in this process, and mean this device."""
    module = ModuleType("torch_npu", "Stands for isotile's PyTorch device.")
    vars(module).update(
        __spec__=ModuleSpec("torch_npu", None, is_package=True),
        __path__=[],
        __version__=str(torch.__version__).partition("+")[0],
        __getattr__=_missing,
        npu=npu,
    )
    aliases = {"torch_npu": module, "torch_npu.npu": npu, "torch_npu.npu.amp": npu.amp}
    for name, alias in aliases.items():
        sys.modules.setdefault(name, alias)
