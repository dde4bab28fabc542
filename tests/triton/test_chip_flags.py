"""A compiled kernel needs each of its flags, and the simulator notices when one is gone."""

import re
from collections import defaultdict

import pytest
import torch

from chips import CHIPS, launched_kernels
from isotile import FindingError
from isotile.triton import PipeProgram, settings, simulations
from kernel_cases import kernels

FLAG = re.compile(r"\s*(set|wait)_flag (?:%\d+ |i64 -?\d+ )?<(\w+), (\w+), (\d+)(?:, (\d+))?>")


def halves(*shapes):
    return [torch.randn(shape).half() for shape in shapes]


def compile_matmul():
    kernels.matmul(*halves((35, 35), (35, 35)), (16, 16, 16))


def matmul_launches():
    for k in 70, 5:
        a, b, out = halves((80, k), (k, 16), (80, 16))
        yield 5, (a, b, out, 80, 16, k, k, 16)
    a, b = halves((16, 16), (16, 16))  # tensors may overlap
    yield 1, (a, b, a, 16, 16, 16, 16, 16)
    yield 1, (a, b, b, 16, 16, 16, 16, 16)


def compile_attention():
    kernels.attention(*halves(*[(1, 1, 35, 16)] * 3), causal=True, blocks=(64, 16))


def attention_launches():
    for n_heads, n_queries, n_keys in (3, 190, 190), (6, 60, 5), (6, 70, 64), (6, 60, 0):
        q, k, v, out = halves(*((n_heads, n, 16) for n in (n_queries, n_keys, n_keys, n_queries)))
        yield (-(-n_queries // 64), n_heads), (q, k, v, out, n_queries, n_keys, 0.25)
    for same, n_keys in (0, 0), (1, 64), (2, 64), (1, 5), (2, 5):
        tensors = halves(*[(64, 16)] * 3)
        yield 1, (*tensors, tensors[same], 64, n_keys, 0.25)


FIXED = {
    "matmul": (compile_matmul, matmul_launches, None),
    **{
        f"attention {mode}": (compile_attention, attention_launches, mode)
        for mode in ("off", "unroll", "skew")
    },
}
KERNELS = FIXED | {"attention dynamic": (compile_attention, attention_launches, "dynamic")}

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def prepare(name, chip):
    """The lines of a pipe program, and a function that gives the finding without some of them."""
    compile_it, make_launches, mode = KERNELS[name]
    choice = {"disable": "pipeline"} if mode == "off" else {"pipeline": mode}
    with settings(target=chip, **choice), launched_kernels() as compiled:
        compile_it()
    text = compiled[0].asm["pipe"]
    assert not mode or f"pipelining {mode}" in text
    lines = [line for line in text.splitlines() if not line.startswith("checksum")]
    launches = list(make_launches())

    def finding_without(deleted):
        program = PipeProgram("\n".join("" if i in deleted else x for i, x in enumerate(lines)))
        for grid, arguments in launches:
            try:
                with simulations(n_groups=1, step_limit=10**6):
                    program[grid](*arguments)
            except FindingError as error:
                return error.simulation.findings[0]
        return None

    assert finding_without([]) is None
    return lines, finding_without


@pytest.mark.thinned
@pytest.mark.parametrize("name", KERNELS)
def test_deleting_any_set_or_wait_is_reported(name, chip):
    lines, finding_without = prepare(name, chip)
    flags = [i for i, line in enumerate(lines) if FLAG.match(line)]
    assert len(flags) > 15
    assert [lines[i] for i in flags if not finding_without([i])] == []


def whole_flags(lines):
    """The lines of all sets and waits that use one range of ids."""
    uses, core = defaultdict(list), None
    for i, line in enumerate(lines):
        core = line.split("<")[1][:4] if line.startswith("  core <") else core
        if found := FLAG.match(line):
            verb, source, sink, first, count = found.groups()
            crosses = (sink if verb == "set" else source).islower()
            pool = (core == "cube") == (verb == "set") if crosses else (core, source, sink)
            uses[pool].append((int(first), int(first) + int(count or 1), i))
    for spans in uses.values():
        group, end = [], 0
        for first, last, i in sorted(spans):
            if group and first >= end:
                yield group
                group = []
            group.append(i)
            end = max(end, last)
        yield group


@pytest.mark.parametrize("name", FIXED)  # a dynamic schedule has flags for orders it does not take
def test_deleting_a_flag_with_all_its_sets_and_waits_is_reported(name, chip):
    lines, finding_without = prepare(name, chip)
    unnoticed = [group for group in whole_flags(lines) if not finding_without(group)]
    assert [[lines[i].strip() for i in group] for group in unnoticed] == []
