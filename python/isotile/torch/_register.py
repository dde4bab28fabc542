"""Tells torch of the device."""

import atexit
import sys

import torch

from . import _autocast, _compile, _composed, _layers, _native, npu

# Kernels last as long as their library.
_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
_fallthrough = torch.library.Library("_", "IMPL")  # type: ignore[no-untyped-call]


def _finish() -> None:
    """Queued work must not run while the process is taken apart, nor its errors be lost."""
    for index in range(_native.n_devices):
        if _native.core.eager_device_is_open(index):
            npu.synchronize(index)


def register() -> None:
    torch.utils.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", npu)
    sys.modules["torch.npu.amp"] = npu.amp
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    _composed.register(_library)
    _layers.register(_library)
    _autocast.register(_library, _fallthrough)
    _compile.register()
    if torch.distributed.is_available():
        from . import _distributed

        _distributed.register()
    atexit.register(_finish)
