"""An engine's tokenizer and chat template."""

import ctypes
from array import array
from ctypes import POINTER, c_char, c_int32, c_size_t
from typing import Any

from . import _abi
from ._handle import Handle


class _Result:
    """An array that the library allocates. Not freed by __del__, which would lose a Ctrl-C."""

    def __init__(self, item: Any) -> None:
        self.pointer, self.length = POINTER(item)(), c_size_t()
        self._item_bytes = ctypes.sizeof(item)

    def __enter__(self) -> "_Result":
        return self

    def __exit__(self, *_: object) -> None:
        _abi.functions().free(self.pointer)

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
        with _Result(c_int32) as ids:
            self._call(self._functions.tokenize, text, len(text), flags, ids.pointer, ids.length)
            return array("i", bytes(ids))

    def encode_to_embed(self, text: bytes) -> "array[int]":
        function = self._functions.embedding_tokenize
        with _Result(c_int32) as ids, self._handle.use() as engine:
            _abi.call(function, engine, text, len(text), ids.pointer, ids.length)
            return array("i", bytes(ids))

    def decode(self, ids: "array[int]") -> str:
        with _Result(c_char) as text:
            self._call(self._functions.detokenize, *ids.buffer_info(), text.pointer, text.length)
            return bytes(text).decode()

    def render_chat(self, request: bytes, template: bytes | None) -> "tuple[str, array[int]]":
        options = _abi.ChatOptions(template_source=template)
        with _Result(c_char) as text, _Result(c_int32) as ids:
            results = text.pointer, text.length, ids.pointer, ids.length
            self._call(self._functions.render_chat, request, len(request), options, *results)
            return bytes(text).decode(), array("i", bytes(ids))

    def spell(self, token: int) -> str:
        """What a token adds in the middle of a text."""
        if token not in self._spellings:
            length = c_size_t()
            with self._handle.use():
                start = self._functions.token_bytes(self._pointer, token, length)
                self._spellings[token] = start[: length.value].decode(errors="replace")
        return self._spellings[token]
