"""The example kernels agree with torch, and compiled they give the reference interpreter's bits."""

import functools

import pytest
import torch

from chips import CHIPS, launched_kernels, pipe_text, running_instead, variants
from extent import share
from isotile import ops
from isotile.triton import settings, simulations
from kernel_cases import CASES

pytestmark = pytest.mark.parametrize("name", CASES)


@pytest.fixture(autouse=True)
def poisoned_results():
    """New tensors start as NaNs, or a missing store could find the last call's answer in place."""
    torch.set_deterministic_debug_mode("error")
    yield
    torch.set_deterministic_debug_mode("default")
    ops.set_num_threads(None)


def turn_of(name):
    return list(CASES).index(name)


@functools.cache
def interpreted(name):
    with settings(target="interpreter"):
        return CASES[name].results(CASES[name].ours)


def assert_gives_interpreted_bits(name, where):
    case = CASES[name]
    for size, got, wanted in zip(
        case.sizes, case.results(case.ours), interpreted(name), strict=True
    ):
        for i, pair in enumerate(zip(got, wanted, strict=True)):
            tolerance = case.tolerance if i in case.unordered else 0
            if i not in case.unordered:
                pair = [tensor.flatten().view(torch.uint8) for tensor in pair]
            blame = f"result {i} of size {size}, {where}: {{}}".format
            torch.testing.assert_close(*pair, rtol=tolerance, atol=tolerance, msg=blame)


def test_interpreter_matches_torch(name):
    case = CASES[name]
    wanted = case.results(case.reference)
    torch.testing.assert_close(interpreted(name), wanted, rtol=case.tolerance, atol=case.tolerance)


def test_bits_do_not_depend_on_threads_or_instruction_set(name, isas):
    *lesser, best = isas
    for isa in [*share(lesser, len(isas) + 1, turn_of(name)), best]:
        for n_threads in 1, 2, 7:
            ops.set_num_threads(n_threads)
            with settings(target="cpu", isa=isa):
                assert_gives_interpreted_bits(name, f"{isa} on {n_threads} threads")


@pytest.mark.thinned
@pytest.mark.parametrize("target", ["cpu", CHIPS[0]])
def test_checking_mode_finds_nothing_and_changes_nothing(name, target):
    with settings(target=target, check_bounds=True):
        assert_gives_interpreted_bits(name, "with bounds checked")


@pytest.mark.parametrize("chip", CHIPS)
def test_a_chip_gives_the_same_bits_and_no_finding_with_any_pass_off(name, chip):
    with settings(target=chip):
        with launched_kernels() as kernels:
            assert_gives_interpreted_bits(name, chip)
        seen = set()
        for variant in share(variants(chip), 3, turn_of(name)):
            texts = tuple(pipe_text(compiled, variant) for compiled in kernels)
            if texts not in seen:
                # With few cores, each runs several programs and so comes round to its slots again.
                with running_instead(kernels, texts), simulations(n_groups=1 + len(seen) % 2):
                    assert_gives_interpreted_bits(name, variant.as_arch())
            seen.add(texts)
