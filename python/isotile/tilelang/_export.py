"""A PrimFunc as kernels in the tile compiler's IR, one for each T.Kernel."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._errors import ArgumentTypeError
from ._ir import Value, text_of
from ._lanes import Tile, is_integer, limits
from ._source import NOWHERE, Place, place_of, place_of_span
from ._statements import IGNORED_ATTRIBUTES, IGNORED_CALLS, Statements
from ._tir import callee, kind, nodes, tir

_MOST_SLOTS = 4
_GRID_TAGS = "blockIdx.x", "blockIdx.y", "blockIdx.z"


class Launch(NamedTuple):
    name: str
    text: str
    grid: list[Any]  # three of TIR's expressions
    slots: int  # 0 without a num_stages
    has_print: bool


class Exported(NamedTuple):
    """All launches take the same parameters: the function's, the workspaces, and the sizes."""

    name: str
    parameters: list[Any]  # each is a Buffer or a Var
    workspaces: list[Any]
    sizes: list[Any]  # the Vars in shapes and strides that are not parameters
    assertions: list[tuple[Any, str]]
    launches: list[Launch]


def _is_grid(statement: Any) -> bool:
    binding = statement.thread_binding if kind(statement) == "For" else None
    return binding is not None and binding.thread_tag in _GRID_TAGS


def _is_kernel(statement: Any) -> bool:
    """One without a grid has no loop around its block."""
    is_block = kind(statement) == "SBlockRealize"
    return _is_grid(statement) or (is_block and statement.block.name_hint == "tilelang_root")


def _host_statements(statement: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    """What stands outside the kernels, and the kernels."""
    name, place = kind(statement), place_of(statement, place)
    names_thread = name == "Bind" and callee(statement.value) == "launch_thread_idx"
    if name == "AssertStmt" and "BufferLoad" in map(kind, nodes(statement.condition)):
        raise place.refusal("an assertion on a tensor's contents must be inside T.Kernel")
    if _is_kernel(statement) or names_thread or name in ("AssertStmt", "DeclBuffer"):
        yield statement, place
    elif name == "SeqStmt":
        for inner in statement.seq:
            yield from _host_statements(inner, place)
    elif name == "SBlockRealize":
        yield statement.block, place
        yield from _host_statements(statement.block.body, place)
    elif name == "AttrStmt" and statement.attr_key in IGNORED_ATTRIBUTES:
        yield from _host_statements(statement.body, place)
    elif name != "Evaluate" or not (
        kind(statement.value) == "IntImm" or callee(statement.value) in IGNORED_CALLS
    ):
        raise place.refusal(f"a statement of the kind {name} is not supported outside T.Kernel")


def _sizes(parameters: list[Any]) -> list[Any]:
    buffers = [p for p in parameters if isinstance(p, tir.Buffer)]
    scalars = {p for p in parameters if isinstance(p, tir.Var)}
    parts = [node for b in buffers for e in (*b.shape, *b.strides) for node in nodes(e)]
    return list({n: None for n in parts if isinstance(n, tir.Var) and n not in scalars})


def _is_about_sizes(statement: Any) -> bool:
    """Such an assertion is checked before a launch, and any other by the kernels."""
    return kind(statement) == "AssertStmt" and all(
        is_integer(str(node.dtype)) for node in nodes(statement.condition)
    )


def _launch(exported: Exported, name: str, loop: Any, place: Place, host: list[Any]) -> Launch:
    s, parameters = Statements(), []
    s.place = place
    for given in *exported.parameters, *exported.workspaces, *exported.sizes:
        variable = given.data if isinstance(given, tir.Buffer) else given
        dtype = str(variable.dtype)
        tile = Tile(Value(s.element(dtype)), dtype)
        if any(variable.same_as(size) for size in exported.sizes):
            tile = Tile(tile.value, dtype, bounds=(0, limits(dtype)[1]))
        s.variables[variable] = tile
        parameters.append((str(given.name), tile.value))
    for statement in host:
        if kind(statement) == "SBlock":
            s.note_annotations(statement.annotations)
        elif kind(statement) in ("Bind", "AssertStmt") and not _is_about_sizes(statement):
            s.run(statement)
    grid = [tir.IntImm("int32", 1)] * 3
    while _is_grid(loop):
        axis = _GRID_TAGS.index(loop.thread_binding.thread_tag)
        if any(kind(node) == "BufferLoad" for node in nodes(loop.extent)):
            s.refuse("a grid that depends on a tensor's contents is not supported")
        grid[axis] = loop.extent
        highest = min(max(s.evaluate(loop.extent).range[1], 1), limits("int32")[1]) - 1
        number = Tile(s.program_ids()[axis], "int32", bounds=(0, highest))
        s.variables[loop.loop_var] = s.cast(number, str(loop.loop_var.dtype))
        loop = loop.body
    s.run(loop)
    slots = min(s.n_stages, _MOST_SLOTS)
    shown = " ".join(", ".join(map(str, grid)).split())
    comment = f"// From TileLang, for a grid of ({shown}){f' and --slots {slots}' * bool(slots)}.\n"
    return Launch(name, comment + text_of(name, parameters, s.body), grid, slots, s.has_print)


def export(function: Any) -> Exported:
    if not isinstance(function, tir.PrimFunc):
        raise ArgumentTypeError(
            f"a kernel must be a @T.prim_func, or the get_tir() of a @tilelang.jit, not "
            f"{type(function).__name__}"
        )
    name = str(function.attrs.get("global_symbol", "main"))
    parameters = [function.buffer_map.get(p, p) for p in function.params]
    place = place_of_span(function.span, NOWHERE)
    tensors = [p.data for p in parameters if isinstance(p, tir.Buffer)]
    if len(set(tensors)) < len(tensors):
        raise place.refusal(
            f"parameters of {name} share one T.Tensor, which makes them one; give each its own"
        )
    statements = list(_host_statements(function.body, place))
    kernels = [(statement, at) for statement, at in statements if _is_kernel(statement)]
    if not kernels:
        raise place.refusal(f"{name} has no T.Kernel")
    host = [statement for statement, _ in statements]
    allocated = [b for n in nodes(function.body) if kind(n) == "SBlock" for b in n.alloc_buffers]
    assertions = [
        (statement.condition, "".join(part.value for part in statement.message_parts))
        for statement in host
        if _is_about_sizes(statement)
    ]
    workspaces = [buffer for buffer in allocated if buffer.scope() == "global"]
    exported = Exported(name, parameters, workspaces, _sizes(parameters), assertions, [])
    for i, (loop, at) in enumerate(kernels):
        own_name = f"{name}_{i}" if len(kernels) > 1 else name
        exported.launches.append(_launch(exported, own_name, loop, at, host))
    return exported
