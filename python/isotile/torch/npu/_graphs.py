"""Capturing a stream's work, and replaying it as one task."""

import itertools
import weakref
from collections.abc import Callable
from ctypes import c_void_p

import torch

from .. import _native
from . import _streams
from ._devices import current_device, synchronize

_pools = itertools.count(1)
_capture_streams: dict[int, _streams.Stream] = {}


def graph_pool_handle() -> tuple[int, int]:
    """Graphs that are captured with one handle share their memory."""
    return 0, next(_pools)


def is_current_stream_capturing() -> bool:
    index = current_device()
    is_open = _native.core.eager_device_is_open(index)
    return bool(is_open and _native.core.eager_stream_is_capturing(_native.stream(index)))


class NPUGraph:
    """A replay reads and writes the addresses of the capture, so keep its tensors alive."""

    def __init__(self) -> None:
        self._handle = c_void_p()
        self._destroy: Callable[[], object] = lambda: None
        self._device, self._pool = 0, (0, 0)

    def _captured(self) -> c_void_p:
        if not self._handle:
            raise RuntimeError("this NPUGraph has no capture; make one with torch.npu.graph")
        return self._handle

    def capture_begin(
        self, pool: tuple[int, int] | None = None, capture_error_mode: str = "global"
    ) -> None:
        if self._handle:
            raise RuntimeError("this NPUGraph already has a capture; reset it, or make another")
        self._device, self._pool = current_device(), pool or graph_pool_handle()
        _native.call("capture_begin", _native.stream(self._device), self._pool[1], self._handle)
        self._destroy = weakref.finalize(self, _native.core.eager_graph_destroy, self._handle)

    def capture_end(self) -> None:
        _native.call("capture_end", self._captured())

    def replay(self) -> None:
        _native.call("graph_replay", self._captured(), _native.stream(self._device))

    def reset(self) -> None:
        self._destroy()
        self._handle = c_void_p()

    def pool(self) -> tuple[int, int]:
        self._captured()
        return self._pool


class graph:
    """Captures the work of a `with` block, on a side stream. If the block raises, the graph is left
    empty."""

    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: tuple[int, int] | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
    ) -> None:
        if stream is None and (stream := _capture_streams.get(current_device())) is None:
            stream = _capture_streams[current_device()] = _streams.Stream()
        self._graph, self._pool, self._device = npu_graph, pool, stream.device
        self._on_stream = _streams.stream(stream)

    def __enter__(self) -> None:
        synchronize(self._device)
        self._on_stream.__enter__()
        try:
            self._graph.capture_begin(self._pool)
        except BaseException:
            self._on_stream.__exit__()
            raise

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure:
                self._graph.reset()
            else:
                self._graph.capture_end()
        finally:
            self._on_stream.__exit__()
