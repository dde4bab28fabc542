"""The process's one isotile_ops, which is opened on first use.

A call holds a reference to the handle that it began with, and the last reference closes a handle.
So new settings only replace the current one, and calls take no lock.
"""

import os
import threading
import weakref
from ctypes import addressof, c_void_p, create_string_buffer

from .. import _checks
from .._abi import call
from .._errors import InvalidArgumentError
from . import _abi


class Handle:
    def __init__(self, n_threads: int | None, isa: bytes | None) -> None:
        self.functions = _abi.functions()
        self.pointer = c_void_p()
        weakref.finalize(self, _close, self.pointer, os.getpid()).atexit = False
        name = create_string_buffer(isa or os.fsencode(os.environ.get("ISOTILE_ISA", "")))
        options = _abi.OPTIONS.pack(
            _abi.OPTIONS.size, addressof(name) if name.value else 0, n_threads or _default_threads()
        )
        call(self.functions["ops_open"], options, self.pointer)


def _default_threads() -> int:
    text = os.environ.get("ISOTILE_NUM_THREADS", "").strip() or "0"
    if not text.isdecimal() or len(text) > 9:
        raise InvalidArgumentError(f"ISOTILE_NUM_THREADS must be a number of threads, not {text!r}")
    return int(text)


def _close(pointer: c_void_p, pid: int) -> None:
    # A forked child has none of the handle's threads, and would wait for them forever.
    if pointer and os.getpid() == pid:
        _abi.functions()["ops_close"](pointer)


current: Handle | None = None
_n_threads: int | None = None
_isa: bytes | None = None
_lock = threading.RLock()


def _forget() -> None:
    global current, _lock
    current, _lock = None, threading.RLock()


os.register_at_fork(after_in_child=_forget)


def get() -> Handle:
    global current
    with _lock:
        if current is None:
            current = Handle(_n_threads, _isa)
        return current


def set_num_threads(n: int | None) -> None:
    """Sets how many threads later calls use. No result depends on it.

    None means ISOTILE_NUM_THREADS, or without that one thread for each core.
    """
    global current, _n_threads
    if n is not None:
        n = _checks.integer("set_num_threads: n", n, 1, _checks.MAX_INT32)
    with _lock:
        current, _n_threads = Handle(n, _isa), n


def get_num_threads() -> int:
    """The number of threads that a call on a large array uses."""
    handle = get()
    return int(handle.functions["ops_threads"](handle.pointer))


def set_isa(isa: str | None) -> None:
    """Sets the instruction set of later calls, such as "scalar". No result depends on it.

    None means ISOTILE_ISA, or without that the fastest one of this processor.
    """
    global current, _isa
    name = None if isa is None else _checks.c_string("set_isa: isa", isa)
    with _lock:
        current, _isa = Handle(_n_threads, name), name


def get_isa() -> str:
    """The name of the instruction set in use."""
    handle = get()
    return str(handle.functions["ops_isa"](handle.pointer).decode())
