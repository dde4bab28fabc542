"""Hints in a kernel. They are checked as Triton-Ascend checks them, and change nothing."""

from typing import Any

from triton.language import core

from ._tiles import builtin, plain

_init_range = core.range.__init__


def _demand_tensor(name: str, x: Any) -> None:
    if not isinstance(x, core.tensor):
        raise TypeError(f"{name} marks a tensor, and not {plain(x)!r}")


@builtin
def compile_hint(ptr: Any, hint_name: Any, hint_val: Any = None, _semantic: Any = None) -> None:
    _demand_tensor("compile_hint", ptr)
    if not isinstance(plain(hint_name), str):
        raise TypeError(f"compile_hint: the name must be a string, not {plain(hint_name)}")
    if not isinstance(plain(hint_val), int | str | list | tuple | core.tuple | None):
        raise TypeError(
            "compile_hint: the value must be a constant: a boolean, an integer, a string or a list"
        )


@builtin
def multibuffer(src: Any, size: Any, _semantic: Any = None) -> None:
    _demand_tensor("multibuffer", src)
    if not isinstance(plain(size), int) or plain(size) != 2:
        raise ValueError(f"multibuffer: the size must be 2, not {plain(size)}")


def init_range(self: Any, *args: Any, bind_sub_block: Any = False, **kwargs: Any) -> None:
    """Triton loops over no other class than its own, so `parallel` is tl.range."""
    _init_range(self, *args, **kwargs)
