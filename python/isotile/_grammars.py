"""The isotile_grammar objects of one call."""

import ctypes
import weakref
from ctypes import c_char_p, c_void_p

from . import _abi
from ._errors import InvalidArgumentError, UnsupportedError
from ._handle import Handle
from ._prompts import Prompt
from ._structured import StructuredOutputsParams


def _to_struct(form: StructuredOutputsParams, prompt: Prompt) -> _abi.GrammarOptions:
    schema = '{"type": "object"}' if form.json_object else form.json
    texts = {"json_schema": schema, "regex": form.regex, "gbnf": form.grammar}
    struct = _abi.GrammarOptions(
        **{name: text.encode() for name, text in texts.items() if text is not None},
        may_think=prompt.is_chat,
        chat=ctypes.pointer(_abi.ChatOptions(template_source=prompt.template)),
    )
    if choices := form.choice:
        struct.n_choices = len(choices)
        struct.choices = (c_char_p * len(choices))(*(choice.encode() for choice in choices))
    return struct


def _close(handle: Handle, compiled: dict[object, c_void_p]) -> None:
    while compiled:
        handle.release(compiled.popitem()[1])


class Grammars:
    """Compiles equal forms once. It belongs to one thread at a time, which should close it."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._compiled: dict[object, c_void_p] = {}

    def get(self, form: StructuredOutputsParams | None, prompt: Prompt) -> c_void_p | None:
        """Valid until close(), and only while the handle is in use."""
        if form is None:
            return None
        key = form, prompt.is_chat, prompt.template
        if not self._compiled.get(key):  # NULL after a failure, which must not mean free text
            self._compiled[key] = grammar = c_void_p()
            self._compile(_to_struct(form, prompt), grammar)
        return self._compiled[key]

    def _compile(self, options: _abi.GrammarOptions, grammar: c_void_p) -> None:
        functions = _abi.functions()
        if len(self._compiled) == 1:
            # For a stream that is dropped before its first next(), and so never closes us.
            weakref.finalize(self, _close, self._handle, self._compiled).atexit = False
        with self._handle.use() as engine:
            self._handle.adopt(grammar, functions.grammar_close)
            tokenizer = functions.engine_tokenizer(engine)
            try:
                _abi.call(functions.grammar_compile, tokenizer, options, grammar)
            except UnsupportedError as error:
                # Whatever is wrong with a schema, its author catches one ValueError.
                raise InvalidArgumentError(str(error)) from None

    def close(self) -> None:
        _close(self._handle, self._compiled)
