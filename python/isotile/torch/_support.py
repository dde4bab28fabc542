"""Whether this process's torch can take the device."""

import re
import sys

from .._errors import SetupError

OLDEST_TORCH = (2, 9)  # the first with a device allocator's interface
TESTED_TORCH = "2.16"


def check_torch() -> None:
    try:
        import torch
    except ImportError as error:
        raise SetupError(
            f'isotile.torch needs PyTorch: {error}; run pip install "isotile[torch]"'
        ) from None
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST_TORCH:
        raise SetupError(
            f"isotile.torch needs torch {OLDEST_TORCH[0]}.{OLDEST_TORCH[1]} or later, and is "
            f"tested with {TESTED_TORCH}, but this is {torch.__version__}; upgrade it"
        )
    owner = torch._C._get_privateuse1_backend_name()
    if "torch_npu" in sys.modules or owner == "npu":
        raise SetupError(
            "torch_npu is already loaded, and a process has room for one such device. Import "
            "isotile.torch in its place; if torch loads torch_npu by itself, set "
            "TORCH_DEVICE_BACKEND_AUTOLOAD=0"
        )
    if owner != "privateuseone":
        raise SetupError(f'the device "{owner}" has taken the place in torch that "npu" needs')
