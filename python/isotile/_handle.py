"""The lifetime of an isotile_engine and its requests.

Closing can come from another thread, from a signal handler, or from the garbage collector in the
middle of any of our functions, so a lock could deadlock. There is none. A user first announces
itself and then checks that the engine is open; a closer first marks it closed and then looks for
users. One of the two always sees the other, and whoever leaves last frees the engine.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import c_void_p

from . import _abi
from ._errors import ClosedError


class Handle:
    def __init__(self, engine: c_void_p) -> None:
        self._functions = _abi.functions()
        self._engine = engine
        self._pid = os.getpid()
        self._is_closed = False
        self._users: set[object] = set()
        self._requests: dict[int, c_void_p] = {}
        self._unfreed = [engine]  # only one thread can pop it

    @contextmanager
    def use(self) -> Iterator[c_void_p]:
        """Keeps the engine and its requests from being freed meanwhile."""
        if os.getpid() != self._pid:
            raise ClosedError(
                "an LLM does not survive a fork; create one in this process, or use "
                "multiprocessing's 'spawn' method"
            )
        user = object()
        try:
            self._users.add(user)
            if self._is_closed:
                raise ClosedError("the LLM is closed")
            yield self._engine
        finally:
            self._users.discard(user)
            self._free_if_unused()

    def adopt_request(self, request: c_void_p) -> None:
        """Takes a pointer before the library sets it, so that no interrupt can lose a request."""
        self._requests[id(request)] = request

    def close_request(self, request: c_void_p) -> None:
        with suppress(ClosedError), self.use():
            self._functions.request_close(self._requests.pop(id(request), None))

    def close(self) -> None:
        self._is_closed = True
        self._free_if_unused()

    def _free_if_unused(self) -> None:
        # A forked child has none of the engine's threads, and would wait for them forever.
        if not self._is_closed or self._users or os.getpid() != self._pid:
            return
        try:
            engine = self._unfreed.pop()
        except IndexError:
            return
        for request in list(self._requests.values()):
            self._functions.request_close(request)
        self._functions.engine_close(engine)
