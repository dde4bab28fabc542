"""Compares random kernels with the reference interpreter, and stops at the first difference.

Each step is named before it is taken, so the last line tells the cause even of a crash.
"""

import argparse
import faulthandler
from pathlib import Path

from isotile.triton import passes

from .compare import Trial, compiled_configurations, interpreted_configurations
from .program import generate

SECONDS_A_STEP = 300


def compare(seed, folder, isas):
    program, path = generate(seed), folder / f"seed_{seed}.py"
    path.write_text(program.source)

    def announce(step):
        print(f"seed {seed}, {step}, source {path}", flush=True)
        faulthandler.dump_traceback_later(SECONDS_A_STEP, exit=True)

    announce("the reference")
    trial = Trial(program, path)
    configurations = interpreted_configurations(seed)
    if isas:
        compiled = compiled_configurations(isas)
        configurations.append(compiled[seed % len(compiled)])
    for configuration in configurations:
        announce(configuration.settings.as_arch())
        trial.check(configuration)
    announce("Triton's usual text")
    trial.check_usual_form()
    for name, _ in passes():
        announce(f"the text after {name}")
        trial.check_text_after(name)


def main():
    parser = argparse.ArgumentParser("python -m random_kernels", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the kernels' sources")
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--isas", nargs="+", help="also compile each kernel, for one of these")
    options = parser.parse_args()
    faulthandler.enable()
    for seed in options.seeds:
        compare(seed, options.folder, options.isas)


main()
