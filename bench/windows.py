"""Measures what a hit in the prefix cache costs with sliding windows, and the short replay's error.

A model without windows is given them: of `--window` tokens, in all layers but the last of each
`--period`. It was not trained so, but its weights are real.
"""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from programs import ROOT, make_parser, run_json

sys.path.append(str(ROOT / "python"))
from isotile import LLM, SamplingParams

N_REPLY, N_BRANCHES, BRANCH_STEP = 16, 48, 96


def with_windows(source: Path, folder: Path, window: int, period: int, context: int) -> Path:
    for file in source.iterdir():
        if file.name != "config.json":
            (folder / file.name).symlink_to(file.resolve())
    config = json.loads((source / "config.json").read_text())
    kinds = ["sliding_attention"] * (period - 1) + ["full_attention"]
    config |= {
        "model_type": "ministral",
        "sliding_window": window,
        "layer_types": [kinds[i % period] for i in range(config["num_hidden_layers"])],
        "max_position_embeddings": context,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def first_token(llm: LLM, prompt: list[int]) -> tuple[int, float]:
    """The rows that were computed again, and the seconds."""
    before, start = llm.stats()["n_replayed_tokens"], time.perf_counter()
    llm.generate([prompt], SamplingParams(max_tokens=1))
    seconds = time.perf_counter() - start
    llm.generate([[1]], SamplingParams(max_tokens=1))  # brings the counts up to date
    return llm.stats()["n_replayed_tokens"] - before, seconds


def print_rows(model: Path, tokens: list[int], contexts: list[int], bound: int) -> None:
    print("| Hit, tokens | Bound | Rows replayed | Seconds | Rows the next time | Seconds |")
    print("|---:|---:|---:|---:|---:|---:|")
    with LLM(model, kv_memory=4 << 30) as llm:
        first_token(llm, tokens[: max(contexts) + bound + 64])
        for n in sorted(contexts, reverse=True):  # so that no earlier branch is a near snapshot
            first, second = (first_token(llm, [*tokens[:n], last]) for last in [1, 2])
            cells = f"{first[0]} | {first[1]:.2f} | {second[0]} | {second[1]:.2f}"
            print(f"| {n} | {min(n, bound)} | {cells} |", flush=True)


def print_error(model: Path, tokens: list[int], bound: int) -> None:
    ends = [bound + BRANCH_STEP * i + 5 for i in range(N_BRANCHES, 0, -1)]
    sampling = SamplingParams(temperature=0, max_tokens=N_REPLY, logprobs=20, ignore_eos=True)
    replies = []
    for is_short in [False, True]:
        with LLM(model, short_replay=is_short, kv_memory=4 << 30) as llm:
            order = ends if is_short else ends[::-1]  # the exact ones may build on each other
            first_token(llm, tokens[: ends[0] + 256 if is_short else 1])
            by_end = {end: llm.generate([tokens[:end]], sampling)[0].outputs[0] for end in order}
            replies.append([by_end[end] for end in ends])
    errors, n_first, n_whole = [], 0, 0
    for exact, short in zip(*replies, strict=True):
        assert exact.logprobs and short.logprobs
        wanted, found = exact.logprobs[0], short.logprobs[0]
        chances = [
            {token: math.exp(entry.logprob) for token, entry in top.items()}
            for top in (wanted, found)
        ]
        gaps = [abs(chances[0].get(t, 0) - chances[1].get(t, 0)) for t in {*wanted, *found}]
        errors.append(sum(gaps) / 2)
        n_first += exact.token_ids[0] == short.token_ids[0]
        n_whole += exact.token_ids == short.token_ids
    print(
        f"\nShort replay, at {len(ends)} places: the next token's distribution (its top 20) moves "
        f"by {statistics.mean(errors):.3f} in total variation on average and {max(errors):.3f} at "
        f"most. The likeliest token stays at {n_first}, and {N_REPLY} greedy tokens at {n_whole}."
    )


def measure(args: argparse.Namespace, model: Path) -> None:
    isotile = args.build / "isotile"
    bound = run_json(isotile, "info", "--json", model)["replay_tokens"]
    text = args.text.read_text()[:100_000]
    tokens = run_json(isotile, "tokenize", model, "--", text)
    tokens *= (max(args.contexts) + 2 * bound + N_BRANCHES * BRANCH_STEP) // len(tokens) + 1
    print_rows(model, tokens, args.contexts, bound)
    print_error(model, tokens, bound)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("model", type=Path, help="a folder in Hugging Face layout")
    parser.add_argument("text", type=Path)
    parser.add_argument("--window", type=int, default=128)
    parser.add_argument("--period", type=int, default=2)
    parser.add_argument("--contexts", type=int, nargs="+", default=[1024, 4096, 16384])
    args = parser.parse_args()
    os.environ["ISOTILE_LIBRARY"] = str(args.build / "libisotile.so")
    if "replay_tokens" in run_json(args.build / "isotile", "info", "--json", args.model):
        measure(args, args.model)
        return
    with tempfile.TemporaryDirectory() as folder:
        context = 2 * max(args.contexts) + 8192
        measure(args, with_windows(args.model, Path(folder), args.window, args.period, context))


if __name__ == "__main__":
    main()
