"""An engine's tokenizer and chat template."""

import ctypes
from array import array
from ctypes import POINTER, c_char, c_int32, c_size_t
from typing import Any

from . import _abi
from ._handle import Handle


class _Result:
    """An array that the library allocates. It is freed with this object."""

    def __init__(self, item: Any) -> None:
        self.pointer, self.length = POINTER(item)(), c_size_t()
        self._item_bytes = ctypes.sizeof(item)
        self._free = _abi.functions().free

    def __del__(self) -> None:
        self._free(self.pointer)

    def __bytes__(self) -> bytes:
        return ctypes.string_at(self.pointer, self.length.value * self._item_bytes)


class Tokenizer:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._functions = _abi.functions()
        self._spellings: dict[int, str] = {}
        with handle.use() as engine:
            self._pointer = self._functions.engine_tokenizer(engine)

    def _call(self, function: Any, *arguments: object) -> None:
        with self._handle.use():
            _abi.call(function, self._pointer, *arguments)

    def encode(self, text: bytes, flags: int) -> "array[int]":
        tokens = _Result(c_int32)
        self._call(self._functions.tokenize, text, len(text), flags, tokens.pointer, tokens.length)
        return array("i", bytes(tokens))

    def decode(self, tokens: "array[int]") -> str:
        text = _Result(c_char)
        self._call(self._functions.detokenize, *tokens.buffer_info(), text.pointer, text.length)
        return bytes(text).decode()

    def render_chat(self, request: bytes, template: bytes | None) -> "tuple[str, array[int]]":
        text, tokens = _Result(c_char), _Result(c_int32)
        options = _abi.ChatOptions(template_source=template)
        results = text.pointer, text.length, tokens.pointer, tokens.length
        self._call(self._functions.render_chat, request, len(request), options, *results)
        return bytes(text).decode(), array("i", bytes(tokens))

    def spell(self, token: int) -> str:
        """What a token adds in the middle of a text."""
        if token not in self._spellings:
            length = c_size_t()
            with self._handle.use():
                start = self._functions.token_bytes(self._pointer, token, length)
                self._spellings[token] = start[: length.value].decode(errors="replace")
        return self._spellings[token]
