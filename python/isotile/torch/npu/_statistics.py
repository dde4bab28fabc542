"""What the device counts: memory, launches and fallbacks."""

from typing import Any

from .. import _native
from ._devices import Device, index_of, mem_get_info

# In the order of enum eager_count.
_MEMORY = "allocated_bytes", "reserved_bytes", "allocation", "segment"
_COUNTS = (*_MEMORY, "failures", "launches", "replays")
_FIELDS = {"current": "current", "peak": "peak", "allocated": "added", "freed": "removed"}


def _tally(device: Device, name: str) -> Any:
    return _native.core.eager_count(index_of(device), _COUNTS.index(name))


def memory_stats(device: Device = None) -> dict[str, int]:
    """With torch.cuda's keys, such as "allocated_bytes.all.peak". "num_device_alloc" counts the
    calls of aclrtMalloc."""
    names = {name: name for name in _MEMORY} | {"active_bytes": _MEMORY[0], "active": _MEMORY[2]}
    stats = {
        f"{key}.all.{field}": getattr(_tally(device, name), attribute)
        for key, name in names.items()
        for field, attribute in _FIELDS.items()
    }
    stats["num_device_alloc"] = stats["segment.all.allocated"]
    stats["num_device_free"] = stats["segment.all.freed"]
    stats["num_ooms"] = _tally(device, "failures").added
    return dict(sorted(stats.items()))


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    stats = memory_stats(device)
    rows = [[f"npu:{index_of(device)}", *_FIELDS]]
    rows += [
        [name, *(f"{stats[f'{name}.all.{field}']:,}" for field in _FIELDS)] for name in _MEMORY
    ]
    return "".join(f"{row[0]:<16}{''.join(f'{cell:>20}' for cell in row[1:])}\n" for row in rows)


def memory_allocated(device: Device = None) -> int:
    return int(_tally(device, "allocated_bytes").current)


def max_memory_allocated(device: Device = None) -> int:
    return int(_tally(device, "allocated_bytes").peak)


def memory_reserved(device: Device = None) -> int:
    return int(_tally(device, "reserved_bytes").current)


def max_memory_reserved(device: Device = None) -> int:
    return int(_tally(device, "reserved_bytes").peak)


def reset_peak_memory_stats(device: Device = None) -> None:
    _native.core.eager_reset_peaks(index_of(device))


reset_max_memory_allocated = reset_peak_memory_stats


def reset_accumulated_memory_stats(device: Device = None) -> None:
    _native.core.eager_reset_totals(index_of(device))


def empty_cache() -> None:
    _native.core.eager_empty_cache()


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    _native.call("limit_memory", index_of(device), int(fraction * mem_get_info(device)[1]))


def launch_counts(device: Device = None) -> dict[str, int]:
    """The "launches" of operators, kernels and graphs so far, and of those the "replays"."""
    return {name: _tally(device, name).current for name in ("launches", "replays")}


def fallbacks(reset: bool = False) -> dict[str, int]:
    """How often each operator, such as "aten::sort", has run on the CPU since the last reset."""
    lines = _native.shim.shim_fallbacks(reset).decode().splitlines()
    return {name: int(count) for name, count in map(str.split, lines)}
