"""Prints the perplexity of a text under each `--weights` format, and with an 8-bit KV cache."""

from pathlib import Path

from programs import make_plain_parser, run_json

FORMATS = ("f32", "f16", "bf16", "bf16 --kv-type=q8", "fp8", "q8_0", "q4_0")


def main() -> None:
    parser = make_plain_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--context", type=int, default=1024)
    args = parser.parse_args()

    print("| `--weights` | Tokens | Perplexity | Against f32 |\n|---|---:|---:|---:|")
    found = {}
    for weights in FORMATS:
        flags = ["--weights", *weights.split(), f"--context={args.context}", "--json"]
        score = run_json(args.build / "isotile", "score", args.model, args.text, *flags)
        found[weights] = score["perplexity"]
        change = found[weights] / found["f32"] - 1
        print(f"| {weights} | {score['tokens']} | {found[weights]:.3f} | {change:+.2%} |")


if __name__ == "__main__":
    main()
