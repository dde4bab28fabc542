"""Finds and loads libisotile.so."""

import ctypes
import functools
import os

from ._errors import LibraryError


@functools.cache
def load() -> ctypes.CDLL:
    """The library that ISOTILE_LIBRARY names, or else the one inside the package."""
    from importlib import resources  # takes longer to import than the rest of this package

    chosen = os.environ.get("ISOTILE_LIBRARY")
    try:
        return ctypes.CDLL(chosen or str(resources.files("isotile") / "libisotile.so"))
    except OSError as error:
        advice = "correct ISOTILE_LIBRARY" if chosen else "install isotile again with pip"
        raise LibraryError(f"cannot load isotile's C library: {error}; {advice}") from None
