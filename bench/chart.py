"""The README's chart."""

import re
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

TITLES = {"prefill": "Prefill of 512 tokens", "decode": "Decode"}


@dataclass(frozen=True)
class Result:
    shape: str
    weights: str
    phase: str
    ours: float
    theirs: float
    ratio: float


def processor_name() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else "this processor"


def draw_chart(results: list[Result], threads: int, path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "isotile", "font.size": 9})
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    for axes, (phase, title) in zip(figure.subplots(1, 2), TITLES.items(), strict=True):
        rows = [result for result in results if result.phase == phase]
        places = range(len(rows))
        ours = axes.barh([y - 0.2 for y in places], [r.ours for r in rows], 0.4, color="#0b6fa4")
        peer = axes.barh([y + 0.2 for y in places], [r.theirs for r in rows], 0.4, color="#b8b8b8")
        axes.bar_label(ours, [f"{r.ours:.0f}  ({r.ratio:.2f}×)" for r in rows], padding=3)
        axes.bar_label(peer, [f"{r.theirs:.0f}" for r in rows], padding=3, color="#555555")
        axes.set_yticks(places, [f"{r.shape} {r.weights}" for r in rows])
        axes.set(title=title, xlabel="tokens a second", xlim=(0, 1.3 * max(r.ours for r in rows)))
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend([ours, peer], ["isotile", "llama.cpp"], loc="lower right", frameon=False)
    figure.suptitle(f"The same GGUF files on {threads} threads of {processor_name()}")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
