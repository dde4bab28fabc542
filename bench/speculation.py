"""Speculative decoding on a real model: speed beside plain decoding, and what the scheduler saves.

A time is that of whole requests, prompts included, without the prefix cache. The engines take turns
on each request or batch, and every reply is compared with the plain one.
"""

import argparse
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from programs import ROOT, make_plain_parser

sys.path.append(str(ROOT / "python"))
from isotile import LLM, RequestOutput, SamplingParams

WARM_UP = ["Here are some notes on my garden. " * 20 + "What should I plant next, and why?"]
EDITS = [
    ("code", "Repeat this code exactly:\n\n```python\n{}```"),
    ("problem", "Copy this text word for word:\n\n{}"),
    ("code", "Rewrite this code with the function renamed to `solve`:\n\n```python\n{}```"),
    ("problem", "Correct any spelling mistakes in this text, and change nothing else:\n\n{}"),
]


def read_prompts(folder: Path, n_each: int) -> dict[str, list[str]]:
    """Evenly spaced ones from GSM8K, HumanEval and MT-Bench."""

    def spaced(name: str) -> list[Any]:
        lines = (folder / name).read_text(encoding="utf-8").splitlines()
        return [json.loads(lines[i * len(lines) // n_each]) for i in range(n_each)]

    texts = {
        "problem": [row["question"] for row in spaced("gsm8k-200.jsonl")],
        "code": [row["prompt"] for row in spaced("humaneval-prompts.jsonl")],
        "chat": [row["turns"][0] for row in spaced("mt-bench.jsonl")],
    }
    asks = [("problem", "{}"), ("code", "Complete this function:\n\n{}"), ("chat", "{}")]
    return {
        name: [form.format(texts[kind][i]) for i, (kind, form) in zip(range(n_each), cycle(forms))]
        for name, forms in (("mixed", asks), ("editing", EDITS))
    }


@dataclass
class Side:
    options: dict[str, Any]
    seconds: float = 0
    counts: Counter[str] = field(default_factory=Counter)

    def run(
        self, llm: LLM, prompts: list[str], params: SamplingParams, chats: bool
    ) -> list[RequestOutput]:
        began = time.perf_counter()
        if chats:
            talks = [[{"role": "user", "content": prompt}] for prompt in prompts]
            outputs = llm.chat(talks, params, use_tqdm=False)
        else:
            outputs = llm.generate(prompts, params, use_tqdm=False)
        self.seconds += time.perf_counter() - began
        for output in outputs:
            self.counts["tokens"] += len(output.outputs[0].token_ids)
            self.counts.update(asdict(output.speculation) if output.speculation else {})
        return outputs

    @property
    def tokens_a_step(self) -> float:
        return 1 + self.counts["accepted"] / max(1, self.counts["steps"])


def race(
    args: argparse.Namespace,
    sides: list[Side],
    prompts: list[str],
    n_streams: int,
    temperature: float,
) -> None:
    """Each side gets a new engine, which has seen only one other prompt before."""
    engines = [
        LLM(args.model, weights=args.weights, no_prefix_cache=True, **side.options)
        for side in sides
    ]
    params = SamplingParams(temperature=temperature, seed=1, max_tokens=args.tokens)
    batches = [prompts[i : i + n_streams] for i in range(0, len(prompts), n_streams)]
    for engine in engines:  # the first touch of its memory is slow
        Side({}).run(engine, WARM_UP * n_streams, params, not args.no_chat)
    for turn, batch in enumerate(batches * (args.turns if n_streams > 1 else 1)):
        order = np.roll(range(len(sides)), turn)
        first, *others = (sides[i].run(engines[i], batch, params, not args.no_chat) for i in order)
        if any(outputs != first for outputs in others):
            sys.exit("a drafter has changed a reply")
    for engine in engines:
        engine.close()


def speeds(args: argparse.Namespace, prompts: dict[str, list[str]]) -> Iterator[list[str]]:
    drafts = ["none", "none", "ngram", *args.drafters]
    yield [
        "Prompts",
        "Temperature",
        "Streams",
        "Plain, tokens/s",
        "Plain again",
        *(Path(d).name for d in drafts[2:]),
    ]
    for name, temperature in ("editing", 0), ("mixed", 0), ("mixed", args.temperature):
        for n_streams in args.streams:
            plain, again, *others = sides = [Side({"draft": draft}) for draft in drafts]
            race(args, sides, prompts[name], n_streams, temperature)
            yield [
                *(name, f"{temperature}", f"{n_streams}"),
                f"{plain.counts['tokens'] / plain.seconds:.0f}",
                f"{plain.seconds / again.seconds:.2f}",
                *(
                    f"{plain.seconds / side.seconds:.2f} ({side.tokens_a_step:.2f})"
                    for side in others
                ),
            ]


def scheduling(args: argparse.Namespace, prompts: dict[str, list[str]]) -> Iterator[list[str]]:
    """The last column is what fixed lengths accept for as many rows, between the two nearest."""
    yield [
        "Drafter",
        "Temperature",
        "Drafts verified",
        "Tokens a step",
        "Verified",
        "Accepted",
        "Speed",
        "Against fixed",
    ]
    for draft, temperature in (
        (d, t) for d in args.scheduled or ["ngram", *args.drafters] for t in (0, args.temperature)
    ):
        fixed = [Side({"draft": draft, "draft_tokens": n}) for n in range(1, 6)]
        plain, scheduled = Side({"draft": "none"}), Side({"draft": draft})
        race(args, [plain, *fixed, scheduled], prompts["mixed"], 1, temperature)
        rows, yields = (
            [0, *(side.counts[key] for side in fixed)] for key in ("verified", "accepted")
        )
        for side in *fixed, scheduled:
            verified, accepted = side.counts["verified"], side.counts["accepted"]
            yield [
                *(
                    Path(draft).name,
                    f"{temperature}",
                    str(side.options.get("draft_tokens", "scheduled")),
                ),
                *(
                    f"{side.tokens_a_step:.2f}",
                    f"{verified / rows[-1]:.0%}",
                    f"{accepted / yields[-1]:.0%}",
                ),
                f"{plain.seconds / side.seconds:.2f}",
                f"{accepted / max(1, np.interp(verified, rows, yields)):.3f}",
            ]


def main() -> None:
    parts = {part.__name__: part for part in (speeds, scheduling)}
    parser = make_plain_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", default="q8_0")
    parser.add_argument("--no-chat", action="store_true", help="for a model without a template")
    parser.add_argument("--drafters", nargs="*", default=[], help="beside ngram")
    parser.add_argument("--scheduled", nargs="+", help="for that part; by default all drafters")
    parser.add_argument("--prompts", type=Path, required=True, help="the folder of the three sets")
    parser.add_argument("--count", type=int, default=16, help="prompts of each kind")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--temperature", type=float, default=0.7)
    parser.add_argument("--streams", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--turns", type=int, default=3, help="of each batch of several streams")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    os.environ["ISOTILE_LIBRARY"] = str(args.build / "libisotile.so")
    for name in args.parts:
        for i, row in enumerate(parts[name](args, read_prompts(args.prompts, args.count))):
            print(f"| {' | '.join(row)} |" + ("\n|" + "---|" * len(row)) * (i == 0), flush=True)
        print()


if __name__ == "__main__":
    main()
