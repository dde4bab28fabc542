"""The statements of one T.Kernel."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tilelang.ir import get_buffer_span

from . import _buffers
from ._dependences import find_conflict
from ._expressions import Expressions
from ._ir import Value
from ._lanes import Tile, is_unsigned
from ._operators import FOLDS, OPERATORS, perform
from ._source import place_of, place_of_span
from ._tir import BREAKS, JUMPS, callee, contribution, kind, nodes, tir, written

# A program is one thread here, and finishes each statement before the next.
IGNORED_CALLS = {
    *("assume", "tvm_storage_sync", "sync_warp", "fence_proxy_async", "pdl_sync", "pdl_trigger"),
    *("ptx_commit_group", "ptx_wait_group", "warpgroup_wait", "wait_wgmma", "warpgroup_arrive"),
    *("warpgroup_commit_batch", "warpgroup_fence_operand", "set_max_nreg", "no_set_max_nreg"),
    *(
        "annotate_producer_reg_dealloc",
        "annotate_consumer_reg_alloc",
        "prefetch_l1",
        "prefetch_l2",
        "finalize_reducer",
    ),
}
IGNORED_ATTRIBUTES = {
    *("threadblock_swizzle_pattern", "tl.min_blocks_per_sm", "tl.assume", "tl.ws_op_id"),
    *("tl.ws_pipeline_depth", "pragma_import_c", "tl.simtvf_scope", "tl.simdvf_scope"),
}
_VECTOR_CORES = "work for each vector core (T.Vector, T.MixedKernel) is not supported"
_REFUSED_ATTRIBUTES = {
    "warp_specialize": "warp specialisation (T.ws) is not supported",
    "thread_extent": _VECTOR_CORES,
}
_SCOPES = {
    *("shared", "shared.dyn", "local", "local.fragment", "local.var", "local.reducer"),
    *("shared.l1", "shared.l0a", "shared.l0b", "shared.l0c"),
}
_MOST_FREE_LANES = 1 << 14  # that a serial loop is turned into


class _Jumps:
    """Names the two flags of a loop that has a break or a continue."""

    def __init__(self) -> None:
        self.in_turn, self.in_loop = object(), object()


def _jumps_out(statement: Any) -> bool:
    name = kind(statement)
    if name in ("For", "While"):
        return False
    inner = [
        getattr(statement, field, None) for field in ("then_case", "else_case", "block", "body")
    ]
    inner += getattr(statement, "seq", ())
    return (name == "Evaluate" and callee(statement.value) in JUMPS) or any(
        _jumps_out(part) for part in inner if part is not None
    )


class Statements(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self.n_stages = 0
        self.has_print = False
        self._jumps: _Jumps | None = None

    def run(self, statement: Any) -> None:
        if statement is None:
            return
        outer, self.place = self.place, place_of(statement, self.place)
        handlers: dict[str, Callable[[Any], object]] = {
            "AllocBuffer": lambda node: self._allocate(node.buffer),
            "AssertStmt": self._assert_statement,
            "AttrStmt": self._attribute,
            "Bind": self._bind,
            "BufferStore": self._store,
            "DeclBuffer": lambda node: None,
            "Evaluate": lambda node: self._evaluate(node.value),
            "For": self._for,
            "IfThenElse": self._if,
            "SBlock": self._block,
            "SBlockRealize": lambda node: self.branch(
                self.condition(node.predicate), lambda: self._block(node.block)
            ),
            "SeqStmt": lambda node: self._sequence(list(node.seq)),
            "While": self._while,
        }
        if kind(statement) not in handlers:
            self.refuse(f"a statement of the kind {kind(statement)} is not supported")
        handlers[kind(statement)](statement)
        self.place = outer

    def _sequence(self, statements: Sequence[Any]) -> None:
        for i, statement in enumerate(statements):
            self.run(statement)
            if self._jumps and statements[i + 1 :] and _jumps_out(statement):
                rest = functools.partial(self._sequence, statements[i + 1 :])
                self.branch(self.contents[self._jumps.in_turn], rest)
                return

    def _allocate(self, buffer: Any) -> None:
        outer, self.place = self.place, place_of_span(get_buffer_span(buffer), self.place)
        if buffer.scope() not in _SCOPES:
            self.refuse(f"{buffer.name}, a buffer in {buffer.scope()}, is not supported")
        _buffers.allocate(self, buffer)
        self.place = outer

    def _block(self, block: Any) -> None:
        if len(block.iter_vars) or len(block.match_buffers) or block.init is not None:
            self.refuse("a T.sblock with axes, matched buffers or an init is not supported")
        outer = dict(self.safe_values)
        self.note_annotations(block.annotations)
        for buffer in block.alloc_buffers:
            if buffer.data not in self.variables:
                self._allocate(buffer)
        self.run(block.body)
        self.safe_values = outer

    def note_annotations(self, annotations: Any) -> None:
        if "code_block_source" in annotations:
            self.refuse("T.CUDASourceCodeKernel is not supported")
        if "tl.launch_threads" in annotations:
            counts = annotations["tl.launch_threads"]
            self.has_one_thread = all(getattr(n, "value", n) == 1 for n in counts)
        self.safe_values |= dict(annotations.get("safe_value_map", {}))
        for key in "reducer_info", "reducer_info_v2":
            for data, details in annotations.get(key, {}).items():
                self.reducers[data] = FOLDS[str(details["op"])]

    def _name_threads(self, variable: Any) -> None:
        """Only a use of the name is refused."""
        self.has_one_thread = False
        self.variables[variable] = tir.call_intrin(
            "int32", tir.op.Op.get("tl.launch_thread_idx"), 0
        )

    def _attribute(self, statement: Any) -> None:
        key = str(statement.attr_key)
        if key == "thread_extent" and statement.node.thread_tag.startswith("threadIdx"):
            self._name_threads(statement.node.var)
        elif key not in IGNORED_ATTRIBUTES:
            self.refuse(_REFUSED_ATTRIBUTES.get(key, f"the attribute {key} is not supported"))
        self.run(statement.body)

    def _bind(self, statement: Any) -> None:
        """T.Kernel names the threads whether or not they are used, T.Persistent names its indices
        before its loop begins, and a slice's name stands for its region. So these wait for a use.
        """
        value = statement.value
        parts = nodes(value)
        is_early = any(isinstance(n, tir.Var) and n not in self.variables for n in parts)
        is_early &= not any(kind(n) in ("BufferLoad", "Let") for n in parts)
        if is_early or callee(value) == "launch_thread_idx":
            self.variables[statement.var] = value
        elif value.dtype.lanes > 1:
            why = f"computing with the slice {statement.var.name} is not supported; index it"
            self.variables[statement.var] = self.undefined(str(value.dtype.with_lanes(1)), why)
        else:
            self.variables[statement.var] = self.evaluate(value)

    def _store(self, statement: Any) -> None:
        def store(position: Tile | None) -> None:
            self.ramp = position
            value = self.evaluate(statement.value)
            self.store(buffer, self.indices(statement), value)
            self.ramp = None

        buffer = statement.buffer
        if (added := contribution(statement, self.reducers)) is not None:
            fold = self.reducers[buffer.data]
            self.update(fold, buffer, self.indices(statement), self.evaluate(added))
        elif (n_lanes := statement.value.dtype.lanes) > 1:
            self.sweep(self.constant(n_lanes), [buffer.data], store)
        else:
            store(None)

    def _if(self, statement: Any) -> None:
        self.branch(
            self.condition(statement.condition),
            lambda: self.run(statement.then_case),
            lambda: self.run(statement.else_case),
        )

    def _evaluate(self, e: Any) -> None:
        name = callee(e)
        if name in OPERATORS:
            perform(self, e)
        elif name in JUMPS:
            if not self._jumps:
                self.refuse("break and continue are not supported in T.Parallel")
            for flag in [self._jumps.in_turn] + [self._jumps.in_loop] * (name in BREAKS):
                self.contents[flag] = self.constant(0, "bool")
        elif name.startswith("device_assert"):
            self._assert(e.args[0], e.args[1].value if len(e.args) > 1 else "")
        elif name == "call_extern" and e.args[0].value in ("debug_print_var", "debug_print_msg"):
            self._print(e.args[1].value, list(map(self.evaluate, list(e.args)[2:])))
        elif name not in IGNORED_CALLS:
            self.evaluate(e)

    def program_ids(self) -> list[Value]:
        return [self.pure("launch", [], "i32", attributes=[f"id_{axis}"]) for axis in "xyz"]

    def _assert_statement(self, statement: Any) -> None:
        self._assert(statement.condition, "".join(part.value for part in statement.message_parts))

    def _assert(self, condition: Any, message: str) -> None:
        holds = self.binary("or", self.condition(condition), self.negation(self.active()))
        self.append("assert", [*self.program_ids(), holds.value], text=message)

    def _print(self, message: str, tiles: list[Tile]) -> None:
        if self.conditions or self.unpadded(self.axes):
            self.refuse("T.print is not supported where only some lanes of T.Parallel are active")
        formats = [ord("u" if is_unsigned(tile.dtype) else "d") for tile in tiles]
        operands = [*self.program_ids(), *(tile.value for tile in tiles)]
        self.append("print", operands, formats, f" {message}{': ' * len(tiles)}")
        self.has_print = True

    def _serially(self, statement: Any) -> tuple[list[Any], Callable[[], Tile], Callable[[], None]]:
        """What a loop carries, whether it has not been left, and one turn."""
        jumps, true = _Jumps() if _jumps_out(statement.body) else None, self.constant(1, "bool")
        flags = [jumps.in_turn, jumps.in_loop] if jumps else []
        for flag in flags:
            self.homes[flag], self.contents[flag] = (), true
            self.private.add(flag)

        def turn() -> None:
            outer, self._jumps = self._jumps, jumps
            self.contents |= dict.fromkeys(flags[:1], true)
            self.run(statement.body)
            self._jumps = outer

        def goes_on() -> Tile:
            return self.contents[jumps.in_loop] if jumps else true

        return [*written(statement), *flags], goes_on, turn

    def _while(self, statement: Any) -> None:
        carried, goes_on, turn = self._serially(statement)

        def test() -> Tile:
            with self.only(goes_on()):
                return self.binary("and", goes_on(), self.condition(statement.condition))

        if self.conditions:
            self.refuse("a while loop under a condition of T.Parallel is not supported")
        self.loop_while(test, carried, turn)

    def _for(self, loop: Any) -> None:
        if loop.kind == tir.ForKind.THREAD_BINDING:
            if not (tag := loop.thread_binding.thread_tag).startswith("threadIdx"):
                other = f"a loop over {tag} inside T.Kernel is not supported"
                self.refuse(_VECTOR_CORES if tag == "cthread" else other)
            self._name_threads(loop.loop_var)
            self.run(loop.body)
            return
        if loop.step is not None and getattr(loop.step, "value", None) != 1:
            self.refuse("a loop with a step of its own is not supported; use T.serial's")
        self.n_stages = max(self.n_stages, int(loop.annotations.get("num_stages", 0)))
        first, count = self.evaluate(loop.min), self.evaluate(loop.extent)

        def enter(counter: Tile) -> None:
            index = self.binary("add", first, counter)
            self.variables[loop.loop_var] = self.cast(index, str(loop.loop_var.dtype))

        if loop.kind == tir.ForKind.PARALLEL:
            self._check_parallel(loop)
        elif not self._gains_from_lanes(loop, count):
            carried, goes_on, turn = self._serially(loop)

            def body(counter: Tile) -> None:
                enter(counter)
                self.branch(goes_on(), turn)

            self.loop(count, carried, body)
            return
        self._in_lanes(loop, count, enter)

    def _check_parallel(self, loop: Any) -> None:
        if write := find_conflict(self, loop):
            raise write.place.refusal(
                f"an element of {write.buffer.name} that one iteration of T.Parallel writes may be "
                f"used by another with a different {loop.loop_var.name}; use T.serial, a reduction "
                "or an atomic"
            )

    def _gains_from_lanes(self, loop: Any, count: Tile) -> bool:
        """A store to one element costs a pass over its whole buffer, so a serial loop of such
        stores runs as a parallel one if nothing can tell the difference. One that also writes a
        tensor could, since two arguments may share their memory."""
        if not count.known or count.known < 2:
            return False
        parts = nodes(loop)
        sizes = [
            getattr(part.extent, "value", _MOST_FREE_LANES) for part in parts if _is_parallel(part)
        ]
        changed = written(loop)
        is_local = bool(changed) and all(data in self.homes for data in changed)
        return (
            self.n_lanes * count.known * math.prod(sizes) <= _MOST_FREE_LANES
            and (loop.kind == tir.ForKind.VECTORIZED or is_local)
            and not any(data in self.private or data in self.reducers for data in changed)
            and not any(map(_keeps_order, parts))
            and not find_conflict(self, loop)
        )

    def _in_lanes(self, loop: Any, count: Tile, enter: Callable[[Tile], None]) -> None:
        """A thread's variable has no defined value where an iteration begins, or after the loop."""
        changed = written(loop)

        def forget(why: str) -> None:
            for data in changed:
                if data in self.private:
                    tile = self.undefined(self.contents[data].dtype, why.format(data.name))
                    self.contents[data] = tile

        def body(counter: Tile) -> None:
            outer, self._jumps = self._jumps, None
            enter(counter)
            forget(
                "{} is carried from one iteration of T.Parallel to the next, which is not supported"
            )
            self.run(loop.body)
            forget("{} is set in T.Parallel and read after it, where each thread has its own")
            self._jumps = outer

        self.sweep(count, changed, body)


def _is_parallel(node: Any) -> bool:
    return bool(kind(node) == "For" and node.kind == tir.ForKind.PARALLEL)


def _keeps_order(node: Any) -> bool:
    if kind(node) == "Evaluate":
        return callee(node.value) not in IGNORED_CALLS
    return kind(node) in ("While", "AssertStmt") or callee(node) == "access_ptr"
