"""An open isotile_engine. It closes when nothing refers to it any more."""

import ctypes
import warnings
import weakref
from ctypes import c_void_p

from . import _abi
from ._errors import ClosedError, StorageError
from ._fingerprint import Fingerprint
from ._handle import Handle
from ._progress import Downloads
from ._tokenizer import Tokenizer
from ._update import Update
from ._waiting import run_aside


def _close(handle: Handle, fingerprint: Fingerprint) -> None:
    try:
        fingerprint.settle()
    finally:
        handle.close()


class Engine:
    def __init__(self, model: bytes, options: _abi.EngineOptions) -> None:
        self._functions, pointer = _abi.functions(), c_void_p()
        _abi.call(self._functions.engine_open, model, options, pointer)
        self.handle = Handle(pointer)
        self.fingerprint = Fingerprint(self.handle)
        # At exit the system frees the engine, and other exit handlers may still want to use it.
        weakref.finalize(self, _close, self.handle, self.fingerprint).atexit = False
        self.tokenizer = Tokenizer(self.handle)
        self.info, self.defaults = _abi.EngineInfo(), _abi.Sampling()
        self._functions.engine_get_info(pointer, self.info)
        self.has_drafter = self.info.drafter is not None
        self._functions.sampling_init(pointer, self.defaults, self.defaults.size)

    def close(self) -> None:
        _close(self.handle, self.fingerprint)

    def stats(self) -> dict[str, int]:
        stats = _abi.EngineStats()
        with self.handle.use() as engine:
            self._functions.engine_get_stats(engine, stats)
        return {name: getattr(stats, name) for name, *_ in stats._fields_[1:]}

    def weights_version(self) -> int:
        info = _abi.EngineInfo()
        with self.handle.use() as engine:
            self._functions.engine_get_info(engine, info)
        return int(info.weights_version)

    def pause(self, mode: int) -> None:
        with self.handle.use() as engine:
            _abi.call(self._functions.engine_pause, engine, mode)

    def resume(self) -> None:
        with self.handle.use() as engine:
            self._functions.engine_resume(engine)

    def is_paused(self) -> bool:
        with self.handle.use() as engine:
            return bool(self._functions.engine_is_paused(engine))

    def update(self, update: Update) -> None:
        with self.handle.use() as engine:
            _abi.call(self._functions.engine_update, engine, update.struct)

    def flush_trace(self) -> None:
        """Only warns, because a lost timeline is no reason to lose the outputs too."""
        try:
            with self.handle.use() as engine:
                _abi.call(self._functions.trace_flush, engine)
        except StorageError as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=2)
        except ClosedError:
            pass


def open_engine(model: bytes, options: _abi.EngineOptions) -> Engine:
    """Opens it on another thread: ctypes would swallow a KeyboardInterrupt in our callback."""
    downloads = Downloads()
    options.hub = ctypes.pointer(_abi.HubOptions(progress=_abi.ProgressFn(downloads.report)))
    try:
        return run_aside(lambda: Engine(model, options), downloads.show)
    finally:
        downloads.end()
