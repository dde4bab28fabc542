"""Finds and loads libisotile.so."""

import ctypes
import functools
import os

from ._errors import LibraryError


def path() -> str:
    """The library that ISOTILE_LIBRARY names, or else the one inside the package."""
    from importlib import resources  # takes longer to import than the rest of this package

    return os.environ.get("ISOTILE_LIBRARY") or str(resources.files("isotile") / "libisotile.so")


@functools.cache
def load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path())
    except OSError as error:
        is_chosen = os.environ.get("ISOTILE_LIBRARY")
        advice = "correct ISOTILE_LIBRARY" if is_chosen else "install isotile again with pip"
        raise LibraryError(f"cannot load isotile's C library: {error}; {advice}") from None
