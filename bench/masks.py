"""Times compiling a JSON Schema and each token's mask, beside llguidance, on Qwen's vocabulary.

Both follow the same tokens of the same documents, taking turns. Every document gets a newly
compiled grammar and a new matcher, so nothing is cached from an earlier one.
"""

import ctypes
import json
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_size_t, c_void_p
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import llguidance
import numpy as np

import qwen
from programs import make_parser
from schemas import CASES

N_VOCAB = qwen.SHAPE.vocabulary
MASK = np.zeros(N_VOCAB // 32, np.uint32)
MASK_ADDRESS = MASK.ctypes.data


class Engine(Protocol):
    def begin(self, schema: str) -> None: ...
    def fill_mask(self) -> None: ...
    def accept(self, token: int) -> None: ...
    def end(self) -> None: ...


class Isotile:
    class Options(ctypes.Structure):
        _fields_ = [("size", c_size_t), ("json_schema", c_char_p)]

    def __init__(self, build: Path, model: Path) -> None:
        self.library = ctypes.CDLL(str(build / "libisotile.so"))
        self.tokenizer, self.grammar, self.matcher = c_void_p(), c_void_p(), c_void_p()
        self.mask_arguments = c_void_p(MASK_ADDRESS), c_size_t(N_VOCAB), None
        self.call("tokenizer_open", bytes(model), None, byref(self.tokenizer))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, f"isotile_{name}")(*arguments, None):
            raise RuntimeError(f"isotile_{name} failed with status {status}")

    def begin(self, schema: str) -> None:
        options = self.Options(ctypes.sizeof(self.Options), schema.encode())
        self.call("grammar_compile", self.tokenizer, byref(options), byref(self.grammar))
        self.call("matcher_open", self.grammar, None, c_size_t(0), byref(self.matcher))

    def fill_mask(self) -> None:
        self.library.isotile_matcher_mask(self.matcher, *self.mask_arguments)

    def accept(self, token: int) -> None:
        self.call("matcher_accept", self.matcher, byref(c_int32(token)), c_size_t(1))

    def end(self) -> None:
        self.library.isotile_matcher_close(self.matcher)
        self.library.isotile_grammar_close(self.grammar)


class Llguidance:
    def __init__(self) -> None:
        end = len(qwen.ranks())
        self.matcher: Any = None
        self.tokenizer = llguidance.LLTokenizer.from_tiktoken(
            encoder=qwen.ranks(),
            special_tokens={qwen.END: end},
            pattern=qwen.WORDS,
            eos_token=end,
            n_vocab=N_VOCAB,
        )

    def begin(self, schema: str) -> None:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
        self.matcher = llguidance.LLMatcher(self.tokenizer, grammar)

    def fill_mask(self) -> None:
        self.matcher.unsafe_compute_mask_ptr(MASK_ADDRESS, MASK.nbytes)

    def accept(self, token: int) -> None:
        if not self.matcher.consume_token(token):
            raise RuntimeError(self.matcher.get_error())

    def end(self) -> None:
        self.matcher = None


@dataclass
class Times:
    compiles: list[float] = field(default_factory=list)
    masks: list[float] = field(default_factory=list)


def seconds_of(work: Callable[..., None], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def follow(engine: Engine, schema: str, tokens: list[int], times: Times, scrub: Any) -> None:
    times.compiles.append(seconds_of(engine.begin, schema))
    for token in tokens:
        scrub += 1
        times.masks.append(seconds_of(engine.fill_mask))
        engine.accept(token)
    engine.end()


def describe(times: list[Times]) -> str:
    compiles = [seconds for each in times for seconds in each.compiles]
    masks = np.array([seconds for each in times for seconds in each.masks]) * 1e6
    median, high = np.percentile(masks, [50, 99])
    return f"{np.median(compiles) * 1e3:8.2f} {median:7.1f} {masks.mean():7.1f} {high:7.0f}"


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument(
        "--cold",
        action="store_true",
        help="empty the processor's caches before each mask, as a forward pass does",
    )
    args = parser.parse_args()
    ours, peer = Isotile(args.build, qwen.model_file(args.models)), Llguidance()
    print(f"isotile's first grammar, with the trie: {seconds_of(ours.begin, '{}') * 1e3:.0f} ms")
    ours.end()
    scrub = np.zeros(8 << 20 if args.cold else 0, np.int64)
    engines: list[Engine] = [ours, peer]
    results = [{name: Times() for name in CASES} for _ in engines]
    for turn in range(args.rounds):
        for name, (schema, value) in CASES.items():
            document = json.dumps(value, ensure_ascii=False, indent=2 if turn % 2 else None)
            tokens = peer.tokenizer.tokenize_str(document)
            for engine, times in zip(engines, results, strict=True):
                follow(engine, json.dumps(schema), tokens, times[name], scrub)
    print(f"{'':16}{'isotile':^32} | {'llguidance':^32}")
    print(
        f"{'':16}"
        + " | ".join([" compile  median    mean     99%"] * 2)
        + "   (ms, then µs a mask)"
    )
    for name in CASES:
        print(f"{name:16}" + " | ".join(describe([times[name]]) for times in results))
    print(f"{'all':16}" + " | ".join(describe(list(times.values())) for times in results))


if __name__ == "__main__":
    main()
