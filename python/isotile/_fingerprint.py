"""An engine's fingerprint, put off because computing it may read all the weights."""

import weakref
from contextlib import suppress
from ctypes import c_char_p
from functools import partial

from . import _abi
from ._errors import IsotileError
from ._handle import Handle
from ._outputs import RequestOutput
from ._waiting import run_aside


class Fingerprint:
    """Outputs call this for the text. It does not keep the engine open."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._text: str | None = None
        self._readers: set[object] = set()  # weak references, one for each output that exists

    def __call__(self) -> str:
        return self._text or run_aside(self._compute)

    def attach(self, output: RequestOutput) -> None:
        # A WeakSet's callback is Python code, in which a KeyboardInterrupt would be lost.
        reader = output._fingerprint = partial(self)
        self._readers.add(weakref.ref(reader, self._readers.discard))

    def settle(self) -> None:
        """Computes the text for the outputs that are about to outlive the engine, if any are."""
        if self._readers:
            with suppress(IsotileError):
                self._compute()

    def _compute(self) -> str:
        text = c_char_p()
        with self._handle.use() as engine:
            _abi.call(_abi.functions().engine_fingerprint, engine, text)
            self._text = (text.value or b"").decode()
        return self._text
