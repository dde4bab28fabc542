"""The lifetime of an isotile_engine and of what borrows from it: requests and grammars.

Closing can come from another thread, from a signal handler, or from the garbage collector in the
middle of any of our functions, so a lock could deadlock. There is none. A user first announces
itself and then checks that the engine is open; a closer first marks it closed and then looks for
users. One of the two always sees the other, and whoever leaves last frees the engine.
"""

import os
from collections.abc import Callable, Iterator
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
        self._borrowers: dict[int, tuple[c_void_p, Callable[[c_void_p], None]]] = {}
        self._unfreed = [engine]  # only one thread can pop it

    @contextmanager
    def use(self) -> Iterator[c_void_p]:
        """Keeps the engine and its borrowers from being freed meanwhile."""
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

    def adopt(self, borrower: c_void_p, close: Callable[[c_void_p], None]) -> None:
        """Takes a pointer before the library sets it, so that no interrupt can lose it."""
        self._borrowers[id(borrower)] = borrower, close

    def release(self, borrower: c_void_p) -> None:
        """Closes it, unless that has been done."""
        with suppress(ClosedError), self.use():
            if entry := self._borrowers.pop(id(borrower), None):
                entry[1](borrower)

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
        for borrower, close in list(self._borrowers.values()):
            close(borrower)
        self._functions.engine_close(engine)
