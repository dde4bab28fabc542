"""Streams and events."""

from ctypes import c_void_p
from typing import Any

import torch

from .. import _native
from ._devices import Device, current_device, index_of

_DEVICE_TYPE = torch._C._autograd.DeviceType.PrivateUse1.value


class Stream(torch.Stream):
    """One of a device's ring of 32. ACL's streams have no priority."""

    def __new__(cls, device: Device = None, priority: int = 0, **identity: int) -> "Stream":
        if identity:
            return super().__new__(cls, **identity)
        return super().__new__(cls, torch.device("npu", index_of(device)), priority=priority)

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    @property
    def npu_stream(self) -> int:
        """The aclrtStream, which has been given all work so far."""
        _native.call("stream_handle", handle_of(self), handle := c_void_p())
        return handle.value or 0


class _AnyNpuEvent(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.Event) and instance.device.type == "npu"


class Event(torch.Event, metaclass=_AnyNpuEvent):
    """Makes a plain torch.Event, since the methods of that refuse a subclass as an argument."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> Any:
        if interprocess:
            raise NotImplementedError("an NPU's events cannot be shared between processes")
        return torch.Event("npu", enable_timing=enable_timing)


def stream_with_id(index: int, stream_id: int) -> Stream:
    return Stream(stream_id=stream_id, device_index=index, device_type=_DEVICE_TYPE)


def handle_of(stream: torch.Stream) -> c_void_p:
    return _native.stream(index_of(stream.device), stream.stream_id)


def current_stream(device: Device = None) -> Stream:
    index = index_of(device)
    return stream_with_id(index, _native.shim.shim_stream(index))


def default_stream(device: Device = None) -> Stream:
    return stream_with_id(index_of(device), 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Its device becomes the current one too."""
    if stream is not None:
        index = index_of(stream.device)
        _native.shim.shim_set_device(index)
        _native.shim.shim_set_stream(index, stream.stream_id)


class stream:
    """Makes a stream the current one within a `with` block. None changes nothing."""

    def __init__(self, stream: torch.Stream | None) -> None:
        self.stream = stream
        self._before: list[tuple[int, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._before.append((current_device(), current_stream(self.stream.device)))
            set_stream(self.stream)

    def __exit__(self, *_: object) -> None:
        if self.stream is not None:
            index, before = self._before.pop()
            set_stream(before)
            _native.shim.shim_set_device(index)
