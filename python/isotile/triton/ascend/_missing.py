"""The extensions that isotile lacks. Their names exist, so only a kernel that uses one fails."""

import inspect
import re
from typing import Any, NoReturn

from ..._errors import UnsupportedError

_PLACES = "isotile's compiler places the work, the tiles and the flags itself"
_AFFINE = ("expr", "constant_expr", "dim_expr", "symbol_expr", "binary_op_expr", "map")

# By what to tell the kernel's author.
EXTENSION = {
    _PLACES: (
        *("sync_block_set", "sync_block_wait", "sync_block_all", "debug_barrier", "SYNC_IN_VF"),
        *("scope", "sub_vec_id", "sub_vec_num", "CORE", "PIPE", "MODE", "ascend_address_space"),
        *("copy", "copy_from_ub_to_l1", "fixpipe", "FixpipeDMAMode", "FixpipeDualDstMode"),
        *("FixpipePreQuantMode", "FixpipePreReluMode"),
    ),
    "a custom operation is code for the vendor's compiler": (
        *("custom", "custom_semantic", "register_custom_op", "int64", "IteratorType"),
        *(f"affine_{name}" for name in _AFFINE),
        *(f"Affine{name.title().replace('_', '')}" for name in _AFFINE),
    ),
    "use tl.load or tl.store with a tile of pointers": (
        *("index_select", "index_select_simd", "index_put"),
        *("gather_out_to_ub", "scatter_ub_to_out"),
    ),
}
BUFFERS = {_PLACES: ("alloc", "buffer", "address_space", "to_buffer", "to_tensor", "subview")}
LIBDEVICE = {
    "isotile's arithmetic rounds to nearest": ("div_rz",),
    "use insert_slice": ("set_element",),
}


class Missing:
    """So are its members, such as PIPE.PIPE_V, which a kernel reads before it makes the call."""

    __triton_builtin__ = True
    signature = inspect.signature(lambda _semantic: None)

    def __init__(self, name: str, advice: str) -> None:
        self._name, self._advice = name, advice

    def __getattr__(self, member: str) -> "Missing":
        if member.startswith("_"):
            raise AttributeError(member)
        return Missing(f"{self._name}.{member}", self._advice)

    def __call__(self, *args: Any, _semantic: Any = None, **kwargs: Any) -> NoReturn:
        place = _semantic and re.search(r'"([^"]*)":(\d+):', str(_semantic.builder.get_loc()))
        raise UnsupportedError(
            (f"{place[1]}:{place[2]}: " if place else "")
            + f"Triton-Ascend's {self._name} is not supported: {self._advice}"
        )


def missing(table: dict[str, Any]) -> dict[str, Missing]:
    return {name: Missing(name, advice) for advice, names in table.items() for name in names}
