"""torch.compile(backend="isotile"): cuts ATen graphs into programs, and runs them."""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo import device_interface, register_backend
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import default_partition
from torch.fx.passes.split_module import split_module
from torch.utils._pytree import tree_leaves
from torch.utils._triton import has_triton

from . import _program, npu
from ._program import Program, Untraceable

_MOST_PROGRAMS = 64  # of one graph, each for its own shapes


def programs() -> list[list[str]]:
    """The ACLNN operators of each compiled program that is alive."""
    return [program.operators for program in _program.live]


def _tensors(node: fx.Node) -> list[Tensor]:
    return [x for x in tree_leaves(node.meta.get("val")) if isinstance(x, Tensor)]


def _needs_host(node: fx.Node) -> bool:
    """What tracing would not notice. A program would keep the first value of a CPU tensor, of a
    random number and of whatever a custom operator decides."""
    op = node.target
    if op is operator.getitem:
        return isinstance(node.args[0], fx.Node) and _needs_host(node.args[0])
    touched = [x for source in (node, *node.all_input_nodes) for x in _tensors(source)]
    if any(x.device.type != "npu" or x.is_conj() or x.is_neg() for x in touched):
        return True
    if not isinstance(op, torch._ops.OpOverload):
        return isinstance(op, torch._ops.OperatorBase)
    is_foreign = op.namespace not in ("aten", "prims")
    # Such a view counts from the start of a storage, which a program's input need not be.
    return is_foreign or "as_strided" in str(op) or torch.Tag.nondeterministic_seeded in op.tags


def _calls(module: fx.GraphModule) -> list[fx.Node]:
    return [node for node in module.graph.nodes if node.op == "call_function"]


def _cut(module: fx.GraphModule, is_eager: Callable[[fx.Node], bool]) -> Callable[..., Any]:
    """Runs the chosen nodes one by one, and each run of the others as a part of its own."""
    parts: dict[fx.Node, int] = {}
    number = 0  # odd while the nodes are eager
    for node in _calls(module):
        source = node.args[0] if node.target is operator.getitem else None
        if isinstance(source, fx.Node) and source in parts:
            parts[node] = parts[source]  # only tensors and numbers may pass between parts
        else:
            parts[node] = number = number + (number % 2 != is_eager(node))
    whole = split_module(
        module, module, parts.__getitem__, keep_original_order=True, tuple_return=True
    )
    for name, child in list(whole.named_children()):
        if isinstance(child, fx.GraphModule) and re.fullmatch(r"submod_\d*[02468]", name):
            delattr(whole, name)
            setattr(whole, name, _Part(child))
    return whole.forward


class _Part:
    """A graph with a program for each set of shapes. If one of its nodes turns out to need the
    host, it is cut there."""

    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        self._programs: dict[tuple[Any, ...], Program] = {}
        self._pieces: Callable[..., Any] | None = None
        devices = [x.device for node in _calls(module) for x in _tensors(node)]
        self._device = devices[0] if devices else torch.device("cpu")
        if len(set(devices)) != 1:
            self._pieces = module.forward

    def __call__(self, *args: Any) -> Any:
        if self._pieces:
            return self._pieces(*args)
        key = tuple([(x.shape, x.stride()) if isinstance(x, Tensor) else x for x in args])
        if (program := self._programs.pop(key, None)) is None:
            try:
                with torch.no_grad():
                    program = Program(self._module, args, self._device)
            except Untraceable as untraceable:
                self._pieces = _cut(self._module, functools.partial(operator.is_, untraceable.node))
        if program is None:
            return self(*args)
        self._programs[key] = program  # as the newest
        if len(self._programs) > _MOST_PROGRAMS:
            self._programs.pop(next(iter(self._programs)), None)
        return program(args)


def _compile(module: fx.GraphModule, examples: Sequence[Any]) -> Callable[[list[Any]], Any]:
    run = _cut(module, _needs_host) if any(map(_needs_host, _calls(module))) else _Part(module)

    def boxed(args: list[Any]) -> Any:
        taken = tuple(args)
        args.clear()
        return run(*taken)

    boxed._boxed_call = True  # type: ignore[attr-defined]
    return boxed


def _backend(module: fx.GraphModule, examples: Sequence[Any], **options: Any) -> Any:
    """A `mode` or `options` would be for another back end, and change nothing."""
    compiler = aot_autograd(
        fw_compiler=_compile, partition_fn=default_partition, keep_inference_input_mutations=True
    )
    return compiler(module, examples)


class _Interface(device_interface.DeviceInterface):
    """torch.npu, as dynamo asks for it."""

    @staticmethod
    def is_triton_capable(device: Any = None) -> bool:
        return True

    @staticmethod
    def raise_if_triton_unavailable(device: Any = None) -> None:
        """isotile's own back end serves any Triton that is installed."""

    class Worker(device_interface.DeviceInterface.Worker):
        set_device = staticmethod(npu.set_device)
        current_device = staticmethod(npu.current_device)
        get_device_properties = staticmethod(npu.get_device_properties)


def register() -> None:
    for name in "device", "Event", "Stream":
        setattr(_Interface, name, getattr(npu, name))
    for name in (
        *("current_device", "set_device", "device_count", "is_available", "is_bf16_supported"),
        *("stream", "current_stream", "set_stream", "synchronize", "memory_allocated"),
    ):
        setattr(_Interface, name, staticmethod(getattr(npu, name)))
    for device in "npu", *(f"npu:{index}" for index in range(npu.device_count())):
        device_interface.register_interface_for_device(device, _Interface)
    has_triton.cache_clear()
    register_backend(_backend, name="isotile")
