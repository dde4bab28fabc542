"""Compares random kernels with the reference interpreter, and stops at the first difference.

Each step is named before it is taken, so the last line tells the cause even of a crash.
"""

import argparse
import faulthandler
from pathlib import Path

from chips import CHIPS
from isotile.triton import passes

from .compare import Trial, chip_configurations, compiled_configurations, interpreted_configurations
from .mixed import generate_mixed
from .program import generate

SECONDS_A_STEP = 300
ONE_CORE_PASSES = "legalise", "narrow", "dots", "place", "fold", "route", "feed", "retile"


def compare(seed, options):
    program = (generate_mixed if options.mixed else generate)(seed)
    path, isas = options.folder / f"seed_{seed}.py", options.isas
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
    if options.chips:
        configurations = chip_configurations(seed, options.chips, options.mixed and seed % 2 == 1)
    for configuration in configurations:
        announce(configuration.settings.as_arch())
        trial.check(configuration)
    if options.chips:
        for name in ONE_CORE_PASSES:
            announce(f"the text after {name}")
            trial.check_on_the_way_to(CHIPS[seed // 2 % 2], name)
        return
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
    parser.add_argument("--chips", type=int, metavar="N", help="simulate instead, in N more ways")
    parser.add_argument("--mixed", action="store_true", help="kernels of dots and vector work")
    options = parser.parse_args()
    faulthandler.enable()
    for seed in options.seeds:
        compare(seed, options)


main()
