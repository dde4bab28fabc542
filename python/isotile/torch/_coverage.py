"""Which operators run on the device."""

from . import _composed, _native


def coverage() -> dict[str, str]:
    """For each ATen overload with a kernel here, such as "add.Tensor": the ACLNN operator that runs
    it, or "composed" if several do. Of the others, torch composes some, and the CPU runs the rest.
    """
    lines = _native.shim.shim_operators().decode().splitlines()
    composed = (op.name().removeprefix("aten::") for op in _composed.kernels())
    return dict(map(str.split, lines)) | dict.fromkeys(composed, "composed")
