"""Runs the fuzz targets under libFuzzer, one after the other. `make fuzz` builds and calls this.

The corpora stay in the work folder, so the next run goes on from them.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

from .seeds import TARGETS, TESTS, findings, prepare

# One input may take this long and allocate this much at once.
LIMITS = ["-timeout=60", "-malloc_limit_mb=512", "-rss_limit_mb=3000"]
MOST_BYTES = {"gguf": 16384, "model": 32768, "ttir": 16384, "pipe": 16384, "regex": 256, "kv": 256}
SANITIZER = "quarantine_size_mb=32:malloc_context_size=10:detect_stack_use_after_return=0"


def dictionary(target):
    """The short strings in the code that the target aims at, in libFuzzer's notation."""
    sources = (x for name in TARGETS[target] for x in (TESTS.parent / "src" / name).rglob("*.[ch]"))
    strings = {
        x for path in sources for x in re.findall(r'"((?:[^"\\\n]|\\.)*)"', path.read_text())
    }
    words = {x for x in strings if re.fullmatch(r"[!-\[\]-~]{2,48}", x) and not x.endswith(".h")}
    return "".join(f'"{word}"\n' for word in sorted(words))


def search(fuzzer, work, target, seconds):
    """Prints a line of figures, and returns whether nothing was found."""
    corpus, log, words = (work / name / target for name in ["corpus", "logs", "dictionaries"])
    for folder in corpus, log.parent, words.parent, work / "found":
        folder.mkdir(parents=True, exist_ok=True)
    words.write_text(dictionary(target))
    for path in findings(target):
        shutil.copy(path, corpus)
    command = [
        fuzzer,
        f"--target={target}",
        f"--work={work}",
        *LIMITS,
        f"-max_total_time={seconds}",
        f"-max_len={MOST_BYTES.get(target, 4096)}",
        f"-dict={words}",
        f"-artifact_prefix={work}/found/{target}-",
        corpus,
        work / "seeds" / target,
    ]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with log.open("wb") as output:
        env = {"ASAN_OPTIONS": SANITIZER, "UBSAN_OPTIONS": "print_stacktrace=1", **os.environ}
        status = subprocess.run(command, stdout=output, stderr=output, env=env).returncode
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    for scratch in work.glob("scratch-*"):
        shutil.rmtree(scratch)
    figures = re.findall(r"^#(\d+).* cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)
    n_runs, n_edges = figures[-1] if figures else (0, 0)
    verdict = f"FAULT, see {log}" if status else "nothing found"
    print(f"{target:12}{used:6.0f} s{n_runs:>10} inputs{n_edges:>7} edges  {verdict}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser("make fuzz ARGS=", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"default: all of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each target; default 600")
    parser.add_argument("--fuzzer", type=Path, required=True, help="the program")
    parser.add_argument("--work", type=Path, required=True, help="for corpora, logs and findings")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}; choose from {', '.join(TARGETS)}")
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    prepare(options.work)
    targets = options.targets or TARGETS
    results = [search(options.fuzzer, options.work, x, options.seconds) for x in targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
