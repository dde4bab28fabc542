"""The kinds of array. A kind's library is imported only once the caller has passed its arrays."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._call import Call


def find_kind(cls: type) -> "type[Call[Any]] | None":
    if issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ())):
        from ._torch import TorchCall

        return TorchCall
    if issubclass(cls, getattr(sys.modules.get("numpy"), "ndarray", ())):
        # The elements that such an array hides would count.
        if issubclass(cls, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
            return None
        from ._numpy import NumpyCall

        return NumpyCall
    return None
