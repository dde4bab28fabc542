"""Runs one program in many configurations, and compares each with the reference interpreter.

Triton's front end costs far more than the tile compiler, so it runs once, and each configuration
starts from the TTIR that it gave.
"""

import importlib.util
import re
from typing import NamedTuple

from chips import CHIPS, variants
from isotile import ops
from isotile.triton import passes, settings, simulations
from isotile.triton._kernel import Kernel, translate
from isotile.triton._settings import Settings

from .tensors import GUARD, Tensor

REFERENCE = Settings("interpreter", "scalar")


class Configuration(NamedTuple):
    settings: Settings
    thread_counts: tuple = (1,)


def interpreted_configurations(seed):
    """After each pass; and after all of them with checks, and without one optional pass."""
    names = [name for name, _ in passes()]
    optional = [name for name, is_optional in passes() if is_optional]
    last = REFERENCE._replace(last_pass=names[-1])
    return [
        *(Configuration(REFERENCE._replace(last_pass=name)) for name in names[1:]),
        Configuration(last._replace(check_bounds=True), (3,)),
        Configuration(last._replace(disable=optional[seed % len(optional)])),
    ]


def compiled_configurations(isas):
    """Each instruction set as it is, with checks, and without each optional pass. The order is such
    that a short stretch has all of these, and that half have all passes on."""
    variants = [{"disable": name} for name, is_optional in passes() if is_optional]
    variants = [v for variant in (*variants, {"check_bounds": True}) for v in ({}, variant)]
    return [
        Configuration(Settings("cpu", isas[(turn + i) % len(isas)], **variant), (1, 2, 7))
        for turn in range(len(isas))
        for i, variant in enumerate(variants)
    ]


def chip_configurations(seed, n_variants, has_disjoint_tensors):
    """Each chip as it is, and with so many of its variants, which change with the seed."""
    found = []
    for chip in CHIPS:
        others = variants(chip)
        chosen = [others[(seed * n_variants + i) % len(others)] for i in range(n_variants)]
        found += [others[0]._replace(disable=""), *chosen[: len(others)]]
    return [Configuration(one._replace(disjoint_tensors=has_disjoint_tensors)) for one in found]


def _without_locations(text):
    return re.sub(r' @("[^"]*")?\d+:\d+', "", text)


def _assert_same_text(got, wanted):
    for number, pair in enumerate(zip(got.split("\n"), wanted.split("\n"), strict=False), 1):
        assert pair[0] == pair[1], f"line {number} is\n{pair[0]}\nin place of\n{pair[1]}"
    assert len(got) == len(wanted), "one text is cut short"


class Trial:
    """The program's source must be in the file at `path`, where Triton reads it."""

    def __init__(self, program, path):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.grid, self.inputs = (*program.grid, 1, 1)[:3], program.arguments()
        with settings(target="interpreter", check_bounds=True):
            self.compiled = module.kernel[self.grid](*self._fresh_arguments().values())
        self.ttir = self.compiled.asm["generic"]
        self.wanted = self.results(Kernel("kernel", self.ttir, REFERENCE))
        for name, tensor in self.wanted.items():
            assert tensor.has_guards_of(self.inputs[name]), f"a guard of {name} was written"

    def _fresh_arguments(self):
        copies = {x: x.copy() for x in self.inputs.values() if isinstance(x, Tensor)}
        return {name: copies.get(x, x) for name, x in self.inputs.items()}

    def results(self, kernel):
        arguments = self._fresh_arguments()
        with simulations(n_groups=2):
            self.compiled.run(*self.grid, None, kernel, (), None, None, None, *arguments.values())
        return {name: x for name, x in arguments.items() if isinstance(x, Tensor)}

    def check(self, configuration):
        kernel = Kernel("kernel", self.ttir, configuration.settings)
        for n_threads in configuration.thread_counts:
            self._compare(kernel, n_threads)

    def _compare(self, kernel, n_threads):
        ops.set_num_threads(n_threads)
        try:
            results = self.results(kernel)
        finally:
            ops.set_num_threads(None)
        for name, got in results.items():
            wanted = self.wanted[name]
            at = got.differences(wanted)
            assert not len(at), (
                f"on {n_threads} threads, {len(at)} elements of {name} differ; number "
                f"{at[0] - GUARD} is {got.bits[at[0]]:#x}, not {wanted.bits[at[0]]:#x}"
            )

    def check_on_the_way_to(self, chip, last_pass):
        text = translate("kernel", self.ttir, Settings(chip, "scalar", last_pass=last_pass))
        self._compare(Kernel("kernel", text.encode(), REFERENCE), 1)

    def _ir(self, text, last_pass):
        return translate("kernel", text, REFERENCE._replace(last_pass=last_pass))

    def check_text_after(self, last_pass):
        text = self._ir(self.ttir, last_pass)
        again = self._ir(text.encode(), "parse")
        # An operation without a location is given its place in the text when that is first read.
        _assert_same_text(_without_locations(again), _without_locations(text))
        _assert_same_text(self._ir(again.encode(), "parse"), again)

    def check_usual_form(self):
        texts = self.compiled.asm["ttir"].encode(), self.ttir
        _assert_same_text(*(_without_locations(self._ir(text, "parse")) for text in texts))
