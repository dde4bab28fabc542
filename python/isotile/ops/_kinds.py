"""The kinds of array. A kind's library is imported only once the caller has passed its arrays."""

import sys
from typing import Any, Protocol


class Kind(Protocol):
    """What the modules _numpy and _torch provide."""

    NAMES: dict[Any, str]  # of the dtypes that some operator takes

    def locate(self, array: Any) -> tuple[int | None, int]:
        """The address and the length. The address is None unless C can read it as it is."""

    def fault(self, array: Any) -> str | None:
        """Why not even a copy can be read, as the rest of a sentence about the array."""

    def write_fault(self, array: Any) -> str | None:
        """Why it must not be written. Without a reason, it is noted as changed."""

    def packed(self, array: Any, dtype: str | None = None) -> Any:
        """A copy that C can read."""

    def empty(self, shape: tuple[int, ...], element: int, length: int) -> tuple[Any, int]:
        """A new array and its address."""

    def shorten(self, array: Any, length: int) -> None:
        """Cuts a new vector down, in place."""

    def is_column_major(self, array: Any) -> bool:
        """Whether the last two strides of these m x m matrices are 1 and m."""


KINDS: dict[type, Kind] = {}


def find_kind(cls: type) -> Kind | None:
    if issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ())):
        from . import _torch

        KINDS[cls] = _torch
    elif issubclass(cls, getattr(sys.modules.get("numpy"), "ndarray", ())):
        # The elements that such an array hides would count.
        if issubclass(cls, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
            return None
        from . import _numpy

        KINDS[cls] = _numpy
    return KINDS.get(cls)
