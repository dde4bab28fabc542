"""The library's grammars and matchers, straight from the C API.

with Vocabulary(build, folder, n_tokens) as vocabulary:
    grammar = vocabulary.compile(regex="a+")
    assert grammar.accepts("aa")
"""

import ctypes
import json
import random
from ctypes import POINTER, byref, c_char_p, c_int32, c_size_t, c_void_p
from decimal import Decimal
from itertools import islice, permutations, product

import numpy as np

from isotile._abi import Error, GrammarOptions

PARTIAL, COMPLETE, FINAL = range(3)


class Refused(Exception):
    pass


def call(function, *arguments):
    error = Error()
    if function(*arguments, byref(error)):
        raise Refused(error.message.decode())


def token_array(tokens):
    return (c_int32 * len(tokens))(*tokens), c_size_t(len(tokens))


class Vocabulary:
    """A tokenizer. Its grammars and matchers must not outlive it."""

    def __init__(self, build, model, n_tokens):
        self.library = ctypes.CDLL(str(build / "libisotile.so"))
        self.library.isotile_token_bytes.restype = c_void_p
        self.handle, self.n_tokens, self.within = c_void_p(), n_tokens, {}
        call(self.library.isotile_tokenizer_open, str(model).encode(), None, byref(self.handle))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.isotile_tokenizer_close(self.handle)

    def bytes_of(self, token):
        size = c_size_t()
        data = self.library.isotile_token_bytes(self.handle, token, byref(size))
        return ctypes.string_at(data, size.value)

    def tokens_within(self, data):
        """Those of the first 256 tokens whose bytes occur in the data."""
        if data not in self.within:
            first = range(min(256, self.n_tokens))
            self.within[data] = {t for t in first if self.bytes_of(t) in data}
        return self.within[data]

    def encode(self, text):
        data, tokens, n = text.encode(), POINTER(c_int32)(), c_size_t()
        arguments = data, c_size_t(len(data)), 0, byref(tokens), byref(n)
        call(self.library.isotile_tokenize, self.handle, *arguments)
        ids = tokens[: n.value]
        self.library.isotile_free(tokens)
        return ids

    def compile(self, **fields):
        """Takes the fields of the options. `json_schema` and `tools` are values or JSON text."""
        options = GrammarOptions()
        for name, value in fields.items():
            if name in ("choices", "tool_names"):
                setattr(options, f"n_{name}", len(value))
                value = (c_char_p * len(value))(*(text.encode() for text in value))
            elif name in ("json_schema", "tools") and not isinstance(value, str | bytes):
                value = json.dumps(value)
            setattr(options, name, value.encode() if isinstance(value, str) else value)
        return Grammar(self, options)


class Grammar:
    def __init__(self, vocabulary, options):
        self.vocabulary, self.library, self.handle = vocabulary, vocabulary.library, c_void_p()
        arguments = vocabulary.handle, byref(options), byref(self.handle)
        call(self.library.isotile_grammar_compile, *arguments)

    def __del__(self):
        self.library.isotile_grammar_close(self.handle)

    def accepts(self, text):
        matcher = Matcher(self)
        return matcher.accept(self.vocabulary.encode(text)) and matcher.state != PARTIAL

    def sample(self, seed, most_tokens=2000, closers=b'"]},'):
        """A random text, or None if it did not end in time. Being stuck is a failure."""
        choose, matcher, data = random.Random(seed), Matcher(self), b""
        closer_tokens = self.vocabulary.tokens_within(closers)
        for _ in range(most_tokens):
            if matcher.state == FINAL or (matcher.state == COMPLETE and choose.random() < 0.3):
                return data.decode()
            allowed = matcher.allowed().tolist()
            assert allowed, f"stuck after {data}"
            closing = sorted(closer_tokens.intersection(allowed))
            token = choose.choice(closing if closing and choose.random() < 0.3 else allowed)
            assert matcher.accept([token])
            data += self.vocabulary.bytes_of(token)
        return None


class Matcher:
    def __init__(self, grammar, prompt=()):
        self.library, self.handle = grammar.library, c_void_p()
        self.n_tokens = grammar.vocabulary.n_tokens
        call(
            self.library.isotile_matcher_open,
            grammar.handle,
            *token_array(prompt),
            byref(self.handle),
        )

    def __del__(self):
        self.library.isotile_matcher_close(self.handle)

    @property
    def state(self):
        return self.library.isotile_matcher_get_state(self.handle)

    def accept(self, tokens):
        return self.library.isotile_matcher_accept(self.handle, *token_array(tokens), None) == 0

    def allowed(self):
        words = np.empty((self.n_tokens + 31) // 32, np.uint32)
        call(
            self.library.isotile_matcher_mask,
            self.handle,
            c_void_p(words.ctypes.data),
            c_size_t(self.n_tokens),
        )
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def spellings(value, most=200):
    """JSON texts of a value, with its members in each order and its numbers written each way."""
    if isinstance(value, dict):
        members = [
            [f"{spellings(key)[0]}:{text}" for text in spellings(member, most)]
            for key, member in value.items()
        ]
        texts = ("{" + ",".join(o) + "}" for one in product(*members) for o in permutations(one))
    elif isinstance(value, list):
        texts = ("[" + ",".join(one) + "]" for one in product(*(spellings(v, most) for v in value)))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        texts = number_spellings(value)
    else:
        texts = [json.dumps(value, ensure_ascii=False)]
    return list(islice(texts, most))


def number_spellings(value):
    number = Decimal(repr(value + 0))
    whole, _, fraction = f"{number:f}".partition(".")
    fraction = fraction.rstrip("0")
    plain = f"{whole}.{fraction}".rstrip(".")
    return list(dict.fromkeys([plain, f"{whole}.{fraction}0", f"{number:e}", repr(value)]))


def tool_fields(schema, tool_format="hermes"):
    """The options for a call of one tool, which is not strict."""
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    return {"tools": tools, "must_call": True, "tool_format": tool_format}
