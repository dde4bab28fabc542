"""The process-group back end "hccl". As with NCCL, collectives run on a stream of their own, and
waiting for one only makes the current stream wait."""

# torch declares its own Python conveniences as overloads of the methods that a back end defines.
# mypy: disable-error-code="override, assignment"

import ctypes
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import _create_work_from_future

from . import _native, npu
from .npu._streams import handle_of, stream_with_id

_ROOT_BYTES = 4108
_STREAM_IDS = itertools.cycle(range(33, 48))  # above the ring that users' streams come from

# In the order of enum eager_collective_kind.
_ALL_REDUCE, _REDUCE, _REDUCE_SCATTER, _ALL_GATHER, _BROADCAST = range(5)
_ALL_TO_ALL, _SEND, _RECEIVE, _BARRIER = range(5, 9)

# HcclDataType and HcclReduceOp. What is only moved goes as bytes.
_TYPES = {
    **{torch.int8: 0, torch.int16: 1, torch.int32: 2, torch.float16: 3, torch.float32: 4},
    **{torch.int64: 5, torch.uint8: 7, torch.bool: 7, torch.float64: 10, torch.bfloat16: 11},
}
_REDUCTIONS = {"SUM": 0, "AVG": 0, "PRODUCT": 1, "MAX": 2, "MIN": 3}


def _only(tensors: Sequence[Any]) -> Any:
    if len(tensors) != 1:
        raise ValueError(f"hccl takes one tensor from each process, not {len(tensors)}")
    return tensors[0]


def _check_parts(whole: Tensor, part: Tensor, n_ranks: int) -> None:
    if whole.dtype != part.dtype or whole.numel() != part.numel() * n_ranks:
        raise ValueError(
            f"a tensor of {whole.numel()} {whole.dtype} is not {n_ranks} times one of "
            f"{part.numel()} {part.dtype}"
        )


