"""The C module of src/eager/eager.h and the shim over it, loaded and started."""

import ctypes
import os
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch

from .. import _library
from .._abi import Error
from .._errors import BY_STATUS, OutOfMemoryError, SetupError
from . import _shim

_INLINE, _CHECKED = 1, 2
_USUAL_CANN = "/usr/local/Ascend/ascend-toolkit/latest"


class Tally(ctypes.Structure):
    _fields_ = [(name, c_int64) for name in ("current", "peak", "added", "removed")]


class Collective(ctypes.Structure):
    _fields_ = [
        *((name, c_uint32) for name in ("kind", "type", "reduction", "peer")),
        *(("sent", c_void_p), ("received", c_void_p), ("count", c_uint64), ("splits", c_void_p)),
    ]


_P = c_void_p
# Functions that end with an isotile_error, by their other parameters.
_FALLIBLE: dict[str, list[Any]] = {
    "start": [c_uint32],
    "device_synchronize": [c_int],
    "stream": [c_int, c_int64, POINTER(_P)],
    "stream_handle": [_P, POINTER(_P)],
    "memory_info": [c_int, POINTER(c_size_t), POINTER(c_size_t)],
    "limit_memory": [c_int, c_size_t],
    "kernel_load": [_P, c_char_p, c_char_p, c_size_t, POINTER(_P)],
    "kernel_launch": [_P, _P, c_uint32, _P, _P],
    "ranks_root": [_P, _P],
    "ranks_join": [_P, _P, c_uint32, c_uint32, POINTER(_P)],
    "ranks_run": [_P, _P, POINTER(Collective)],
    "ranks_leave": [_P, _P],
    "capture_begin": [_P, c_uint64, POINTER(_P)],
    "capture_end": [_P],
    "graph_replay": [_P, _P],
    "trace_begin": [_P],
    "trace_end": [_P, c_size_t, _P, c_size_t, POINTER(_P)],
    "program_run": [_P, _P, _P],
}
# The others, by their result and their parameters.
_PLAIN: dict[str, list[Any]] = {
    "eager_build_id": [c_char_p],
    "eager_chip_name": [c_char_p],
    "eager_device_is_open": [c_bool, c_int],
    "eager_is_forked": [c_bool],
    "eager_count": [Tally, c_int, c_int],
    "eager_stream_is_capturing": [c_bool, _P],
    "eager_graph_destroy": [None, _P],
    "eager_program_text": [c_char_p, _P],
    "eager_program_destroy": [None, _P],
}


def _cann_root(folder: Path) -> Path:
    """That of the environment or of the machine. Without either, the emulator becomes it."""
    for name in "ASCEND_TOOLKIT_HOME", "ASCEND_HOME_PATH":
        if root := os.environ.get(name):
            return Path(root)
    bundled = [path for name in ("_emulator", "emulator") if (path := folder / name).is_dir()]
    if os.path.isdir(_USUAL_CANN) or not bundled:
        return Path(_USUAL_CANN)
    os.environ["ASCEND_TOOLKIT_HOME"] = str(bundled[0])
    return bundled[0]


def _flags() -> int:
    """Under the checker, a launch is not left to the queue's thread, so that its line raises."""
    is_checked = is_emulated and os.environ.get("ISOTILE_NPU_CHECK") != "off"
    queue = os.environ.get("TASK_QUEUE_ENABLE", "").strip() or ("0" if is_checked else "1")
    if queue not in ("0", "1", "2"):
        raise SetupError(f"TASK_QUEUE_ENABLE must be 0, 1 or 2, not {queue!r}")
    return _INLINE * (queue == "0") | _CHECKED * is_checked


def _open(path: Path, advice: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise SetupError(f"cannot load the PyTorch device: {error}; {advice}") from None


_folder = Path(_library.path()).absolute().parent
_module = _folder / "_eager" / "libisotile_eager.so"
core = _open(_module, "install isotile again with pip, or build it whole")
for _name, _parameters in _FALLIBLE.items():
    getattr(core, f"eager_{_name}").argtypes = [*_parameters, POINTER(Error)]
for _name, (_result, *_parameters) in _PLAIN.items():
    getattr(core, _name).restype, getattr(core, _name).argtypes = _result, _parameters

is_emulated = (_cann_root(_folder) / "include/aclnnop/isotile_operators.h").exists()
_built = _shim.build(_module, core.eager_build_id().decode())
core.eager_start(_flags(), None)  # without ACL there are no devices, and using one says why
n_devices: int = core.eager_device_count()

shim = _open(_built, "delete that file to have it built again")
shim.shim_fallbacks.restype = shim.shim_operators.restype = c_char_p


def call(name: str, *arguments: Any) -> None:
    """Raises what the shim would."""
    error = Error()
    if status := getattr(core, f"eager_{name}")(*arguments, error):
        message = error.message.decode()
        if BY_STATUS.get(status) is OutOfMemoryError:
            raise torch.OutOfMemoryError(message)
        raise RuntimeError(f"NPU error: {message}")


_streams: dict[tuple[int, int], c_void_p] = {}


def stream(device: int, stream_id: int | None = None) -> c_void_p:
    """An eager_stream: by default the current one. Raises for a device that does not exist."""
    if stream_id is None:
        stream_id = shim.shim_stream(device) if 0 <= device < n_devices else 0
    if (found := _streams.get((device, stream_id))) is None:
        call("stream", device, stream_id, found := c_void_p())
        _streams[device, stream_id] = found
    return found


def words(values: list[int]) -> ctypes.Array[c_uint64]:
    return (c_uint64 * len(values))(*values)


os.register_at_fork(after_in_child=_streams.clear)
