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
    """Outputs call this for the text of their version. It does not keep the engine open."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._texts: dict[int, str] = {}
        self._readers: dict[object, int] = {}  # a weak reference and a version for each output

    def __call__(self, version: int) -> str:
        return self._texts.get(version) or run_aside(partial(self._compute, version))

    def attach(self, output: RequestOutput, version: int) -> None:
        # A WeakKeyDictionary's callback is Python code, in which a KeyboardInterrupt would be lost.
        reader = output._fingerprint = partial(self, version)
        self._readers[weakref.ref(reader, self._readers.pop)] = version

    def settle(self) -> None:
        """Computes the texts for the outputs that are about to outlive the engine, if any are."""
        with suppress(IsotileError):
            for version in set(self._readers.values()):
                self._compute(version)

    def _compute(self, version: int) -> str:
        text = c_char_p()
        with self._handle.use() as engine:
            _abi.call(_abi.functions().engine_fingerprint_of, engine, version, text)
            self._texts[version] = (text.value or b"").decode()
        return self._texts[version]
