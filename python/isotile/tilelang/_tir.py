"""Small questions about TIR's nodes."""

from collections.abc import Mapping
from typing import Any

from tilelang import tvm

tir = tvm.tirx

BREAKS = "break_loop", "loop_break"
JUMPS = *BREAKS, "continue_loop"


def kind(node: Any) -> str:
    return type(node).__name__


def callee(node: Any) -> str:
    """A call's name without its prefixes, such as "exp" or "gemm". Other nodes have ""."""
    return str(node.op.name).rpartition(".")[2] if isinstance(node, tir.Call) else ""


def nodes(root: Any) -> list[Any]:
    found: list[Any] = []
    tir.stmt_functor.post_order_visit(root, found.append)
    return found


def changed_by(node: Any) -> Any:
    """The buffer that this node itself may change, or None."""
    name = callee(node)
    if isinstance(node, tir.BufferStore):
        return node.buffer
    if name == "reducer_update" or (
        name in ("region", "access_ptr") and int(node.args[1 if name == "region" else 2]) & 2
    ):
        return getattr(node.args[0], "buffer", None)
    return None


def written(statement: Any) -> list[Any]:
    """The data of the buffers that a statement may change. Views of a buffer share its data."""
    return list({b.data: None for b in map(changed_by, nodes(statement)) if b is not None})


def contribution(store: Any, folds: Mapping[Any, str]) -> Any:
    """The x of `r[i] += x` or `r[i] = T.max(r[i], x)`, if that is how the reducer r folds."""
    value = store.value
    if kind(value).lower() != folds.get(store.buffer.data):
        return None
    for own, other in (value.a, value.b), (value.b, value.a):
        is_same = kind(own) == "BufferLoad" and own.buffer.same_as(store.buffer)
        if is_same and all(map(tir.analysis.expr_deep_equal, own.indices, store.indices)):
            return other
    return None