def _splits(tensor: Tensor, sizes: Sequence[int], n_ranks: int) -> list[int]:
    """The bytes for each rank, and then their offsets."""
    sizes = list(sizes) or [len(tensor) // n_ranks] * n_ranks
    if len(sizes) != n_ranks or sum(sizes) != len(tensor) or min(sizes) < 0:
        raise ValueError(f"{len(tensor)} rows cannot be split as {sizes} among {n_ranks} ranks")
    counts = [size * tensor.nbytes // max(1, len(tensor)) for size in sizes]
    return [*counts, *itertools.accumulate(counts[:-1], initial=0)]


class ProcessGroupHCCL(dist.ProcessGroup):
    """Its communicator is made by the first collective, on that one's device."""

    def __init__(self, store: Any, rank: int, size: int, timeout: object) -> None:
        super().__init__(rank, size)
        self._meeting, self._ranks = store, ctypes.c_void_p()
        self._stream: npu.Stream | None = None
        self._name = self._description = ""

    @property
    def _device_types(self) -> list[torch.device]:
        """Tells the collectives on objects where to put their tensors. While torch sets the group
        up, it would take a device for a sign that there is a C++ back end."""
        is_set_up = self in dist.distributed_c10d._world.pg_group_ranks
        return [torch.device("npu")] if is_set_up else []

    def getBackendName(self) -> str:
        return "hccl"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def shutdown(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            _native.call("ranks_leave", handle_of(stream), self._ranks)

    # Launching

    def _join(self, index: int) -> npu.Stream:
        if self._stream is None:
            stream = stream_with_id(index, next(_STREAM_IDS))
            if self.rank() == 0:
                root = ctypes.create_string_buffer(_ROOT_BYTES)
                _native.call("ranks_root", handle_of(stream), root)
                self._meeting.set("hccl root", root.raw)
            shared = self._meeting.get("hccl root")
            _native.call(
                "ranks_join", handle_of(stream), shared, self.rank(), self.size(), self._ranks
            )
            self._stream = stream
        return self._stream

    def _work(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], run: Callable[[], object]
    ) -> Any:
        tensors = [*inputs, *outputs]
        for tensor in tensors:
            if tensor.device.type != "npu":
                raise RuntimeError(
                    f"No backend type associated with device type {tensor.device.type}"
                )
        stream = self._join(tensors[0].device.index)
        if strays := [x.device for x in tensors if x.device != stream.device]:
            raise RuntimeError(f"this group is on {stream.device}, but a tensor on {strays[0]}")
        stream.wait_stream(npu.current_stream(stream.device))
        future: Any = torch.futures.Future(devices=[stream.device])
        with npu.stream(stream), torch.no_grad():
            for tensor in tensors:
                tensor.record_stream(stream)
            run()
            future.set_result(list(outputs or inputs))
        return _create_work_from_future(future)

    def _run(
        self, kind: int, sent: Tensor | None, received: Tensor | None, count: int, **fields: Any
    ) -> None:
        """On the group's stream, through contiguous copies where those are needed."""
        is_in_place = sent is received
        source, target = (None if x is None else x.contiguous() for x in (sent, received))
        source = target if is_in_place else source
        # An empty tensor has no address, but its rank must still take part.
        spare = torch.empty(1, device="npu")
        ends = [(spare if x is None or not x.numel() else x).data_ptr() for x in (source, target)]
        collective = _native.Collective(
            kind=kind, sent=ends[0], received=ends[1], count=count, **fields
        )
        _native.call("ranks_run", _native.stream(npu.current_device()), self._ranks, collective)
        if received is not None and target is not None and target is not received:
            received.copy_(target)

    def _reduce(
        self, kind: int, sent: Tensor, received: Tensor, options: Any, peer: int = 0
    ) -> None:
        name = options.reduceOp.op.name if options else "SUM"
        if sent.dtype == torch.bool and name == "SUM":
            name = "MAX"
        if name not in _REDUCTIONS or sent.dtype not in _TYPES:
            raise ValueError(f"hccl cannot reduce {sent.dtype} by {name}")
        self._run(
            kind,
            sent,
            received,
            received.numel(),
            type=_TYPES[sent.dtype],
            reduction=_REDUCTIONS[name],
            peer=peer,
        )
        if name == "AVG" and (kind != _REDUCE or peer == self.rank()):
            received.div_(self.size(), rounding_mode=None if sent.is_floating_point() else "trunc")

    def _exchange(self, sent: Sequence[Tensor | None], received: Sequence[Tensor | None]) -> Any:
        """Each list has a tensor for each rank, or None."""
        inputs, outputs = ([x for x in side if x is not None] for side in (sent, received))
        if len(sent) != self.size() or len(received) != self.size():
            raise ValueError(f"a list must have a tensor for each of the {self.size()} ranks")
        if len({x.dtype for x in (*inputs, *outputs)}) > 1:
            raise ValueError("all tensors must have one dtype")

        def run() -> None:
            counts = [[0 if x is None else x.numel() for x in side] for side in (sent, received)]
            source = torch.cat([x.reshape(-1) for x in inputs])
            target = source.new_empty(sum(counts[1]))
            self._all_to_all(target, source, counts[1], counts[0])
            for tensor, part in zip(received, target.split_with_sizes(counts[1]), strict=True):
                if tensor is not None:
                    tensor.copy_(part.view(tensor.shape))

        inputs = inputs or [outputs[0].new_empty(0)]
        return self._work(inputs, outputs, run)

    def _all_to_all(
        self, target: Tensor, source: Tensor, received: Sequence[int], sent: Sequence[int]
    ) -> None:
        splits = _native.words(
            _splits(source, sent, self.size()) + _splits(target, received, self.size())
        )
        self._run(_ALL_TO_ALL, source, target, 0, splits=ctypes.addressof(splits))

    def _at(self, rank: int, tensor: Tensor) -> list[Tensor | None]:
        return [tensor if other == rank else None for other in range(self.size())]

    # The collectives

    def allreduce(self, tensors: Any, opts: Any = None) -> Any:
        def run() -> None:
            for x in tensors:
                self._reduce(_ALL_REDUCE, x, x, opts)

        return self._work([], tensors, run)

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Any, opts: Any) -> Any:
        x = _only(tensors)
        return self._work([], [x], lambda: self._reduce(_REDUCE, x, x, opts, opts.rootRank))

    def broadcast(self, tensors: Any, opts: Any) -> Any:
        x = _only(tensors)
        return self._work(
            [], [x], lambda: self._run(_BROADCAST, x, x, x.nbytes, peer=opts.rootRank)
        )

    def all_gather_single(self, output: Tensor, x: Tensor, opts: Any = None) -> Any:
        _check_parts(output, x, self.size())
        return self._work([x], [output], lambda: self._run(_ALL_GATHER, x, output, x.nbytes))

    _allgather_base = all_gather_single

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._exchange([_only(inputs)] * self.size(), _only(outputs))

    def reduce_scatter_single(self, output: Tensor, x: Tensor, opts: Any = None) -> Any:
        _check_parts(x, output, self.size())
        return self._work([x], [output], lambda: self._reduce(_REDUCE_SCATTER, x, output, opts))

    _reduce_scatter_base = reduce_scatter_single

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self.reduce_scatter_single(_only(outputs), torch.stack(_only(inputs)), opts)

    def gather(self, outputs: Any, inputs: Any, opts: Any) -> Any:
        received = _only(outputs) if opts.rootRank == self.rank() else [None] * self.size()
        return self._exchange(self._at(opts.rootRank, _only(inputs)), received)

    def scatter(self, outputs: Any, inputs: Any, opts: Any) -> Any:
        sent = _only(inputs) if opts.rootRank == self.rank() else [None] * self.size()
        return self._exchange(sent, self._at(opts.rootRank, _only(outputs)))

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._exchange(inputs, outputs)

    def all_to_all_single(
        self, output: Tensor, x: Tensor, received: Any, sent: Any, opts: Any = None
    ) -> Any:
        return self._work([x], [output], lambda: self._all_to_all(output, x, received, sent))

    alltoall_base = all_to_all_single

    def send(self, tensors: Any, peer: int, tag: int = 0) -> Any:
        x = _only(tensors)
        return self._work([x], [], lambda: self._run(_SEND, x, None, x.nbytes, peer=peer))

    def recv(self, tensors: Any, peer: int, tag: int = 0) -> Any:
        x = _only(tensors)
        return self._work([], [x], lambda: self._run(_RECEIVE, None, x, x.nbytes, peer=peer))

    def barrier(self, opts: Any = None) -> Any:
        """Unlike the others, it returns when it is done."""
        chosen = opts.device_ids if opts and opts.device_ids else [npu.current_device()]
        stream = self._join(chosen[0])
        token = torch.empty(1, device=stream.device)
        work = self._work([token], [], lambda: self._run(_BARRIER, None, None, 0))
        stream.synchronize()
        return work


def register() -> None:
    # torch's C++ calls these, also amid compiled code, where dynamo would try to trace them.
    for name, method in list(vars(ProcessGroupHCCL).items()):
        if inspect.isfunction(method) and not name.startswith("__"):
            setattr(ProcessGroupHCCL, name, torch.compiler.disable(method))  # type: ignore[no-untyped-call]
    dist.Backend.register_backend("hccl", ProcessGroupHCCL, devices=["npu"])
