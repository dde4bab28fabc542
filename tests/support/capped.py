"""Caps on a process's memory and processor time. They are far above what a refusal of any input may
take, so they catch what grows without bound, and measure nothing."""

import re
import subprocess

LAUNCHER = ["prlimit", f"--as={1 << 30}", "--cpu=30", "--core=0"]
ENVIRONMENT = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}  # both reserve addresses


def run_capped(*words, env=None, cwd=None):
    return subprocess.run(
        [*LAUNCHER, *map(str, words)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=ENVIRONMENT | (env or {}),
        cwd=cwd,
        timeout=300,
    )


def names(message, limit):
    """Whether the message has the number, also as a power of two, and not as a part of another."""
    spellings = [str(limit), f"{limit}.0"]
    if limit & (limit + 1) == 0:
        n = limit.bit_length()
        spellings += [f"2^{n} - 1", f"below 2^{n}", f"fewer than 2**{n}", f"fit {n} bits"]
    return any(re.search(rf"(?<![\d.]){re.escape(x)}(?!\.?\d)", message) for x in spellings)
